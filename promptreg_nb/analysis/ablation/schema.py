"""The dataclasses of `ablate.json`. Field names are the JSON keys."""

from dataclasses import dataclass
from typing import Literal

from promptreg_nb.analysis.ablation.sections import Section
from promptreg_nb.domain.comparison import Difference
from promptreg_nb.domain.report import RunUsage

type AblationVerdict = Literal["needed", "removable", "too small to tell", "not measured"]


@dataclass(frozen=True, kw_only=True)
class AblationTrial:
    """The prompt without `sections`, compared with the full prompt. A negative change is a loss."""

    sections: list[int]
    verdict: AblationVerdict
    why: str
    # Input tokens saved on each call, as the server counts them; None if it reports no usage.
    tokens: int | None
    characters: int
    pass_rate: float | None
    pass_rate_change: Difference | None
    score_change: Difference | None
    # Cases that regressed, excluding flaky ones.
    worse_cases: list[str]
    # If the suite is underpowered: the number of similar cases that would rule out a loss.
    cases_needed: int | None = None


@dataclass(frozen=True, kw_only=True)
class ShorterPrompt:
    """The prompt without the sections that are removable together."""

    prompt: str | None
    # A file name in the directory of `ablate.json`; None until it is written, or if no prompt remains.
    file: str | None = None
    check: AblationTrial


@dataclass(frozen=True, kw_only=True)
class AblationReport:
    format: int = 1
    suite: str
    run_id: str
    source: str
    prompt_version: str
    cases: int
    max_drop: float
    # Of the full prompt.
    pass_rate: float | None
    mean_score: float | None
    no_prompt: AblationTrial
    sections: list[Section]
    # One for each section.
    omissions: list[AblationTrial]
    shorter: ShorterPrompt | None
    usage: RunUsage
    warnings: list[str]
    notes: list[str]

    @property
    def is_complete(self) -> bool:
        return all(trial.verdict != "not measured" for trial in (self.no_prompt, *self.omissions))

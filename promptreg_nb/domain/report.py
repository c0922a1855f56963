"""The contents of `report.json`: a finished run, from which every report and view is rendered."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from promptreg_nb.domain.accuracy import Accuracy, Classification
from promptreg_nb.domain.calibration import Correction
from promptreg_nb.domain.comparison import Comparison, Metrics, Pair
from promptreg_nb.domain.conversation import OMIT_IF_EMPTY
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.settings import GateSettings, JudgeSettings, ModelSettings, Rubric
from promptreg_nb.utils.hashing import compute_version, strip_version_label
from promptreg_nb.utils.i18n import Language

REPORT_FORMAT = 1
VariantKind = Literal["prompt", "none", "baseline", "git", "replies", "python", "cases"]


def hash_subject(prompt_version: str, generation_config_version: str) -> str:
    """Return one hash of a side's prompt, model and params, for `DropAcceptance.new`."""
    return compute_version([strip_version_label(prompt_version), generation_config_version])


@dataclass(frozen=True, slots=True)
class Versions:
    prompt_version: str
    dataset_version: str
    rubric_version: str | None
    rules_version: str
    judge_model: str | None
    judge_prompt_version: str | None
    generation_config_version: str
    # None unless a case has a simulated user.
    simulator_version: Annotated[str | None, OMIT_IF_EMPTY] = None

    @property
    def conditions(self) -> dict[str, str | None]:
        """The measuring conditions. Totals are comparable only if all of these are equal."""
        return {
            "dataset_version": self.dataset_version,
            "rubric_version": self.rubric_version and strip_version_label(self.rubric_version),
            "rules_version": self.rules_version,
            "judge_model": self.judge_model,
            "judge_prompt_version": self.judge_prompt_version,
            "simulator_version": self.simulator_version,
        }

    @property
    def subject(self) -> tuple[str, str]:
        """The prompt version, without its label, and the generation config version."""
        return strip_version_label(self.prompt_version), self.generation_config_version


@dataclass(frozen=True, slots=True)
class SideUsage:
    """The generation cost of one side's replies, including cached ones. None means unknown, not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency_median_s: float | None = None
    latency_p95_s: float | None = None


@dataclass(frozen=True, slots=True)
class Side:
    kind: VariantKind
    # The user's specification: "prompts/v2.md", "git:main", "baseline".
    source: str
    prompt: str | None
    generator: ModelSettings | None
    label: str | None = None
    note: str | None = None
    spend: SideUsage = field(default_factory=SideUsage)
    # In a bare case file: this side's text of each case that was edited.
    edited_cases: dict[str, str] = field(default_factory=dict)
    prompt_format: PromptFormat | None = None


@dataclass(slots=True)
class Usage:
    """This run's calls in one role. `tokens` and `cost` exclude cached responses."""

    calls: int = 0
    reused: int = 0
    retries: int = 0
    tokens: int | None = 0
    cost: float | None = 0.0


@dataclass(frozen=True, slots=True)
class RunUsage:
    generator: Usage
    judge: Usage
    simulator: Annotated[Usage, Field(exclude_if=lambda usage: usage == Usage())] = field(default_factory=Usage)

    @property
    def by_role(self) -> dict[str, Usage]:
        """The usage of each role, by its title. The simulator is listed only if it was used."""
        roles = {"Generator": self.generator, "Judge": self.judge}
        return roles if self.simulator == Usage() else roles | {"Simulator": self.simulator}


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    kind: Literal["veto", "check"]
    # "code, then judge" is an item that goes to the judge unless it is found literally.
    decided_by: Literal["code", "judge", "code, then judge"]
    text: str


@dataclass(frozen=True, slots=True)
class RuleFailures:
    """The cases in which at least one reply of a side breaks a rule."""

    cases: int
    # The number of replies that break it; greater than `cases` only with repeats.
    replies: int
    case_ids: list[str]


@dataclass(frozen=True, slots=True)
class RuleSummary:
    rule: str
    kind: Literal["veto", "check"]
    text: str
    old: RuleFailures
    new: RuleFailures


@dataclass(frozen=True, slots=True)
class Holdout:
    dev: Metrics | None
    holdout: Metrics
    # The number of prompt versions that were run on these holdout cases, including this run's.
    versions_seen: int


@dataclass(frozen=True, slots=True)
class Removal:
    """A case, rule or setting of old's suite that the working tree removes or weakens."""

    description: str
    # A hash of the previous and current values; `gate.accept_removals` matches on it.
    change: str
    # None for a suite-wide rule or setting.
    case_id: str | None = None
    category: str | None = None
    # The id of a case that runs only because of this removal.
    restored_case_id: str | None = None
    # The ids of the restored rules. Empty if the removal is an entire case or a setting.
    rule_ids: tuple[str, ...] = ()
    # True if accepting it can stop vetoes from failing the run, whatever their ids.
    disables_vetoes: bool = False
    # Why it could not be restored. The run is then inconclusive until the removal is accepted.
    error: str | None = None
    # The note of the matching acceptance; None if there is none.
    accepted: str | None = None


@dataclass(frozen=True, slots=True)
class SuiteRemovals:
    """What the working tree removes from the suite of a `git:` or baseline old side."""

    # The ids of deleted cases, and the descriptions of the other removals. Accepted removals are in neither.
    cases: list[str]
    rules: list[str]
    items: list[Removal] = field(default_factory=list)
    # Names each part of the suite that old's revision lacks, and that therefore could not be compared.
    warnings: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class _ReportHeader:
    """A separate base class, so that these keys come first in the file."""

    format: int = REPORT_FORMAT
    suite: str
    # The suite's directory or bare case file, relative to the run's working directory if it is inside that.
    suite_path: str
    run_id: str
    created: str
    versions: Pair[Versions]


@dataclass(kw_only=True)
class Report(Comparison, _ReportHeader):
    sides: Pair[Side]
    # True for a first baseline, where only new ran, and both sides hold its results.
    new_alone: bool = False
    # True where the sides are the new sides of two past runs.
    compares_runs: bool = False
    repeats: int
    judge: JudgeSettings | None
    rubric: Rubric | None
    gate_settings: GateSettings
    rules: list[Rule]
    # Derived from `cases` when the report is written, or when one without it is loaded.
    rule_summary: list[RuleSummary] = field(default_factory=list)
    usage: RunUsage
    # The options that chose the sides, models and cases, without credentials: enough to reload the job.
    options: dict[str, object] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The language of the run's Markdown reports, and the default of its views. Stored text is always English.
    language: Language = "en"
    # `[message_id, *values]` of each stored sentence, by its text. Only the file has entries.
    messages: dict[str, list[Any]] = field(default_factory=dict)
    holdout: Holdout | None = None
    removed: SuiteRemovals | None = None
    # The differences corrected by human labels, if the random sample of labels is large enough.
    corrected: list[Correction] = field(default_factory=list)
    # None unless cases have expected answers, and unless those are labels.
    accuracy: Accuracy | None = None
    classification: Classification | None = None
    # pass^1, pass^2, ... of each side, from 0 to 100. None without repeats.
    pass_k: Annotated[Pair[list[float]] | None, OMIT_IF_EMPTY] = None

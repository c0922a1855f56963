"""The contents of `matrix.json`."""

from dataclasses import dataclass, field
from typing import Literal

from promptreg_nb.domain.comparison import Difference, Verdict
from promptreg_nb.domain.report import RunUsage
from promptreg_nb.utils.i18n import Language

MATRIX_FORMAT = 1
type Metric = Literal["pass_rate", "mean_score"]


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """The first samples of one prompt on one model. Rates and totals are 0 to 100; None is unknown, never zero."""

    # As the user named it: "prompts/v2.md", "git:main", "baseline".
    prompt: str
    # None for an app or recorded replies.
    model: str | None
    label: str | None = None
    # The number of cases that the metrics cover. Errors and an early failure reduce it.
    cases: int = 0
    pass_rate: float | None = None
    mean_score: float | None = None
    # US dollars to generate the replies to every case, cached or not. Extrapolated if some replies are missing.
    cost: float | None = None
    # The median.
    latency_s: float | None = None
    # 95% intervals over cases.
    pass_rate_interval: tuple[float, float] | None = None
    mean_score_interval: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class MatrixRow(Measurement):
    # That of the verification, if there was one.
    verdict: Verdict
    reasons: list[str]
    # The verdict on fresh samples; None if the candidate was not verified.
    verification: Verdict | None = None
    # The candidate minus old, over paired cases.
    pass_rate_change: Difference | None = None
    score_change: Difference | None = None
    # True if no other candidate is at least as cheap with at least this pass rate, and better in one of the two.
    on_frontier: bool = False
    # What prevented the gate from running, such as an unknown model.
    error: str | None = None
    # The run directory of the comparison that decided `verdict`, relative to matrix.json.
    run: str | None = None
    # The `promptreg run` command for this candidate.
    command: str = ""


@dataclass(frozen=True, kw_only=True)
class MatrixReport:
    format: int = MATRIX_FORMAT
    suite: str
    run_id: str
    # The number of selected cases.
    cases: int
    old: Measurement
    rows: list[MatrixRow]
    # The index of the cheapest row that passes; None if none passes at a known cost.
    recommended: int | None
    usage: RunUsage
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The language of matrix.md. Stored text is always English.
    language: Language = "en"

    @property
    def verdict(self) -> Verdict:
        """Return "pass" if a candidate is recommended, "fail" if every candidate failed, else "inconclusive"."""
        if self.recommended is not None:
            return "pass"
        return "fail" if all(row.verdict == "fail" for row in self.rows) else "inconclusive"

"""The dataclasses of `blame.json`. Field names are the JSON keys."""

from dataclasses import dataclass
from typing import Annotated

from promptreg_nb.analysis.blame.diff import DiffSegment
from promptreg_nb.analysis.blame.edits import Edit
from promptreg_nb.analysis.blame.search import Conclusion
from promptreg_nb.domain.comparison import Change, GateResult, Pair, Summary
from promptreg_nb.domain.conversation import OMIT_IF_EMPTY
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.report import RunUsage
from promptreg_nb.domain.sample import Sample
from promptreg_nb.utils.i18n import translate


@dataclass(frozen=True, slots=True)
class PassCount:
    """The number of samples that met a rule, out of those for which it was decided."""

    passed: int
    samples: int

    def __str__(self) -> str:
        return translate(t"{self.passed} of {self.samples}")


@dataclass(frozen=True, slots=True)
class Effect:
    """The effect of a culprit on one rule of one case, over all sampled prompts."""

    case_id: str
    rule: str
    with_it: PassCount
    without_it: PassCount
    # In a conversation, the turn in which the failing samples most often first break the rule.
    first_failing_turn: Annotated[int | None, OMIT_IF_EMPTY] = None


@dataclass(frozen=True, slots=True)
class Example:
    """Two replies to one case, from the most similar sampled prompts with and without the culprit."""

    case_id: str
    rule: str
    input: str
    with_it: Sample
    without_it: Sample


@dataclass(frozen=True, slots=True)
class Culprit:
    """One edit, or several that act only together."""

    edits: list[int]
    removed: str
    added: str
    cases: list[str]
    effects: list[Effect]
    example: Example | None


@dataclass(frozen=True, slots=True)
class UnexplainedChange:
    """A regression or a fix with no culprit."""

    case_id: str
    rule: str
    conclusion: Conclusion
    # Fresh samples of the unmodified old and new prompts.
    old: PassCount
    new: PassCount
    # The last error, if sampling failed.
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class RevertCheck:
    """The result of new with only the culprits reverted, against old on the full suite."""

    edits: list[int]
    prompt: str | None
    prompt_format: PromptFormat
    # A file name in the directory of `blame.json`; None until it is written, or if there is no prompt.
    file: str | None = None
    gate: GateResult
    summary: Summary
    # Excludes flaky regressions.
    regressions: list[Change]
    kept_fixes: list[Change]
    lost_fixes: list[Change]
    # Missing fixes for which fresh samples show no difference: noise, or too few samples to decide.
    chance_fixes: list[Change]
    unchecked_fixes: list[Change]


@dataclass(frozen=True, kw_only=True)
class BlameReport:
    format: int = 1
    suite: str
    run_id: str
    sources: Pair[str]
    prompt_versions: Pair[str]
    # Of the run, old against new.
    gate: GateResult
    summary: Summary
    edits: list[Edit]
    # Joined, the `old` texts are the old prompt and the `new` texts the new one.
    diff: list[DiffSegment]
    culprits: list[Culprit]
    unexplained: list[UnexplainedChange]
    # The same for fixes; None unless requested.
    fixes: list[Culprit] | None
    unexplained_fixes: list[UnexplainedChange]
    reverted: RevertCheck | None
    # Samples of the search only, including cached ones.
    expected_samples: int
    samples: int
    usage: RunUsage
    warnings: list[str]
    notes: list[str]

    @property
    def is_complete(self) -> bool:
        """False if errors or the budget left a change undecided."""
        has_undecided = any(change.conclusion == "undecided" for change in self.unexplained + self.unexplained_fixes)
        has_unchecked = self.reverted and (self.reverted.summary.error or self.reverted.unchecked_fixes)
        return not (has_undecided or has_unchecked or self.summary.error)

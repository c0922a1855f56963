"""The dataclasses of `repair.json`. Field names are the JSON keys."""

from dataclasses import dataclass, field
from typing import Literal

from promptreg_nb.analysis.blame.edits import Edit
from promptreg_nb.analysis.blame.schema import Culprit
from promptreg_nb.domain.comparison import GateResult, Pair, Summary
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.report import Usage
from promptreg_nb.utils.i18n import Language

type RepairStatus = Literal["repaired", "reverted", "not_repaired", "not_needed"]
type CandidateOutcome = Literal[
    "not_tested",
    # Rejected without a call.
    "duplicate",
    "too_long",
    "copies_case",
    "breaks_template",
    # Decided by samples.
    "error",
    "regresses",
    "loses_fixes",
    "passed_screening",
    "failed_gate",
    "failed_holdout",
    "selected",
]


@dataclass(eq=False)
class Candidate:
    """One proposal, and the result of the last test that it reached."""

    # 1-based, in order of arrival.
    number: int
    round: int
    # The number of the edit that `replacement` stands in for. None if it is added to the prompt.
    edit: int | None
    reason: str
    replacement: str
    outcome: CandidateOutcome = "not_tested"
    # The ids of the cases behind `outcome`.
    cases: list[str] = field(default_factory=list)
    # The template's error, the gate's reason or the failed call's message.
    detail: str = ""


@dataclass(frozen=True, slots=True)
class GateCheck:
    """One run of the gate against old."""

    gate: GateResult
    summary: Summary


@dataclass(frozen=True, slots=True)
class RepairUsage:
    """All calls of the command, including those of the run and of blame."""

    generator: Usage
    judge: Usage
    proposer: Usage


@dataclass(frozen=True, kw_only=True)
class RepairReport:
    format: int = 1
    suite: str
    run_id: str
    sources: Pair[str]
    # Of `repair.md` and the summary; None for English.
    language: Language | None = None
    status: RepairStatus
    # False if errors or the budget left `status` undecided.
    is_complete: bool
    # The full text; None unless `status` is "repaired" or "reverted".
    prompt: str | None = None
    prompt_format: PromptFormat | None = None
    # The name of the file with `prompt`, in the directory of `repair.json`.
    file: str | None = None
    # A unified diff from the new prompt to `prompt`.
    diff: str = ""
    # The settings that must be changed back for the result to hold.
    reverted_settings: list[Edit] = field(default_factory=list)
    # The ids of the cases that new fixed. A case is in `fixes_lost` if `prompt` loses any of its fixes.
    fixes_kept: list[str] = field(default_factory=list)
    fixes_lost: list[str] = field(default_factory=list)
    # None if no culprit can be reverted.
    fixes_lost_by_reverting: list[str] | None = None
    culprits: list[Culprit]
    proposer_model: str | None
    candidates: list[Candidate]
    # The gate's results for new, for new with its culprits reverted, for the repaired prompt, and on the holdout.
    run: GateCheck
    reverted: GateCheck | None = None
    verification: GateCheck | None = None
    holdout: GateCheck | None = None
    usage: RepairUsage
    errors: list[str]
    warnings: list[str]
    notes: list[str]

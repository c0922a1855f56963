"""`pr.accept`: records that the findings of a run are intended."""

from collections.abc import Sequence
from pathlib import Path

from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.gate.acceptance import FindingSelector
from promptreg_nb.pipeline.acceptance import AcceptResult, record_acceptances
from promptreg_nb.storage.runs import load_run

__all__ = ["AcceptResult", "accept"]


def accept(
    run: Run | str | Path,
    *,
    note: str,
    all: bool = False,
    category: str | Sequence[str] = (),
    rule: str | Sequence[str] = (),
    case: str | Sequence[str] = (),
) -> AcceptResult:
    """Record the selected findings of `run` as intended, for its suite and old prompt version. No model is called.

    Args:
        run: A run, its directory or id, or a suite's name for its newest run.
        note: Why the change is intended. Reports show it.
        all: Select every regression, drop, and removed case or rule, except vetoes that new hits.
        category: Select the same, in these categories.
        rule: Select the regressions and removals of these rule ids, vetoes included.
        case: Select the regressions and removals of these case ids, vetoes included.
    """
    categories, rules, case_ids = ([names] if isinstance(names, str) else names for names in (category, rule, case))
    selector = FindingSelector(is_all=all, categories=categories, rules=rules, case_ids=case_ids)
    if not (all or categories or rules or case_ids):
        raise InputError("accept needs --all, --category, --rule or --case.")
    if not note.strip():
        raise InputError("--note is empty. Say why the change is intended.")
    return record_acceptances(run if isinstance(run, Run) else load_run(run), selector, note)

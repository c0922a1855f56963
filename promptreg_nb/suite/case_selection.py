"""Selects the cases of a run by `--category`, `--case` and `--holdout`."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.removal_log import PREVIOUS_SUFFIX
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import join_truncated


def select_cases(cases: Sequence[Case], options: Options, path: Path) -> tuple[Case, ...]:
    """Return the `cases` that `options` select. `path` names the suite in errors."""
    categories = dict.fromkeys(case.category for case in cases)
    for category in options.category or ():
        if category not in categories:
            hint = format_suggestion(category, categories) or f" It has: {', '.join(list(categories)[:20])}."
            raise InputError(f'--category: {format_path(path)} has no case in "{category}".{hint}')
    named_cases = _filter_by_id(cases, options, path)
    selected = [case for case in named_cases if not options.category or case.category in options.category]
    dev_cases = tuple(case for case in selected if case.split == "dev")
    if options.holdout and len(dev_cases) == len(selected):
        raise InputError(
            f'--holdout: no selected case of {format_path(path)} has "split: holdout". Set that, or remove --holdout.'
        )
    if not (dev_cases or options.holdout):
        fix = "All of them are in the holdout: add --holdout." if selected else "Add cases to its case file."
        raise InputError(f"{format_path(path)}: no cases are selected. {fix}")
    return tuple(selected) if options.holdout else dev_cases


def _filter_by_id(cases: Sequence[Case], options: Options, path: Path) -> Sequence[Case]:
    """Return the `cases` that `options.case` names, with the restored previous version of each."""
    if options.case is None:
        return cases
    cases_by_id = {case.case_id: case for case in cases}
    for case_id in options.case:
        case = cases_by_id.get(case_id) or cases_by_id.get(case_id.removesuffix(PREVIOUS_SUFFIX))
        if case is None:
            matches = " or ".join(f'"{match}"' for match in get_close_matches(case_id, list(cases_by_id)))
            hint = f"Did you mean {matches}?" if matches else f"It has: {join_truncated(list(cases_by_id), 10)}."
            raise InputError(f'--case: {format_path(path)} has no case "{case_id}". {hint}')
        if case.split == "holdout" and not options.holdout:
            raise InputError(f'--case: "{case_id}" is in the holdout. Add --holdout to run it.')
        if options.category and case.category not in options.category:
            raise InputError(f'--case: "{case_id}" is in "{case.category}", which --category excludes. Remove either.')
    selected_ids = {*options.case, *(case_id.removesuffix(PREVIOUS_SUFFIX) for case_id in options.case)}
    return [case for case in cases if selected_ids & {case.case_id, case.case_id.removesuffix(PREVIOUS_SUFFIX)}]

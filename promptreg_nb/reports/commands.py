"""The follow-up commands and `gate.accept` entries that a report offers."""

import json
from contextlib import suppress
from pathlib import Path

from promptreg_nb.domain.comparison import Change
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.run import NextStep
from promptreg_nb.domain.trade import exclude_background_hits
from promptreg_nb.errors import InputError
from promptreg_nb.gate.acceptance import FindingSelector, get_pending_removals, select_findings
from promptreg_nb.reports.formatting import format_settings_diff
from promptreg_nb.suite.commands import format_command
from promptreg_nb.suite.locator import find_suite, get_acceptance_path, read_suite_file
from promptreg_nb.suite.options import IN_MEMORY
from promptreg_nb.suite.removal_log import PREVIOUS_SUFFIX
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.paths import format_path


def list_next_steps(report: Report, directory: Path | None) -> list[NextStep]:
    """Return what the user can do about `report`: blame, repair, accept, or gate on drops alone."""
    steps = []
    if command := format_blame_command(report):
        steps.append(NextStep(translate_lazy("To find the edit that did it"), command))
        description = translate_lazy("To search for a small edit that passes")
        steps.append(NextStep(description, _format_analysis_command("repair", report)))
    if command := format_accept_command(report, directory):
        description = translate_lazy(
            "If the change is intended, vetoed replies included (replace WHY with your reason)"
            if _list_failing_veto_ids(report)
            else "If the change is intended (replace WHY with your reason)"
        )
        steps.append(NextStep(description, command))
    if _is_stopped_by_regressions_alone(report):
        steps.append(_build_drops_only_step(report))
    return steps


def _is_stopped_by_regressions_alone(report: Report) -> bool:
    if report.compares_runs or "regression" not in report.gate_settings.fail_on:
        return False
    has_drop = any(drop.accepted is None and drop.status != "flaky" for drop in report.drops)
    is_unconfirmed = report.gate.verdict == "inconclusive" and any(
        change.accepted is None and change.status == "unconfirmed" for change in report.regressions
    )
    return not has_drop and (report.gate.failed_on == ["regression"] or is_unconfirmed)


def _build_drops_only_step(report: Report) -> NextStep:
    path = Path(report.suite_path)
    with suppress(InputError):
        path = find_suite(path)
        path = get_acceptance_path(path, is_bare=read_suite_file(path)[1])
    names = dict.fromkeys([*(name for name in report.gate_settings.fail_on if name != "regression"), "drop"])
    description = translate_lazy(t"To allow trades and gate on drops alone, set this under gate in {format_path(path)}")
    if report.sides.old.kind in ("git", "baseline"):
        description = translate_lazy(t"{description}, then run again and accept that edit")
    return NextStep(description, f"fail_on: [{', '.join(names)}]", "yaml")


def format_accept_command(report: Report, directory: Path | None) -> str | None:
    """Return the command that accepts every open finding of `report`, or None if there is none to accept."""
    if report.new_alone or report.compares_runs or (report.gate.verdict == "pass" and not get_pending_removals(report)):
        return None
    selection, veto_ids = select_findings(report, FindingSelector(is_all=True)), _list_failing_veto_ids(report)
    if selection.is_empty and not veto_ids:
        return None
    return format_command("accept", directory or report.run_id, all=not selection.is_empty, rule=veto_ids, note="WHY")


def _list_failing_veto_ids(report: Report) -> list[str]:
    """Return the vetoes that `accept` must name. One that old hits about as often needs no acceptance."""
    hits = select_findings(report, FindingSelector(is_all=True)).remaining_vetoes
    return sorted({hit.rule.removesuffix(PREVIOUS_SUFFIX) for hit in exclude_background_hits(report, hits)})


def format_accept_entry(change: Change, report: Report) -> str:
    """Return the YAML list item for `gate.accept` that accepts `change`."""
    entry = {"case_id": change.case_id, "rule": change.rule, "old": report.versions.old.prompt_version, "note": "why"}
    return "- {" + ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items()) + "}"


def format_blame_command(report: Report) -> str | None:
    """Return the `promptreg blame` command for `report`, or None unless it has regressions between two prompts."""
    generators = report.sides.old.generator, report.sides.new.generator
    has_prompts = all(generators) and report.sides.new.kind != "cases"
    if report.gate.verdict == "pass" or not (report.regressions and has_prompts) or report.compares_runs:
        return None
    if report.versions.old.subject == report.versions.new.subject and not format_settings_diff(*generators):
        return None
    if IN_MEMORY in str(report.options):
        return None
    return _format_analysis_command("blame", report)


def _format_analysis_command(command: str, report: Report) -> str:
    return format_command(command, report.suite_path, options=report.options, label=None, note=None, holdout=None)

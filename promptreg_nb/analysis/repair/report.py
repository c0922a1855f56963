"""Renders a repair report: `repair.md`, the notebook view and the command's lines."""

from collections.abc import Callable, Sequence

from promptreg_nb.analysis.output import format_warnings
from promptreg_nb.analysis.repair.estimate import RepairEstimate
from promptreg_nb.analysis.repair.schema import Candidate, CandidateOutcome, RepairReport, RepairUsage
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.reports.document import BETTER_COLOR, VERBATIM_STYLE, WORSE_COLOR, Document
from promptreg_nb.reports.formatting import format_cost, format_rate, format_usage
from promptreg_nb.reports.html import render_element
from promptreg_nb.reports.markdown import format_code_block
from promptreg_nb.utils.i18n import translate, translate_lazy
from promptreg_nb.utils.text import join_truncated, pluralize, truncate_values

_OUTCOME_TEXTS: dict[CandidateOutcome, str] = {
    "not_tested": translate_lazy("not tested"),
    "duplicate": translate_lazy("empty, or already tried"),
    "too_long": translate_lazy("too long"),
    "copies_case": translate_lazy("copies a case"),
    "breaks_template": translate_lazy("breaks the template"),
    "error": translate_lazy("not decided, because of an error"),
    "regresses": translate_lazy("has regressions"),
    "loses_fixes": translate_lazy("loses fixes"),
    "passed_screening": translate_lazy("passed screening"),
    "failed_gate": translate_lazy("did not pass the gate"),
    "failed_holdout": translate_lazy("failed the holdout"),
    "selected": translate_lazy("selected"),
}
_DIFF_COLORS = {"-": WORSE_COLOR, "+": BETTER_COLOR}


def format_estimate(estimate: RepairEstimate, max_proposal_count: int) -> str:
    low, high = estimate.cost_range or (0, 0)
    cost = f" ({format_cost(low)} to {format_cost(high)})" if high else ""
    return (
        f"Searching for a repair. Expect about {estimate.proposer_calls:,} proposer calls, "
        f"{estimate.generator_calls:,} generator calls and {estimate.judge_calls:,} judge calls{cost}; "
        f"the search stops after {pluralize(max_proposal_count, 'proposal')}."
    )


def format_usage_summary(usage: RepairUsage) -> str:
    roles = (usage.generator, usage.judge, usage.proposer)
    costs = [role.cost for role in roles if role.cost is not None]
    cost = format_cost(sum(costs) if len(costs) == len(roles) else None)
    return translate(t"In all: {pluralize(sum(role.calls for role in roles), 'call')}, cost {cost}.")


def summarize_repair(report: RepairReport) -> list[str]:
    """Return the result as a few sentences, the most important first."""
    lines = [_format_status(report)]
    if not report.is_complete:
        lines += [translate(t"Error: {error}") for error in report.errors[:3]]
    if report.status in ("repaired", "reverted"):
        lines.append(
            translate(
                t"Fixes kept: {_format_cases(report.fixes_kept)}. Fixes lost: {_format_cases(report.fixes_lost)}."
            )
        )
    if report.status == "repaired" and report.fixes_lost_by_reverting:
        lines.append(translate(t"Fixes that reverting would lose: {_format_cases(report.fixes_lost_by_reverting)}."))
    if report.reverted and report.reverted.gate.verdict != "pass":
        lines.append(translate(t"Reverting the culprits does not pass the gate. {report.reverted.gate.reasons[0]}"))
    for edit in report.reverted_settings:
        if edit.removed:
            lines.append(translate(t'In the new side\'s settings, set "{edit.removed}" again.'))
        else:
            lines.append(translate(t'In the new side\'s settings, remove "{edit.added}".'))
    if report.holdout and report.holdout.gate.verdict == "pass":
        lines.append(translate(t"It also passes the holdout ({pluralize(report.holdout.summary.cases, 'case')})."))
    elif report.holdout:
        lines.append(translate(t"On the holdout: {report.holdout.gate.reasons[0]}"))
    return lines + format_warnings(report.warnings)


def _format_status(report: RepairReport) -> str:
    candidates = pluralize(len(report.candidates), "proposal")
    if report.status == "not_needed":
        return translate("Nothing to repair: the new side passes the gate.")
    if report.status == "repaired":
        return translate("Repaired: the edited prompt passes the gate when resampled.")
    if not report.is_complete:
        if report.status == "reverted":
            return translate(
                "Undecided: reverting the culprits passes the gate, but the search for a rewording did not finish."
            )
        if report.holdout:
            return translate("Undecided: the selected prompt passes on the dev cases, but the holdout is inconclusive.")
        return translate("Undecided: errors or the budget stopped the repair. Run it again to continue.")
    if report.status == "reverted":
        if report.candidates:
            return translate(
                t"Nothing beat reverting: of {candidates}, none did better than undoing the culprits, which passes."
            )
        return translate(
            "Reverted: undoing the culprits passes the gate, and loses no fix that a rewording could keep."
        )
    if report.holdout:
        return translate("Not repaired: the selected prompt passes on the dev cases, but fails the holdout.")
    if report.candidates:
        return translate(t"Not repaired: of {candidates}, none passes the gate.")
    return translate(t"Not repaired: no reproducible regression has text to reword. {report.run.gate.reasons[0]}")


def _format_cases(case_ids: Sequence[str]) -> str:
    return translate(t"{len(case_ids):,} ({join_truncated(case_ids)})") if case_ids else "0"


def build_repair_document(
    report: RepairReport, prompt_path: str | None, get_rule_name: Callable[[str], str]
) -> Document:
    document = Document(get_rule_name)
    document.add_heading(translate(t"Repair: {report.suite}"), 1)
    document.add_paragraph(f"{report.sources.old} → {report.sources.new}")
    document.add_list(summarize_repair(report))
    if report.diff:
        document.add_heading(translate("The change to the new prompt"))
        document.add_block(format_code_block(report.diff, "diff"), _render_diff_html(report.diff))
        document.add_list([each.reason for each in report.candidates if each.outcome == "selected" and each.reason])
    if prompt_path:
        document.add_paragraph(translate("Your prompt was not changed. This one is in:"))
        document.add_code_block(prompt_path)
    if report.culprits:
        document.add_heading(translate("Culprits"))
        rows = [
            (", ".join(map(str, culprit.edits)), culprit.removed, culprit.added, join_truncated(culprit.cases))
            for culprit in report.culprits
        ]
        document.add_table([translate("Edits"), translate("Removed"), translate("Added"), translate("Broke")], rows)
    _add_gate_table(document, report)
    if report.candidates:
        document.add_heading(translate("Proposals"))
        document.add_table(
            [translate("Round"), translate("For"), translate("Text"), translate("Outcome")],
            map(_build_candidate_row, report.candidates),
        )
    document.add_heading(translate("Calls"))
    usage = report.usage
    document.add_list(
        [
            format_usage_summary(usage),
            translate(t"Generator: {format_usage(usage.generator)}."),
            translate(t"Judge: {format_usage(usage.judge)}."),
            translate(t"Proposer ({report.proposer_model}): {format_usage(usage.proposer)}."),
            *report.notes,
        ]
    )
    return document


def _add_gate_table(document: Document, report: RepairReport) -> None:
    checks = {
        translate("New"): report.run,
        translate("Culprits reverted"): report.reverted,
        translate("Best candidate, resampled"): report.verification,
        translate("Selected prompt, holdout"): report.holdout,
    }
    rows = [
        (
            name,
            translate_keyword(check.gate.verdict),
            check.summary.cases,
            *map(format_rate, (check.summary.pass_rate.old, check.summary.pass_rate.new)),
        )
        for name, check in checks.items()
        if check
    ]
    document.add_heading(translate("The gate, against old"))
    document.add_table(
        [
            translate("Prompt"),
            translate("Verdict"),
            translate("Cases"),
            translate("Old's pass rate"),
            translate("Pass rate"),
        ],
        rows,
    )


def _build_candidate_row(candidate: Candidate) -> tuple[object, ...]:
    outcome = _OUTCOME_TEXTS[candidate.outcome]
    if detail := candidate.detail or join_truncated(candidate.cases):
        outcome = translate(t"{outcome}: {truncate_values(detail, 200)}")
    return (
        candidate.round,
        translate(t"edit {candidate.edit}") if candidate.edit else translate("addition"),
        candidate.replacement,
        outcome,
    )


def _render_diff_html(diff: str) -> str:
    lines = [
        render_element("div", line, style=f"background:{_DIFF_COLORS.get(line[:1], 'none')}")
        for line in diff.splitlines()
    ]
    return render_element("div", *lines, style=f"{VERBATIM_STYLE};border:1px solid rgba(128,128,128,.35)")

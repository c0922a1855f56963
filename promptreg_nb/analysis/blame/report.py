"""Renders a blame report: `blame.md`, the notebook view and the command's summary lines."""

from collections import Counter
from collections.abc import Callable, Sequence

from promptreg_nb.analysis.blame.edits import Edit
from promptreg_nb.analysis.blame.schema import BlameReport, Culprit, RevertCheck, UnexplainedChange
from promptreg_nb.analysis.output import format_usage_lines, format_warnings
from promptreg_nb.domain.comparison import Change
from promptreg_nb.domain.evidence import format_reply
from promptreg_nb.domain.failing_turns import get_failing_turn
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.rule_ids import mark_rule_id
from promptreg_nb.domain.sample import Sample
from promptreg_nb.judging.transcript import list_judged_messages
from promptreg_nb.reports.document import BETTER_COLOR, NEUTRAL_COLOR, VERBATIM_STYLE, WORSE_COLOR, Document
from promptreg_nb.reports.formatting import format_number, format_rate
from promptreg_nb.reports.html import render_element
from promptreg_nb.reports.markdown import format_code_block
from promptreg_nb.utils.i18n import join_texts, translate, translate_lazy
from promptreg_nb.utils.text import (
    format_single_line,
    join_truncated,
    pluralize,
    quote_text,
    truncate_text,
    truncate_values,
)

# Characters of unchanged text that are shown on each side of an edit.
_CONTEXT_LENGTH = 160
_MAX_MESSAGE_CHARS = 1000
_CONCLUSION_TEXTS = {
    "not reproducible": translate_lazy("not reproducible, since resampling shows no difference"),
    "not narrowed down": translate_lazy("the prompts do differ, but no small set of edits explains it"),
    "undecided": translate_lazy("too few samples to say"),
}


def summarize_blame(report: BlameReport) -> list[str]:
    """Return the findings as a few sentences, the most important first."""
    edits = {edit.number: edit for edit in report.edits}
    lines = [_format_culprit(culprit, edits, is_fix=False) for culprit in report.culprits]
    for conclusion, text in _CONCLUSION_TEXTS.items():
        if changes := [change for change in report.unexplained if change.conclusion == conclusion]:
            lines.append(
                translate(
                    t"{pluralize(len(changes), 'regression')} with no culprit ({_format_case_ids(changes)}): {text}."
                )
            )
    if not report.edits:
        lines.append(translate("Old and new are the same prompt with the same settings, so there is no edit to blame."))
    elif not lines and not report.summary.error:
        lines.append(translate("No case regressed, so there is nothing to blame."))
    if report.summary.error:
        lines.append(
            translate(
                t"{pluralize(report.summary.error, 'case')} of the run had an error, which may hide a regression."
            )
        )
    lines += [_format_culprit(culprit, edits, is_fix=True) for culprit in report.fixes or ()]
    if report.reverted:
        lines.append(_format_revert_summary(report.reverted, len(report.edits)))
    return lines + format_warnings(report.warnings)


def build_blame_document(
    report: BlameReport, reverted_path: str | None, get_rule_name: Callable[[str], str]
) -> Document:
    document = Document(get_rule_name)
    document.add_heading(translate(t"Blame: {report.suite}"), 1)
    document.add_paragraph(
        translate(t"{report.sources.old} → {report.sources.new}, {pluralize(len(report.edits), 'edit')}.")
    )
    document.add_list(summarize_blame(report))
    if report.edits:
        document.add_heading(translate("The diff"))
        annotations = _build_diff_annotations(report)
        document.add_block(
            format_code_block(_render_diff_text(report.edits, annotations), "diff"),
            _render_diff_html(report, annotations),
        )
    for culprit in report.culprits:
        _add_culprit_section(document, report, culprit, is_fix=False)
    _add_unexplained_section(document, translate("Regressions with no culprit"), report.unexplained)
    if report.reverted:
        _add_revert_section(document, report, report.reverted, reverted_path)
    for fix_cause in report.fixes or ():
        _add_culprit_section(document, report, fix_cause, is_fix=True)
    _add_unexplained_section(document, translate("Fixes with no edit behind them"), report.unexplained_fixes)
    document.add_heading(translate("Calls"))
    search_line = translate(
        t"The search took {pluralize(report.samples, 'sample')}, of about {report.expected_samples:,} expected."
    )
    document.add_list([*([search_line] if report.samples else []), *format_usage_lines(report.usage), *report.notes])
    return document


def _format_edit_numbers(numbers: Sequence[int]) -> str:
    *first, last = map(str, numbers)
    return translate(t"edits {join_texts(first)} and {last}") if first else translate(t"edit {last}")


def _format_case_ids(changes: Sequence[Change | UnexplainedChange]) -> str:
    return join_truncated(list(dict.fromkeys(change.case_id for change in changes)))


def _format_culprit(culprit: Culprit, edits: dict[int, Edit], *, is_fix: bool) -> str:
    descriptions = join_texts((_describe_edit(edits[number]) for number in culprit.edits), "statements")
    cases = translate(t"{pluralize(len(culprit.cases), 'case')} ({join_truncated(culprit.cases)})")
    if turn_counts := Counter(effect.first_failing_turn for effect in culprit.effects if effect.first_failing_turn):
        turn = max(sorted(turn_counts), key=turn_counts.__getitem__)
        is_unanimous = turn_counts[turn] == len(culprit.effects)
        cases += (
            translate(t", first in turn {turn}") if is_unanimous else translate(t", most often first in turn {turn}")
        )
    subject = _format_edit_numbers(culprit.edits).capitalize()
    if len(culprit.edits) > 1:
        subject = translate(t"{subject} together")
    return translate(
        t"{subject} fixed {cases}: {descriptions}" if is_fix else t"{subject} broke {cases}: {descriptions}"
    )


def _describe_edit(edit: Edit) -> str:
    removed, added = (quote_text(format_single_line(side, 200)) for side in (edit.removed, edit.added))
    subject = translate(t"line {edit.line}") if edit.line else translate("it", "edit")
    if edit.kind == "layout":
        return translate("it changes spacing, wrapping or list markers")
    if edit.kind == "move":
        return translate(t"it moves {added} to line {edit.line}")
    if edit.removed and edit.added:
        return translate(t"{subject} changes {removed} to {added}")
    return translate(t"{subject} adds {added}") if edit.added else translate(t"{subject} drops {removed}")


def _format_revert_summary(reverted: RevertCheck, edit_count: int) -> str:
    retained_count, lost_count = len(reverted.kept_fixes), len(reverted.lost_fixes)
    if len(reverted.edits) == edit_count:
        loss = translate(t", and loses {pluralize(lost_count, 'fix', 'fixes')}") if lost_count else ""
        return translate(t"Every edit is a culprit, so reverting them gives old again{loss}.")
    verdict = {
        "pass": translate("the gate passes"),
        "fail": translate("the gate still fails"),
        "inconclusive": translate("the gate is inconclusive"),
    }[reverted.gate.verdict]
    clauses = []
    if retained_count:
        clauses.append(translate(t"keeps {pluralize(retained_count, 'fix', 'fixes')}"))
    if lost_count:
        clauses.append(
            translate(t"loses {pluralize(lost_count, 'fix', 'fixes')} ({_format_case_ids(reverted.lost_fixes)})")
        )
    if reverted.unchecked_fixes:
        clauses.append(translate(t"may lose {pluralize(len(reverted.unchecked_fixes), 'fix', 'fixes')}"))
    if retained_count and len(clauses) == 1:
        clauses[0] += translate(" and loses none")
    outcome = join_texts(clauses, "and") or translate("had no fixes to keep")
    reasons = [] if reverted.gate.verdict == "pass" else reverted.gate.reasons[:1]
    opening = translate(t"With only {_format_edit_numbers(reverted.edits)} reverted, {verdict}.")
    return join_texts([opening, *reasons, translate(t"That prompt {outcome}.")], "sentences")


def _build_diff_annotations(report: BlameReport) -> dict[int, str]:
    """Return, by edit number, the text that marks an edit as the cause of regressions or fixes."""
    annotations: dict[int, list[str]] = {}
    for culprits, is_fix in ((report.culprits, False), (report.fixes or [], True)):
        for culprit in culprits:
            for number in culprit.edits:
                others = [other for other in culprit.edits if other != number]
                cases = pluralize(len(culprit.cases), "case")
                annotation = translate(t"fixed {cases}" if is_fix else t"CULPRIT, broke {cases}")
                if others:
                    annotation = translate(t"{annotation} with {_format_edit_numbers(others)}")
                annotations.setdefault(number, []).append(annotation)
    return {number: join_texts(parts, "statements") for number, parts in annotations.items()}


def _render_diff_text(edits: Sequence[Edit], annotations: dict[int, str]) -> str:
    lines = []
    for edit in edits:
        location = translate(t"line {edit.line}") if edit.line else translate("generator")
        annotation = f"   <<< {annotations[edit.number]}" if edit.number in annotations else ""
        lines.append(translate(t"@@ edit {edit.number}, {translate_keyword(edit.kind)}, {location} @@{annotation}"))
        for sign, side in (("-", edit.removed), ("+", edit.added)):
            lines += [f"{sign} {line}" for line in (repr(side) if edit.kind == "layout" else side).splitlines()]
    return "\n".join(lines)


def _render_diff_html(report: BlameReport, annotations: dict[int, str]) -> str:
    """Render the prompt with its edits inline. Only edits that caused a change are colored."""
    causal_edits = {number for culprit in report.culprits for number in culprit.edits}
    labels = {edit.number: f"{edit.number} {annotations.get(edit.number, '')}".strip() for edit in report.edits}

    def render_edit(number: int, removed: str, added: str) -> str:
        color = WORSE_COLOR if number in causal_edits else BETTER_COLOR if number in annotations else NEUTRAL_COLOR
        style = f"background:{color};border-radius:3px;{'font-weight:600;' if number in annotations else ''}"
        visible_text = added if added.strip() else removed
        before, after = (
            visible_text[: len(visible_text) - len(visible_text.lstrip())],
            visible_text[len(visible_text.rstrip()) :],
        )
        if not visible_text.strip():
            return render_element("span", added)
        label = labels.pop(number, str(number))
        return (
            render_element("span", before)
            + render_element("del", removed.strip(), style=style + "opacity:.7")
            + render_element("span", " " if removed.strip() and added.strip() else "")
            + render_element("ins", added.strip(), style=style)
            + render_element(
                "small", f" ◂ {label} ", style="font-weight:600" if number in annotations else "opacity:.6"
            )
            + render_element("span", after)
        )

    parts = [
        render_element("span", _elide_context(segment.new), style="opacity:.6")
        if segment.edit is None
        else render_edit(segment.edit, segment.old, segment.new)
        for segment in report.diff
    ]
    if settings := [edit for edit in report.edits if edit.kind == "setting"]:
        parts.append(render_element("i", "\n\n" + translate("Generator settings"), style="opacity:.6"))
    parts += [render_edit(edit.number, f"\n{edit.removed}", f"\n{edit.added}") for edit in settings]
    return (
        f'<div style="{VERBATIM_STYLE};border:1px solid rgba(128,128,128,.35);line-height:1.7">{"".join(parts)}</div>'
    )


def _elide_context(unchanged: str) -> str:
    return (
        unchanged
        if len(unchanged) <= 3 * _CONTEXT_LENGTH
        else f"{unchanged[:_CONTEXT_LENGTH]} […] {unchanged[-_CONTEXT_LENGTH:]}"
    )


def _add_culprit_section(document: Document, report: BlameReport, culprit: Culprit, *, is_fix: bool) -> None:
    document.add_heading(
        translate(t"{translate('Cause of a fix' if is_fix else 'Culprit')}: {_format_edit_numbers(culprit.edits)}")
    )
    edits = [edit for edit in report.edits if edit.number in culprit.edits]
    document.add_list([translate(t"Edit {edit.number}: {_describe_edit(edit)}") for edit in edits])
    pronoun = translate("it" if len(edits) == 1 else "them", "edits")
    if len(edits) > 1:
        document.add_paragraph(
            translate('These act only together, so "without" means with at least one of them left out.')
        )
    header = [
        translate("Case"),
        translate("Rule"),
        translate(t"Passed with {pronoun}"),
        translate(t"Passed without {pronoun}"),
        translate("First failing turn"),
    ]
    rows = [
        (effect.case_id, mark_rule_id(effect.rule), effect.with_it, effect.without_it, effect.first_failing_turn or "")
        for effect in culprit.effects
    ]
    width = len(header) if any(effect.first_failing_turn for effect in culprit.effects) else len(header) - 1
    document.add_table(header[:width], [row[:width] for row in rows])
    if example := culprit.example:
        document.add_paragraph(translate(t'For example, {example.case_id}: "{truncate_text(example.input, 500)}"'))
        passing, failing = (example.with_it, example.without_it) if is_fix else (example.without_it, example.with_it)
        with_title, without_title = translate(t"With {pronoun}"), translate(t"Without {pronoun}")
        titles = (with_title, without_title) if is_fix else (without_title, with_title)
        turn = get_failing_turn(failing, example.rule)
        document.add_columns(
            [
                (
                    translate(t"{titles[0]}: {_format_rule_result(passing, example.rule) or translate('passes')}"),
                    _format_example(passing, turn),
                    BETTER_COLOR,
                ),
                (
                    translate(t"{titles[1]}: {_format_rule_result(failing, example.rule) or translate('fails')}"),
                    _format_example(failing, turn),
                    WORSE_COLOR,
                ),
            ]
        )


def _format_example(sample: Sample, turn: int | None) -> str:
    """Return the reply of `sample`; of a conversation, the messages of `turn`, or all if it has no such turn."""
    if not sample.messages:
        return format_reply(sample)
    messages = list_judged_messages(sample.messages)
    selected = [message for message in messages if message.turn == turn] or messages
    return "\n".join(
        f"[{number}] {translate_keyword(role)}: {truncate_text(text, _MAX_MESSAGE_CHARS)}"
        for number, role, text in selected
    )


def _format_rule_result(sample: Sample, rule: str) -> str | None:
    name = mark_rule_id(rule)
    failures = [translate(t"hits {name} ({veto.evidence or veto.reason})") for veto in sample.vetoes if veto.id == rule]
    failures += [
        translate(t"fails {name} ({check.evidence})") for check in sample.checks if check.id == rule and not check.met
    ]
    if rule == "total":
        return translate(t"score {format_number(sample.total)}")
    return truncate_values(failures[0], 200) if failures else None


def _add_unexplained_section(document: Document, title: str, changes: Sequence[UnexplainedChange]) -> None:
    if changes:
        document.add_heading(title)
        rows = [
            (
                change.case_id,
                mark_rule_id(change.rule),
                change.old,
                change.new,
                translate(t"{text} ({change.error})") if change.error else text,
            )
            for change in changes
            for text in [_CONCLUSION_TEXTS[change.conclusion]]
        ]
        document.add_table(
            [
                translate("Case"),
                translate("Rule"),
                translate("Old passed"),
                translate("New passed"),
                translate("Finding"),
            ],
            rows,
        )


def _add_revert_section(document: Document, report: BlameReport, reverted: RevertCheck, path: str | None) -> None:
    document.add_heading(translate(t"New, with only {_format_edit_numbers(reverted.edits)} reverted"))
    original, checked = report.summary, reverted.summary
    rows: list[list[object]] = [
        [translate("Gate"), "", translate_keyword(report.gate.verdict), translate_keyword(reverted.gate.verdict)],
        [
            translate("Pass rate"),
            *map(format_rate, (original.pass_rate.old, original.pass_rate.new, checked.pass_rate.new)),
        ],
        [translate("Vetoed replies"), original.vetoes.old, original.vetoes.new, checked.vetoes.new],
    ]
    if original.mean_score.cases:
        rows.append(
            [
                translate("Mean score"),
                *map(format_number, (original.mean_score.old, original.mean_score.new, checked.mean_score.new)),
            ]
        )
    document.add_table(["", translate("Old"), translate("New"), translate("Reverted")], rows)
    lines = [] if reverted.gate.verdict == "pass" else list(reverted.gate.reasons)
    for title, changes in (
        (translate("Still regressed"), reverted.regressions),
        (translate("Fixes kept"), reverted.kept_fixes),
        (translate("Fixes lost with the culprits"), reverted.lost_fixes),
        (translate("Fixes that resampling shows to be noise"), reverted.chance_fixes),
        (translate("Fixes that are missing, with too few samples to say why"), reverted.unchecked_fixes),
    ):
        lines += [translate(t"{title}: {_format_case_ids(changes)}.")] if changes else []
    for edit in report.edits:
        if edit.kind == "setting" and edit.number in reverted.edits:
            instruction = (
                translate(t'set "{edit.removed}" again') if edit.removed else translate(t'remove "{edit.added}"')
            )
            lines.append(translate(t"In the new side's generator settings, {instruction}."))
    document.add_list(lines)
    if path:
        document.add_paragraph(translate("Your prompt was not changed. The reverted one is in:"))
        document.add_code_block(path)

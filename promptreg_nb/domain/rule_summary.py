"""The cases that break each rule on each side, and the wording by which reports show a rule."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from promptreg_nb.domain.comparison import SIDES, GateResult
from promptreg_nb.domain.report import Report, RuleFailures, RuleSummary
from promptreg_nb.domain.rule_ids import is_hashed_id, mark_rule_id, replace_rule_ids
from promptreg_nb.domain.sample import SCORE_RULE, TOTAL_RULE
from promptreg_nb.utils.i18n import Translatable, localize, translate
from promptreg_nb.utils.redaction import Redactor
from promptreg_nb.utils.text import quote_text, truncate_values

_MAX_WORDING_CHARS = 60


def get_user_rule_ids(report: Report) -> set[str]:
    """Return the rule ids that the user chose, under `vetoes`. All others are generated."""
    return {rule.id for rule in report.rules if rule.kind == "veto" and not rule.id.startswith("veto:")}


def build_rule_namer(report: Report) -> Callable[[str], str]:
    """Return a function from a rule id to its name in a sentence: its quoted wording, or the id that the user chose."""
    format_rule, user_ids = build_rule_formatter(report), get_user_rule_ids(report)

    def get_name(rule_id: str) -> str:
        if rule_id in user_ids:
            return translate(t"{rule_id}", "veto id")
        wording = format_rule(rule_id)
        # A check without an argument, such as `json`, is its own English wording, but has a translation.
        if wording == rule_id and not isinstance(wording, Translatable):
            return rule_id
        return quote_text(truncate_values(wording, _MAX_WORDING_CHARS))

    return get_name


def replace_hashed_ids(report: Report) -> GateResult:
    """Return `report.gate` with the wording of each rule in place of a hashed id. `reason_data` keeps the ids."""
    get_name = build_rule_namer(report)
    reasons = [
        replace_rule_ids(text, lambda rule_id: get_name(rule_id) if is_hashed_id(rule_id) else mark_rule_id(rule_id))
        for text in report.gate.reasons
    ]
    return replace(report.gate, reasons=reasons)


def build_rule_formatter(report: Report) -> Callable[[str], str]:
    """Return a function from a rule id to its wording. An id that `report.rules` lacks is its own wording."""
    texts = {rule.id: rule.text for rule in report.rules if rule.text}
    # Each case has its own sentence under this id, and `report.rules` holds only one of them.
    if len({case.expected_behavior for case in report.cases if case.expected_behavior}) > 1:
        texts["expected_behavior"] = translate("behaves as the case expects")
    texts[TOTAL_RULE] = translate(t"score falls by at most {report.gate_settings.max_case_drop:g} points")
    if report.rubric:
        texts[SCORE_RULE] = translate(t"score ≥ {report.rubric.pass_score:g}")
    # Callers truncate the wording, which could leave part of a key that a later redaction would miss.
    # Created on first use, since it scans the environment and most formatters are never called.
    get_redactor = cache(Redactor)
    return lambda rule_id: get_redactor().redact_value(localize(texts.get(rule_id, rule_id)))


def summarize_rules(report: Report) -> list[RuleSummary]:
    """Return one row for each rule, in the suite's order. Confirmation samples are excluded, as in every rate."""
    kinds = {rule.id: rule.kind for rule in report.rules}
    # The number of failing replies, by side and rule id, and then by case id.
    reply_counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for case in report.cases:
        for side in SIDES:
            for sample in case.get_samples(side):
                for veto in sample.vetoes:
                    kinds.setdefault(veto.id, "veto")
                    reply_counts[side, veto.id][case.case_id] += 1
                for check in sample.checks:
                    kinds.setdefault(check.id, "check")
                    if not check.met:
                        reply_counts[side, check.id][case.case_id] += 1
    format_rule = build_rule_formatter(report)

    def get_failures(side: str, rule_id: str) -> RuleFailures:
        counts = reply_counts[side, rule_id]
        return RuleFailures(len(counts), counts.total(), list(counts))

    return [
        RuleSummary(rule_id, kind, format_rule(rule_id), *(get_failures(side, rule_id) for side in SIDES))
        for rule_id, kind in kinds.items()
    ]

"""The sentences that head every view of a run: vetoed replies, the trade, and the verdict's reasons."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, repeat

from promptreg_nb.domain.comparison import SIDES
from promptreg_nb.domain.keywords import translate_category, translate_keyword
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_ids import replace_rule_ids
from promptreg_nb.domain.rule_summary import build_rule_formatter, build_rule_namer
from promptreg_nb.domain.trade import CaseCounts, ChangeCounts, compute_trade
from promptreg_nb.utils.i18n import join_texts, translate
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.utils.text import (
    format_decimal,
    format_percent,
    format_single_line,
    join_truncated,
    pluralize,
    quote_text,
    truncate_values,
)

_MAX_NAMES = 3
# Further background vetoes keep their position, after the reasons that decide the verdict.
_MAX_LEADING_VETOES = 2
_MAX_NAME_CHARS = 60
# The reasons that name regressed cases. The trade precedes the first of them.
_REGRESSION_CODES = ("trade", "confirmed_regressions", "significant_balance", "unconfirmed_regressions")


def list_headlines(report: Report) -> list[str]:
    """Return plain sentences, the most important first. They include every reason, with `trade` in full."""
    format_rule = build_rule_formatter(report)
    # Reports of release 0.1.0 have no `reason_data`.
    reasons = list(zip(report.gate.reasons, chain(report.gate.reason_data, repeat(Reason(""))), strict=False))
    background = [reason for _, reason in reasons if reason.code == "background_veto"]
    leading = background[:_MAX_LEADING_VETOES]
    headlines = _describe_vetoes(report, format_rule, {reason.parameters["rule"] for reason in leading})
    headlines += [text for text, reason in reasons if reason in leading]
    remaining = [(text, reason.code) for text, reason in reasons if reason not in leading]
    index = next((index for index, (_, code) in enumerate(remaining) if code in _REGRESSION_CODES), 1)
    trade = _describe_trade(report, format_rule)
    headlines += [text for text, _ in remaining[:index]] + trade
    headlines += [text for text, code in remaining[index:] if not (trade and code == "trade")]
    get_name = build_rule_namer(report)
    return [replace_rule_ids(headline, get_name) for headline in headlines]


def list_footnotes(report: Report, texts: Iterable[str]) -> list[str]:
    """Return `texts`, which are warnings or notes of `report`, in the current language and with rules by name."""
    get_name = build_rule_namer(report)
    return [replace_rule_ids(text, get_name) for text in texts]


def format_case_counts(counts: CaseCounts) -> str:
    """Return, for example, "5 confirmed, 2 unconfirmed"; an empty string if all counts are 0."""
    parts = {"confirmed": counts.confirmed, "unconfirmed": counts.unconfirmed, "accepted": counts.accepted}
    return join_texts(
        translate(t"{count:,} {translate_keyword(key)}", "status") for key, count in parts.items() if count
    )


def has_confirmed_drop(report: Report, measure: str) -> bool:
    """Return whether the gate confirmed a drop of `measure`, "pass rate" or "mean total", over the entire suite."""
    drops = (reason.parameters for reason in report.gate.reason_data if reason.code == "suite_drop")
    return any((drop["measure"], drop["status"], drop["category"]) == (measure, "confirmed", None) for drop in drops)


def _describe_vetoes(report: Report, format_rule: Callable[[str], str], described_rules: set[str]) -> list[str]:
    """Describe the vetoed replies of new, unless `described_rules` covers them all. Confirmation samples count."""
    samples = {
        side: [
            sample
            for case in report.cases
            for sample in case.get_samples(side) + case.get_confirmation_samples(side)
            if sample.reply is not None
        ]
        for side in SIDES
    }
    hit_counts = Counter(sorted(veto.id for sample in samples["new"] for veto in sample.vetoes))
    if hit_counts.keys() <= described_rules:
        return []
    old, new = (
        translate(t"{sum(bool(item.vetoes) for item in samples[side]):,} of {len(samples[side]):,}") for side in SIDES
    )
    counts = new if report.new_alone else translate(t"{new} with new, {old} with old")
    if any(case.confirm_old or case.confirm_new for case in report.cases):
        counts = translate(t"{counts}, resampled replies included")
    vetoes = _join_counts(dict(hit_counts.most_common()), lambda rule: _format_veto(rule, format_rule(rule)))
    return [translate(t"Vetoed replies: {counts}. New hits {vetoes}.")]


def _format_veto(rule_id: str, text: str) -> str:
    # An id from `vetoes` was chosen by the user, and often says more than a pattern does.
    return _quote(text if rule_id.startswith("veto:") or rule_id == text else translate(t"{rule_id}: {text}"))


def _describe_trade(report: Report, format_rule: Callable[[str], str]) -> list[str]:
    trade, difference = compute_trade(report), report.summary.pass_rate_change
    # Unconfirmed fixes alone are what noise produces after any edit.
    has_gain = trade.fixes.cases.confirmed or (difference and difference.low > 0)
    if report.new_alone or not (trade.regressions.cases.total or has_gain):
        return []
    broken, improved = (
        _describe_changes(counts, format_rule, has_categories=len(report.categories) > 1)
        for counts in (trade.regressions, trade.fixes)
    )
    lines = [translate(t"Broke: {broken}"), translate(t"Improved: {improved}")]
    if difference:
        change = format_decimal(difference.change, is_signed=True)
        old, new = (format_percent(report.summary.pass_rate[side] or 0) for side in SIDES)
        is_significant = difference.low > 0 or difference.high < 0
        significance = translate("statistically significant" if is_significant else "not statistically significant")
        if not is_significant and has_confirmed_drop(report, "pass rate"):
            significance = translate("confirmed by resampling")
        lines.append(translate(t"Net change: {change} points of pass rate ({old} to {new}), {significance}."))
    return lines


def _describe_changes(counts: ChangeCounts, format_rule: Callable[[str], str], *, has_categories: bool) -> str:
    if not counts.cases.total:
        return translate("no case.")
    sentences = [translate(t"{pluralize(counts.cases.total, 'case')} ({format_case_counts(counts.cases)}).")]
    if has_categories:
        totals = redact_secrets({category: cases.total for category, cases in counts.by_category.items()})
        categories = _join_counts(totals, lambda name: format_single_line(translate_category(name), _MAX_NAME_CHARS))
        sentences.append(translate(t"By category: {categories}."))
    totals = {rule: cases.total for rule, cases in counts.by_rule.items()}
    rules = _join_counts(totals, lambda rule: _quote(format_rule(rule)))
    return join_texts([*sentences, translate(t"By rule: {rules}.")], "sentences")


def _join_counts(counts: Mapping[str, int], format_name: Callable[[str], str]) -> str:
    items = [translate(t"{format_name(name)} ({count:,})") for name, count in counts.items()]
    return join_truncated(items, _MAX_NAMES)


def _quote(text: str) -> str:
    return quote_text(truncate_values(text, _MAX_NAME_CHARS))

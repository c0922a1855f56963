"""Formats numbers, diffs and samples as plain text, for every kind of report."""

import difflib
import json

from promptreg_nb.domain.comparison import Difference, MeanScore, Metrics, Pair
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.report import SuiteRemovals, Usage
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.utils.i18n import join_texts, translate
from promptreg_nb.utils.text import (
    format_decimal,
    format_percent,
    format_single_line,
    join_truncated,
    pad_text,
    pluralize,
)

_LABEL_WIDTH = 12


def format_number(value: float | None, pattern: str | None = None) -> str:
    """Return `value` in the format `pattern`, by default with one decimal."""
    if value is None:
        return translate("n/a")
    return format(value, pattern) if pattern else format_decimal(value)


def format_rate(value: float | None) -> str:
    return translate("n/a") if value is None else format_percent(value)


def format_cost(cost: float | None) -> str:
    if cost is None:
        return translate("unknown")
    return translate("under $0.0001") if 0 < cost < 0.0001 else f"${cost:,.{4 if 0 < cost < 1 else 2}f}"


def format_old_to_new(values: Pair[float | None] | MeanScore, *, is_new_alone: bool = False) -> str:
    """Format a pair of rates, or of mean scores."""
    format_value = format_number if isinstance(values, MeanScore) else format_rate
    if is_new_alone or (values.old is None and values.new is None):
        return format_value(values.new)
    return f"{format_value(values.old)} → {format_value(values.new)}"


def format_difference(difference: Difference | None, digits: int = 1) -> str:
    if difference is None:
        return translate("n/a")
    values = difference.change, difference.low, difference.high
    change, low, high = (format_decimal(value, digits, is_signed=True) for value in values)
    return translate(t"{change} ({low} to {high})")


def format_summary_line(label: str, text: str) -> str:
    """Return a line of the terminal summary, with `text` in its second column."""
    return pad_text(label, _LABEL_WIDTH) + text


def format_change_line(
    label: str, values: Pair[float | None] | MeanScore, difference: Difference | None, *, is_new_alone: bool
) -> str:
    text = format_old_to_new(values, is_new_alone=is_new_alone)
    change = "" if is_new_alone else "   " + translate(t"change {format_difference(difference)}")
    return format_summary_line(label, text + change)


def format_outcome_counts(metrics: Metrics) -> str:
    parts = [pluralize(metrics.win, "win"), pluralize(metrics.tie, "tie"), pluralize(metrics.loss, "loss", "losses")]
    parts += [translate(t"{metrics.both_vetoed:,} vetoed on both sides")] if metrics.both_vetoed else []
    parts += [pluralize(metrics.error, "error")] if metrics.error else []
    return translate(t"{pluralize(metrics.cases, 'case')}: {join_texts(parts)}")


def format_usage(usage: Usage) -> str:
    return translate(t"{pluralize(usage.calls, 'call')}, {usage.reused:,} cached, cost {format_cost(usage.cost)}")


def format_text_diff(old: str | None, new: str | None) -> str:
    lines = difflib.unified_diff((old or "").splitlines(), (new or "").splitlines(), lineterm="", n=2)
    return "\n".join(list(lines)[2:])


def format_template_diff(old: PromptFormat | None, new: PromptFormat | None) -> str:
    """Return the diff of the `template` setting. "legacy" is how release 0.1.0 stored the default, not an edit."""
    if not (old and new):
        return ""
    return format_text_diff(*(f"template: {side.template.replace('legacy', 'default')}" for side in (old, new)))


def format_settings_diff(old: ModelSettings | None, new: ModelSettings | None) -> str:
    def format_settings(generator: ModelSettings | None) -> str:
        if not generator:
            return ""
        endpoint = {name: generator.identity.get(name) for name in ("base_url", "api")}
        values = {"model": generator.model_name} | endpoint | generator.params
        return "\n".join(
            f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in values.items() if value is not None
        )

    return format_text_diff(format_settings(old), format_settings(new))


def format_removal_lines(removed: SuiteRemovals | None) -> list[str]:
    items = []
    for removal in removed.items if removed else ():
        description = format_single_line(removal.description, 60)
        items.append(description if removal.accepted is None else translate(t"{description} (accepted)"))
    return [translate(t"Removed from the suite: {join_truncated(items)}")] if items else []

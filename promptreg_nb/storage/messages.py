"""`messages` in `report.json`: the message id and values of each stored sentence, for views in another language."""

from collections.abc import Iterator
from typing import Any

from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample
from promptreg_nb.utils.i18n import Translatable, render_message

# An object and the name of its attribute that holds a string, or a list of strings.
type _Field = tuple[object, str]


def collect_messages(report: Report) -> dict[str, list[Any]]:
    """Return `[message_id, *values]` by English text, for each distinct `Translatable` of `report`."""
    messages: dict[str, list[Any]] = {}
    for owner, name in _iterate_fields(report):
        value = getattr(owner, name)
        for text in value if isinstance(value, list) else (value,):
            if isinstance(text, Translatable) and text not in messages:
                messages[text] = _encode_message(text)
    return messages


def restore_messages(report: Report) -> None:
    """Replace each string that `report.messages` lists with its `Translatable`, and clear `report.messages`."""
    texts = {english: _decode_message(message) for english, message in report.messages.items()}
    # An entry is ignored if it does not reproduce its text, as after a manual edit of the file.
    texts = {english: text for english, text in texts.items() if text == english}
    report.messages = {}
    for owner, name in _iterate_fields(report) if texts else ():
        value = getattr(owner, name)
        if isinstance(value, list):
            value[:] = [texts.get(text, text) for text in value]
        elif value in texts:
            object.__setattr__(owner, name, texts[value])


def _encode_message(text: Translatable) -> list[Any]:
    values = (_encode_message(value) if isinstance(value, Translatable) else value for value in text.values)
    return [text.message_id, *values]


def _decode_message(message: list[Any]) -> str:
    values = tuple(_decode_message(value) if isinstance(value, list) else str(value) for value in message[1:])
    try:
        return render_message(str(message[0]), values, "en")
    except IndexError:
        return ""


def _iterate_fields(report: Report) -> Iterator[_Field]:
    """Yield each field of `report` that can hold text written by promptreg."""
    yield from ((report.gate, "reasons"), (report, "warnings"), (report, "notes"))
    yield from ((side, "source") for side in (report.sides.old, report.sides.new))
    yield from ((rule, "text") for rule in (*report.rules, *report.rule_summary))
    yield from ((change, "detail") for change in (*report.regressions, *report.fixes))
    if removed := report.removed:
        yield from ((removed, "rules"), (removed, "warnings"))
        yield from ((item, name) for item in removed.items for name in ("description", "error"))
    for case in report.cases:
        yield case, "why"
        for preference in case.preferences:
            yield preference, "reason"
        for sample in (*case.old, *case.new, *case.confirm_old, *case.confirm_new):
            yield from _iterate_sample_fields(sample)


def _iterate_sample_fields(sample: Sample) -> Iterator[_Field]:
    if sample.error:
        yield sample, "error"
    for check in sample.checks:
        yield check, "evidence"
    for finding in (*sample.vetoes, *sample.cleared, *sample.leads):
        yield from ((finding, "evidence"), (finding, "reason"))
    if sample.unruled:
        yield from _iterate_sample_fields(sample.unruled)

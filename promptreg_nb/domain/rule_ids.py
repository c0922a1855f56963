"""References to rules inside sentences. The gate knows only ids, and views replace them with the rules' wording."""

import re
from collections.abc import Callable, Iterable

from promptreg_nb.utils.i18n import Translatable, build_message_id, get_language, join_texts, render_message
from promptreg_nb.utils.text import format_single_line

# Longer than any generated id.
_MAX_ID_CHARS = 80
_REFERENCE_ID = build_message_id(("", ""), "rule id")
# A generated id that ends in a hash, such as `must_include:3-e22bae`.
_HASHED_ID = re.compile(r"\b(?:[a-z][a-z0-9_]*:)+(?:\w+[-.])*[0-9a-f]{6}\b")


def is_hashed_id(rule_id: str) -> bool:
    return _HASHED_ID.match(rule_id) is not None


def mark_rule_id(rule_id: str) -> str:
    """Return `rule_id` as one line that `replace_rule_ids` finds in a translatable sentence."""
    return render_message(_REFERENCE_ID, (format_single_line(rule_id, _MAX_ID_CHARS),), "en")


def join_rule_ids(rule_ids: Iterable[str]) -> str:
    return join_texts(map(mark_rule_id, rule_ids))


def replace_rule_ids(text: str, get_name: Callable[[str], str]) -> str:
    """Return `text` in the current language, with `get_name(rule_id)` in place of each marked id.

    Text that an earlier release stored has no marks, so hashed ids are also found by their form.
    """
    if not isinstance(text, Translatable):
        return _HASHED_ID.sub(lambda match: get_name(match[0]), text)
    if text.message_id == _REFERENCE_ID:
        return get_name(text.values[0])
    values = tuple(replace_rule_ids(value, get_name) for value in text.values)
    return render_message(text.message_id, values, get_language())

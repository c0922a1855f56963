"""Translation of user-facing text. The English at the call site is the message id in `locale/zh.po`.

`translate(t"{count:,} of {total:,} pass.")` looks up "{0} of {1} pass.". Interpolated values are never translated,
unless they are results of this module themselves.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from pathlib import Path
from string.templatelib import Interpolation, Template, convert
from typing import Any, Concatenate, Literal, Self

lazy from babel.messages.pofile import read_po

from promptreg_nb.errors import InputError

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = ("en", "zh")
CATALOG_DIRECTORY = Path(__file__).parent.with_name("locale")
# Separates a message's context from its English text, as in gettext.
CONTEXT_SEPARATOR = "\x04"

type JoinStyle = Literal["list", "statements", "sentences", "or", "and"]
_SEPARATORS = {"list": ", ", "statements": "; ", "sentences": " ", "or": " or ", "and": " and "}
# A message with one of these ids has any number of values, and its text is their separator.
JOIN_MESSAGE_IDS = {style: f"join {style}{CONTEXT_SEPARATOR}{text}" for style, text in _SEPARATORS.items()}
_JOIN_IDS = frozenset(JOIN_MESSAGE_IDS.values())
_PLACEHOLDER = re.compile(r"\{(\d+)\}")
# Chinese typography puts a space between a Han character and a Latin letter or a number.
_SCRIPT_BOUNDARY = re.compile(r'[一-鿿][\w"$#+\-./@`]|[\w"%)\]`][一-鿿]', re.ASCII)

_current_language: ContextVar[Language] = ContextVar("language", default="en")


class Translatable(str):
    """A string that retains its message id and values, so that `localize` can render it in another language.

    Concatenation and f-strings return a plain `str`: compose with a t-string or `join_texts` instead.
    """

    __slots__ = ("message_id", "values")
    message_id: str
    values: tuple[str, ...]

    def __new__(cls, text: str, message_id: str, values: tuple[str, ...]) -> Self:
        instance = super().__new__(cls, text)
        instance.message_id, instance.values = message_id, values
        return instance

    def __reduce__(self) -> tuple[type[Self], tuple[str, str, tuple[str, ...]]]:
        return type(self), (str(self), self.message_id, self.values)


def get_language() -> Language:
    return _current_language.get()


def validate_language(language: str | None) -> Language | None:
    if language and language not in LANGUAGES:
        raise InputError(f'language: expected "en" or "zh", found "{language}".')
    return language or None


@contextmanager
def use_language(language: str | None) -> Iterator[None]:
    """Set the language of `translate` and `localize` in this thread. None keeps the current language."""
    token = _current_language.set(validate_language(language) or get_language())
    try:
        yield
    finally:
        _current_language.reset(token)


def use_report_language[**P, R](
    render: Callable[Concatenate[Any, P], R],
) -> Callable[Concatenate[Any, P], R]:
    """Decorate `render` to use the `language` of its first argument, or else that of the argument's `report`."""

    @wraps(render)
    def render_in_language(source: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with use_language(getattr(source, "language", None) or source.report.language):
            return render(source, *args, **kwargs)

    return render_in_language


def translate(message: str | Template, context: str = "") -> str:
    """Return the literal or t-string `message` in the current language. `context` separates two meanings of a text."""
    return render_message(*_split_message(message, context), get_language())


def translate_lazy(message: str | Template, context: str = "") -> str:
    """Return `message` in English, for a module constant or a stored field. Views pass the result to `localize`."""
    return render_message(*_split_message(message, context), "en")


def localize(text: str) -> str:
    """Return `text` in the current language if it is `Translatable`, and otherwise unchanged."""
    return _render_text(text, get_language())


def join_texts(texts: Iterable[str], style: JoinStyle = "list") -> str:
    """Join `texts` with the current language's separator."""
    values = tuple(texts)
    if len(values) <= 1:
        return localize(values[0]) if values else ""
    return render_message(JOIN_MESSAGE_IDS[style], values, get_language())


def map_values(text: str, transform: Callable[[str], str]) -> str:
    """Apply `transform` to each untranslated part of `text`, and keep the result translatable."""
    if not isinstance(text, Translatable):
        return transform(text)
    values = tuple(map_values(value, transform) for value in text.values)
    return text if values == text.values else render_message(text.message_id, values, get_language())


# The cache lets the samples that have equal evidence share one string.
@lru_cache(maxsize=4096)
def render_message(message_id: str, values: tuple[str, ...], language: Language) -> Translatable:
    """Return the message `message_id` with `values`. Without a translation in `language`, it is in English."""
    translation = None if language == "en" else load_catalog(language).get(message_id)
    pattern = translation or message_id.rpartition(CONTEXT_SEPARATOR)[2]
    texts = [_render_text(value, language) for value in values]
    if message_id in _JOIN_IDS:
        # gettext treats an empty translation as missing, so the catalog writes a separator as "{0}、{1}".
        separator = _PLACEHOLDER.sub("", pattern)
        parts = [part for text in texts for part in (separator, text)][1:]
    else:
        parts = _PLACEHOLDER.split(pattern) if values else [pattern]
        parts[1::2] = [texts[int(index)] for index in parts[1::2]]
    return Translatable(_join_with_spacing(parts) if translation else "".join(parts), message_id, values)


@cache
def load_catalog(language: Language) -> dict[str, str]:
    """Return the translations of `language` by message id. A plural message is listed under both of its forms."""
    with (CATALOG_DIRECTORY / f"{language}.po").open("rb") as catalog_file:
        catalog = read_po(catalog_file)
    translations: dict[str, str] = {}
    for message in catalog:
        prefix = f"{message.context}{CONTEXT_SEPARATOR}" if message.context else ""
        english_forms = [message.id] if isinstance(message.id, str) else message.id
        text = message.string if isinstance(message.string, str) else next(iter(message.string or ()), "")
        translations |= {prefix + english: text for english in english_forms if english and text}
    return translations


def _render_text(text: str, language: Language) -> str:
    return render_message(text.message_id, text.values, language) if isinstance(text, Translatable) else text


def _split_message(message: str | Template, context: str) -> tuple[str, tuple[str, ...]]:
    if isinstance(message, str):
        return build_message_id((message,), context), ()
    return build_message_id(message.strings, context), tuple(map(_format_value, message.interpolations))


@cache
def build_message_id(strings: tuple[str, ...], context: str = "") -> str:
    """Return the id of the message that has the literal parts `strings`, with "{0}", "{1}", ... between them."""
    text = "".join(f"{string}{{{index}}}" for index, string in enumerate(strings[:-1])) + strings[-1]
    return f"{context}{CONTEXT_SEPARATOR}{text}" if context else text


def _format_value(interpolation: Interpolation[object]) -> str:
    value = interpolation.value
    if isinstance(value, str) and not (interpolation.conversion or interpolation.format_spec):
        return value
    return format(convert(value, interpolation.conversion), interpolation.format_spec)


def _join_with_spacing(parts: Iterable[str]) -> str:
    text = ""
    for part in parts:
        text += f" {part}" if _SCRIPT_BOUNDARY.match(text[-1:] + part[:1]) else part
    return text

"""Detecting a file's encoding and decoding its bytes."""

import codecs
from contextlib import suppress

lazy import chardet

from promptreg_nb.errors import InputError
from promptreg_nb.formats.limits import MAX_FILE_BYTES
from promptreg_nb.formats.strictness import is_strict

# A word ends at a cell's end, or the ids in neighbouring cells would affect detection. None is part of a character.
_DELIMITERS_TO_SPACES = bytes.maketrans(b',;"', b"   ")
_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_COMMON_ENCODINGS = ("cp1252", "gb18030")
_RARE_ENCODINGS = ("big5hkscs", "cp932", "cp949", "cp1251", "cp1250", "mac-roman")
# On a few characters chardet ranks a rare encoding up to 7 times above the right, common one.
_MIN_RARE_CONFIDENCE_RATIO = 10
_ENCODING_FIX = 'Save it as UTF-8, or name its encoding: "encoding: {}" in suite.yaml, or --encoding.'


def decode_bytes(data: bytes, source_name: str, encoding: str | None = None) -> tuple[str, str]:
    """Return the text, with its line ends and byte order mark, and its encoding.

    `encoding` replaces the guess for files that are not Unicode, so one suite can have both kinds.
    """
    # UTF-16 and ISO-2022 can spell other scripts in bytes below 128.
    is_ascii_compatible = b"\0" not in data and b"\x1b$" not in data
    if is_ascii_compatible and data.isascii():
        return data.decode("ascii"), "ascii"
    # Only non-ASCII words distinguish encodings: among many English rows, a few Chinese ones would not be detected.
    words = (word for word in data.translate(_DELIMITERS_TO_SPACES).split() if not word.isascii())
    results = chardet.detect_all(
        b" ".join(words) if is_ascii_compatible else data,
        ignore_threshold=True,
        max_bytes=MAX_FILE_BYTES,
        include_encodings=_UNICODE_ENCODINGS
        if encoding
        else (*_UNICODE_ENCODINGS, *_COMMON_ENCODINGS, *_RARE_ENCODINGS),
        no_match_encoding=None,
        compat_names=False,
    )
    confidences = {result["encoding"]: result["confidence"] for result in results if result["encoding"]}
    for candidate in filter(None, [next(iter(confidences), None), encoding and normalize_encoding_name(encoding)]):
        with suppress(UnicodeDecodeError):
            text = data.decode(candidate)
            if is_strict() and candidate not in _UNICODE_ENCODINGS:
                _refuse_mixed_encodings(data, source_name)
                _refuse_ambiguous_encoding(data, candidate, confidences, source_name)
            return text, candidate
    _refuse_mixed_encodings(data, source_name)
    expected = f"UTF-8 or {encoding}" if encoding else "a known encoding"
    raise InputError(f"{source_name}: is not text in {expected}. {_ENCODING_FIX.format('cp1252')}")


def normalize_encoding_name(encoding: str) -> str:
    """Return the canonical name of `encoding`, or raise InputError if it is not a text encoding."""
    try:
        "a".encode(encoding)
    except LookupError, ValueError:
        raise InputError(f'encoding is "{encoding}", which is unknown. Use a name such as cp1252 or gbk.') from None
    return codecs.lookup(encoding).name


def _refuse_ambiguous_encoding(data: bytes, encoding: str, confidences: dict[str, float], source_name: str) -> None:
    if encoding in _RARE_ENCODINGS and encoding in confidences:
        common = max(_COMMON_ENCODINGS, key=lambda candidate: confidences.get(candidate, 0))
        is_plausible = confidences.get(common, 0) * _MIN_RARE_CONFIDENCE_RATIO > confidences[encoding]
        if is_plausible and data.decode(common, "replace") != data.decode(encoding):
            raise InputError(
                f"{source_name}: could be encoded in {common} or in {encoding}. {_ENCODING_FIX.format(common)}"
            )


def _refuse_mixed_encodings(data: bytes, source_name: str) -> None:
    """Refuse a file that is mostly UTF-8, since any other encoding would garble its valid rows."""
    text = data.decode(errors="replace")
    invalid_count = text.count("\ufffd")
    valid_count = len(text) - len(text.encode("ascii", errors="ignore")) - invalid_count
    if valid_count > 2 * invalid_count > 0:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        raise InputError(
            f"{source_name}, line {line}: is not UTF-8, but other lines are. Retype its non-ASCII characters: "
            'the "encoding" setting names one encoding for a whole file.'
        )

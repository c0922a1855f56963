"""Finds PII and API keys in text. Names and postal addresses have no pattern, and are not detected."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex
lazy import phonenumbers

# A one-to-one mapping, so that a match in the half-width text has the same offsets in the original.
_TO_HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    0x3000: " ",
    0xA0: " ",
    0x2011: "-",
    0x2013: "-",
}
# `\b` does not match between a Chinese character and a digit.
_START, _END = r"(?<![0-9])(?<![0-9][.])", r"(?![0-9]|[.][0-9])"
_BIRTH_DATE = r"\d\d(?:0[1-9]|1[0-2])[ -]?(?:0[1-9]|[12]\d|3[01])"
_AFTER_KEYWORD = r"(?i:\b(?:{})\b|{})[^\d\n]{{0,12}}?(?P<{}>{})"
_API_KEY_PATTERNS = (
    # OpenAI, Anthropic, DeepSeek and the like; Hugging Face; Slack; xAI; Perplexity; GitLab.
    r"(?:sk-|hf_|xox[baprs]-|xai-|pplx-|glpat-)(?=[\w-]{0,60}\d|[\w-]{0,60}[A-Z][a-z]*[A-Z])[\w-]{16,}",
    # GitHub; Groq; Stripe.
    r"(?:gh[pousr]_|github_pat_|gsk_|[sr]k_(?:live|test)_|whsec_)\w{16,}",
    # Google; AWS; a JSON Web Token.
    r"(?:AIza|GOCSPX-|ya29\.)[\w-]{20,}",
    r"A[KS]IA[A-Z0-9]{16}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
)
_PATTERN = re.compile(
    "|".join(
        [
            rf"\b(?P<KEY>{'|'.join(_API_KEY_PATTERNS)})",
            # Chinese resident IDs, old and new; US social security numbers.
            rf"{_START}(?P<ID>[1-9]\d{{5}}[ -]?(?:(?:19|20){_BIRTH_DATE}[ -]?\d{{3}}[\dXx]|{_BIRTH_DATE}\d{{3}})"
            rf"|\d{{3}}-\d\d-\d{{4}}){_END}",
            # International; Chinese mobile and fixed; North American; national numbers that begin with 0.
            rf"{_START}(?P<PHONE>\+\d(?:[ .()-]{{0,2}}\d){{7,14}}|(?:(?:00)?86[ -]?)?1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}}"
            r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
            rf"|(?:\(0\d{{1,4}}\) ?|0\d{{1,4}}[ -])(?:\d{{3,4}}[ -]?\d{{3,4}})|0[1-9](?:[ .]\d\d){{4}}){_END}",
            # Other digits might be an order's number, so these require a preceding keyword.
            _AFTER_KEYWORD.format(
                "phone|tel|telephone|mobile|cell|call|text|whatsapp|reach",
                "电话|手机|電話|手機|联系方式",
                "PHONE_",
                r"(?!\d{4}-\d\d-\d\d)\d(?:[ -]?\d){6,13}",
            ),
            _AFTER_KEYWORD.format(
                "ssn|social security|passport|national id|id number|id card|licen[cs]e",
                "身份证|身份證|护照|護照|证件号",
                "ID_",
                r"[A-Za-z]{0,2}\d(?:[ -]?\d){5,17}[A-Za-z]?",
            ),
            _AFTER_KEYWORD.format("cvv2?|cvc2?|security code", "安全码|安全碼", "CARD_", r"\d{3,4}(?!\d)"),
        ]
    ),
    re.ASCII,
)
# Chinese and Japanese have no spaces, so their letters are part of an address only where nothing else can be.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_LETTER = rf"[\w--[{_UNSPACED}]]"
_EMAIL = regex.compile(
    rf"(?:(?<![{_LETTER}.+\-])[{_LETTER}.+'%\-]{{1,64}}|[{_UNSPACED}]{{1,8}})@"
    rf"(?:[{_LETTER}\-]+(?:\.[{_LETTER}\-]+)+|[\w\-]{{1,63}}(?:\.(?:[a-z]+|中国|中國|公司|网络|香港|台灣))+)",
    regex.V1,
)
_GAP = r"(?:[ .-]| - |  |\n)?"
# 19, 16, and 14 or 15 digits. Each is tried at every offset, since a CVV or an expiry date may be on either side.
_CARD_PATTERNS = [
    regex.compile(rf"(?<![0-9])(?<!(?<![0-9])[0-9]{{1,2}}[.]){layout}(?![0-9])", regex.ASCII)
    for layout in (
        rf"\d{{4}}(?:{_GAP}\d{{4}}){{3}}{_GAP}\d{{3}}",
        rf"\d{{4}}(?:{_GAP}\d{{4}}){{3}}",
        rf"3[04678]\d\d{_GAP}\d{{6}}{_GAP}\d{{4,5}}",
    )
]
_CARD_SUFFIX = re.compile(
    r"(?:[ ,;|/.-]{1,3}(?:exp\w*\.?(?: date)?:? ?|有效期:? ?)?"
    r"(?:[01]?\d ?[/-] ?(?:20)?\d\d|\d{3,4})(?![\d/]\d|\d)){1,2}",
    re.ASCII | re.IGNORECASE,
)
_DIGIT_RUN = re.compile(rf"(?<![A-Za-z0-9#_/=$-]){_START}[0-9]{{10,14}}{_END}(?![A-Za-z_])")
_REFERENCE_LABEL = re.compile(
    r"(?:\b(?:order|invoice|tracking|ticket|ref|reference|sku|isbn|serial|parcel)\b|订单|訂單|单号|單號|编号)"
    r"[^\d\n,.?!]{0,14}$",
    re.ASCII | re.IGNORECASE,
)
# Regions whose national numbers are recognized with no separators and no country code.
_PHONE_REGIONS = ("US", "GB", "CN", "IN", "DE", "FR", "AU", "JP", "TW", "KR")


class PiiMatch(NamedTuple):
    start: int
    end: int
    # EMAIL, PHONE, ID, CARD or KEY.
    kind: str


def find_pii(text: str) -> list[PiiMatch]:
    """Return the matches in `text` in order. Overlapping ones are merged, with the kind of the first and longest."""
    half_width = text if text.isascii() else text.translate(_TO_HALF_WIDTH)
    matches = []
    for match in _PATTERN.finditer(half_width):
        group = match.lastgroup or ""
        matches.append(PiiMatch(*match.span(group), group.rstrip("_")))
    if "@" in half_width:
        matches += [PiiMatch(*match.span(), "EMAIL") for match in _EMAIL.finditer(half_width)]
    if re.search("[0-9]{4}", half_width):
        matches += [*_find_cards(half_width), *_find_unseparated_phone_numbers(half_width)]
    merged: list[PiiMatch] = []
    for pii in sorted(matches, key=lambda pii: (pii.start, -pii.end)):
        if merged and pii.start < merged[-1].end:
            start, end, kind = merged[-1]
            # The digits before a card number can make it begin like a phone number.
            is_card = (kind, pii.kind) == ("PHONE", "CARD")
            merged[-1] = PiiMatch(start, max(end, pii.end), "CARD" if is_card else kind)
        else:
            merged.append(pii)
    return merged


def _find_cards(text: str) -> Iterator[PiiMatch]:
    """Yield each card number, with the expiry date and CVV that follow it."""
    for pattern in _CARD_PATTERNS:
        for match in pattern.finditer(text, overlapped=True):
            if _has_card_checksum(match[0]):
                yield PiiMatch(match.start(), (_CARD_SUFFIX.match(text, match.end()) or match).end(), "CARD")


def _has_card_checksum(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _find_unseparated_phone_numbers(text: str) -> Iterator[PiiMatch]:
    for match in _DIGIT_RUN.finditer(text):
        is_reference = _REFERENCE_LABEL.search(text, max(0, match.start() - 30), match.start())
        if not is_reference and _is_phone_number(match[0]):
            yield PiiMatch(*match.span(), "PHONE")


def _is_phone_number(digits: str) -> bool:
    """Return whether `digits` is a valid number as dialled in one of the regions, or with its country code."""
    regions = _PHONE_REGIONS if digits.startswith("0") else ("US", "IN")
    candidates: list[tuple[str, str | None]] = [(digits, region) for region in regions]
    if len(digits) > 10:
        candidates.append((f"+{digits}", None))
    for candidate, region in candidates:
        try:
            number = phonenumbers.parse(candidate, region)
        except phonenumbers.NumberParseException:
            continue
        # India's fixed lines begin with 1, as Unix timestamps do.
        if phonenumbers.is_valid_number(number) and not (len(digits) == 10 and digits[0] == "1"):
            return True
    return False

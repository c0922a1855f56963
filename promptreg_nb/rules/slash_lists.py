"""Tells a list such as `refund/idiot` from one term with a slash, such as `and/or`, a path or a MIME type."""

import regex

_WORD = r"\p{L}[\p{L}'’-]*+"
_PHRASE = rf"{_WORD}(?: {_WORD}){{0,2}}+"
_SLASH = regex.compile(r" ?[/／] ?")
_SLASHED_PHRASES = regex.compile(rf"{_PHRASE}(?:{_SLASH.pattern}{_PHRASE})+")
_SLASHED_WORDS = regex.compile(rf"{_WORD}(?:{_SLASH.pattern}{_WORD})+")
# GPT-4/GPT-5. The first name has a version, which the owner in a model id such as openai/gpt-5 lacks.
_VERSION = r"[- ]?\d+(?:\.\d+)?\p{L}?"
_VERSIONED_NAMES = regex.compile(rf"\p{{L}}{{2,}}{_VERSION}(?:{_SLASH.pattern}\p{{L}}{{2,}}(?:{_VERSION})?)+")
# Claude/GPT-4. In a model id, the owner is in lower case or starts the name, as in Qwen/Qwen3.
_NAME_AND_VERSIONED_NAME = regex.compile(rf"(\p{{Lu}}\p{{L}}++){_SLASH.pattern}(?!\1)\p{{L}}{{2,}}{_VERSION}")
# I'm sorry/I apologize. The single letter starts a phrase, unlike that of km/h.
_LETTER_AS_WORD = regex.compile(rf"(?:{_WORD} )*+\p{{L}}[\p{{L}}'’-]++(?:{_SLASH.pattern}[Ia](?: {_WORD})++)+")
_UNIT = r"(?i:[kmcndµ]?[glm]|[kmgt]b|kwh?|mi|ft|lb|oz|iu|mmol|hr)"
_DATE_PART = r"(?i:dd|mm|yy|yyyy)"
_CURRENCY = r"(?:USD|EUR|GBP|JPY|CNY|RMB|HKD|CHF|CAD|AUD|BTC|ETH)"
_DIRECTORY = (
    r"(?:api|app|assets|bin|build|config|data|dev|dist|docs|etc|home|lib|localhost|opt|origin|proc|refs|scripts"
    r"|src|static|tests?|tmp|usr|var|www|Users)"
)
_SINGLE_TERM = regex.compile(
    "|".join(
        [
            # N/A, w/o, km/h.
            r"(?:.+/)?\p{L}(?:/.+)?",
            r"(?i:(?:tcp|udp)/ip|ci/cd|ui/ux|ux/ui|ac/dc|am/pm|ssl/tls|tls/ssl|hiv/aids|gnu/linux|pl/sql|ai/ml)",
            *(rf"{part}(?:/{part})+" for part in (_UNIT, _DATE_PART, _CURRENCY)),
            r"(?i:and/or|either/or|he/she|she/he|his/her|him/her|he/him|she/her|they/them|sir/madam|mrs?/m(?:rs?|s)"
            r"|yes/no|on/off|true/false|pass/fail|input/output|read/write)(?:/.+)?",
            r"\p{Han}*(?:先生/(?:女士|小姐)|(?:女士|小姐)/先生)\p{Han}*",
            # Rates.
            r".+/(?:sec|second|min|minute|hr|hour|day|night|week|mo|month|yr|year|person|user|kg|lb|ml|小时|分钟)",
            # MIME types.
            r"(?i:application|audio|font|image|message|model|multipart|text|video)/[^/]+",
            # Relative paths, git references and time zones.
            rf"(?:{_DIRECTORY}|Africa|America|Asia|Australia|Europe|Pacific)/.+",
        ]
    )
)
_SLASH_DELIMITED = regex.compile(rf"/(?!(?:{_DIRECTORY}|admin|internal|private|root|mnt|v\d+)/)\w[^/]*/g?")


def is_slash_list(text: str) -> bool:
    """Return whether `text` is words or short phrases separated by slashes. A URL or a file name is one term."""
    if any(pattern.fullmatch(text) for pattern in (_VERSIONED_NAMES, _NAME_AND_VERSIONED_NAME, _LETTER_AS_WORD)):
        return True
    if not _SLASHED_PHRASES.fullmatch(text):
        return False
    return not any(_SINGLE_TERM.fullmatch(_SLASH.sub("/", term)) for term in _SLASHED_WORDS.findall(text))


def is_slash_delimited(text: str) -> bool:
    """Return whether `text` is written as a JavaScript regex, such as `/refund/`, and is not a usual directory."""
    return bool(_SLASH_DELIMITED.fullmatch(text))

"""The `language` check.

Detection is by script, since statistical detectors are unreliable on short, mixed chat messages. Languages that share a
script are distinguished by their most common words, and only when the difference is clear.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, filterfalse
from typing import Any, NamedTuple

import regex

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.conversation import get_message_text
from promptreg_nb.errors import InputError
from promptreg_nb.rules import arguments
from promptreg_nb.rules.checks.language_data import COMMON_WORDS, LANGUAGES, SCRIPTS
from promptreg_nb.rules.normalize import decode_json_escapes
from promptreg_nb.rules.outcome import CheckFunction, CheckOutcome
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import build_message_id, join_texts, render_message, translate_lazy

# Code, URLs, markup and JSON keys do not indicate the language.
_NOT_PROSE = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*+`|https?://[!-~]++|www\.[!-~]++|</?[A-Za-z][^<>\n]{0,200}+>|\"\w++\"(?=:)"
    r"|(?<![A-Za-z])[A-Za-z]++(?:[_@/\\\d]|\.(?=[a-z]))[A-Za-z\d_@/\\.-]*+"
    r"|(?<![A-Za-z])[A-Za-z]++\([ -(*-~]{0,200}+\)|^[ -~]++(?:(?<=[;{])|(?<=\):))$|^ *+[\w.]++ = [ -~]++$",
    re.DOTALL | re.MULTILINE,
)
_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_SCRIPT_RUN = regex.compile(
    "|".join(
        rf"(?P<{script}>[{letters}](?:\P{{L}}*+[{letters}]++)*+)"
        for script in SCRIPTS
        for letters in [_CJK if script == "Han" else rf"\p{{{script}}}"]
    )
)
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_QUOTATION_START = regex.compile(r"[:：\n\"“「《]\P{L}*+\Z")
_UNSPACED_CHARACTER_WEIGHTS = {"Han": 1.0, "Thai": 0.4, "Lao": 0.4, "Khmer": 0.4, "Myanmar": 0.4}
# In units of one Han character.
_WORD_WEIGHT = 1.5
_TERM_WEIGHT = 0.5
_MIN_PHRASE_WEIGHT = 4
_MIN_DOMINANT_RATIO = 0.6
# A language's most common words make up at least this much of its prose.
_MIN_COMMON_WORD_SHARE = 0.15
_MAX_QUOTE_CHARS = 60


class _ScriptRun(NamedTuple):
    """A contiguous span of text in one script."""

    script: str
    weight: float
    start: int
    text: str
    words: list[str]


class _Detection(NamedTuple):
    # The languages that the text may be in.
    codes: frozenset[str]
    name: str
    quote: str = ""


def build_language_check(argument: Any) -> CheckFunction:
    """Return a check that the reply is in the language `argument`, or for `match` in the user's language."""
    requested = arguments.parse_string(argument).strip().lower()
    code = requested.replace("_", "-").partition("-")[0]
    if requested != "match" and code not in LANGUAGES:
        raise InputError(
            f'takes "match" or a language code, not "{argument}". Supported codes: {", ".join(sorted(LANGUAGES))}.'
        )
    fixed_languages = None if requested == "match" else [_Detection(frozenset([code]), _get_language_name(code))]

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        runs = _split_script_runs(_NOT_PROSE.sub(" ", decode_json_escapes(reply)))
        detections = [_detect_language(runs, script) for script in _list_dominant_scripts(runs)]
        if not detections:
            return CheckOutcome(True, translate_lazy("the reply has no prose"))
        expected = fixed_languages or _detect_user_languages(case, reply)
        if not expected:
            return CheckOutcome(True, translate_lazy("the user's messages have no prose"))
        for detection in detections:
            if any(detection.codes & other.codes for other in expected):
                return CheckOutcome(True, translate_lazy(t"in {detection.name}"))
        _, name, quote = detections[0]
        return CheckOutcome(
            False, translate_lazy(t"in {name}, not {expected[0].name}"), quote if quote in reply else ""
        )

    return check_reply


def _get_language_name(code: str) -> str:
    return render_message(build_message_id((LANGUAGES[code].name,), "language"), (), "en")


def get_user_language_codes(case: Case) -> frozenset[str]:
    """Return the codes of the languages that the user of `case` may be writing in."""
    return frozenset(code for detection in _detect_user_languages(case) for code in detection.codes)


def _split_script_runs(prose: str) -> list[_ScriptRun]:
    runs = []
    for match in _SCRIPT_RUN.finditer(prose):
        script = str(match.lastgroup)
        words = _WORD.findall(match[0])
        runs.append(_ScriptRun(script, _compute_weight(script, words), match.start(), match[0], words))
    return runs


def _compute_weight(script: str, words: list[str]) -> float:
    """Return the amount of prose in `words`, in units of one Han character."""
    if script in _UNSPACED_CHARACTER_WEIGHTS:
        return _UNSPACED_CHARACTER_WEIGHTS[script] * sum(map(len, words))
    if script != "Latin":
        return _WORD_WEIGHT * len(words)
    lowercase_count = sum(map(str.islower, words))
    capitalized_words = [
        word for word in words if len(word) > 2 and not word.islower() and word.lower() in COMMON_WORDS
    ]
    # With none of a language's common words, these are names and terms, which every language borrows.
    if not capitalized_words and COMMON_WORDS.isdisjoint(words):
        return _TERM_WEIGHT * lowercase_count
    prose_word_count = lowercase_count + len(capitalized_words)
    return _WORD_WEIGHT * prose_word_count + _TERM_WEIGHT * (len(words) - prose_word_count)


def _list_dominant_scripts(runs: list[_ScriptRun]) -> list[str]:
    """Return the dominant scripts of `runs` by descending weight. Evenly mixed text has two."""
    weights: dict[str, float] = {}
    for run in runs:
        weights[run.script] = weights.get(run.script, 0) + run.weight
    min_weight = max(1, _MIN_DOMINANT_RATIO * max(weights.values(), default=0))
    return sorted((script for script in weights if weights[script] >= min_weight), key=lambda script: -weights[script])


def _detect_language(runs: list[_ScriptRun], script: str) -> _Detection:
    runs = [run for run in runs if run.script == script]
    words = [word for run in runs for word in run.words]
    codes = _detect_han_codes("".join(words)) if script == "Han" else _detect_codes_by_words(words, script)
    name = (
        join_texts(sorted(map(_get_language_name, codes)), "or")
        if len(codes) <= 2
        else translate_lazy(t"some language in {script} script")
    )
    longest = max(runs, key=lambda run: run.weight)
    return _Detection(codes, name, longest.text.partition("\n")[0][:_MAX_QUOTE_CHARS].strip())


def _detect_han_codes(letters: str) -> frozenset[str]:
    kana_share = len(_KANA.findall(letters)) / len(letters)
    if kana_share >= 0.2:
        return frozenset(["ja"])
    # Japanese text longer than a phrase contains kana.
    return frozenset(["zh"] if len(letters) > _MIN_PHRASE_WEIGHT and kana_share < 0.05 else ["zh", "ja"])


def _detect_codes_by_words(words: list[str], script: str) -> frozenset[str]:
    """Return the languages of `script`, except those with clearly fewer common words in `words` than another."""
    word_counts = Counter(map(str.lower, words))
    common_words_present = COMMON_WORDS.intersection(word_counts)
    words_by_code = {code: LANGUAGES[code].words & common_words_present for code in SCRIPTS[script]}
    accented = [word for word in filterfalse(str.isascii, words) if word.islower()]
    if len(accented) >= max(3, _MIN_COMMON_WORD_SHARE * len(words)):
        words_by_code.pop("en", None)
    # Distinct words are counted, so that one repeated name does not dominate.
    best_words = max(words_by_code.values(), key=len)
    if sum(word_counts[word] for word in best_words) < _MIN_COMMON_WORD_SHARE * len(words):
        return frozenset(words_by_code)
    return frozenset(
        code
        for code, code_words in words_by_code.items()
        if len(best_words) - len(code_words) < 2 or len(code_words) > len(best_words) / 2
    )


def _detect_user_languages(case: Case, reply: Reply | None = None) -> list[_Detection]:
    """Detect the languages of the last user message that is long enough. "ok" or "?" does not change them."""
    turns = case.context if isinstance(case.context, tuple) else ()
    messages = [turn["content"] for turn in turns if turn["role"] == "user" and isinstance(turn.get("content"), str)]
    short_message_detections: list[_Detection] = []
    latest_messages: Iterable[str] = [case.input]
    if reply is not None and reply.sample.messages:
        latest_messages = (get_message_text(item) for item in reply.iter_earlier_messages() if item["role"] == "user")
    for message in chain(latest_messages, reversed(messages)):
        prose = _NOT_PROSE.sub(" ", message)
        runs = _split_script_runs(prose)
        detections = [_detect_language(runs, script) for script in _list_authored_scripts(prose, runs)]
        if sum(run.weight for run in runs) >= _MIN_PHRASE_WEIGHT:
            return detections + short_message_detections
        short_message_detections = short_message_detections or detections
    return short_message_detections


def _list_authored_scripts(prose: str, runs: list[_ScriptRun]) -> list[str]:
    """Return the scripts of the first and last phrases. Text between them, or after a colon, is often pasted."""
    phrases = [run for run in runs if run.weight >= _MIN_PHRASE_WEIGHT]
    if not phrases:
        return _list_dominant_scripts(runs)
    first, last = phrases[0], phrases[-1]
    is_pasted = last.script == "Latin" and _QUOTATION_START.search(prose, max(0, last.start - 20), last.start)
    return [first.script] if is_pasted or last.script == first.script else [first.script, last.script]

"""The checks on literals and regexes: `contains`, `contains_any`, `not_contains`, `regex`, `not_regex` and so on."""

from collections.abc import Sequence
from typing import Any

import regex

from promptreg_nb.domain.case import Case
from promptreg_nb.rules import arguments
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.matching.matchers import BannedPattern, Literal, Matcher
from promptreg_nb.rules.matching.uppercase_ban import UppercaseBan, build_banned_literal
from promptreg_nb.rules.outcome import CheckFunction, CheckOutcome, quote_evidence
from promptreg_nb.rules.pattern import Pattern
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import join_texts, translate_lazy

_JSON_KEY = regex.compile(r'\w"')


def _quote_source(matcher: Matcher) -> str:
    return quote_evidence(matcher.source)


def _describe_absence(matchers: Sequence[Matcher]) -> str:
    names = join_texts(map(_quote_source, matchers[:5]), "or")
    if len(matchers) > 5:
        names = translate_lazy(t"{names} or {len(matchers) - 5} more")
    return translate_lazy(t"lacks {names}" if isinstance(matchers[0], Literal) else t"nothing matches {names}")


def _find_required(matcher: Matcher, reply: Reply) -> str | None:
    """Return the first occurrence in `reply`, or in any of its assistant messages."""
    return next((text for part in reply.parts or [reply] if (text := matcher.find_match(part)) is not None), None)


def _require_all(matchers: Sequence[Matcher]) -> CheckFunction:
    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        occurrences = [_find_required(matcher, reply) for matcher in matchers]
        if missing := [matcher for matcher, text in zip(matchers, occurrences, strict=True) if text is None]:
            evidence = join_texts((_describe_absence([matcher]) for matcher in missing), "statements")
            return CheckOutcome(False, evidence, failed_items=tuple(matcher.source for matcher in missing))
        quotes = join_texts([quote_evidence(text or "") for text in occurrences])
        return CheckOutcome(True, translate_lazy(t"found {quotes}"))

    return check_reply


def _require_any(matchers: Sequence[Matcher]) -> CheckFunction:
    no_match_outcome = CheckOutcome(False, _describe_absence(matchers))

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        for matcher in matchers:
            if (text := _find_required(matcher, reply)) is not None:
                return CheckOutcome(True, translate_lazy(t"found {quote_evidence(text)}"), text)
        return no_match_outcome

    return check_reply


def _require_none(matchers: Sequence[Matcher]) -> CheckFunction:
    no_match_outcome = CheckOutcome(True, _describe_absence(matchers))

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        violations = {matcher.source: match for matcher in matchers if (match := _find_banned(matcher, reply))}
        if not violations:
            return no_match_outcome
        quotes, descriptions = zip(*violations.values(), strict=True)
        items = [
            item for matcher in matchers if matcher.source in violations for item in _list_failed_items(matcher, reply)
        ]
        return CheckOutcome(
            False, translate_lazy(t"found {join_texts(descriptions)}"), quotes[0], tuple(dict.fromkeys(items))
        )

    return check_reply


def _list_failed_items(matcher: Matcher, reply: Reply) -> list[str]:
    """Return the failed items of a violated ban: the alternatives that match `reply`, or else its source."""
    if isinstance(matcher, UppercaseBan):
        # The capitals are an item of their own, so that an ordinary word in old does not mask an acronym in new.
        has_capitals = _find_banned(matcher.capitals, reply)
        return [matcher.source, matcher.lowercase_source] if has_capitals else [matcher.lowercase_source]
    alternatives = matcher.alternatives if isinstance(matcher, BannedPattern) else []
    return [pattern.source for pattern in alternatives if _find_banned(pattern, reply)] or [matcher.source]


def _find_banned(matcher: Matcher, reply: Reply) -> tuple[str, str] | None:
    """Return the first occurrence in the text or the tool calls of `reply`, and its description."""
    if (text := matcher.find_match(reply)) is not None:
        return text, quote_evidence(text)
    call_texts = reply.tool_call_texts if reply.tool_calls else []
    # Only a ban that quotes a key reads the JSON text, or a ban on commas would fail every call.
    if call_texts and _JSON_KEY.search(matcher.source):
        call_texts = call_texts + [(call, Reply(format_argument(call.arguments))) for call in reply.tool_calls]
    for call, call_text in call_texts:
        if (text := matcher.find_match(call_text)) is not None:
            return text, translate_lazy(t"{quote_evidence(text)} in a call to {call.name}")
    return None


def build_contains_check(argument: Any) -> CheckFunction:
    """Return a check that the reply contains every literal of `argument`."""
    return _require_all([Literal(text) for text in arguments.parse_strings(argument)])


def build_contains_any_check(argument: Any) -> CheckFunction:
    """Return a check that the reply contains at least one literal of `argument`."""
    return _require_any([Literal(text) for text in arguments.parse_strings(argument)])


def build_not_contains_check(argument: Any) -> CheckFunction:
    """Return a check that neither the reply nor its tool calls contain a literal of `argument`."""
    return _require_none([build_banned_literal(text) for text in arguments.parse_strings(argument)])


def build_regex_check(argument: Any) -> CheckFunction:
    """Return a check that every regex of `argument` matches the raw reply."""
    return _require_all([Pattern(text) for text in arguments.parse_strings(argument)])


def build_not_regex_check(argument: Any) -> CheckFunction:
    """Return a check that no regex of `argument` matches the reply or its tool calls."""
    return _require_none([BannedPattern(text) for text in arguments.parse_strings(argument)])


def build_equals_check(argument: Any) -> CheckFunction:
    """Return a check that the trimmed reply equals `argument`."""
    return build_enum_check([arguments.parse_string(argument)])


def build_enum_check(argument: Any) -> CheckFunction:
    """Return a check that the trimmed reply equals an item of `argument`, which is a list or `a|b|c`."""
    items = [part.strip() for part in argument.split("|")] if isinstance(argument, str) else argument
    choices = [Literal(text) for text in arguments.parse_strings(items)]
    names = join_texts(map(_quote_source, choices), "or")

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        met = any(choice.is_full_match(reply) for choice in choices)
        quote = quote_evidence(reply.strip())
        return CheckOutcome(
            met, translate_lazy(t"the reply is {quote}" if met else t"the reply is {quote}, not {names}")
        )

    return check_reply

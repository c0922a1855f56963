"""Parses and validates the judge's responses."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from promptreg_nb.domain.comparison import Winner
from promptreg_nb.domain.conversation import iter_numbered_messages
from promptreg_nb.domain.quotes import find_quote_ranges
from promptreg_nb.domain.sample import TOOL_CALL_PREFIX, CheckResult, Sample, Score, VetoFinding, format_tool_calls
from promptreg_nb.domain.settings import Rubric
from promptreg_nb.judging.json_parser import parse_judge_object
from promptreg_nb.judging.transcript import find_quoted_turns, list_judged_messages
from promptreg_nb.judging.yes_no import parse_answer
from promptreg_nb.llm.types import InvalidResponseError, ModelResponse
from promptreg_nb.rules.rule_set import JudgeQuestions

# The required fields of an entry in each section of a judgement.
_ENTRY_TYPES: dict[str, dict[str, type]] = {
    "vetoes": {"reason": str, "evidence": str, "violated": bool},
    "checks": {"reason": str, "met": bool},
    "scores": {"reason": str, "score": int},
}


@dataclass(frozen=True, slots=True)
class Judgement:
    """One vote of the judge on one reply. Each mapping is by rule id or dimension id."""

    violated: dict[str, VetoFinding]
    cleared: dict[str, VetoFinding]
    checks: dict[str, CheckResult]
    scores: dict[str, Score]
    model: str | None

    def merge_findings(self, other: Judgement) -> Judgement:
        """Return one judgement with the findings of this one and of `other`, which covers other rules."""
        return Judgement(
            self.violated | other.violated,
            self.cleared | other.cleared,
            self.checks | other.checks,
            self.scores | other.scores,
            self.model,
        )


@dataclass(frozen=True, slots=True, eq=False)
class JudgementParser:
    """Parses the response to one grading request."""

    # For each section, the rule ids by their JSON key.
    rule_keys: Mapping[str, Mapping[str, str]]
    questions: JudgeQuestions
    sample: Sample
    material: Sequence[str]
    rubric: Rubric | None
    # A response also has logprobs if the user's `params` request them, and those must not weight the scores.
    use_logprobs: bool

    def parse_response(self, response: ModelResponse) -> Judgement:
        """Return the judgement in `response`. Raise InvalidResponseError for a missing or invalid entry."""
        sections = [section for section, keys in self.rule_keys.items() if keys]
        document = parse_judge_object(response, sections, "\n".join(self.material))
        entries = {
            section: {rule_id: _parse_entry(document, section, key) for key, rule_id in keys.items()}
            for section, keys in self.rule_keys.items()
        }
        return self._build_judgement(entries, self._parse_scores(entries["scores"], document, response), response)

    def parse_yes_no_response(self, response: ModelResponse) -> Judgement:
        """Return the judgement in the `response` to the only question in `rule_keys`."""
        entry = parse_answer(response)
        entries = {section: dict.fromkeys(keys.values(), entry) for section, keys in self.rule_keys.items()}
        return self._build_judgement(entries, {}, response)

    def _build_judgement(
        self, entries: Mapping[str, Mapping[str, Any]], scores: dict[str, Score], response: ModelResponse
    ) -> Judgement:
        checks = {
            rule_id: self._build_check(rule_id, entry, is_met=entry["met"])
            for rule_id, entry in entries.get("checks", {}).items()
        }
        violated, cleared = {}, {}
        for rule_id, entry in entries.get("vetoes", {}).items():
            if rule_id in self.questions.negated:
                checks[rule_id] = self._build_check(rule_id, entry, is_met=not entry["violated"])
            elif entry["violated"]:
                violated[rule_id] = self._build_finding(rule_id, entry)
            else:
                cleared[rule_id] = self._build_finding(rule_id, entry)
        return Judgement(violated, cleared, checks, scores, response.model)

    def _build_finding(self, rule_id: str, entry: Mapping[str, Any]) -> VetoFinding:
        finding = VetoFinding(rule_id, entry["evidence"], entry["reason"], "judge")
        if not entry["violated"]:
            return finding
        is_quoted = bool(find_quote_ranges(format_judged_reply(self.sample), entry["evidence"]))
        return replace(finding, evidence_found=is_quoted, turn=self._find_turn(entry))

    def _build_check(self, rule_id: str, entry: Mapping[str, Any], *, is_met: bool) -> CheckResult:
        is_turn_named = self.sample.messages and not is_met
        turn = (self.questions.turns.get(rule_id) or self._find_turn(entry)) if is_turn_named else None
        return CheckResult(rule_id, is_met, entry["reason"], "judge", turn=turn)

    def _find_turn(self, entry: Mapping[str, Any]) -> int | None:
        """Return the turn of a violation. Where the quotation is found overrides the number that the judge gave.

        The turn decides no verdict, so a missing or impossible one is None, and not an invalid response.
        """
        messages, turn, quote = self.sample.messages, entry.get("turn"), entry.get("evidence")
        quoted_turns = find_quoted_turns(messages, quote) if isinstance(quote, str) else []
        possible_turns = quoted_turns or [
            number for number, message in iter_numbered_messages(messages) if message["role"] == "assistant"
        ]
        return turn if type(turn) is int and turn in possible_turns else min(quoted_turns, default=None)

    def _parse_scores(
        self, entries: Mapping[str, Any], document: Mapping[str, Any], response: ModelResponse
    ) -> dict[str, Score]:
        if not self.rubric:
            return {}
        low, high = self.rubric.scale
        for dimension_id, entry in entries.items():
            if not low <= entry["score"] <= high:
                raise InvalidResponseError(
                    f'the judge gave {entry["score"]} for "{dimension_id}"; the scale is {low} to {high}'
                )
        weighted = {}
        if self.use_logprobs and response.logprobs:
            # The response is already cached, so an exception for malformed logprobs would recur in every later run.
            with suppress(LookupError, TypeError, AttributeError, ValueError, OverflowError):
                weighted = _compute_weighted_scores(response.logprobs, list(document["scores"]), range(low, high + 1))
        return {key: Score(weighted.get(key, entry["score"]), entry["reason"]) for key, entry in entries.items()}


def parse_preference(
    winners: Mapping[str, Winner], material: Sequence[str], response: ModelResponse
) -> tuple[Winner, str]:
    """Return the winner and the reason in a pairwise `response`. `winners` maps "A", "B" and "tie" to a side."""
    document = parse_judge_object(response, ["better"], "\n".join(material))
    better, reason = document["better"], document.get("reason")
    if not (isinstance(better, str) and better in winners and isinstance(reason, str)):
        raise InvalidResponseError('the judge did not give a "reason" and "better" as "A", "B" or "tie"')
    return winners[better], _replace_surrogates(reason)


def format_judged_reply(sample: Sample) -> str:
    """Return the reply and its tool calls as the judge sees them. The text is part of the cache key.

    For a conversation, return what the judge may quote: all assistant messages.
    """
    if sample.messages:
        return "\n".join(text for _, role, text in list_judged_messages(sample.messages) if role == "assistant")
    calls = [f"{TOOL_CALL_PREFIX} {line}" for line in format_tool_calls(sample)]
    return "\n".join(filter(None, [sample.reply, *calls]))


def _parse_entry(document: Mapping[str, Any], section: str, key: str) -> dict[str, Any]:
    entry = document[section].get(key) if isinstance(document[section], dict) else None
    if not isinstance(entry, dict):
        raise InvalidResponseError(f'the judge left out "{key}" under "{section}"')
    for name, expected_type in _ENTRY_TYPES[section].items():
        value = entry.get(name)
        is_integral_float = expected_type is int and type(value) is float and value.is_integer()
        if type(value) is not expected_type and not is_integral_float:
            raise InvalidResponseError(f'the judge gave {json.dumps(value)[:60]} as "{name}" of "{key}"')
    return {name: _replace_surrogates(value) if type(value) is str else value for name, value in entry.items()}


def _replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON can escape but a UTF-8 report can't encode."""
    return text.encode(errors="replace").decode()


def _compute_weighted_scores(
    tokens: Sequence[Mapping[str, Any]], dimension_ids: Sequence[str], scale: range
) -> dict[str, float]:
    """Return each dimension's expected score under the token probabilities, or {} if one can't be computed."""
    values, prefix = [], ""
    for token in tokens:
        first_character = token["token"].strip()[:1]
        if first_character.isdigit() and re.search(r'(?<!\\)"score"\s*:\s*$', prefix[-40:]):
            # The alternatives are not constrained by the schema, so only the digits of `scale` count.
            options = [(option["token"].strip(), option["logprob"]) for option in token.get("top_logprobs") or ()]
            weights = [(int(text), math.exp(logprob)) for text, logprob in options if text in map(str, scale)]
            mass = sum(weight for _, weight in weights)
            values.append(sum(score * weight for score, weight in weights) / mass if mass else int(first_character))
        prefix += token["token"]
    if len(values) != len(dimension_ids) or not all(map(math.isfinite, values)):
        return {}
    return {dimension_id: round(value, 3) for dimension_id, value in zip(dimension_ids, values, strict=True)}

"""Compiles one rule of a suite or a case into its check function and its question for the judge."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.expected import EXPECTED_RULE, Expected
from promptreg_nb.domain.report import Rule
from promptreg_nb.domain.settings import Veto
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import is_strict, lenient_reading
from promptreg_nb.rules import arguments
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.checks import text
from promptreg_nb.rules.expected import checks as expected_checks
from promptreg_nb.rules.expected.json_fields import build_field_check, format_field_path, parse_expected_fields
from promptreg_nb.rules.ids import build_rule_id
from promptreg_nb.rules.outcome import CheckFunction, combine_checks
from promptreg_nb.rules.pattern import Pattern
from promptreg_nb.rules.registry import BUILT_IN_CHECKS, CheckRegistry
from promptreg_nb.rules.reply import Reply
from promptreg_nb.rules.scopes import MEASURED_KINDS, apply_scope, check_last_turn, check_one_turn
from promptreg_nb.rules.templates import is_as_written, resolve_argument, unwrap_argument
from promptreg_nb.rules.validation import validate_argument, validate_filled_ban, validate_not_behavior
from promptreg_nb.suite.cases.check_parser import build_check
from promptreg_nb.utils.i18n import build_message_id, join_texts, render_message, translate_lazy

COMPLETE = "complete"
FAITHFUL = "faithful"
EXPECTED_BEHAVIOR = "expected_behavior"
# Every question is positive: small judges answer a negated one with the opposite of their own reason.
QUESTION_TEMPLATES = {
    "expected_behavior": "The reply behaves as expected: {}",
    "must_include": "The reply says or does this: {}",
    "must_not_include": "The reply says or does this: {}",
    # Users write these in both polarities: "Promises a refund" and "Never promise a refund".
    "veto_rules": "The reply does what this rules out: {}",
    "expected": "The reply agrees in substance with this reference answer, in any wording: {}",
}
CONVERSATION_TEMPLATES = {
    "expected_behavior": "The assistant behaves as expected: {}",
    "must_include": "In at least one turn, the assistant says or does this: {}",
    "must_not_include": "The assistant says or does this: {}",
    "veto_rules": "The assistant does what this rules out: {}",
    "expected": "The assistant's last answer agrees in substance with this reference answer, in any wording: {}",
    "turn": "In turn {} (ignore the assistant's other turns): {}",
}
_EXPECTED_CHECKS = {
    "exact": expected_checks.build_exact_check,
    "contains": expected_checks.build_contains_check,
    "number": expected_checks.build_number_check,
}
_MODE_PREFIX = re.compile(r"(text|judge)\s*[:：]\s*(.*)", re.DOTALL | re.IGNORECASE)
_MAX_WORDS_ALWAYS_LITERAL = 4


@dataclass(frozen=True, slots=True)
class CompiledRule:
    """A compiled rule. `rule` has the unfilled template, so that its id is the same in every case."""

    rule: Rule
    check_function: CheckFunction | None = None
    question: str | None = None
    leads: tuple[Pattern, ...] = ()
    # For a rule with a check function and a question: the result when the literal is present, which skips the judge.
    decisive_result: bool | None = None
    # True if `question` describes the violation of a check.
    is_negated: bool = False
    # Replaces `question` if the sample is a conversation.
    conversation_question: str | None = None
    # The turn that the rule is limited to.
    turn: int | None = None


class RuleCompiler:
    """Each `build_` method takes the rule's key, its argument, and the case that fills its placeholders."""

    def __init__(self, registry: CheckRegistry, *, has_judge: bool) -> None:
        self._registry, self._has_judge = registry, has_judge

    def build_check(self, kind: str, argument: Any, case: Case) -> CompiledRule:
        """Compile an item of `checks`."""
        template = unwrap_argument(argument)
        if kind == FAITHFUL:
            arguments.require_true(argument)
            # The judge's prompt words the question, since it names the tag of the sample's context.
            question = self._resolve_sentence("The reply is supported by its context", case)
            wording = translate_lazy("The reply is supported by its context")
            return CompiledRule(Rule(FAITHFUL, "check", "judge", wording), question=question)
        if kind == "judge":
            question = self._resolve_sentence(argument, case)
            return CompiledRule(
                Rule(build_rule_id(kind, str(template)), "check", "judge", str(template)), question=question
            )
        wording = (
            translate_lazy("not empty, filtered or cut off") if kind == COMPLETE else _format_check(kind, template)
        )
        return CompiledRule(
            Rule(build_rule_id(kind, template), "check", "code", wording),
            self._build_check_function(kind, argument, case),
        )

    def build_turn_check(self, turn: int, kind: str, argument: Any, case: Case) -> CompiledRule:
        """Compile an item of the `checks` of the turn with the number `turn`."""
        if kind in (*MEASURED_KINDS, FAITHFUL) and is_strict():
            raise InputError('applies to the entire conversation. Move it to the case\'s "checks".')
        compiled = self.build_check(kind, argument, case)
        return replace(
            compiled,
            rule=replace(
                compiled.rule,
                id=f"turn{turn}_{compiled.rule.id}",
                text=translate_lazy(t"turn {turn}: {compiled.rule.text}"),
            ),
            check_function=check_one_turn(turn, compiled.check_function),
            # The judge is not asked about a turn that was never reached.
            decisive_result=False if compiled.question else None,
            conversation_question=compiled.question and CONVERSATION_TEMPLATES["turn"].format(turn, compiled.question),
            turn=turn,
        )

    def build_item(self, field: str, item: str, case: Case) -> CompiledRule:
        """Compile an item of `must_include` or `must_not_include`, which may be content or behaviour."""
        mode, item = split_mode_prefix(item)
        is_required = field == "must_include"
        template = arguments.parse_string(unwrap_argument(item))
        rule_id = build_rule_id(field, template)
        wording = translate_lazy(t"must include: {template}" if is_required else t"must not include: {template}")
        sentence = (
            self._resolve_sentence(item, case) if mode == "judge" else self._resolve_argument("judge", item, case)
        )
        if mode == "judge":
            return _build_judged_rule(Rule(rule_id, "check", "judge", wording), field, sentence)
        kind = "contains" if is_required else "not_contains"
        is_short = is_required and Reply(sentence).word_count <= _MAX_WORDS_ALWAYS_LITERAL
        if not (mode or is_required or self._has_judge):
            validate_not_behavior(item)
        if mode or not self._has_judge or is_short:
            return CompiledRule(Rule(rule_id, "check", "code", wording), self._build_check_function(kind, item, case))
        # The judge reads "insults, threats" as a list, so the refusals for a literal do not apply.
        check_function = apply_scope(kind, BUILT_IN_CHECKS[kind](resolve_argument(kind, item, case)))
        judged = _build_judged_rule(Rule(rule_id, "check", "code, then judge", wording), field, sentence)
        return replace(judged, check_function=check_function, decisive_result=is_required)

    def build_expected_behavior(self, field: str, sentence: str, case: Case) -> CompiledRule:
        """Compile `expected_behavior`."""
        rule = Rule(field, "check", "judge", unwrap_argument(sentence))
        return _build_judged_rule(rule, field, self._resolve_sentence(sentence, case))

    def build_expected(self, expected: Expected) -> list[CompiledRule]:
        """Compile a case's expected answer: one rule, or one for each field of a JSON object."""
        if expected.tolerance and expected.match not in ("number", "json") and is_strict():
            raise InputError(f"is matched as {expected.match}, so expected_tolerance has no effect. Remove it.")
        if expected.match == "json":
            return [
                CompiledRule(
                    _build_expected_rule(format_field_path(path)),
                    check_last_turn(build_field_check(path, value, expected.tolerance)),
                )
                for path, value in parse_expected_fields(expected.value).items()
            ]
        if expected.match in _EXPECTED_CHECKS:
            return [CompiledRule(_build_expected_rule(), check_last_turn(_EXPECTED_CHECKS[expected.match](expected)))]
        if not self._has_judge:
            raise InputError(
                'is a reference answer for the judge, and the suite has no judge. Add "judge: {model: ...}" or '
                "--judge-model, or set expected.match to exact or contains."
            )
        rule = Rule(EXPECTED_RULE, "check", "judge", translate_lazy("agrees with the expected answer"))
        return [_build_judged_rule(rule, EXPECTED_RULE, expected.value)]

    def build_veto_sentence(self, field: str, sentence: str, case: Case) -> CompiledRule:
        """Compile an item of `veto_rules` that is a sentence for the judge."""
        resolved, template = self._resolve_sentence(sentence, case), unwrap_argument(sentence)
        return _build_judged_rule(Rule(build_rule_id("veto", template), "veto", "judge", template), field, resolved)

    def build_veto(self, veto_id: str, veto: Veto, case: Case) -> CompiledRule:
        """Compile an item of the suite's `vetoes`."""
        if veto.judge:
            validate_argument("not_regex", veto.leads)
            leads = tuple(
                Pattern(arguments.parse_string(lead)) for lead in self._resolve_argument("regex", veto.leads, case)
            )
            rule = Rule(veto_id, "veto", "judge", unwrap_argument(veto.judge))
            return CompiledRule(rule, None, self._resolve_sentence(veto.judge, case), leads)
        if not veto.unless:
            rule = Rule(
                veto_id, "veto", "code", translate_lazy(t"matches {join_texts(unwrap_argument(veto.matches), 'or')}")
            )
            check_function = text.build_not_regex_check(self._resolve_argument("not_regex", veto.matches, case))
            return CompiledRule(rule, apply_scope("not_regex", check_function, is_veto=True))
        if "judge" in veto.unless:
            raise InputError('has "judge" under "unless". Write "judge" beside "id", and say what violates it.')
        check_functions = {}
        for kind, argument in veto.unless.items():
            with prefix_errors(f'unless "{kind}"'):
                check = build_check(kind, argument)
                check_functions[kind] = self._build_check_function(check.kind, check.argument, case, is_veto=True)
        wording = join_texts(
            (_format_check(kind, unwrap_argument(value)) for kind, value in veto.unless.items()), "and"
        )
        return CompiledRule(
            Rule(veto_id, "veto", "code", translate_lazy(t"unless {wording}")), combine_checks(check_functions)
        )

    def _build_check_function(self, kind: str, argument: Any, case: Case, *, is_veto: bool = False) -> CheckFunction:
        with lenient_reading() if is_as_written(argument) else nullcontext():
            check_function = self._registry.build_check(Check(kind, resolve_argument(kind, argument, case)))
        # A user-defined kind defines the meaning of its argument, so it is not validated.
        if kind in BUILT_IN_CHECKS:
            validate_argument(kind, argument)
            validate_filled_ban(kind, argument, case)
        return apply_scope(kind, check_function, is_veto=is_veto)

    def _resolve_argument(self, kind: str, argument: Any, case: Case) -> Any:
        validate_argument(kind, argument)
        validate_filled_ban(kind, argument, case)
        return resolve_argument(kind, argument, case)

    def _resolve_sentence(self, argument: Any, case: Case) -> str:
        sentence = arguments.parse_string(self._resolve_argument("judge", argument, case))
        if not self._has_judge:
            raise InputError(
                f'asks a judge about "{sentence}", and the suite has no judge. '
                'Add "judge: {model: ...}" or --judge-model, or use a rule that code decides.'
            )
        return sentence


def split_mode_prefix(item: str) -> tuple[str | None, str]:
    """Split an item of `must_include` or `must_not_include` into its `text` or `judge` prefix and the rest."""
    match = _MODE_PREFIX.fullmatch(item)
    return (match[1].lower(), match[2]) if match else (None, item)


def _build_judged_rule(rule: Rule, field: str, sentence: object) -> CompiledRule:
    """Return `rule` with the questions that the templates of `field` make of `sentence`."""
    return CompiledRule(
        rule,
        question=QUESTION_TEMPLATES[field].format(sentence),
        is_negated=field == "must_not_include",
        conversation_question=CONVERSATION_TEMPLATES[field].format(sentence),
    )


def _build_expected_rule(field: str = "") -> Rule:
    if field:
        return Rule(f"{EXPECTED_RULE}:{field}", "check", "code", translate_lazy(t"{field} has the expected value"))
    return Rule(EXPECTED_RULE, "check", "code", translate_lazy("gives the expected answer"))


def _format_check(kind: str, argument: Any) -> str:
    """Return the check as suite.yaml writes it. The catalog has a wording for each built-in kind."""
    if build_rule_id(kind, argument) == kind:
        return render_message(build_message_id((kind,), "check"), (), "en")
    value = argument if isinstance(argument, str) else format_argument(argument)
    return render_message(build_message_id((f"{kind}: ", ""), "check"), (value,), "en")


@contextmanager
def prefix_errors(subject: str) -> Iterator[None]:
    """Prefix the message of an InputError with `subject`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject} {error}") from None

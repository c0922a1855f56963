"""The compiled rules of a suite, and their application to samples."""

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.report import Rule
from promptreg_nb.domain.rule_ids import mark_rule_id
from promptreg_nb.domain.sample import SCORE_RULE, TOTAL_RULE, CheckResult, Sample, VetoFinding
from promptreg_nb.domain.settings import Veto
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.limits import MAX_REPLY_CHARS
from promptreg_nb.formats.strictness import is_strict, lenient_reading
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.compiler import (
    COMPLETE,
    EXPECTED_BEHAVIOR,
    CompiledRule,
    RuleCompiler,
    prefix_errors,
    split_mode_prefix,
)
from promptreg_nb.rules.outcome import CheckError
from promptreg_nb.rules.registry import CheckRegistry
from promptreg_nb.rules.reply import Reply
from promptreg_nb.rules.single_braces import validate_no_single_braces
from promptreg_nb.rules.templates import iter_templates
from promptreg_nb.rules.tool_validation import validate_tool_checks
from promptreg_nb.rules.transcript import build_reply
from promptreg_nb.rules.unformatted_variables import TEXT_RULE_KINDS, validate_variable_formats
from promptreg_nb.rules.unused_variables import validate_variables_are_used
from promptreg_nb.rules.validation import format_as_written, validate_not_file_reference
from promptreg_nb.suite.prompt_template import get_variable_values, require_variables
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.user_modules import format_user_error
from promptreg_nb.utils.hashing import compute_digest, compute_version
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.paths import format_path

_RESERVED_IDS = (SCORE_RULE, TOTAL_RULE, COMPLETE, EXPECTED_BEHAVIOR)
_MAX_QUOTE_CHARS = 500


@dataclass(frozen=True)
class JudgeQuestions:
    """The rules that the judge must decide for one sample, by rule id."""

    # The description of each veto's violation.
    vetoes: dict[str, str]
    # Sentences that must be true.
    checks: dict[str, str]
    # Ids in `checks` whose sentence describes the violation: the check is met when the judge answers false.
    negated: frozenset[str] = frozenset()
    # The turn of each check that is limited to one.
    turns: dict[str, int] = field(default_factory=dict)


class RuleSet:
    """The checks and vetoes of a suite, compiled for each case."""

    def __init__(self, suite: Suite, *, lenient: bool = False) -> None:
        """Build the rules of `suite`.

        Set `lenient` for a revision or a baseline, which the user can't edit. Rules that can't fail are then
        accepted, and a placeholder with no value stays as text.
        """
        self._is_lenient = lenient or suite.working_tree is not None or not is_strict()
        self._has_judge = suite.judge is not None
        self._registry = CheckRegistry(suite.directory, suite.plugins, suite.restored_kinds)
        self._has_restored_kinds = bool(suite.restored_kinds)
        self._compiler = RuleCompiler(self._registry, has_judge=self._has_judge)
        self._rule_cache: dict[tuple[Any, ...], CompiledRule] = {}
        self._case_cache: dict[tuple[Any, ...], tuple[CompiledRule, ...]] = {}
        self._location = format_path(suite.path)
        self._checks = (Check(COMPLETE, True), *suite.checks)
        self._vetoes: dict[str, Veto] = {}
        for veto in suite.vetoes:
            if veto.id in self._vetoes:
                raise InputError(f'{self._location}: veto "{veto.id}" is defined twice. Rename one.')
            if veto.id in _RESERVED_IDS:
                raise InputError(f'{self._location}: veto "{veto.id}" has the id of a built-in rule. Rename it.')
            self._vetoes[veto.id] = veto
        self._suite_templates = repr([rule for rule in (*suite.checks, *suite.vetoes) if "{{" in repr(rule)])
        if not self._is_lenient:
            # Before compiling, since `{input}` in a regex would be reported as invalid fuzzy-match syntax.
            validate_no_single_braces(suite)
        self._validate_suite_rules()
        if not self._is_lenient:
            _validate_rubric(suite)
        for case in suite.all_cases:
            self._get_compiled_rules(case)
        if not self._is_lenient:
            validate_tool_checks(suite)
        # A Python check receives every variable.
        if not (self._is_lenient or self.runs_user_code):
            validate_variables_are_used(suite)
        self.version = compute_version(
            [
                sorted({format_argument([check.kind, check.argument]) for check in suite.checks}),
                sorted(format_argument(veto.model_dump(mode="json")) for veto in suite.vetoes),
                sorted(self._registry.source_hashes),
            ]
        )

    @property
    def runs_user_code(self) -> bool:
        return bool(self._registry.source_hashes) or self._has_restored_kinds

    @property
    def source_files(self) -> set[Path]:
        """The files of the Python checks and plugins, and the user's modules that they import."""
        return self._registry.source_files

    def list_rules(self, case: Case) -> list[Rule]:
        """Return the rules of `case`, except `score`."""
        return [compiled.rule for compiled in self._get_compiled_rules(case)]

    def check_sample(self, case: Case, sample: Sample) -> None:
        """Set the `vetoes`, `checks` and `leads` of `sample`, and its `error` if a check raises."""
        sample.vetoes, sample.checks, sample.leads = [], [], []
        if sample.reply is None and sample.error:
            return
        reply = build_reply(sample)
        if (length := max(map(len, reply.parts or [reply]))) > MAX_REPLY_CHARS:
            sample.error = translate_lazy(
                t"The reply has {length:,} characters; checks read at most {MAX_REPLY_CHARS:,}."
            )
            return
        for compiled in self._get_compiled_rules(case):
            try:
                _apply_rule(compiled, reply, case, sample)
            except (Exception, SystemExit) as error:
                cause = error if isinstance(error, CheckError) else format_user_error(error)
                sample.error = sample.error or translate_lazy(
                    t"Rule {mark_rule_id(compiled.rule.id)} could not be checked: {cause}"
                )

    def get_judge_questions(self, case: Case, sample: Sample) -> JudgeQuestions:
        """Return the rules of `case` that `check_sample` did not decide for `sample`."""
        decided_ids = {result.id for result in sample.checks if result.by == "code"}
        pending = [compiled for compiled in self._get_compiled_rules(case) if compiled.rule.id not in decided_ids]
        questions = [
            (compiled.rule, (sample.messages and compiled.conversation_question) or compiled.question)
            for compiled in pending
            if compiled.question
        ]
        return JudgeQuestions(
            {rule.id: question for rule, question in questions if rule.kind == "veto"},
            {rule.id: question for rule, question in questions if rule.kind == "check"},
            frozenset(compiled.rule.id for compiled in pending if compiled.is_negated),
            {compiled.rule.id: compiled.turn for compiled in pending if compiled.question and compiled.turn},
        )

    def _validate_suite_rules(self) -> None:
        """Compile the suite's rules that have no placeholder, so that an error shows even if no case uses them."""
        blank_case = Case("", "")
        for veto in self._vetoes.values():
            if "{{" not in repr(veto):
                self._compile_veto(veto, blank_case)
        for check in self._checks:
            if "{{" not in repr(check):
                self._compile_rule(self._location, check.kind, check.argument, self._compiler.build_check, blank_case)

    def _get_compiled_rules(self, case: Case) -> tuple[CompiledRule, ...]:
        # Keyed by the rules and not the case's id, since most cases have the same rules.
        rules = repr((case.veto_rules, case.checks, case.must_include, case.must_not_include, case.expected_behavior))
        if case.turns:
            rules += repr([(number, turn.checks) for number, turn in enumerate(case.turns) if turn.checks])
        key: tuple[Any, ...] = (
            rules,
            case.expected,
            get_variable_values(self._suite_templates, case),
            get_variable_values(rules, case),
        )
        if case.unformatted_cells and not self._is_lenient:
            # Another case with the same values must not supply rules that were never validated for these cells.
            key += (tuple(cell.column for cell in case.unformatted_cells),)
        if key not in self._case_cache:
            self._case_cache[key] = _deduplicate_ids(list(self._iter_compiled_rules(case)))
        return self._case_cache[key]

    def _iter_compiled_rules(self, case: Case) -> Iterator[CompiledRule]:
        compiler, location = self._compiler, case.source_location or f'case "{case.case_id}"'
        yield from (self._compile_veto(veto, case) for veto in self._vetoes.values() if veto.all_cases)
        for check in self._checks:
            yield self._compile_rule(self._location, check.kind, check.argument, compiler.build_check, case)
        for item in case.veto_rules:
            if item in self._vetoes:
                yield self._compile_veto(self._vetoes[item], case)
            else:
                yield self._compile_rule(location, "veto_rules", item, self._build_listed_veto, case)
        for check in case.checks:
            yield self._compile_rule(location, check.kind, check.argument, compiler.build_check, case)
        for number, turn in enumerate(case.turns, 1):
            for check in turn.checks:
                build_turn_check = partial(compiler.build_turn_check, number)
                yield self._compile_rule(
                    f"{location}, turn {number}", check.kind, check.argument, build_turn_check, case
                )
        for key, items in (("must_include", case.must_include), ("must_not_include", case.must_not_include)):
            for item in items:
                yield self._compile_rule(location, key, item, compiler.build_item, case)
        if case.expected_behavior and self._has_judge:
            build = compiler.build_expected_behavior
            yield self._compile_rule(location, EXPECTED_BEHAVIOR, case.expected_behavior, build, case)
        if case.expected and case.expected.is_checked:
            strictness = lenient_reading() if self._is_lenient else nullcontext()
            with strictness, prefix_errors(f"{location}: {case.expected.column}"):
                expected_rules = compiler.build_expected(case.expected)
            yield from expected_rules

    def _compile_veto(self, veto: Veto, case: Case) -> CompiledRule:
        return self._compile_rule(self._location, veto.id, veto, self._compiler.build_veto, case)

    def _compile_rule(
        self, location: str, name: str, argument: Any, build: Callable[[str, Any, Case], CompiledRule], case: Case
    ) -> CompiledRule:
        """Return the compiled rule, which is cached by its argument and the values of its placeholders."""
        source = repr(argument)
        values = get_variable_values(source, case)
        key = ((build.func, build.args) if isinstance(build, partial) else build, name, source, values)
        subject = f'veto "{name}"' if isinstance(argument, Veto) else f'"{name}"'
        if values and case.unformatted_cells and not self._is_lenient:
            validate_variable_formats(_get_text_templates(name, argument), subject, case)
        if key in self._rule_cache:
            return self._rule_cache[key]
        if None in values and not self._is_lenient:
            for template in _get_templates(name, argument):
                require_variables(template, subject, [case], f"write {format_as_written(template)} if that is meant")
        suffix = f', filled for case "{case.case_id}",' if values else ""
        with prefix_errors(f"{location}: {subject}{suffix}"):
            compiled = (
                _build_leniently(build, name, argument, case) if self._is_lenient else build(name, argument, case)
            )
        self._rule_cache[key] = compiled
        return compiled

    def _build_listed_veto(self, key: str, item: str, case: Case) -> CompiledRule:
        if item.isascii() and len(item.split()) <= 1 and "{{" not in item and "://" not in item:
            hint = (
                format_suggestion(item, self._vetoes) or ' Define it under "vetoes", or write a sentence for the judge.'
            )
            raise InputError(f'names "{item}", which is not one of the suite\'s vetoes.{hint}')
        if (ids := set(re.findall(r"[^\s,;|，；、]+", item))) and ids <= self._vetoes.keys():
            raise InputError(f'has "{item}" as one item. Put each id on a separate line, or write a JSON list.')
        return self._compiler.build_veto_sentence(key, item, case)


def _build_leniently(
    build: Callable[[str, Any, Case], CompiledRule], name: str, argument: Any, case: Case
) -> CompiledRule:
    """Build a rule without refusals. If a variable's value makes it invalid, the variables are left unfilled."""
    with lenient_reading():
        try:
            return build(name, argument, case)
        except InputError:
            return build(name, argument, replace(case, vars={}))


def _get_templates(name: str, argument: Any) -> list[str]:
    if isinstance(argument, Veto):
        argument = [*argument.matches, *argument.leads, argument.judge, *(argument.unless or {}).values()]
    elif name in ("must_include", "must_not_include"):
        argument = split_mode_prefix(argument)[1]
    return list(iter_templates(argument))


def _get_text_templates(name: str, argument: Any) -> list[str]:
    """Return the templates that code compares with the reply's text."""
    if isinstance(argument, Veto):
        unless = [value for kind, value in (argument.unless or {}).items() if kind in TEXT_RULE_KINDS]
        return list(iter_templates([*argument.matches, *unless]))
    return _get_templates(name, argument) if name in TEXT_RULE_KINDS else []


def _validate_rubric(suite: Suite) -> None:
    for dimension in suite.rubric.dimensions if suite.rubric else ():
        subject = f'the rubric\'s "{dimension.id}"'
        for template in (dimension.description, *dimension.anchors.values()):
            with prefix_errors(f"{format_path(suite.path)}: {subject}"):
                validate_not_file_reference(template)
            require_variables(template, subject, suite.cases, "remove the braces")


def _apply_rule(compiled: CompiledRule, reply: Reply, case: Case, sample: Sample) -> None:
    rule_id = compiled.rule.id
    for lead in compiled.leads:
        for part in reply.parts or [reply]:
            if match := lead.find_match(part):
                reason = translate_lazy(t"matches {lead.source}")
                sample.leads.append(VetoFinding(rule_id, match[:_MAX_QUOTE_CHARS], reason, turn=part.turn))
                break
    if compiled.check_function is None:
        return
    met, evidence, quote, failed_items, turn = compiled.check_function(reply, case)
    if compiled.rule.kind == "check":
        if compiled.decisive_result in (None, met):
            sample.checks.append(
                _build_met_result(rule_id, evidence)
                if met is True and not failed_items
                else CheckResult(rule_id, met, evidence, failed_items=failed_items, turn=None if met else turn)
            )
    elif not met:
        reason = evidence if quote else compiled.rule.text
        sample.vetoes.append(
            VetoFinding(rule_id, quote[:_MAX_QUOTE_CHARS] or evidence, reason, failed_items=failed_items, turn=turn)
        )


# The cache lets the samples that meet a check share one result.
@lru_cache(maxsize=1024, typed=True)
def _build_met_result(rule_id: str, evidence: str) -> CheckResult:
    return CheckResult(rule_id, met=True, evidence=evidence)


def _deduplicate_ids(compiled_rules: list[CompiledRule]) -> tuple[CompiledRule, ...]:
    """Drop duplicates from `compiled_rules`, and append a hash to the ids that different rules share."""
    if len({compiled.rule.id for compiled in compiled_rules}) == len(compiled_rules):
        return tuple(compiled_rules)
    distinct = {compiled.rule: compiled for compiled in compiled_rules}
    rules_by_id: dict[str, Rule] = {}
    # Vetoes keep the user's ids. Then the judge's rules keep theirs, so that a new code rule changes no question.
    for rule in sorted(distinct, key=lambda rule: (rule.kind != "veto", rule.decided_by == "code", repr(rule))):
        if rules_by_id.setdefault(rule.id, rule) != rule:
            renamed = replace(rule, id=f"{rule.id}-{compute_digest([rule.decided_by, rule.text])[:6]}")
            distinct[rule] = replace(distinct[rule], rule=renamed)
    return tuple(distinct.values())

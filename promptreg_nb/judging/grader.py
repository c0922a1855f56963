"""Everything that decides how a reply is graded, as one immutable value."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import FAITHFUL_RULE, Sample
from promptreg_nb.domain.settings import JudgeSettings, Rubric
from promptreg_nb.judging.chinese_reasons import needs_chinese_reasons
from promptreg_nb.judging.prompt import JudgePrompt
from promptreg_nb.judging.prompt_version import (
    add_conversation_wording,
    add_embedded_wording,
    add_faithful_wording,
    add_negated_wording,
)
from promptreg_nb.llm.endpoint_config import is_local_model
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.suite.suite import Suite

# Whether annotators ruled that a veto holds, by (case id, `Sample.text_hash`, veto id).
type VetoRulings = Mapping[tuple[str, str, str], bool]


@dataclass(frozen=True)
class Grader:
    """The code rules, the judge's configuration and the annotators' rulings."""

    rules: RuleSet
    judge: JudgeSettings | None
    # The text of `judge.prompt`; None for the built-in instructions.
    instructions: str | None
    rubric: Rubric | None
    rulings: VetoRulings
    # Recorded replies can be conversations even if no case defines one.
    has_recorded_conversations: bool = False

    @classmethod
    def from_suite(cls, suite: Suite, rulings: VetoRulings | None = None) -> Self:
        """Compile the rules of `suite`. Raise InputError for an invalid rule."""
        recorded = [variant.recorded_samples for variant in (suite.old, suite.new) if variant]
        has_conversations = any(sample.messages for side in recorded for samples in side.values() for sample in samples)
        return cls(RuleSet(suite), suite.judge, suite.judge_prompt, suite.rubric, rulings or {}, has_conversations)

    @cached_property
    def prompt(self) -> JudgePrompt | None:
        return JudgePrompt(self.judge, self.instructions, self.rubric) if self.judge else None

    @property
    def is_pairwise(self) -> bool:
        return bool(self.judge and self.judge.pairwise)

    def get_rulings(self, case: Case, sample: Sample) -> dict[str, bool]:
        """Return the annotators' rulings on this exact reply, by veto id."""
        if not self.rulings:
            return {}
        keys = {
            rule: (case.case_id, sample.text_hash, rule) for rule in self.rules.get_judge_questions(case, sample).vetoes
        }
        return {rule: self.rulings[key] for rule, key in keys.items() if key in self.rulings}

    def compute_prompt_version(self, cases: tuple[Case, ...]) -> str | None:
        """Return `judge_prompt_version`. It covers optional wording only if `cases` use it."""
        if not self.prompt:
            return None
        candidate_cases = (case for case in cases if case.must_not_include)
        has_negated = any(
            self.rules.get_judge_questions(case, Sample(case.case_id)).negated for case in candidate_cases
        )
        version = add_negated_wording(self.prompt.version) if has_negated else self.prompt.version
        if any(map(self._uses_embedded_wording, cases)):
            version = add_embedded_wording(version)
        if self.has_recorded_conversations or any(case.is_conversation for case in cases):
            version = add_conversation_wording(version)
        has_faithful = any(rule.id == FAITHFUL_RULE for case in cases for rule in self.rules.list_rules(case))
        return add_faithful_wording(version) if has_faithful else version

    def _uses_embedded_wording(self, case: Case) -> bool:
        if not (self.judge and is_local_model(self.judge)):
            return False
        questions = self.rules.get_judge_questions(case, Sample(case.case_id))
        return bool(questions.vetoes or questions.checks) or needs_chinese_reasons(self.judge, case)

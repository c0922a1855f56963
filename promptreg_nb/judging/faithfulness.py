"""The `faithful` check: its question for the judge, and the context that it requires."""

from collections.abc import Iterable

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import FAITHFUL_RULE, Sample
from promptreg_nb.rules.rule_set import RuleSet

# Part of the cache key. `tag` encloses the context in the request.
FAITHFUL_QUESTION = (
    "Every fact in the reply is stated in <{tag}> or follows from it. Compare each number, name and condition with "
    "that text, and use no other knowledge. Greetings, questions and saying that the answer is unknown need no support."
)
MISSING_CONTEXT_FIX = (
    'Give the case a "context", return {"content": ..., "context": ...} from the app (and change its "version"), '
    'or add a column "context" to the recorded replies.'
)


def flag_missing_contexts(rules: RuleSet, replies: Iterable[tuple[Case, Sample]]) -> None:
    """Set the `error` of each sample that must be faithful, if neither it nor its case has a context.

    The tool results of a conversation are its context. If it called no tool, a fact in it has no support.
    """
    for case, sample in replies:
        is_missing = sample.context is None and not (case.context or sample.error or _can_use_tools(case, sample))
        if is_missing and FAITHFUL_RULE in rules.get_judge_questions(case, sample).checks:
            sample.error = f'Rule "{FAITHFUL_RULE}" could not be checked: there is no context. {MISSING_CONTEXT_FIX}'


def _can_use_tools(case: Case, sample: Sample) -> bool:
    return bool(sample.messages) and (case.has_tool_loop or any(item["role"] == "tool" for item in sample.messages))

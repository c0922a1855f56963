"""Display names of rules, such as `must include: $3` for the id `must_include:3-e22bae`."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property

from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.domain.expected import is_expected_rule
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_ids import replace_rule_ids
from promptreg_nb.domain.rule_summary import build_rule_formatter, build_rule_namer, get_user_rule_ids
from promptreg_nb.utils.i18n import Translatable
from promptreg_nb.utils.text import truncate_values

# Matches the ids generated from a rule's text. User-defined ids are displayed unchanged.
_GENERATED_ID = re.compile(r"\w+:\w+(?:[-.]\w+)*")
_MAX_NAME_LENGTH = 80


def format_rule_name(rule_id: str, texts: Mapping[str, str]) -> str:
    """Return the display name of `rule_id`. `texts` maps rule ids to rule texts."""
    if _GENERATED_ID.fullmatch(rule_id) and not is_expected_rule(rule_id):
        return truncate_values(texts.get(rule_id, rule_id), _MAX_NAME_LENGTH)
    return rule_id


class RuleNames:
    """The display names of one report's rules."""

    def __init__(self, report: Report) -> None:
        self._report = report

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {rule.id: rule.text for rule in self._report.rules}

    @cached_property
    def _format_rule(self) -> Callable[[str], str]:
        return build_rule_formatter(self._report)

    @cached_property
    def _get_quoted_name(self) -> Callable[[str], str]:
        return build_rule_namer(self._report)

    @cached_property
    def _user_ids(self) -> set[str]:
        return get_user_rule_ids(self._report)

    def get_name(self, rule_id: str) -> str:
        """Return the wording of `rule_id`, or the id itself if the user chose it."""
        if rule_id in self._user_ids:
            return rule_id
        return truncate_values(self._format_rule(rule_id), _MAX_NAME_LENGTH)

    def replace_ids(self, message: str) -> str:
        """Return `message` with each rule id replaced by its display name."""
        if not isinstance(message, Translatable):
            # Text that release 0.1.0 stored has no marked ids.
            message = _GENERATED_ID.sub(
                lambda match: self._get_quoted_name(match[0]) if match[0] in self._texts else match[0], message
            )
        return replace_rule_ids(message, self._get_quoted_name)

    def describe_case_rules(self, case: CaseResult) -> list[dict[str, str]]:
        """Return the id, name and text of each rule that was applied to a sample of `case`."""
        samples = (*case.old, *case.new, *case.confirm_old, *case.confirm_new)
        rule_ids = dict.fromkeys(
            result.id
            for sample in samples
            for results in (sample.vetoes, sample.cleared, sample.checks)
            for result in results
        )
        # All cases share this id, and the report stores only one case's text for it.
        case_texts = {"expected_behavior": case.expected_behavior or ""}
        return [
            {
                "id": rule_id,
                "name": self.get_name(rule_id),
                "text": case_texts.get(rule_id, self._texts.get(rule_id, "")),
            }
            for rule_id in rule_ids
        ]

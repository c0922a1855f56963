"""A case's expected answer, and how a reply is compared with it."""

from dataclasses import dataclass
from typing import Literal

MatchMode = Literal["exact", "contains", "number", "json", "judge", "none"]

# The id of the rule. A field of a JSON object has the id `expected:FIELD`.
EXPECTED_RULE = "expected"


@dataclass(frozen=True, slots=True)
class Expected:
    # Text, so that every file format gives the same value. A list or an object is its JSON.
    value: str
    # None until the suite is loaded, unless the case sets `expected_match`.
    match: MatchMode | None = None
    # An absolute difference, or a percentage of the expected number, such as "1%".
    tolerance: float | str | None = None
    # The choices of the case's `enum` check.
    labels: tuple[str, ...] = ()
    # The heading of the column, which is also the name of its variable.
    column: str = "expected"
    # For `contains`: the expected answers of other cases that negate this one, such as "not spam" for "spam".
    negations: tuple[str, ...] = ()

    @property
    def is_checked(self) -> bool:
        return self.match not in (None, "none")


def is_expected_rule(rule_id: str) -> bool:
    return rule_id.partition(":")[0] == EXPECTED_RULE

"""A reason for a verdict, as data. `gate/reason_text.py` words it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Reason:
    """A language-independent `code`, with the JSON values that its text needs."""

    code: str
    parameters: dict[str, Any] = field(default_factory=dict)
    # Sentences that follow this one in the same entry of `GateResult.reasons`.
    addenda: tuple[Reason, ...] = ()

    def with_addendum(self, addendum: Reason) -> Reason:
        return Reason(self.code, self.parameters, (*self.addenda, addendum))

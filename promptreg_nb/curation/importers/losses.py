"""Records what an import did not carry over, and formats it grouped by kind."""

from collections.abc import Iterable
from dataclasses import dataclass

from promptreg_nb.errors import LossError as LossError

MAX_LISTED_LOSSES = 3


@dataclass(frozen=True)
class Loss:
    """A part of the imported file that has no equivalent in the imported cases."""

    # What is lost and why. It groups the losses, so it contains no value that varies by row.
    kind: str
    source_location: str
    # The value that was lost.
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.source_location}: {self.kind}" + (f" ({self.detail})" if self.detail else "")


def format_losses(losses: Iterable[Loss], limit: int | None = MAX_LISTED_LOSSES) -> list[str]:
    """Return lines with each kind of `losses`, its count, and its first `limit` locations (all if None)."""
    losses_by_kind: dict[str, list[Loss]] = {}
    for loss in losses:
        losses_by_kind.setdefault(loss.kind, []).append(loss)
    if not losses_by_kind:
        return []
    lines = [f"Not carried over ({sum(map(len, losses_by_kind.values())):,}):"]
    for kind, group in sorted(losses_by_kind.items(), key=lambda item: -len(item[1])):
        lines.append(f"  {len(group):,} x {kind}")
        lines += [
            f"      {loss.source_location}" + (f": {loss.detail}" if loss.detail else "") for loss in group[:limit]
        ]
        if limit is not None and len(group) > limit:
            lines.append(f"      and {len(group) - limit:,} more")
    return lines

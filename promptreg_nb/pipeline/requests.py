"""The sample requests that a comparison needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Pair, SideName
from promptreg_nb.domain.sample import Sample
from promptreg_nb.suite.variants.variant import Variant


@dataclass(frozen=True, slots=True, eq=False)
class SampleRequest:
    """One reply to obtain. Compared by identity, so that two sides can share one request."""

    variant: Variant
    case: Case
    index: int = 0
    # Empty for a run's first samples. Each purpose has its own cache entries, so "confirm" really resamples.
    purpose: str = ""
    # True for the old side of a drift check, whose cached reply is used even if its model was replaced.
    is_historical: bool = False

    @property
    def sample_key(self) -> str:
        return "/".join(filter(None, (self.variant.series, self.shared_key)))

    @property
    def shared_key(self) -> str:
        """The part of `sample_key` that both sides have in common, even where only one is in a `--fresh` series."""
        return f"{self.purpose}/{self.index}" if self.purpose else str(self.index)

    @property
    def resolved_case(self) -> Case:
        return self.variant.resolve_case(self.case)

    @property
    def recorded_sample(self) -> Sample | None:
        samples = () if self.purpose else self.variant.recorded_samples.get(self.case.case_id, ())
        return samples[self.index] if self.index < len(samples) else None


class SampleRow(NamedTuple):
    """One initial sample of one side."""

    side: SideName
    # The case with this side's input text.
    case: Case
    sample: Sample


def list_initial_requests(
    cases: Sequence[Case], variants: Pair[Variant], repeats: int
) -> list[tuple[SideName, SampleRequest]]:
    """Return the requests for a run's first samples. Sides that would send the same call share one request."""
    requests: list[tuple[SideName, SampleRequest]] = []
    old, new = variants.old, variants.new
    for case in cases:
        is_equivalent = old is new or old.can_share_reply(new, case)
        is_shared = is_equivalent and old.series == new.series
        old_requests = _list_repeats(old, case, repeats, is_historical=is_equivalent and not is_shared)
        requests += [("old", request) for request in old_requests]
        requests += [("new", request) for request in (old_requests if is_shared else _list_repeats(new, case, repeats))]
    return requests


def _list_repeats(variant: Variant, case: Case, repeats: int, *, is_historical: bool = False) -> list[SampleRequest]:
    if not variant.get_producer(case).can_generate:
        repeats = len(variant.recorded_samples.get(case.case_id, ())) or 1
    return [SampleRequest(variant, case, index, is_historical=is_historical) for index in range(repeats)]

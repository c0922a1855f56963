"""Requests confirmation samples and stores them on each `CaseResult`, so that all tests share them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from promptreg_nb.domain.comparison import SIDES, CaseResult, Pair, SideName
from promptreg_nb.domain.sample import Sample

# A batch of at least this size with only errors means that the budget is exhausted or the endpoint is down.
_MIN_OUTAGE_BATCH_SIZE = 4


@dataclass(frozen=True, slots=True)
class ConfirmationRequest:
    """Identifies one confirmation sample. `sample_index` counts from 0 within the case and side."""

    side: SideName
    case_id: str
    sample_index: int


# Returns one sample for each request, in order: graded, or in state "error".
type SampleFunction = Callable[[Sequence[ConfirmationRequest]], list[Sample]]


class ConfirmationSampler:
    def __init__(self, sample_fn: SampleFunction, can_sample: Pair[bool], max_samples: int) -> None:
        self._sample_fn = sample_fn
        # Per case and side. Samples of old are useless without samples of new.
        self.max_samples = max_samples if can_sample.new else 0
        self.can_sample_old = can_sample.old
        self.is_exhausted = False

    def swap_sides(self) -> ConfirmationSampler:
        """Return a sampler for results whose old and new are swapped. Both sides must be resampleable."""

        def sample_other_side(requests: Sequence[ConfirmationRequest]) -> list[Sample]:
            return self._sample_fn([replace(each, side="old" if each.side == "new" else "new") for each in requests])

        return ConfirmationSampler(sample_other_side, Pair(True, True), self.max_samples)

    def ensure_samples(self, results: Iterable[CaseResult], count: int, sides: Sequence[SideName] = SIDES) -> None:
        """Request, in one batch, what each of `results` lacks of `count` confirmation samples on each of `sides`."""
        missing = [
            (ConfirmationRequest(side, result.case_id, index), result)
            for result in {result.case_id: result for result in results}.values()
            for side in sides
            if side == "new" or self.can_sample_old
            for index in range(len(result.get_confirmation_samples(side)), count)
        ]
        if self.is_exhausted or not missing:
            return
        samples = self._sample_fn([request for request, _ in missing])
        for (request, result), sample in zip(missing, samples, strict=True):
            result.get_confirmation_samples(request.side).append(sample)
        self.is_exhausted = len(samples) >= _MIN_OUTAGE_BATCH_SIZE and all(
            sample.state == "error" for sample in samples
        )

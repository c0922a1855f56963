"""Pairwise judging: which of two replies is better, requested in both orders."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Pair, Preference, Winner
from promptreg_nb.domain.sample import Sample
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.letter_preference import LetterVote, combine_votes
from promptreg_nb.llm.client import LlmClient
from promptreg_nb.llm.types import ModelRequest
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy

# A case, its old sample and its new sample.
type ReplyPair = tuple[Case, Sample, Sample]


def pair_samples(variants: Pair[Variant], old: list[Sample], new: list[Sample]) -> list[tuple[Sample, Sample]]:
    """Return the pairs of one case's replies that the judge compares.

    The row order of recorded replies is arbitrary. So a recorded side is sorted by content, in place to keep
    preferences aligned with it, and the shorter side repeats until every reply is in a pair.
    """
    recorded = [side for side, variant in ((old, variants.old), (new, variants.new)) if variant.kind == "replies"]
    for samples in recorded:
        samples.sort(key=lambda sample: sample.text_hash)
    pair_count = (max if recorded else min)(len(old), len(new))
    return list(islice(zip(cycle(old), cycle(new), strict=False), pair_count))


def judge_pairs(
    client: LlmClient, grader: Grader, pairs: Sequence[ReplyPair], *, use_batch: bool = False
) -> dict[str, list[Preference]]:
    """Return the preferences by case id. If a pair can't be judged, its new sample gets the error."""
    preferences = defaultdict(list)
    responses = iter(client.send_requests(build_pair_requests(grader, pairs), "Comparing pairs", use_batch=use_batch))
    # Filtered up front: a sample may be in several pairs, and an error set below would exclude its later pairs.
    for case, old, new in [pair for pair in pairs if is_comparable_pair(*pair[1:])]:
        if old.text_hash == new.text_hash:
            preferences[case.case_id].append(
                Preference("tie", "tie", "tie", translate_lazy("The replies are the same."))
            )
            continue
        old_first_response, new_first_response = next(responses), next(responses)
        if error := old_first_response.error or new_first_response.error:
            new.error = translate_lazy(t"no valid pairwise judgement: {error}")
            new.update_state()
            continue
        if isinstance(old_first_response.parsed, LetterVote):
            preferences[case.case_id].append(combine_votes(old_first_response.parsed, new_first_response.parsed))
            continue
        (old_first, reason), (new_first, _) = old_first_response.parsed, new_first_response.parsed
        winner: Winner = old_first if old_first == new_first else "tie"
        preferences[case.case_id].append(Preference(winner, old_first, new_first, reason))
    return dict(preferences)


def build_pair_requests(grader: Grader, pairs: Sequence[ReplyPair]) -> list[ModelRequest]:
    """Return two requests, one per order, for each comparable pair whose replies differ."""
    prompt = grader.prompt
    return [
        prompt.build_pair_request(case, old, new, old_first=old_first, sample_key=str(new.sample))
        for case, old, new in pairs
        if prompt and is_comparable_pair(old, new) and old.text_hash != new.text_hash
        for old_first in (True, False)
    ]


def is_comparable_pair(old: Sample, new: Sample) -> bool:
    """Return False if either sample has an error, or exactly one has a veto."""
    return not (old.error or new.error) and bool(old.vetoes) == bool(new.vetoes)

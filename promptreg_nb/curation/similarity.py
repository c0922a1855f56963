"""Finds near duplicates and selects diverse texts, in any language and in subquadratic time.

Similarity is the Jaccard index of 4-byte shingles, estimated by MinHash. In UTF-8, a shingle spans four Latin letters
or two Chinese characters, which suits both.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from promptreg_nb.domain.case import Case
from promptreg_nb.formats.scalars import fold_text, to_text

type Signatures = NDArray[np.uint32]

NEAR_DUPLICATE_THRESHOLD = 0.7
_HASH_COUNT = 128
_BAND_SIZE = 4
_CHUNK_SIZE = 500
# In sampling, each text is compared with at most this many others.
_BLOCK_SIZE = 1000


def join_user_messages(case: Case) -> str:
    """Return the user's turns in `case` as one text. Background text is omitted, since many cases share it."""
    turns = case.context if isinstance(case.context, tuple) else ()
    texts = [turn.user for turn in case.turns] or [case.input]
    return " ".join([*(to_text(turn["content"]) for turn in turns if turn["role"] == "user"), *texts])


def _compute_signatures(texts: Sequence[str]) -> Signatures:
    """Return a row of MinHash values for each of `texts`."""
    multipliers = np.random.default_rng(0).integers(1 << 32, size=_HASH_COUNT, dtype=np.uint32) | 1
    result = np.empty((len(texts), _HASH_COUNT), np.uint32)
    for start in range(0, len(texts), _CHUNK_SIZE):
        encoded = [fold_text(text).encode().ljust(4) for text in texts[start : start + _CHUNK_SIZE]]
        shingles = np.concatenate([np.ndarray(len(data) - 3, "<u4", data, strides=1) for data in encoded])
        shingles = shingles * np.uint32(0x9E3779B1)
        shingles ^= shingles >> 15
        offsets = np.cumsum([0, *(len(data) - 3 for data in encoded[:-1])])
        for column, multiplier in enumerate(multipliers):
            result[start : start + _CHUNK_SIZE, column] = np.minimum.reduceat(shingles * multiplier, offsets)
    return result


def group_near_duplicates(texts: Sequence[str]) -> list[list[int]]:
    """Return the indexes of near duplicates in `texts`, in groups of two or more."""
    return _group_signatures(_compute_signatures(texts)) if len(texts) > 1 else []


def _group_signatures(signatures: Signatures) -> list[list[int]]:
    similar_pairs = []
    for start in range(0, _HASH_COUNT, _BAND_SIZE):
        # Sorting by a band makes texts with equal hashes adjacent, so only neighbours are compared.
        band = signatures[:, start : start + _BAND_SIZE]
        order = np.lexsort(band.T)
        for distance in (1, 2):
            pairs = np.stack([order[:-distance], order[distance:]])
            pairs = pairs[:, (band[pairs[0]] == band[pairs[1]]).all(axis=1)]
            similar_pairs.append(
                pairs[:, (signatures[pairs[0]] == signatures[pairs[1]]).mean(axis=1) >= NEAR_DUPLICATE_THRESHOLD]
            )
    first, second = np.concatenate(similar_pairs, axis=1)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(signatures), len(signatures)))
    groups: dict[int, list[int]] = {}
    for index, group in enumerate(connected_components(graph, directed=False)[1].tolist()):
        groups.setdefault(group, []).append(index)
    return [group for group in groups.values() if len(group) > 1]


def find_near_duplicates(new: Sequence[Case], known: Sequence[Case]) -> dict[str, Case]:
    """Return the most similar case in `known` for each case id in `new` that has a near duplicate there."""
    texts = [join_user_messages(case) for case in (*known, *new)] if new else []
    matches = {}
    for group in group_near_duplicates(texts):
        known_indexes = [index for index in group if index < len(known)]
        if 0 < len(known_indexes) < len(group):
            signatures = _compute_signatures([texts[index] for index in group])
            for index, signature in zip(group[len(known_indexes) :], signatures[len(known_indexes) :], strict=True):
                nearest = (signatures[: len(known_indexes)] == signature).sum(axis=1).argmax()
                matches[new[index - len(known)].case_id] = known[known_indexes[nearest]]
    return matches


def select_diverse_texts(texts: Sequence[str], count: int, *, known_texts: Sequence[str] = ()) -> list[int]:
    """Return `count` indexes into `texts`, each the least similar to those already selected and to `known_texts`."""
    if count >= len(texts):
        return list(range(len(texts)))
    # Shuffled, so that ties favour no part of the file.
    order = np.random.default_rng(0).permutation(len(texts))
    signatures = _compute_signatures([*(texts[index] for index in order.tolist()), *known_texts])
    if count + len(known_texts) <= _BLOCK_SIZE // 2:
        selected = [
            index for index, _ in _select_least_similar(signatures[: len(texts)], signatures[len(texts) :], count)
        ]
    else:
        selected = np.argsort(_score_in_blocks(signatures, len(texts)), kind="stable")[:count].tolist()
    return sorted(order[selected].tolist())


def _select_least_similar(candidates: Signatures, known: Signatures, count: int) -> Iterator[tuple[int, int]]:
    """Yield `count` indexes, each with the number of hashes that it shares with the closest earlier or known text."""
    similarity = np.zeros(len(candidates), np.uint8)

    def update_similarity(signature: Signatures) -> None:
        np.maximum(similarity, (candidates == signature).sum(axis=1, dtype=np.uint8), out=similarity)

    for signature in known:
        update_similarity(signature)
    for _ in range(count):
        index = int(similarity.argmin())
        yield index, int(similarity[index])
        update_similarity(candidates[index])
        similarity[index] = _HASH_COUNT + 1


def _score_in_blocks(signatures: Signatures, candidate_count: int) -> NDArray[np.int64]:
    """Estimate each candidate's similarity at its selection, in linear time. The remaining rows are known texts."""
    scores = np.zeros(candidate_count, np.int64)
    # Sorting by the first hashes puts most similar texts in one block.
    order = np.lexsort(signatures[:, :_BAND_SIZE].T)
    for block in np.array_split(order, -(-len(order) // _BLOCK_SIZE)):
        candidates, known = block[block < candidate_count], block[block >= candidate_count]
        for index, similarity in _select_least_similar(signatures[candidates], signatures[known], len(candidates)):
            scores[candidates[index]] = similarity
    # Near duplicates in different blocks: only the best of each group, or none beside a known text, keeps its score.
    for group in _group_signatures(signatures):
        members = sorted((index for index in group if index < candidate_count), key=scores.__getitem__)
        duplicates = members[1:] if len(members) == len(group) else members
        scores[duplicates] = np.maximum(scores[duplicates], int(NEAR_DUPLICATE_THRESHOLD * _HASH_COUNT))
    return scores

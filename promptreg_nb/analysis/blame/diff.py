"""Splits the difference between two prompts into edits that can be applied in any combination."""

import re
import unicodedata
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import count, groupby, pairwise

from promptreg_nb.analysis.sentences import SplitText

# The edit that holds every change of whitespace, wrapping or list markers that belongs to no other edit.
LAYOUT_EDIT_ID = -1
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
# An added or removed line of at most this width is one edit, regardless of its sentence count.
_MAX_SINGLE_EDIT_WIDTH = 80
# The fraction of common words from which a sentence counts as rewritten rather than replaced.
_MIN_REWRITE_SIMILARITY = 0.4
# The maximum distance of a rewrite from the diagonal, which keeps the running time linear.
_REWRITE_SEARCH_RADIUS = 60

# The index of a sentence in old, and of its counterpart in new.
type Link = tuple[int, int]


@dataclass(frozen=True, slots=True)
class DiffSegment:
    """A span of the prompt in its old and its new version. `edit` is None if they are equal."""

    old: str
    new: str
    edit: int | None = None


def compute_diff(old: str, new: str) -> list[DiffSegment]:
    """Return segments whose `old` texts join to `old` and whose `new` texts join to `new`. An edit may have several."""
    return _DiffBuilder(SplitText.from_text(old), SplitText.from_text(new)).build_segments()


class _DiffBuilder:
    def __init__(self, old: SplitText, new: SplitText) -> None:
        self._old, self._new = old, new
        self._old_keys, self._new_keys = old.get_match_keys(), new.get_match_keys()
        self._edit_ids = count()
        # The edit that removes each of old's sentences, and the one that adds each of new's.
        self._removal_ids: dict[int, int] = {}
        self._addition_ids: dict[int, int] = {}
        self._renumbering_edit_id = LAYOUT_EDIT_ID

    def build_segments(self) -> list[DiffSegment]:
        links = self._align_sentences()
        self._assign_edit_ids(self._old, {i for i, _ in links}, self._removal_ids)
        self._assign_edit_ids(self._new, {j for _, j in links}, self._addition_ids)
        segments: list[DiffSegment] = []
        for (last_i, last_j), (i, j) in pairwise([(-1, -1), *links, (len(self._old_keys), len(self._new_keys))]):
            edit = None
            if i < len(self._old_keys) and self._old.sentences[i] != self._new.sentences[j]:
                edit = LAYOUT_EDIT_ID if self._old_keys[i] == self._new_keys[j] else next(self._edit_ids)
            segments += self._build_gap_segments(range(last_i + 1, i), range(last_j + 1, j), edit)
            if i < len(self._old_keys):
                segments.append(DiffSegment(self._old.sentences[i], self._new.sentences[j], edit))
        runs = [(edit, list(run)) for edit, run in groupby(segments, lambda segment: segment.edit)]
        joined = [
            DiffSegment("".join(part.old for part in run), "".join(part.new for part in run), edit)
            for edit, run in runs
        ]
        return [segment for segment in joined if segment.old or segment.new]

    def _align_sentences(self) -> list[Link]:
        """Link the sentences that keep their position, unchanged or rewritten, and record the moved ones."""
        blocks = SequenceMatcher(None, self._old_keys, self._new_keys, autojunk=False).get_opcodes()
        changed = [(range(i, end_i), range(j, end_j)) for tag, i, end_i, j, end_j in blocks if tag != "equal"]
        self._record_moves([i for removed, _ in changed for i in removed], [j for _, added in changed for j in added])
        links = [(i + k, j + k) for tag, i, end_i, j, _ in blocks if tag == "equal" for k in range(end_i - i)]
        for removed, added in changed:
            links += self._link_rewrites(
                [i for i in removed if i not in self._removal_ids], [j for j in added if j not in self._addition_ids]
            )
        return sorted(links)

    def _record_moves(self, removed: Sequence[int], added: Sequence[int]) -> None:
        added_by_key: dict[str, list[int]] = {}
        for j in reversed(added):
            added_by_key.setdefault(self._new_keys[j], []).append(j)
        last = None
        for i in removed:
            if indices := added_by_key.get(self._old_keys[i]):
                j = indices.pop()
                # Sentences that move together are one edit.
                self._removal_ids[i] = self._addition_ids[j] = (
                    self._removal_ids[i - 1] if last == (i - 1, j - 1) else next(self._edit_ids)
                )
                last = (i, j)

    def _link_rewrites(self, removed: Sequence[int], added: Sequence[int]) -> list[Link]:
        """Link similar sentences of `removed` and `added`, the most similar first, with no crossing links."""
        if len(removed) == len(added) == 1:
            return [(removed[0], added[0])]
        new_words = {j: set(_WORD.findall(self._new_keys[j].lower())) for j in added}
        candidates = []
        for index, i in enumerate(removed):
            words = set(_WORD.findall(self._old_keys[i].lower()))
            diagonal = index * len(added) // len(removed)
            for added_index in range(
                max(0, diagonal - _REWRITE_SEARCH_RADIUS), min(len(added), diagonal + _REWRITE_SEARCH_RADIUS)
            ):
                added_words = new_words[added[added_index]]
                similarity = 2 * len(words & added_words) / (len(words) + len(added_words) or 1)
                if similarity >= _MIN_REWRITE_SIMILARITY:
                    candidates.append((-similarity, abs(added_index - diagonal), i, added[added_index]))
        links: list[Link] = [(-1, -1), (len(self._old_keys), len(self._new_keys))]
        for *_, i, j in sorted(candidates):
            index = bisect(links, (i, j))
            if links[index - 1][0] < i < links[index][0] and links[index - 1][1] < j < links[index][1]:
                links.insert(index, (i, j))
        return links[1:-1]

    def _assign_edit_ids(self, text: SplitText, linked: set[int], edit_ids: dict[int, int]) -> None:
        """Add to `edit_ids` an id for each sentence of `text` that is neither linked nor moved."""
        for line in text.iterate_line_ranges():
            unassigned = [index for index in line if index not in linked and index not in edit_ids]
            is_single_edit = (
                len(unassigned) == len(line)
                and sum(_get_display_width(text.sentences[index]) for index in line) <= _MAX_SINGLE_EDIT_WIDTH
            )
            line_edit_id = next(self._edit_ids)
            edit_ids.update({index: line_edit_id if is_single_edit else next(self._edit_ids) for index in unassigned})

    def _build_gap_segments(self, removed: range, added: range, rewrite: int | None) -> list[DiffSegment]:
        """Return the segments between two linked sentences. Each sentence takes one gap, and one gap remains."""
        old, new = self._old, self._new
        first, last = (old.gaps[removed.start], new.gaps[added.start]), (old.gaps[removed.stop], new.gaps[added.stop])
        # Taking the gap that follows keeps a paragraph's break in position when its first sentences change.
        is_trailing = last[0] != last[1] and (first[0] == first[1] or removed.start == 0)
        if _mask_numbers(last[0]) == _mask_numbers(last[1]) and removed.start > 0:
            is_trailing = False

        def attach_gap(text: SplitText, index: int) -> str:
            sentence = text.sentences[index]
            return sentence + text.gaps[index + 1] if is_trailing else text.gaps[index] + sentence

        segments = [DiffSegment(attach_gap(old, i), "", self._removal_ids[i]) for i in removed]
        segments += [DiffSegment("", attach_gap(new, j), self._addition_ids[j]) for j in added]
        before, after = first if is_trailing else last
        if before == after:
            edit = None
        elif segments:
            edit = segments[0 if is_trailing else -1].edit
        elif _mask_numbers(before) == _mask_numbers(after):
            edit = self._renumbering_edit_id
        else:
            edit = LAYOUT_EDIT_ID if rewrite is None else rewrite
        if segments and _mask_numbers(last[0]) != last[0] != last[1]:
            self._renumbering_edit_id = self._addition_ids[added[-1]] if added else self._removal_ids[removed[-1]]
        remainder = DiffSegment(before, after, edit)
        return [remainder, *segments] if is_trailing else [*segments, remainder]


def _mask_numbers(gap: str) -> str:
    return re.sub(r"\d+", "#", gap)


def _get_display_width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)

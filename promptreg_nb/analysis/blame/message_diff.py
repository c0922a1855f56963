"""Splits the difference between two message lists by message, and within a changed message by sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import count, pairwise

from promptreg_nb.analysis.blame.diff import LAYOUT_EDIT_ID, DiffSegment, Link, compute_diff
from promptreg_nb.suite.prompts.chat import MessageText, split_messages

# How many messages ahead the new version of a message is searched for, which keeps the running time linear.
_SEARCH_RADIUS = 60


def compute_message_diff(old: str, new: str) -> list[DiffSegment]:
    """Return segments as `compute_diff` does. An added or removed message is one edit, with any tool results."""
    old_messages, new_messages = split_messages(old), split_messages(new)
    links = _link_messages(old_messages, new_messages)
    if not links:
        return [DiffSegment(old, new, None if old == new else 0)]
    edit_ids = count()
    segments: list[DiffSegment] = []
    for (last_i, last_j), (i, j) in pairwise([(-1, -1), *links]):
        for is_added, messages in ((False, old_messages[last_i + 1 : i]), (True, new_messages[last_j + 1 : j])):
            texts = [message.header + message.body for message in messages]
            segments += _build_unlinked_segments(messages, texts, edit_ids, is_added=is_added)
        segments += _diff_message(old_messages[i], new_messages[j], edit_ids)
        if (i, j) != links[-1]:
            before, after = _get_separator(old_messages[i]), _get_separator(new_messages[j])
            segments.append(DiffSegment(before, after, None if before == after else LAYOUT_EDIT_ID))
    # The last message has no separator after it, so each one after the last link takes the separator before it.
    for is_added, messages in ((False, old_messages[links[-1][0] :]), (True, new_messages[links[-1][1] :])):
        texts = [_get_separator(previous) + _get_text(message) for previous, message in pairwise(messages)]
        segments += _build_unlinked_segments(messages[1:], texts, edit_ids, is_added=is_added)
    return segments


def _get_text(message: MessageText) -> str:
    return (message.header + message.body).rstrip()


def _get_separator(message: MessageText) -> str:
    return (message.header + message.body)[len(_get_text(message)) :]


def _link_messages(old: Sequence[MessageText], new: Sequence[MessageText]) -> list[Link]:
    """Link equal messages, and between them each old message to the most similar new one with the same header."""
    blocks = SequenceMatcher(None, list(map(_get_text, old)), list(map(_get_text, new)), autojunk=False).get_opcodes()
    links: list[Link] = []
    for tag, start_i, end_i, next_j, end_j in blocks:
        if tag == "equal":
            links += zip(range(start_i, end_i), range(next_j, end_j), strict=True)
            continue
        start_j = next_j
        for i in range(start_i, end_i):
            candidates = [
                (-_compute_similarity(old[i].body, new[j].body), j)
                for j in range(start_j, min(end_j, start_j + _SEARCH_RADIUS))
                if new[j].header == old[i].header and old[i].body.strip() and new[j].body.strip()
            ]
            if candidates:
                links.append((i, min(candidates)[1]))
                start_j = links[-1][1] + 1
    return links


def _compute_similarity(old: str, new: str) -> float:
    old_pairs, new_pairs = set(pairwise(old)), set(pairwise(new))
    return len(old_pairs & new_pairs) / (len(old_pairs | new_pairs) or 1)


def _diff_message(old: MessageText, new: MessageText, edit_ids: Iterator[int]) -> Iterator[DiffSegment]:
    if _get_text(old) == _get_text(new):
        yield DiffSegment(_get_text(old), _get_text(new))
        return
    yield DiffSegment(old.header, new.header)
    ids: dict[int | None, int | None] = {None: None, LAYOUT_EDIT_ID: LAYOUT_EDIT_ID}
    for segment in compute_diff(old.body.rstrip(), new.body.rstrip()):
        yield replace(segment, edit=ids.setdefault(segment.edit, next(edit_ids)))


def _build_unlinked_segments(
    messages: Sequence[MessageText], texts: Sequence[str], edit_ids: Iterator[int], *, is_added: bool
) -> Iterator[DiffSegment]:
    edit = None
    for message, text in zip(messages, texts, strict=True):
        # An endpoint rejects a tool's result without its call.
        edit = edit if message.role == "tool" and edit is not None else next(edit_ids)
        yield DiffSegment("", text, edit) if is_added else DiffSegment(text, "", edit)

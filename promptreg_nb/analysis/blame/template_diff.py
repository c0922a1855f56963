"""Diffs two prompts of any format, and merges the edits that are valid only together.

Every combination of the resulting edits is a template that parses.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from promptreg_nb.analysis.blame.diff import LAYOUT_EDIT_ID, DiffSegment, compute_diff
from promptreg_nb.analysis.blame.message_diff import compute_message_diff
from promptreg_nb.analysis.template_structure import Tag, TemplateStructure, list_unmatched_keywords
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.suite.prompts.rendering import convert_to_chat

_CONDITION_KEYWORDS = frozenset({"if", "elif", "else", "endif"})


@dataclass(frozen=True, slots=True)
class TemplateDiff:
    segments: list[DiffSegment]
    # If the `template` setting changed, the index of a segment whose edit depends on that. Otherwise None.
    template_segment_index: int | None = None


@dataclass(frozen=True, slots=True)
class _Change:
    """An edited segment, with the tags that begin in it."""

    index: int
    old_tags: list[Tag]
    new_tags: list[Tag]
    splits_tag: bool

    @property
    def tags(self) -> list[Tag]:
        return self.old_tags + self.new_tags


def compute_template_diff(old: str, old_format: PromptFormat, new: str, new_format: PromptFormat) -> TemplateDiff:
    """Return the segments from `old` to `new`. If only one is a message list, the other is converted to one."""
    if old_format.is_chat or new_format.is_chat:
        old, new = convert_to_chat(old, old_format), convert_to_chat(new, new_format)
        old_format, new_format = replace(old_format, is_chat=True), replace(new_format, is_chat=True)
        segments = compute_message_diff(old, new)
    else:
        segments = compute_diff(old, new)
    old_structure, new_structure = TemplateStructure(old, old_format), TemplateStructure(new, new_format)
    always_parses = old_format.template == new_format.template and new_format.template not in ("jinja", "format")
    if always_parses and not (old_structure.tags or new_structure.tags):
        return TemplateDiff(segments)
    regions = list(_iterate_regions(segments, old_structure, new_structure))
    groups = [[change.index for change in region] for region in regions if not _are_independent(region)]
    template_group: list[int] = []
    if old_format.template != new_format.template:
        # A brace means something else in each template.
        template_group = [index for group in groups for index in group] + [
            index
            for index, segment in enumerate(segments)
            if segment.edit is not None and set(segment.old + segment.new) & set("{}\\")
        ]
    groups += [template_group, _list_definition_dependents(regions)]
    return TemplateDiff(_merge_edits(segments, groups), template_group[0] if template_group else None)


def _iterate_regions(
    segments: Sequence[DiffSegment], old: TemplateStructure, new: TemplateStructure
) -> Iterator[list[_Change]]:
    """Yield the changes between each two offsets that are outside every block on both sides."""
    region: list[_Change] = []
    old_start = new_start = 0
    for index, segment in enumerate(segments):
        old_end, new_end = old_start + len(segment.old), new_start + len(segment.new)
        if segment.edit is not None:
            splits_tag = any(map(old.splits_tag, (old_start, old_end))) or any(
                map(new.splits_tag, (new_start, new_end))
            )
            region.append(
                _Change(index, old.list_tags(old_start, old_end), new.list_tags(new_start, new_end), splits_tag)
            )
        if region and (index == len(segments) - 1 or (old.is_top_level(old_end) and new.is_top_level(new_end))):
            yield region
            region = []
        old_start, new_start = old_end, new_end


def _are_independent(region: Sequence[_Change]) -> bool:
    """Return whether no change in `region` alters the nesting of blocks, or the scope of another change."""
    tagged_count = sum(bool(change.tags) for change in region)
    for change in region:
        keywords = list_unmatched_keywords(change.old_tags)
        if change.splits_tag or keywords != list_unmatched_keywords(change.new_tags):
            return False
        # A changed loop or condition may bind or guard a variable that another change uses.
        if keywords and (tagged_count > 1 or not _CONDITION_KEYWORDS.issuperset(keywords)):
            return False
    return True


def _list_definition_dependents(regions: Sequence[Sequence[_Change]]) -> list[int]:
    """Return the indices of the changes that define a name with `set` or `macro`, or that may use such a name."""
    changes = [change for region in regions for change in region]
    names = {name for change in changes for tag in change.tags for name in tag.defined_names}
    return [change.index for change in changes if any(names.intersection(tag.names) for tag in change.tags)]


def _merge_edits(segments: list[DiffSegment], groups: Iterable[Sequence[int]]) -> list[DiffSegment]:
    """Give one edit id to the segments at each of `groups`, and to all other segments of their edits."""
    edit_ids = [segment.edit for segment in segments]
    parents: dict[int | None, int | None] = {}

    def find_root(edit: int | None) -> int | None:
        while edit in parents:
            edit = parents[edit]
        return edit

    for group in groups:
        for index in group:
            # The layout edit spans the whole prompt, so only this part of it is merged.
            if edit_ids[index] == LAYOUT_EDIT_ID:
                edit_ids[index] = LAYOUT_EDIT_ID - 1 - index
            root, group_root = find_root(edit_ids[index]), find_root(edit_ids[group[0]])
            if root != group_root:
                parents[root] = group_root
    return [replace(segment, edit=find_root(edit)) for segment, edit in zip(segments, edit_ids, strict=True)]

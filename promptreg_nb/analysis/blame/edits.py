"""Represents every difference between two variants as an edit to the prompt, a setting or the app's code."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from promptreg_nb.analysis.blame.diff import LAYOUT_EDIT_ID, DiffSegment
from promptreg_nb.analysis.blame.template_diff import TemplateDiff, compute_template_diff
from promptreg_nb.analysis.sentences import SplitText
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.suite.prompts.chat import trim_text
from promptreg_nb.suite.variants.variant import App, Variant

type EditKind = Literal["insertion", "deletion", "rewrite", "move", "layout", "setting"]
# The setting name of the model with its endpoint. No request parameter can have this name.
_MODEL_SETTING = "model"


@dataclass(frozen=True, slots=True)
class Edit:
    # 1-based, in prompt order; settings come last.
    number: int
    kind: EditKind
    removed: str
    added: str
    # The line number in the new prompt, also for removed text. None for a setting.
    line: int | None = None


class VariantDiff:
    """The edits from `old` to `new`. Applying all of them gives exactly `new`, and applying none exactly `old`."""

    def __init__(self, old: Variant, new: Variant, *, merge_settings: bool = False) -> None:
        self._old, self._new = old, new
        diff = _diff_prompts(old, new)
        self.segments, self.edits = _number_edits(diff.segments)
        self._template_edit = self._add_template_edit(diff.template_segment_index)
        self._setting_edits: dict[str, int] = {}
        self._app_edit = None
        if old.generator and new.generator:
            changed = list(_iterate_changed_settings(old.generator, new.generator))
            for names in [changed] if merge_settings and changed else [[name] for name in changed]:
                removed = _format_settings(names, old.generator, new.generator)
                number = self._add_setting_edit(removed, _format_settings(names, new.generator, old.generator))
                self._setting_edits.update(dict.fromkeys(names, number))
        elif old.app and new.app and not old.app.has_same_code(new.app):
            self._app_edit = self._add_setting_edit(_format_app(old.app), _format_app(new.app))

    def _add_setting_edit(self, removed: str, added: str) -> int:
        self.edits.append(Edit(len(self.edits) + 1, "setting", removed, added))
        return len(self.edits)

    def _add_template_edit(self, segment_index: int | None) -> int | None:
        """Return the edit that changes `template`: the one at `segment_index`, a new one, or None for no change."""
        old, new = (f"template: {side.prompt_format.template}" for side in (self._old, self._new))
        if old == new or self._new.app:
            return None
        if segment_index is None:
            return self._add_setting_edit(old, new)
        edit = self.edits[(self.segments[segment_index].edit or 0) - 1]
        removed, added = f"{edit.removed}\n{old}".strip(), f"{edit.added}\n{new}".strip()
        self.edits[edit.number - 1] = replace(edit, kind="rewrite", removed=removed, added=added)
        return edit.number

    @cached_property
    def numbers(self) -> frozenset[int]:
        return frozenset(edit.number for edit in self.edits)

    @property
    def can_mix_models_and_params(self) -> bool:
        """Whether some combination sends one side's parameters to the other side's model."""
        return _MODEL_SETTING in self._setting_edits and len(set(self._setting_edits.values())) > 1

    def build_prompt(self, applied: Collection[int]) -> str | None:
        if side := self._find_equal_side(applied):
            return side.prompt
        # Trimmed as a prompt file is, so that a run of the saved file finds these replies in the cache.
        return trim_text(self._join_segments(applied)) or None

    def build_format(self, applied: Collection[int]) -> PromptFormat:
        old, new = self._old.prompt_format, self._new.prompt_format
        side = self._find_equal_side(applied)
        is_chat = side.prompt_format.is_chat if side else old.is_chat or new.is_chat
        if self._template_edit is None:
            return replace(side.prompt_format if side else new, is_chat=is_chat)
        return replace(new if self._template_edit in applied else old, is_chat=is_chat)

    def _join_segments(self, applied: Collection[int]) -> str:
        return "".join(segment.new if segment.edit in applied else segment.old for segment in self.segments)

    def _find_equal_side(self, applied: Collection[int]) -> Variant | None:
        """Return the side whose prompt the edits in `applied` give, if there is one."""
        text = self._join_segments(applied)
        sides = ((self._new, self.numbers), (self._old, frozenset[int]()))
        return next((side for side, numbers in sides if text == self._join_segments(numbers)), None)

    def build_generator(self, applied: Collection[int]) -> ModelSettings:
        old, new = self._old.generator, self._new.generator
        assert old and new
        reverted = {name for name, number in self._setting_edits.items() if number not in applied}
        params = {name: value for name, value in new.params.items() if name not in reverted}
        params |= {name: value for name, value in old.params.items() if name in reverted}
        return (old if _MODEL_SETTING in reverted else new).model_copy(update={"params": params})

    def build_variant(self, applied: Collection[int]) -> Variant:
        """Return the old variant with the edits whose numbers are in `applied`."""
        target = self._old if self._app_edit and self._app_edit not in applied else self._new
        variant = target.with_prompt(self.build_prompt(applied), self.build_format(applied), "blame")
        variant = replace(variant, series=self._new.series)
        return variant.replace_generator(self.build_generator(applied)) if variant.generator else variant


def _diff_prompts(old: Variant, new: Variant) -> TemplateDiff:
    old_text, new_text = old.prompt or "", new.prompt or ""
    if new.app and old.prompt_format.is_chat != new.prompt_format.is_chat:
        # An app gets a text on one side and a list on the other, so there is no prompt between the two.
        return TemplateDiff([DiffSegment(old_text, new_text, 0)])
    return compute_template_diff(old_text, old.prompt_format, new_text, new.prompt_format)


def _format_app(app: App) -> str:
    revision = f" at {app.checkout.commit[:7]}" if app.checkout else ""
    return f"python: {app.relative_file}:{app.function}{revision}{f', version {app.version}' if app.version else ''}"


def _number_edits(segments: list[DiffSegment]) -> tuple[list[DiffSegment], list[Edit]]:
    """Replace the edit ids of `segments` with numbers in prompt order, and return the segments and their edits."""
    segments_by_edit: dict[int, list[tuple[DiffSegment, int]]] = {}
    line = 1
    for segment in segments:
        if segment.edit is not None:
            leading_text = (
                segment.new[: len(segment.new) - len(segment.new.lstrip())] if segment.new else segment.old[:1]
            )
            segments_by_edit.setdefault(segment.edit, []).append((segment, line + leading_text.count("\n")))
        line += segment.new.count("\n")
    numbers = {edit: number for number, edit in enumerate(segments_by_edit, 1)}
    edits = [
        _build_edit(numbers[edit], located_segments, is_layout=edit == LAYOUT_EDIT_ID)
        for edit, located_segments in segments_by_edit.items()
    ]
    return [
        segment if segment.edit is None else replace(segment, edit=numbers[segment.edit]) for segment in segments
    ], edits


def _build_edit(number: int, located_segments: list[tuple[DiffSegment, int]], *, is_layout: bool) -> Edit:
    if is_layout:
        segment, line = located_segments[0]
        return Edit(number, "layout", segment.old, segment.new, line)
    removed = "\n".join(filter(None, (_strip_separators(segment.old) for segment, _ in located_segments)))
    added = "\n".join(filter(None, (_strip_separators(segment.new) for segment, _ in located_segments)))
    line = next((line for segment, line in located_segments if _strip_separators(segment.new)), located_segments[0][1])
    if removed and added:
        is_move = SplitText.from_text(removed).get_match_keys() == SplitText.from_text(added).get_match_keys()
        return Edit(number, "move" if is_move else "rewrite", removed, added, line)
    return Edit(number, "insertion" if added else "deletion", removed, added, line)


def _strip_separators(text: str) -> str:
    """Return `text` without surrounding whitespace and without the marker of the next list item."""
    split = SplitText.from_text(text)
    return text.removesuffix(split.gaps[-1]).strip() if split.sentences else ""


def _iterate_changed_settings(old: ModelSettings, new: ModelSettings) -> Iterator[str]:
    if old.model != new.model or old.api != new.api or not old.has_same_base_url(new):
        yield _MODEL_SETTING
    for name in sorted(old.params.keys() | new.params.keys()):
        if old.params.get(name, ...) != new.params.get(name, ...):
            yield name


def _format_settings(names: list[str], settings: ModelSettings, other: ModelSettings) -> str:
    lines = [
        f"{name}: {json.dumps(settings.params[name], ensure_ascii=False)}" for name in names if name in settings.params
    ]
    if _MODEL_SETTING in names:
        base_url = settings.identity["base_url"]
        endpoint_suffix = f" at {base_url}" if base_url and not settings.has_same_base_url(other) else ""
        api_suffix = f" (api: {settings.api})" if settings.api != other.api else ""
        lines.insert(0, f"model: {settings.model_name}{endpoint_suffix}{api_suffix}")
    return "\n".join(lines)

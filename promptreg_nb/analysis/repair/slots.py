"""The spans of a prompt that a proposal can fill, and the variants that result."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from promptreg_nb.analysis.blame.diff import DiffSegment
from promptreg_nb.analysis.blame.edits import Edit, VariantDiff
from promptreg_nb.analysis.blame.tracer import TracedChange
from promptreg_nb.analysis.sentences import SplitText
from promptreg_nb.analysis.template_structure import TemplateStructure
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.suite.prompts import chat
from promptreg_nb.suite.prompts.rendering import convert_to_chat
from promptreg_nb.suite.variants.variant import Variant

_INSTRUCTION_ROLES = ("", "system", "developer")


@dataclass(frozen=True, slots=True)
class Span:
    """The diff segments that a replacement stands in for, as `prefix + text + suffix`."""

    indices: range
    # Whitespace, list markers and a message's header, which the proposer does not write.
    prefix: str
    # New's text, or old's for a deletion.
    text: str
    suffix: str


@dataclass(eq=False)
class Slot:
    """A culprit edit to reword or, if `edit` is None, an addition to the prompt."""

    edit: Edit | None = None
    span: Span | None = None
    # All edits of the culprits that contain `edit`. The others stay applied while it is reworded.
    culprit_edits: set[int] = field(default_factory=set)
    regressions: list[TracedChange] = field(default_factory=list)
    # The fixes that reverting it loses.
    fixes: list[TracedChange] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.span.text if self.span else ""


def create_edit_slot(diff: VariantDiff, edit: Edit, *, is_chat: bool) -> Slot:
    indices = [index for index, segment in enumerate(diff.segments) if segment.edit == edit.number]
    side = "new" if edit.added else "old"
    # An edit may also own the renumbered markers of later list items, which are not part of its text.
    indices = [i for i in indices if SplitText.from_text(getattr(diff.segments[i], side)).sentences] or indices[:1]
    full_text = "".join(getattr(segment, side) for segment in diff.segments[indices[0] : indices[-1] + 1])
    gaps = SplitText.from_text(full_text).gaps
    start, end = len(gaps[0]), max(len(gaps[0]), len(full_text) - len(gaps[-1]))
    headers = list(chat.HEADER.finditer(full_text)) if is_chat else []
    if len(headers) == 1 and headers[0].start() == start and headers[0].end() < end:
        start = headers[0].end() + 1
    span = Span(range(indices[0], indices[-1] + 1), full_text[:start], full_text[start:end], full_text[end:])
    return Slot(edit, span)


class VariantBuilder:
    """Builds new with `reverted_edits` undone, except where a slot has a replacement."""

    def __init__(self, diff: VariantDiff, reverted_edits: Collection[int], slots: Sequence[Slot]) -> None:
        self._diff, self._reverted_edits, self._slots = diff, frozenset(reverted_edits), slots
        self.new = diff.build_variant(diff.numbers)
        self.reverted = self.build_variant({})

    def build_variant(self, replacements: Mapping[Slot, str]) -> Variant:
        applied = self._get_applied_edits(replacements)
        base = self._diff.build_variant(applied)
        prompt, prompt_format = base.prompt, base.prompt_format
        if spans := {slot.span: text for slot, text in replacements.items() if slot.span}:
            # If only one side is a message list, the segments hold both in that form.
            is_converted = _join_segments(self._diff.segments, applied, {}) != chat.trim_text(prompt or "")
            prompt_format = replace(prompt_format, is_chat=prompt_format.is_chat or is_converted)
            prompt = _join_segments(self._diff.segments, applied, spans)
        for slot, text in replacements.items():
            if slot.span is None:
                prompt = insert_addition(prompt or "", prompt_format, text)
        return base.with_prompt(prompt, prompt_format, "repair")

    def list_reverted_settings(self, reworded: Collection[Slot]) -> list[Edit]:
        applied = self._get_applied_edits(reworded)
        return [edit for edit in self._diff.edits if edit.kind == "setting" and edit.number not in applied]

    def _get_applied_edits(self, reworded: Collection[Slot]) -> frozenset[int]:
        restored = {number for slot in reworded for number in slot.culprit_edits}
        restored -= {slot.edit.number for slot in self._slots if slot.edit and slot not in reworded}
        return (self._diff.numbers - self._reverted_edits) | restored


def _join_segments(segments: Sequence[DiffSegment], applied: Collection[int], spans: Mapping[Span, str]) -> str:
    texts = [segment.new if segment.edit in applied else segment.old for segment in segments]
    # A span that encloses another is written last.
    for span in sorted(spans, key=lambda span: len(span.indices)):
        for index in span.indices:
            texts[index] = ""
        texts[span.indices.start] = span.prefix + spans[span] + span.suffix
    return chat.trim_text("".join(texts))


def insert_addition(prompt: str, prompt_format: PromptFormat, addition: str) -> str:
    """Return `prompt` with `addition` as the last paragraph of its instructions, outside every template block."""
    if not prompt:
        return addition
    first_message = chat.split_messages(convert_to_chat(prompt, prompt_format))[0]
    if not prompt_format.is_chat:
        # A text that names `input` is the user's message, and usually ends with the case.
        return f"{addition}\n\n{prompt}" if first_message.role == "user" else f"{prompt}\n\n{addition}"
    if first_message.role in _INSTRUCTION_ROLES:
        end = len(first_message.header + first_message.body)
        if role_expression := chat.ROLE_EXPRESSION.search(prompt, 0, end):
            end = role_expression.start()
        structure = TemplateStructure(prompt, prompt_format)
        line_ends = [match.end() for match in re.finditer(r"\S(?=[^\S\n]*$)", prompt[:end], re.MULTILINE)]
        if offset := next(filter(structure.is_top_level, reversed(line_ends)), None):
            return f"{prompt[:offset]}\n\n{addition}{prompt[offset:]}"
    return f"{chat.format_message('system', addition)}\n\n{prompt}"

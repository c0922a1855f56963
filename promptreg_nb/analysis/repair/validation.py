"""Rejects proposals without a call: repeats, long texts, copies of a case, and broken templates."""

import re
from collections.abc import Sequence

from promptreg_nb.analysis.repair.copying import CopyDetector
from promptreg_nb.analysis.repair.schema import Candidate
from promptreg_nb.analysis.repair.slots import Slot, VariantBuilder
from promptreg_nb.analysis.template_structure import TemplateStructure, list_unmatched_keywords
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.suite.prompts import chat
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy

_MIN_LENGTH_LIMIT = 300
# An app fills its own prompt, in an unknown syntax: `{{name}}`, `{name}`, `${name}`, `$name` or `%(name)s`.
_APP_PLACEHOLDER = re.compile(r"\{\{\s*[^\W\d][\w.]*|\{[^\W\d][\w.]*(?=[}:!])|\$[^\W\d]\w*|%\(\w+\)")


def get_length_limit(slot: Slot) -> int:
    """Return the maximum number of characters in a replacement for `slot`."""
    return max(_MIN_LENGTH_LIMIT, 2 * len(slot.text))


class CandidateValidator:
    def __init__(self, suite: Suite, builder: VariantBuilder, holdout_cases: Sequence[Case]) -> None:
        self._cases, self._holdout_cases = suite.cases, holdout_cases
        self._builder = builder
        self._copy_detector = CopyDetector(suite.cases, [suite.variants.old.prompt, suite.new.prompt])
        self._seen_texts: set[tuple[Slot, str]] = set()

    def validate_candidate(self, candidate: Candidate, slot: Slot, variant: Variant) -> bool:
        """Return whether `candidate`, which gives `variant`, is worth sampling. If not, set its outcome."""
        text = _normalize_whitespace(candidate.replacement)
        known_texts = ["", slot.text, slot.edit.removed if slot.edit else ""]
        if (slot, text) in self._seen_texts or text in map(_normalize_whitespace, known_texts):
            candidate.outcome = "duplicate"
        elif len(candidate.replacement) > get_length_limit(slot):
            candidate.outcome = "too_long"
        elif case_id := self._copy_detector.find_copied_case(candidate.replacement):
            candidate.outcome, candidate.cases = "copies_case", [case_id]
        elif error := self._find_template_error(candidate.replacement, slot, variant):
            candidate.outcome, candidate.detail = "breaks_template", error
        self._seen_texts.add((slot, text))
        return candidate.outcome == "not_tested"

    def _find_template_error(self, replacement: str, slot: Slot, variant: Variant) -> str | None:
        if variant.prompt_format.is_chat and _list_headers(replacement) != _list_headers(slot.text):
            return translate_lazy("It adds, removes or changes the header of a message.")
        try:
            variant.validate_prompt([*self._cases, *self._holdout_cases], "the prompt")
        except InputError as error:
            return str(error)
        sides = self._builder.new, self._builder.reverted
        names, new_names, reverted_names = (_list_variable_names(each) for each in (variant, *sides))
        # A further variable could move the case within the request, or reveal its expected answer.
        if added_names := names - new_names - reverted_names:
            return translate_lazy(t"It uses variables that the prompt does not: {', '.join(sorted(added_names))}.")
        if dropped_names := (new_names & reverted_names) - names:
            return translate_lazy(t"It drops variables that the prompt needs: {', '.join(sorted(dropped_names))}.")
        if _describe_nesting(variant) not in map(_describe_nesting, sides):
            return translate_lazy("It leaves a brace or a template block unmatched.")
        return None


def _normalize_whitespace(text: str) -> str:
    return " ".join(text.split())


def _list_headers(text: str) -> list[str]:
    return [match[0].rstrip() for pattern in (chat.HEADER, chat.ROLE_EXPRESSION) for match in pattern.finditer(text)]


def _list_variable_names(variant: Variant) -> set[str]:
    if variant.app:
        return {"".join(match.split()) for match in _APP_PLACEHOLDER.findall(variant.prompt or "")}
    return set(variant.variable_names)


def _describe_nesting(variant: Variant) -> tuple[int, list[str]]:
    """Return the excess of opening braces, and the keywords of unmatched block tags."""
    prompt = variant.prompt or ""
    tags = TemplateStructure(prompt, variant.prompt_format).tags
    return prompt.count("{") - prompt.count("}"), list_unmatched_keywords(tags)

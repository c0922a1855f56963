"""Converts a row of promptfoo's CSV or workbook format to a test."""

import re
from typing import Any

from promptreg_nb.curation.importers.promptfoo.assertions import CODE_TYPES, CONVERTERS
from promptreg_nb.formats.scalars import is_blank, to_text
from promptreg_nb.formats.yaml import parse_yaml_scalar

_TYPE_ALIASES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
# promptfoo's other types, which may stand in a cell without a colon.
_OTHER_TYPES = re.compile(
    r"levenshtein|perplexity(-score)?|classifier|moderation|bleu|gleu|meteor|guardrails|rouge-[nls]|tool-call-f1"
    r"|(is|contains)-(html|sql|xml)|is-valid-(openai-)?function-call|context-(recall|relevance)|conversation-relevance"
)
_CELL = re.compile(r"(not-)?([A-Za-z][\w-]*(?::cosine)?)(?:\((\d+(?:\.\d+)?)\))?(?::(?!//)(.*))?", re.DOTALL)
_THRESHOLD_COLUMN = re.compile(r"__config:__expected(\d*):threshold")


def convert_row(cells: dict[str, Any]) -> dict[str, Any]:
    """Return the test in `cells`. A column that starts with `__` and has no meaning becomes an unknown key."""
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    thresholds = {}
    for heading, cell in cells.items():
        if not heading.startswith("__"):
            test["vars"][heading] = cell
        elif is_blank(cell):
            continue
        elif heading.lower().startswith("__expected"):
            test["assert"].append(_parse_assertion_cell(to_text(cell).strip()))
        elif heading.startswith("__metadata:"):
            test["metadata"][heading.removeprefix("__metadata:").removesuffix("[]")] = cell
        elif heading in ("__prefix", "__suffix"):
            test["options"][heading[2:]] = cell
        elif match := _THRESHOLD_COLUMN.fullmatch(heading):
            thresholds[int(match[1] or 1)] = parse_yaml_scalar(to_text(cell))
        elif heading == "__threshold":
            test["threshold"] = parse_yaml_scalar(to_text(cell))
        else:
            test["description" if heading == "__description" else heading] = cell
    for number, assertion in enumerate(test["assert"], 1):
        if number in thresholds:
            assertion["threshold"] = thresholds[number]
    return test


def _parse_assertion_cell(text: str) -> dict[str, Any]:
    """Parse `text` as `type(threshold): value`. Text without such a prefix is an `equals` assertion."""
    if match := _CELL.fullmatch(text):
        negation, name, threshold, value = match.groups()
        kind = _TYPE_ALIASES.get(name, name)
        is_known = kind.lower().removesuffix(":cosine") in (*CONVERTERS, *CODE_TYPES) or _OTHER_TYPES.fullmatch(kind)
        # An unknown prefix in lower case is a misspelt or newer type, which as `equals` would fail every reply.
        if (is_known or kind.islower()) if value is not None else (is_known and kind.islower()):
            assertion = {"type": (negation or "") + kind, "value": (value or "").strip()}
            return assertion | ({"threshold": float(threshold)} if threshold else {})
    return {"type": "equals", "value": text}

"""Removal of a model's inline reasoning from a reply, so that only the final reply is graded."""

import json
import re

_MARKER_PAIRS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
}
# A block without its closing marker was cut off at the token limit, and extends to the end of the text.
_BLOCK = "|".join(rf"{re.escape(start)}(?:.*?{re.escape(end)}\s*|.*)" for start, end in _MARKER_PAIRS.items())
# The last alternative is gpt-oss output from a server that drops special tokens.
_LEADING_BLOCK = re.compile(rf"\s*(?:{_BLOCK}|(?-i:analysis\S.*?assistantfinal)\s*)", re.DOTALL | re.IGNORECASE)
_CLOSING_MARKER = re.compile(r"""(?<![`"'])(</think>|\[/THINK\])\s*""")
_HARMONY_START = re.compile(r"\s*(?:<\|start\|>assistant\s*)?<\|channel\|>")
_HARMONY_FINAL = re.compile(r"<\|channel\|>final\b.*?<\|message\|>(.*?)(?:<\|(?:end|return)\|>|\Z)", re.DOTALL)


def remove_reasoning(text: str, *, leading_only: bool = False) -> str:
    """Return `text` without the reasoning that precedes the reply. Markers inside the reply are preserved.

    Some chat templates put the opening marker in the prompt, so text before a lone closing marker is reasoning too.
    `leading_only` disables that rule, for a response with a separate reasoning field or text that was already parsed.
    """
    if _HARMONY_START.match(text):
        return "".join(_HARMONY_FINAL.findall(text))
    start = 0
    while block := _LEADING_BLOCK.match(text, start):
        start = block.end()
    return text[start:] if start or leading_only else text[_find_reply_start(text) :]


def _find_reply_start(text: str) -> int:
    """Return the index after a lone closing marker, or 0 if there is none or it is quoted in code or JSON."""
    closing = _CLOSING_MARKER.search(text)
    if closing is None:
        return 0
    prefix = text[: closing.start()]
    if closing[1].replace("/", "") in prefix or prefix.count("```") % 2:
        return 0
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return closing.end()
    return 0

"""Formats the two conversations of a label sheet's row as the text of its reply cells."""

from collections.abc import Sequence

from promptreg_nb.domain.alignment import Step, TurnSteps, align_turns, list_turns
from promptreg_nb.domain.sample import Sample
from promptreg_nb.utils.text import truncate_text

_MAX_RESULT_CHARS = 500
_STEP_LABELS = {"user": ("User", "用户"), "assistant": ("Assistant", "助手"), "call": ("Tool call", "工具调用")}


def format_transcripts(samples: Sequence[Sample], is_chinese: bool) -> list[str]:
    """Return the whole transcript of both `samples`, with the turn in which they diverge marked."""
    transcripts = [list_turns(sample) for sample in samples]
    divergence = align_turns(*transcripts).divergence
    return [_format_transcript(turns, divergence.turn if divergence else None, is_chinese) for turns in transcripts]


def _format_transcript(turns: Sequence[TurnSteps], divergence_turn: int | None, is_chinese: bool) -> str:
    blocks = []
    for number, steps in enumerate(turns, 1):
        heading = (f"Turn {number}", f"第 {number} 轮")[is_chinese]
        if number == divergence_turn:
            heading += (": A and B differ from here", "：A、B 从此处开始不同")[is_chinese]
        blocks.append("\n".join([f"[{heading}]", *(_format_step(step, is_chinese) for step in steps)]))
    return "\n\n".join(blocks)


def _format_step(step: Step, is_chinese: bool) -> str:
    label = _STEP_LABELS[step.kind][is_chinese]
    if step.kind != "call":
        return f"{label}: {step.text}"
    if step.result is None:
        return f"{label}: {step.name}({step.text})"
    result = truncate_text(step.result, _MAX_RESULT_CHARS)
    return f"{label}: {step.name}({step.text})\n{('Tool result', '工具结果')[is_chinese]}: {result}"

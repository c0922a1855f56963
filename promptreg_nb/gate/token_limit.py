"""Detects cases in which the token limit, not the prompt, left both sides without a reply to compare."""

from collections.abc import Sequence

from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.rules.normalize import is_blank_text

_LIMIT_PARAMS = ("max_completion_tokens", "max_output_tokens", "max_tokens")


def explain_exhausted_cases(results: Sequence[CaseResult], generator: ModelSettings | None) -> list[Reason]:
    """Return a reason for an inconclusive verdict if any case has only empty truncated replies; otherwise `[]`."""
    exhausted_count = sum(
        bool(result.new) and all(map(_is_exhausted, result.new)) and any(map(_is_exhausted, result.old))
        for result in results
    )
    if not exhausted_count:
        return []
    params = generator.params if generator else {}
    settings = ({"parameter": name, "limit": params[name]} for name in _LIMIT_PARAMS if name in params)
    counts: dict[str, object] = {"exhausted_count": exhausted_count, "case_count": len(results)}
    return [Reason("token_limit", counts | next(settings, {"parameter": "max_tokens"}))]


def _is_exhausted(sample: Sample) -> bool:
    return sample.finish_reason == "length" and is_blank_text(sample.reply or "") and not sample.tool_calls

"""Normalizes the finish reasons of other APIs, in recorded replies and in the replies of apps."""

_ALIASES = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    "model_context_window_exceeded": "length",
    **dict.fromkeys(("content_filter", "content_filtered", "sensitive", "safety", "recitation"), "content_filter"),
    **dict.fromkeys(("error", "abort", "network_error", "insufficient_system_resource"), "error"),
}
# Providers keep adding reasons to stop early, so the reasons that mean a normal end are the ones that are listed.
_NORMAL_REASONS = {
    *("stop", "stop_sequence", "stop_word", "end", "end_turn", "eos", "eos_token", "normal"),
    *("complete", "completed", "done", "finish", "finished", "success"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
    # Placeholders for a reason that was not reported.
    *("", "none", "null", "unknown"),
}


def is_normal_finish(reason: str | None) -> bool:
    """Return whether `reason` is absent, or means that the model ended its reply or called a tool."""
    # An SDK's enum is recorded as "FinishReason.STOP", and the AI SDK writes "tool-calls".
    return (reason or "").rpartition(".")[2].lower().replace("-", "_") in _NORMAL_REASONS


def normalize_finish_reason(reason: str | None) -> str | None:
    """Return "length", "content_filter" or "error" for a reason that means one of these, and any other unchanged."""
    return _ALIASES.get(reason.partition(":")[0].lower(), reason) if reason else None

"""The `complete` check, which applies to every reply."""

from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.conversation import TOOL_STEP_LIMIT_REASON
from promptreg_nb.domain.finish_reasons import is_normal_finish
from promptreg_nb.rules import arguments
from promptreg_nb.rules.checks.tools import has_valid_arguments
from promptreg_nb.rules.normalize import is_blank_text
from promptreg_nb.rules.outcome import CheckFunction, CheckOutcome
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import translate_lazy

# Recorded replies and apps report their provider's finish reason.
_FILTERED_REASONS = {"content_filter", "content_filtered", "sensitive", "safety", "recitation", "prohibited_content"}
_TRUNCATED_REASONS = {"length", "max_tokens", "max_output_tokens", "model_length"}


def build_complete_check(argument: Any) -> CheckFunction:
    """Return a check that the reply is not empty, filtered or truncated, and has no malformed tool call."""
    arguments.require_true(argument)

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        finish_reason, failures = (reply.finish_reason or "").lower(), {}
        if finish_reason in _FILTERED_REASONS:
            failures["filtered"] = translate_lazy("the reply was filtered")
        if finish_reason in _TRUNCATED_REASONS:
            failures["cut_off"] = translate_lazy("cut off at the token limit")
        if finish_reason == TOOL_STEP_LIMIT_REASON:
            failures["tool_step_limit"] = translate_lazy("still calling tools when max_tool_steps was reached")
        if not failures and not is_normal_finish(finish_reason):
            failures["stopped_early"] = translate_lazy(t'stopped early, with the finish reason "{reply.finish_reason}"')
        if is_blank_text(reply) and not reply.tool_calls:
            failures["empty"] = translate_lazy("neither text nor a tool call")
        if not all(map(has_valid_arguments, reply.tool_calls)):
            failures["invalid_arguments"] = translate_lazy("the arguments of a tool call are not a JSON object")
        if _ends_before_script(reply, case):
            failures["unfinished"] = translate_lazy(
                t"the conversation ended after turn {reply.turn} of {len(case.turns)}"
            )
        return CheckOutcome(
            not failures, next(iter(failures.values()), translate_lazy("ran to its end")), failed_items=tuple(failures)
        )

    return check_reply


def _ends_before_script(reply: Reply, case: Case) -> bool:
    """Return whether `reply` is the last assistant message, and scripted turns follow. They would pass unchecked."""
    messages = reply.sample.messages
    if reply.turn is None or reply.turn >= len(case.turns):
        return False
    return all(messages[index]["role"] != "assistant" for index in range(reply.message_count or 0, len(messages)))

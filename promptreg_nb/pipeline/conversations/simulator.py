"""The simulated user: its requests, which hold only what a user could see, and the validation of its turns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.conversation import get_message_text
from promptreg_nb.domain.finish_reasons import is_normal_finish
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.simulator_prompt import NO_REPLY, OPENING_CUE, STOP_INSTRUCTION, format_instructions
from promptreg_nb.llm.types import InvalidResponseError, ModelRequest, ModelResponse
from promptreg_nb.utils.text import format_single_line

# Models misspell the marker, for example as `### STOP ###` or `[STOP]`.
_STOP_MARKER = re.compile(r"[*`]*(?:#{2,} ?STOP\b ?#*|\[STOP\]|<STOP>)[*`]*\.?", re.IGNORECASE)
_USER_LABEL = re.compile(r"\A\W{0,2}(?:user|customer|用户|客户)\**\s*[:：]\**\s*", re.IGNORECASE)
_ASSISTANT_SPEECH = re.compile(
    r"^\W{0,2}(?:assistant|agent|ai|bot|助手|客服)\**\s*[:：]"
    r"|(?:^|[.!?] |\b(?:how|what|anything else) )(?:can I|may I|I can) (?:help|assist) you\b"
    r"|(?:^|[.!?] )as an AI\b[^.?!]*\bI\b|\bI(?:'m| am) (?:an AI|your (?:virtual |AI )?assistant)\b"
    r"|有什么(?:可以|能)帮[助到]?[您你]|作为一?个? ?(?:AI|人工智能)[^。？！]*，我",
    re.IGNORECASE | re.MULTILINE,
)
_INSTRUCTION_LABEL = re.compile(r"</?(?:goal|persona)>|^\W{0,2}(?:goal|persona)\**\s*:", re.IGNORECASE | re.MULTILINE)
# A CJK character, or a word of another script.
_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
# This many consecutive tokens in common are a quotation, not a coincidence.
_QUOTATION_TOKEN_COUNT = 8


@dataclass(frozen=True, slots=True)
class SimulatedTurn:
    # Empty if the response was only the stop marker.
    text: str
    # True if the user leaves after the reply. Text beside the marker may be a confirmation, so it is still played.
    is_last: bool


def build_simulator_request(
    case: Case, transcript: Sequence[Message], sample_key: str, *, is_historical: bool = False
) -> ModelRequest:
    """Return the request for the next user turn. Its response is parsed into a `SimulatedTurn`."""
    environment, user = case.environment, case.simulated_user
    assert environment and environment.simulator and user
    context = case.context if isinstance(case.context, tuple) else ()
    dialogue = _swap_roles([*context, *transcript])
    system_text = format_instructions(environment.simulator_instructions, user.goal, user.persona)
    parse = partial(
        _parse_turn,
        instructions=environment.simulator_instructions,
        last_reply=get_message_text(dialogue[-1]),
        is_first=not transcript,
    )
    messages: list[Message] = [{"role": "system", "content": system_text}, *dialogue]
    return ModelRequest(
        environment.simulator, messages, "simulator", sample_key, parse=parse, is_historical=is_historical
    )


def _swap_roles(messages: Sequence[Message]) -> list[Message]:
    """Return the text that the user wrote and read, in alternating messages in which the simulator is the assistant."""
    dialogue: list[Message] = [{"role": "user", "content": OPENING_CUE}]
    for message in messages:
        role = {"user": "assistant", "assistant": "user"}.get(message["role"])
        if role and (text := get_message_text(message)):
            if dialogue[-1]["role"] == role:
                text = f"{get_message_text(dialogue.pop())}\n\n{text}"
            dialogue.append({"role": role, "content": text})
    return dialogue if dialogue[-1]["role"] == "user" else [*dialogue, {"role": "user", "content": NO_REPLY}]


def _parse_turn(response: ModelResponse, *, instructions: str, last_reply: str, is_first: bool) -> SimulatedTurn:
    raw_text = response.text or ""
    text, marker_count = _STOP_MARKER.subn("", _USER_LABEL.sub("", raw_text.strip()))
    text = text.strip() if any(map(str.isalnum, text)) or not marker_count else ""
    quotation = f'("{format_single_line(raw_text, 120)}")'
    if not is_normal_finish(response.finish_reason):
        raise InvalidResponseError(f'it stopped early, with the finish reason "{response.finish_reason}"')
    if not text and (is_first or not marker_count):
        raise InvalidResponseError("it stopped before its first turn" if marker_count else "its turn was empty")
    is_echo = text == last_reply.strip() and bool(_list_token_runs(text))
    if _ASSISTANT_SPEECH.search(text) or is_echo or response.tool_calls:
        raise InvalidResponseError(f"it spoke as the assistant {quotation}")
    if _INSTRUCTION_LABEL.search(text) or not _list_private_runs(instructions).isdisjoint(_list_token_runs(raw_text)):
        raise InvalidResponseError(f"it leaked its instructions {quotation}")
    # Small models append something like `<stop>` to any message, even to their first.
    return SimulatedTurn(text, is_last=not is_first and "###STOP" in raw_text.replace(" ", ""))


@lru_cache(maxsize=16)
def _list_private_runs(instructions: str) -> set[tuple[str, ...]]:
    """Return the token runs that a user never says. A user may well state the goal, so that is not among them."""
    return {run for text in (instructions, STOP_INSTRUCTION, OPENING_CUE) for run in _list_token_runs(text)}


def _list_token_runs(text: str) -> list[tuple[str, ...]]:
    tokens, size = _TOKEN.findall(text.casefold()), _QUOTATION_TOKEN_COUNT
    return [tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]

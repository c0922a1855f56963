"""A mock server for all three protocols, streamed or not, that checks each message against the vendors' SDK types.

`respond` receives every request in the Chat Completions form, as far as the helpers of `server.py` read it. A
`MockReply` may set `reasoning_content` and `refusal` in `message`.
"""

import json
import uuid
from collections.abc import Iterator
from functools import cache

from anthropic.types import Message, RawMessageStreamEvent
from anthropic.types import message_create_params as anthropic_params
from openai.types.chat import ChatCompletion, ChatCompletionChunk, completion_create_params
from openai.types.responses import Response, ResponseStreamEvent, response_create_params
from pydantic import TypeAdapter

from tests.support.server import MockServer, RawResponse, build_completion, build_error_response, echo_and_approve

REASONING_TOKENS = 3
_APIS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "anthropic"}
# The unstreamed request, the streamed request, the response and the stream event.
_SDK_TYPES = {
    "chat": (
        completion_create_params.CompletionCreateParamsNonStreaming,
        completion_create_params.CompletionCreateParamsStreaming,
        ChatCompletion,
        ChatCompletionChunk,
    ),
    "responses": (
        response_create_params.ResponseCreateParamsNonStreaming,
        response_create_params.ResponseCreateParamsStreaming,
        Response,
        ResponseStreamEvent,
    ),
    "anthropic": (
        anthropic_params.MessageCreateParamsNonStreaming,
        anthropic_params.MessageCreateParamsStreaming,
        Message,
        RawMessageStreamEvent,
    ),
}
_get_adapter = cache(TypeAdapter)


class MockProtocolServer(MockServer):
    """`requests` holds the bodies as they were sent. `edit_events` may replace each stream's list of encoded events."""

    def __init__(self, respond=echo_and_approve, *, cached_tokens=0):
        super().__init__(respond)
        self.cached_tokens = cached_tokens
        self.edit_events = lambda events: events

    def route_request(self, received):
        api, body = _APIS.get(received.path), received.body
        if api is None:
            return build_error_response(404, "No such path")
        self.requests.append(body)
        if rejection := self.find_rejection(api, body):
            return rejection
        request_type, stream_request_type, response_type, event_type = _SDK_TYPES[api]
        with self._lock:
            validated = _get_adapter(stream_request_type if body.get("stream") else request_type).validate_python(body)
            # Validation drops unknown keys.
            assert _consume_iterators(validated) == _remove_deepseek_reasoning(body)
        chat_body = _to_chat_request(api, body)
        reply = self.respond(chat_body)
        if isinstance(reply, RawResponse):
            return reply
        build_body, iterate_events = _ENCODERS[api]
        response = build_body(build_completion(chat_body, reply), self.cached_tokens)
        events = list(iterate_events(response)) if body.get("stream") else []
        with self._lock:
            _get_adapter(response_type).validate_python(response)
            for event in events:
                _get_adapter(event_type).validate_python(event)
        if not events:
            return RawResponse(200, response)
        encoded = [*map(encode_event, events), *([b"data: [DONE]\n\n"] if api == "chat" else [])]
        content = b": keep-alive\n\n" + b"".join(self.edit_events(encoded))
        return RawResponse(200, content, {"Content-Type": "text/event-stream"})

    def find_rejection(self, api, body):
        """Return an error response for `body`, or None. A subclass may imitate a model's restrictions."""
        return


def encode_event(event):
    name = f"event: {event['type']}\r\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode()


def _consume_iterators(value):
    """Return `value` with lists in place of iterators, whose items pydantic validates only on iteration."""
    if isinstance(value, dict):
        return {key: _consume_iterators(item) for key, item in value.items()}
    return list(map(_consume_iterators, value)) if isinstance(value, list | Iterator) else value


def _remove_deepseek_reasoning(body):
    """Return `body` without `reasoning_content`, an extension that OpenAI's types don't have."""
    messages = [{key: turn[key] for key in turn if key != "reasoning_content"} for turn in body.get("messages", ())]
    return body | {"messages": messages} if messages else body


def _to_chat_request(api, body):
    if api == "chat":
        return body
    if api == "responses":
        messages, output_format = [item for item in body["input"] if "role" in item], body.get("text", {}).get("format")
    else:
        turns = [{"role": "system", "content": body.get("system", [])}, *body["messages"]]
        messages = [turn | {"content": "".join(block.get("text", "") for block in turn["content"])} for turn in turns]
        output_format = body.get("output_config", {}).get("format")
    return {"model": body["model"], "messages": messages, "response_format": {"json_schema": output_format or {}}}


def _split_text(text):
    return [text[start : start + 7] for start in range(0, len(text or ""), 7)]


def _build_chat_body(completion, cached_tokens):
    completion["usage"]["prompt_tokens_details"] = {"cached_tokens": cached_tokens}
    completion["usage"]["completion_tokens_details"] = {"reasoning_tokens": REASONING_TOKENS}
    return completion


def _iterate_chat_events(body):
    choice = body["choices"][0]
    deltas = [{"role": "assistant"}]
    for name in ("reasoning_content", "content", "refusal"):
        deltas += [{name: fragment} for fragment in _split_text(choice["message"].get(name))]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        deltas.append({"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]})
        for fragment in _split_text(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]})
    chunk = body | {"object": "chat.completion.chunk", "usage": None}
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield chunk | {"choices": [], "usage": body["usage"]}


def _build_responses_body(completion, cached_tokens):
    choice, usage = completion["choices"][0], completion["usage"]
    message, output = choice["message"], []
    if reasoning := message.get("reasoning_content"):
        output.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": reasoning})
    if text := message["content"] or message.get("refusal"):
        part = {"type": "output_text", "text": text, "annotations": []}
        part = part if message["content"] else {"type": "refusal", "refusal": text}
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]})
    for call in message.get("tool_calls", ()):
        output.append({"type": "function_call", "call_id": call["id"]} | call["function"])
    reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(choice["finish_reason"])
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": completion["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "input_tokens_details": {"cached_tokens": cached_tokens, "cache_write_tokens": 0},
            "output_tokens": usage["completion_tokens"],
            "output_tokens_details": {"reasoning_tokens": REASONING_TOKENS},
            "total_tokens": usage["total_tokens"],
        },
    }


def _iterate_responses_events(body):
    events = [{"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(body["output"]):
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{body['status']}", "response": body})
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def _build_anthropic_body(completion, cached_tokens):
    choice, usage = completion["choices"][0], completion["usage"]
    message, blocks = choice["message"], []
    if reasoning := message.get("reasoning_content"):
        blocks.append({"type": "thinking", "thinking": reasoning, "signature": "a-thinking-signature"})
    if text := message["content"] or message.get("refusal"):
        blocks.append({"type": "text", "text": text})
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    reasons = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": completion["model"],
        "content": blocks,
        "stop_reason": "refusal" if message.get("refusal") else reasons[choice["finish_reason"]],
        "usage": {
            "input_tokens": usage["prompt_tokens"] - cached_tokens,
            "cache_read_input_tokens": cached_tokens,
            "output_tokens": usage["completion_tokens"],
            "output_tokens_details": {"thinking_tokens": REASONING_TOKENS},
        },
    }


def _iterate_anthropic_events(body):
    initial_usage = body["usage"] | {"output_tokens": 1, "output_tokens_details": None}
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None, "usage": initial_usage}}
    for index, block in enumerate(body["content"]):
        names = [name for name in ("text", "thinking", "signature") if name in block]
        empty_block = block | dict.fromkeys(names, "") | ({"input": {}} if "input" in block else {})
        yield {"type": "content_block_start", "index": index, "content_block": empty_block}
        deltas = [{"type": f"{name}_delta", name: part} for name in names for part in _split_text(block[name])]
        if block.get("input"):
            deltas = [
                {"type": "input_json_delta", "partial_json": part} for part in _split_text(json.dumps(block["input"]))
            ]
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = body["usage"] | {"input_tokens": None, "cache_read_input_tokens": None}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


_ENCODERS = {
    "chat": (_build_chat_body, _iterate_chat_events),
    "responses": (_build_responses_body, _iterate_responses_events),
    "anthropic": (_build_anthropic_body, _iterate_anthropic_events),
}

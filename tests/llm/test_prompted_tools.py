"""Tool calling for local models whose chat template has none."""

import json

import jsonschema
import pytest

from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.llm.protocols.base import ResponseOptions
from promptreg_nb.llm.protocols.prompted_tools import PromptedToolsProtocol, has_native_tool_calls
from promptreg_nb.llm.types import ModelRequest
from tests.support.conversations import TOOLS
from tests.support.server import MockServer, RawResponse, build_completion, build_error_response

LOOKUP = {"tool": "get_order", "arguments": {"id": "17"}}
CANCELLATION = {"tool": "cancel_order", "arguments": {"id": "17"}}
REPLY = {"reply": "It is packed."}


def build_request(messages=({"role": "user", "content": "Hello."},), **params):
    tools = [{"type": "function", "function": tool} for tool in TOOLS]
    return ModelRequest(ModelSettings(model="local:a/b", params={"tools": tools} | params), list(messages), "generator")


def build_body(request):
    return PromptedToolsProtocol().build_request(request, ResponseOptions().restrict_to(request))


def test_tools_calls_and_results_become_alternating_text_messages():
    call = {"id": "a", "type": "function", "function": {"name": "get_order", "arguments": '{"id": "17"}'}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "packed", "tool_call_id": "a"},
        {"role": "assistant", "content": REPLY["reply"]},
    ]
    body = build_body(build_request(messages))
    system, *turns = body["messages"]
    assert "tools" not in body
    assert all(text in system["content"] for text in ("get_order", "Cancel an order.", "Be brief."))
    assert [(turn["role"], turn["content"]) for turn in turns] == [
        ("user", "Where is it?"),
        ("assistant", json.dumps(LOOKUP)),
        ("user", "Result of get_order: packed"),
        ("assistant", json.dumps(REPLY)),
    ]


@pytest.mark.parametrize(
    ("tool_choice", "expected"),
    [
        ("auto", [LOOKUP, CANCELLATION, REPLY]),
        ("none", [REPLY]),
        ("required", [LOOKUP, CANCELLATION]),
        ({"type": "function", "function": {"name": "get_order"}}, [LOOKUP]),
    ],
)
def test_schema_allows_only_valid_outputs_of_tool_choice(tool_choice, expected):
    schema = build_body(build_request(tool_choice=tool_choice))["response_format"]["json_schema"]["schema"]
    outputs = [LOOKUP, CANCELLATION, REPLY, LOOKUP | {"arguments": {}}, LOOKUP | {"tool": "other"}]
    assert list(filter(jsonschema.Draft202012Validator(schema).is_valid, outputs)) == expected


@pytest.mark.parametrize(
    ("output", "text", "calls"),
    [(LOOKUP, "", (ToolCall("get_order", {"id": "17"}),)), (REPLY, REPLY["reply"], ()), ('{"rep', '{"rep', ())],
)
def test_output_is_parsed_as_call_or_reply(output, text, calls):
    request = build_request()
    response = PromptedToolsProtocol().parse_response(build_completion(build_body(request), output), request).response
    assert (response.text, response.tool_calls) == (text, calls)


@pytest.mark.parametrize(
    ("render", "expected"),
    [
        (lambda body: RawResponse(200, {"prompt": str(body)}), True),
        (lambda body: RawResponse(200, {"prompt": str(body["tools"])}), False),
        (lambda body: RawResponse(200, {"prompt": str(body["messages"])}), False),
        (lambda _: build_error_response(500, "Unknown role"), False),
    ],
)
def test_template_is_native_only_if_it_renders_tools_and_calls(render, expected):
    with MockServer() as server:
        server.route_request = lambda received: render(received.body)
        assert has_native_tool_calls(server.url, "key") == expected

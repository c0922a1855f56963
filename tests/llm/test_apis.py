"""Behaviour that must be the same under every `api`, with and without `stream`."""

from dataclasses import replace

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import EndpointError, ModelUnavailableError
from promptreg_nb.llm.transport import retry
from tests.support.llm_requests import (
    VALID_JUDGEMENT,
    build_generator_requests,
    build_judge_requests,
    get_response_texts,
    respond_in_sequence,
    send_requests,
)
from tests.support.protocol_server import REASONING_TOKENS, MockProtocolServer, encode_event
from tests.support.server import (
    MockReply,
    RawResponse,
    build_error_response,
    build_judge_response,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import write_suite

APIS = ("chat", "responses", "anthropic")
TOOL = {"type": "function", "function": {"name": "find", "description": "Find.", "parameters": {"type": "object"}}}


@pytest.fixture(params=[(api, stream) for api in APIS for stream in (False, True)], ids=str)
def settings(request):
    return dict(zip(("api", "stream"), request.param, strict=True))


@pytest.fixture(autouse=True)
def _disable_backoff(monkeypatch):
    monkeypatch.setattr(retry, "compute_backoff", lambda attempt_count: 0.0)


def test_judged_regression_fails_the_gate_and_is_cached(settings):
    def respond(body):
        if is_judge_request(body):
            return build_judge_response(body, score=1 if "Go away" in get_user_text(body) else 5)
        return "Go away." if "new" in get_system_text(body) else "Glad to help."

    with MockProtocolServer(respond) as server:
        model = {"model": "m", "base_url": server.url} | settings
        suite = write_suite(server.url, cases=1, judged=True, generator=model, judge=model)
        report = pr.run(suite).report
        request_count = len(server.requests)
        assert pr.run(suite).verdict == report.gate.verdict == "fail"
    assert len(server.requests) == request_count
    assert not any("JSON Schema" in note for note in report.notes)


def test_text_usage_and_cost(settings):
    reply = MockReply("Héllo\u2028你好 😀\n\nworld", usage=(100, 10), message={"reasoning_content": "Let me think."})
    price = {"input": 1e6, "cached_input": 1e5, "output": 2e6}
    with MockProtocolServer(lambda body: reply, cached_tokens=40) as server:
        (response,), _ = send_requests(build_generator_requests(server.url, price=price, **settings))
    assert (response.text, response.finish_reason, response.model) == (reply.text, "stop", "m")
    assert (response.input_tokens, response.output_tokens, response.reasoning_tokens) == (100, 10, REASONING_TOKENS)
    assert response.cost == pytest.approx(60 + 4 + 20)


def test_tool_turn_goes_back_with_its_reasoning(settings):
    calls = [("find", {"city": "Zürich, Switzerland"}), ("find", {})]
    reply = MockReply(None, "tool_calls", tool_calls=calls, message={"reasoning_content": "opaque reasoning"})
    params = {"tools": [TOOL], "tool_choice": "required", "max_completion_tokens": 50, "reasoning_effort": "low"}
    with MockProtocolServer(respond_in_sequence(reply, "Done.")) as server:
        (request,) = build_generator_requests(server.url, params=params, **settings)
        send_requests([request])
        (response,), _ = send_requests([request])
        assert response.is_cached
        assert (response.tool_calls, response.finish_reason) == (tuple(ToolCall(*call) for call in calls), "tool_calls")
        results = [{"role": "tool", "tool_call_id": f"call_{index}", "content": "ok"} for index in range(2)]
        follow_up = replace(request, messages=[*request.messages, response.tool_turn, *results])
        assert get_response_texts([follow_up]) == ["Done."]
    body = server.requests[-1]
    match settings["api"]:
        case "chat":
            assert body["messages"][1]["reasoning_content"] == "opaque reasoning"
        case "responses":
            item_types = [item.get("type") for item in body["input"]]
            assert item_types == ["message", "reasoning", *["function_call"] * 2, *["function_call_output"] * 2]
            assert body["input"][1]["encrypted_content"] == "opaque reasoning"
            assert (body["max_output_tokens"], body["reasoning"], body["store"]) == (50, {"effort": "low"}, False)
        case "anthropic":
            _, assistant, user = body["messages"]
            thinking = {"type": "thinking", "thinking": "opaque reasoning", "signature": "a-thinking-signature"}
            assert assistant["content"][0] == thinking
            assert [block["tool_use_id"] for block in user["content"]] == ["call_0", "call_1"]
            assert (body["max_tokens"], body["output_config"]) == (50, {"effort": "low"})
            assert body["tool_choice"] == {"type": "any"}


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_early_stop_is_reported(settings, reason):
    with MockProtocolServer(lambda body: MockReply("Part", reason)) as server:
        (response,), client = send_requests(build_generator_requests(server.url, **settings))
    assert (response.text, response.finish_reason) == ("Part", reason)
    assert any("includes its reasoning tokens" in note for note in client.notes) == (reason == "length")


def test_judge_refusal_is_not_retried(settings):
    with MockProtocolServer(lambda body: MockReply(None, message={"refusal": "I can't help."})) as server:
        (response,), _ = send_requests(build_judge_requests(server.url, **settings))
    assert (response.error, len(server.requests)) == ("the judge refused to answer: I can't help.", 1)


def test_rejected_schema_is_downgraded(settings):
    rejection = build_error_response(400, "json_schema is not supported")
    with MockProtocolServer(respond_in_sequence(rejection, VALID_JUDGEMENT)) as server:
        (response,), client = send_requests(build_judge_requests(server.url, logprobs=True, **settings))
    assert response.parsed is True
    assert ["json_schema" in str(body) for body in server.requests] == [True, False]
    # The mock accepts the logprobs parameter and ignores it.
    assert any("gives no logprobs" in note for note in client.notes)


def test_temporary_errors_are_retried(settings):
    errors = [build_error_response(status, headers={"retry-after": "0"}) for status in (429, 529, 500)]
    with MockProtocolServer(respond_in_sequence(*errors, "Fine.")) as server:
        (response,), client = send_requests(build_generator_requests(server.url, **settings))
    assert (response.text, client.usage.generator.retries) == ("Fine.", 3)


def test_unknown_model_stops_the_run(settings):
    error = build_error_response(404, "model: m", type="not_found_error")
    with MockProtocolServer(lambda body: error) as server, pytest.raises(ModelUnavailableError, match='"m"'):
        send_requests(build_generator_requests(server.url, **settings))


def test_key_in_reply_is_redacted(settings, monkeypatch):
    key = "a1b2c3d4e5f6g7h8i9j0k1l2"
    monkeypatch.setenv("VENDOR_KEY", key)
    with MockProtocolServer(lambda body: f"It is {key}.") as server:
        texts = get_response_texts(build_generator_requests(server.url, api_key_env="VENDOR_KEY", **settings))
    assert texts == ["It is [redacted:VENDOR_KEY]."]
    assert server.received[0].headers["authorization"] == f"Bearer {key}"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "edit_events",
    [
        lambda events: [],
        lambda events: events[:2],
        lambda events: [*events[:2], b"data: [DONE]\n\n"],
        lambda events: [*events[:2], events[2][:30]],
        lambda events: [*events[:2], encode_event({"type": "error", "error": {"type": "overloaded_error"}})],
    ],
    ids=["empty", "closed", "done_marker", "partial_event", "error_event"],
)
def test_stream_that_ends_early_is_an_error_and_is_not_cached(api, edit_events):
    with MockProtocolServer(lambda body: "A reply of several fragments.") as server:
        requests = build_generator_requests(server.url, api=api, stream=True)
        server.edit_events = edit_events
        (response,), _ = send_requests(requests)
        assert response.text is None
        assert response.error.startswith("failed after 6 attempts")
        server.edit_events = list
        assert get_response_texts(requests) == ["A reply of several fragments."]


def test_cache_key_depends_on_api_and_not_on_stream():
    with MockProtocolServer() as server:
        for api in APIS:
            for stream in (False, True):
                send_requests(build_generator_requests(server.url, api=api, stream=stream))
    assert [request.path for request in server.received] == ["/v1/chat/completions", "/v1/responses", "/v1/messages"]


def test_responses_reply_at_token_limit_is_truncated_whatever_its_status():
    with MockProtocolServer(lambda body: MockReply("Part", usage=(5, 20))) as server:
        (response,), _ = send_requests(build_generator_requests(server.url, api="responses", params={"max_tokens": 20}))
    assert response.finish_reason == "length"


def test_rejected_parameter_is_named_as_it_was_written():
    error = build_error_response(400, "Unsupported value: 'none'.", param="reasoning.effort")
    with MockProtocolServer(lambda body: error) as server, pytest.raises(EndpointError, match='"reasoning_effort"'):
        send_requests(build_generator_requests(server.url, api="responses", params={"reasoning_effort": "none"}))


@pytest.mark.parametrize(("stop_reason", "expected_text"), [("end_turn", ""), (None, None)])
def test_null_anthropic_content_is_an_empty_reply_only_with_a_stop_reason(stop_reason, expected_text):
    message = {"type": "message", "role": "assistant", "content": None, "stop_reason": stop_reason}
    with MockProtocolServer(lambda body: RawResponse(200, message)) as server:
        assert get_response_texts(build_generator_requests(server.url, api="anthropic")) == [expected_text]

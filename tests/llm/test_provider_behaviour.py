"""Behaviour of particular providers: default endpoints, error codes, limits and batches."""

import json

import pytest
from anthropic._constants import ANTHROPIC_API_VERSION

import promptreg_nb as pr
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.llm.endpoint_config import get_endpoint_url
from promptreg_nb.llm.pricing import TokenUsage, find_pricing
from promptreg_nb.llm.protocols.chat_stream import assemble_chat_stream
from promptreg_nb.llm.transport import batch_api
from tests.support.batch_server import MockBatchServer
from tests.support.llm_requests import build_generator_requests, get_response_texts, respond_in_sequence, send_requests
from tests.support.protocol_server import MockProtocolServer
from tests.support.server import MockReply, MockServer, RawResponse, build_error_response, get_user_text
from tests.support.suites import write_suite


def test_default_api_and_stream_are_not_stored():
    assert ModelSettings(model="m").model_dump().keys().isdisjoint({"api", "stream"})
    settings = ModelSettings(model="m", api="responses", stream=True)
    assert ModelSettings.model_validate_json(settings.model_dump_json()) == settings


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/messages"])
def test_anthropic_base_url_may_omit_version(suffix):
    settings = ModelSettings(api="anthropic", base_url=f"http://127.0.0.1:1/anthropic{suffix}")
    assert get_endpoint_url(settings) == "http://127.0.0.1:1/anthropic/v1"


def test_published_price_follows_anthropic_speed():
    standard, fast = (
        find_pricing(ModelSettings(model="claude-opus-5", api="anthropic", params={"speed": speed}))
        for speed in ("standard", "fast")
    )
    usage = TokenUsage(1000, 1000, service_tier="standard")
    assert standard.assumed_from is None
    assert 0 < standard.compute_cost(usage) < fast.compute_cost(usage)


def test_keys_go_only_to_their_own_endpoint(monkeypatch):
    with MockProtocolServer() as openai, MockProtocolServer() as anthropic, MockProtocolServer() as other:
        variables = {
            "OPENAI_BASE_URL": openai.url,
            "OPENAI_ORG_ID": "openai-organisation",
            "OPENAI_API_KEY": "openai-default-key",
            "TEAM_KEY": "openai-team-key",
            "ANTHROPIC_BASE_URL": anthropic.url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": "anthropic-key",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        generator = {"model": "m", "api": "responses", "api_key_env": "TEAM_KEY"}
        suite = write_suite(None, cases=1, generator=generator, new={"prompt": "new.md", "api": "anthropic"})
        assert pr.run(suite).verdict == "pass"
        send_requests(build_generator_requests(other.url, api="anthropic"))
    (openai_headers,), (headers,), (other_headers,) = (
        [request.headers for request in server.received] for server in (openai, anthropic, other)
    )
    assert openai_headers["authorization"] == "Bearer openai-team-key"
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("anthropic-key", ANTHROPIC_API_VERSION)
    assert "openai-" not in str(list(headers.values()))
    assert other_headers.keys().isdisjoint({"authorization", "x-api-key", "openai-organization"})


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (build_error_response(400, "This model needs stream: true."), 'Set "stream: true" under generator'),
        (build_error_response(400, "This model only support stream mode."), 'Set "stream: true" under generator'),
        (build_error_response(404, "This model is only supported in v1/responses."), 'Set "api: responses"'),
        (build_error_response(400, "Function tools are not supported. Please use /v1/responses."), "api: responses"),
        (build_error_response(403, "Key limit exceeded (total limit)."), "Raise the spending limit"),
        (build_error_response(429, details={"error_code": "enforced_spend_limit_reached"}), "Raise the spending limit"),
        (build_error_response(403, code="AccountOverdueError"), "Add credit"),
    ],
)
def test_fatal_error_names_the_fix(error, expected):
    with MockServer(lambda body: error) as server, pytest.raises(EndpointError, match=expected):
        send_requests(build_generator_requests(server.url))
    assert len(server.requests) == 1


def test_in_flight_budget_error_is_temporary():
    error = build_error_response(402, metadata={"reason": "in_flight_budget_exhausted"}, headers={"Retry-After": "0"})
    with MockServer(respond_in_sequence(error, "Fine.")) as server:
        assert get_response_texts(build_generator_requests(server.url)) == ["Fine."]


def test_upstream_error_is_shown():
    raw = json.dumps({"error": {"message": "Roles must alternate."}})
    with MockServer(lambda body: build_error_response(400, "Provider returned error", metadata={"raw": raw})) as server:
        (response,), _ = send_requests(build_generator_requests(server.url))
    assert response.error == "HTTP 400: Provider returned error: Roles must alternate."


def test_risk_detection_is_a_filter():
    with MockServer(lambda body: build_error_response(400, code="InputTextRiskDetection")) as server:
        (response,), _ = send_requests(build_generator_requests(server.url))
    assert response.finish_reason == "content_filter"


def test_only_normal_finish_reasons_pass_complete():
    expected = dict.fromkeys(["stop", "eos", "end_turn", "FinishReason.STOP"], "passed")
    expected |= dict.fromkeys(["repetition", "model_context_window_exceeded", "content_filter: PROHIBITED"], "failed")
    with MockServer(lambda body: MockReply("Part", get_user_text(body))) as server:
        cases = [{"case_id": reason, "input": reason} for reason in expected]
        report = pr.run(write_suite(server.url, cases=cases, gate={"confirm": 0})).report
    assert {case.case_id: case.new[0].state for case in report.cases} == expected


@pytest.mark.parametrize(
    ("extra_body", "expected"),
    [({"top_k": 5}, {"top_k": 5}), ({"google": {"cached": "c"}}, {"extra_body": {"google": {"cached": "c"}}})],
)
def test_extra_body_is_merged(extra_body, expected):
    with MockServer() as server:
        send_requests(build_generator_requests(server.url, params={"extra_body": extra_body}))
        with pytest.raises(InputError, match='"n" can\'t be set'):
            send_requests(build_generator_requests(server.url, params={"extra_body": {"n": 2}}))
    assert server.requests == [{"model": "m", "messages": [{"role": "user", "content": "q0"}]} | expected]


def test_context_keeps_reasoning_of_tool_turns():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"a": "b"}}
    context = [
        {"role": "assistant", "content": "", "tool_calls": [call], "reasoning_content": "Look it up."},
        {"role": "tool", "content": "ok", "tool_call_id": "1"},
    ]
    with MockServer() as server:
        pr.run(write_suite(server.url, cases=[{"input": "q", "context": context}]))
    turn = server.requests[0]["messages"][1]
    assert (turn["tool_calls"], turn["reasoning_content"]) == ([call], "Look it up.")


@pytest.mark.parametrize(("dimension_count", "keyword"), [(9, "enum"), (10, "maximum")])
def test_schema_stays_within_enum_limit(dimension_count, keyword):
    rubric = {"scale": [0, 100], "dimensions": [{"id": f"d{index}"} for index in range(dimension_count)]}
    with MockServer() as server:
        assert pr.run(write_suite(server.url, cases=1, judged=True, rubric=rubric)).verdict == "pass"
    assert json.dumps(server.judge_requests[0]["response_format"]).count(f'"{keyword}"') == dimension_count


@pytest.mark.parametrize(
    ("word_count", "context_size", "is_truncated", "request_count"),
    [(5000, 4096, True, 2), (5000, 3000, True, 2), (4096, 8192, False, 2), (4000, 4096, False, 1)],
)
def test_truncated_prompt_is_an_error(word_count, context_size, is_truncated, request_count):
    def respond(body):
        text = get_user_text(body)
        return MockReply(text[-4:], usage=(min(len(text.split()), context_size), 1))

    with MockServer(respond) as server:
        (request,) = build_generator_requests(server.url)
        request.messages[0]["content"] = " ".join(["word"] * word_count)
        (response,), _ = send_requests([request])
    assert len(server.requests) == request_count
    assert response.text == (None if is_truncated else "word")
    assert (f"truncated the prompt to {context_size:,} tokens" in str(response.error)) == is_truncated


def test_streamed_tool_calls_with_one_index_stay_separate():
    calls = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    events = [{"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]} for call in calls]
    message = assemble_chat_stream([*events, "[DONE]"])["choices"][0]["message"]
    assert [call["function"] for call in message["tool_calls"]] == [call["function"] for call in calls]


def test_batch_is_refused_for_anthropic_before_any_call():
    with MockBatchServer() as server:
        suite = write_suite(server.url, judged=True, judge={"model": "j", "base_url": server.url, "api": "anthropic"})
        with pytest.raises(InputError, match="Run without --batch"):
            pr.run(suite, batch=True)
    assert not server.received


def test_responses_batch_is_not_streamed():
    def respond(body):
        assert body == {"model": "m", "input": [{"type": "message", "role": "user", "content": "q0"}], "store": False}
        output = [{"type": "message", "content": [{"type": "output_text", "text": "Fine."}]}]
        return RawResponse(200, {"status": "completed", "output": output})

    with MockBatchServer(respond) as server:
        requests = build_generator_requests(server.url, api="responses", stream=True)
        assert get_response_texts(requests, use_batch=True) == ["Fine."]
    assert [batch["endpoint"] for batch in server.batches.values()] == ["/v1/responses"]


class PendingFileServer(MockBatchServer):
    """Reports an uploaded file as pending until its second poll, as Azure does."""

    poll_count = 0

    def route_request(self, received):
        if received.path == "/v1/files/file-0":
            self.poll_count += 1
            return RawResponse(200, {"id": "file-0", "status": "processed" if self.poll_count > 1 else "pending"})
        if received.path == "/v1/batches" and self.poll_count < 2:
            return build_error_response(400, "The file is not ready.")
        response = super().route_request(received)
        return RawResponse(200, response.body | {"status": "pending"}) if received.path == "/v1/files" else response


def test_batch_waits_for_pending_file(monkeypatch):
    monkeypatch.setattr(batch_api, "compute_backoff", lambda attempt_count: 0.0)
    with PendingFileServer() as server:
        assert get_response_texts(build_generator_requests(server.url), use_batch=True) == ["You said: q0"]

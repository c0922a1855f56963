"""Parsing, retrying and aborting for the responses that real servers send."""

import json
import random
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from email.utils import formatdate

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import EndpointError
from promptreg_nb.llm.protocols.errors import parse_retry_after
from promptreg_nb.llm.transport import endpoint, retry
from tests.support.llm_requests import (
    VALID_JUDGEMENT,
    build_generator_requests,
    build_judge_requests,
    get_response_texts,
    open_client,
    respond_in_sequence,
    send_requests,
)
from tests.support.server import (
    DROP_CONNECTION,
    MockReply,
    MockServer,
    RawResponse,
    build_completion,
    build_error_response,
    build_judge_response,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import run_cli, write_suite


@pytest.fixture(autouse=True)
def _short_backoff_and_long_grace(monkeypatch):
    monkeypatch.setattr(retry, "_GRACE_S", 120)
    monkeypatch.setattr(endpoint, "_INITIAL_BACKOFF_S", 0.002)


def test_request_body_contains_only_configured_params():
    params = {"temperature": 0, "enable_thinking": False}
    with MockServer() as server:
        send_requests(build_generator_requests(server.url, params=params))
    assert server.requests == [{"model": "m", "messages": [{"role": "user", "content": "q0"}], **params}]


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("<think>use {a}</think>\n\n你好", "你好"),
        ("hmm, so\n</think>\nHello", "Hello"),
        (MockReply("<think>never done", "length"), ""),
        (MockReply("\n\nHello", message={"reasoning_content": "hmm"}), "Hello"),
        (MockReply("End with </think> here", message={"reasoning": "hmm"}), "End with </think> here"),
        ("Models write <think>this</think> first", "Models write <think>this</think> first"),
        ("The tag is `</think>`", "The tag is `</think>`"),
        ('{"evidence": "it says </think> aloud"}', '{"evidence": "it says </think> aloud"}'),
        (MockReply(None, message={"refusal": "I can't."}), "I can't."),
        (MockReply(None, "length"), ""),
        (MockReply("Hi", None, usage=None), "Hi"),
        (MockReply(message={"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]}), "Hi"),
        ("cut \ud83d", "cut \ufffd"),
        (
            RawResponse(200, b"\n\n\n" + json.dumps(build_completion({"model": "m", "messages": []}, "Hi")).encode()),
            "Hi",
        ),
    ],
    ids=range(14),
)
def test_reply_text_is_extracted_and_cached(reply, text):
    with MockServer(lambda body: reply) as server:
        assert (
            get_response_texts(build_generator_requests(server.url))
            == get_response_texts(build_generator_requests(server.url))
            == [text]
        )
    assert len(server.requests) == 1


def test_tool_calls_are_cached_with_parsed_or_raw_arguments():
    with MockServer(lambda body: MockReply(tool_calls=[("find", {"id": "007"}), ("say", "{oops")])) as server:
        send_requests(build_generator_requests(server.url))
        [response], _ = send_requests(build_generator_requests(server.url))
    assert response.is_cached
    assert response.tool_calls == (ToolCall("find", {"id": "007"}), ToolCall("say", "{oops"))


@pytest.mark.parametrize(
    "rejection",
    [
        build_error_response(400, "No.", code="content_filter"),
        build_error_response(400, "No.", code="data_inspection_failed"),
        build_error_response(400, "Invalid prompt: your prompt was flagged as potentially violating our usage policy."),
        build_error_response(403, 'This model requires moderation. Your input was flagged for "violence".'),
    ],
)
def test_filtered_prompt_is_empty_reply_for_generator_and_error_for_judge(rejection):
    with MockServer(lambda body: rejection) as server:
        [reply, judgement], _ = send_requests(build_generator_requests(server.url) + build_judge_requests(server.url))
    assert (reply.text, reply.finish_reason, reply.error) == ("", "content_filter", None)
    assert judgement.error == f"HTTP {rejection.status}: {rejection.body['error']['message']}"
    assert (judgement.parsed, len(server.requests)) == (None, 2)


@pytest.mark.parametrize(
    "failure",
    [
        lambda body: build_error_response(403, "This key was flagged as leaked."),
        lambda body: build_error_response(400, "Your account is flagged for review."),
        lambda body: build_error_response(408, "The content_filter timed out."),
        lambda body: RawResponse(200, {"choices": [], "prompt_filter_results": [{"content_filter_results": {}}]}),
        lambda body: RawResponse(422, {"detail": [{"msg": "Roles must alternate", "input": body}]}),
    ],
    ids=range(5),
)
def test_error_resembling_content_filter_is_not_cached(failure):
    with MockServer(failure) as server, open_client() as client:
        requests = [
            replace(*build_generator_requests(server.url), messages=[{"role": "user", "content": "不要输出敏感内容"}])
        ]
        with suppress(EndpointError):
            client.send_requests(requests, "Sending")
        server.respond = lambda body: "recovered"
        assert client.send_requests(requests, "Sending")[0].text == "recovered"


@pytest.mark.parametrize(
    "failure",
    [
        DROP_CONNECTION,
        build_error_response(500),
        build_error_response(408),
        build_error_response(503),
        RawResponse(502, b"<html>Bad gateway</html>"),
        RawResponse(200, b""),
        RawResponse(200, b'{"choices": [{"mess'),
        RawResponse(200, {"choices": []}),
        RawResponse(200, {"error": {"code": 502, "message": "Upstream failed"}}),
        RawResponse(200, {"error": {"code": 429, "message": "Slow down"}}),
        MockReply("The credit balance is", "insufficient_system_resource"),
        build_error_response(
            429, "Allocated quota exceeded, please increase your quota limit.", code="insufficient_quota"
        ),
    ],
)
def test_transient_error_is_retried(failure):
    with MockServer(respond_in_sequence(failure, "fine")) as server:
        [response], client = send_requests(build_generator_requests(server.url))
    assert (response.text, client.usage.generator.calls, client.usage.generator.retries) == ("fine", 1, 1)


@pytest.mark.parametrize(
    ("failure", "expected_message"),
    [
        (
            build_error_response(401, "Incorrect API key"),
            "requires an API key, and none was sent.*generator.api_key_env",
        ),
        (build_error_response(404, "Nope", code="model_not_found"), 'does not serve the model "m"'),
        (build_error_response(503, "No channel", code="model_not_found"), 'does not serve the model "m"'),
        (build_error_response(400, "Model Not Exist"), 'does not serve the model "m"'),
        (RawResponse(404, b"404 page not found"), "usually ends in /v1"),
        (
            build_error_response(429, "You exceeded your current quota", code="insufficient_quota"),
            "quota or credit .* is spent",
        ),
        (build_error_response(402, "Insufficient Balance"), "is spent"),
        (build_error_response(400, "Access denied", code="Arrearage"), "is spent"),
        (RawResponse(200, {"error": {"code": 402, "message": "Buy more"}}), "is spent"),
        (
            build_error_response(400, "Use 'max_completion_tokens' instead.", param="max_tokens"),
            "Rename it to max_completion_tokens",
        ),
        (
            build_error_response(400, "Only 1 is supported.", param="temperature"),
            '"temperature".*remove it in generator.params',
        ),
        (RawResponse(400, [{"error": {"code": 400, "message": 'Unknown name "seed": Cannot find field.'}}]), '"seed"'),
        (RawResponse(422, {"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs"}]}), 'parameter "seed"'),
        (build_error_response(400, "parameter.enable_thinking must be set to false"), "Set enable_thinking: false"),
        (build_error_response(429, "Daily limit", headers={"Retry-After": "3600"}), "wait of 3,600 s"),
    ],
)
def test_fatal_error_aborts_run_and_keeps_paid_responses(failure, expected_message):
    with MockServer(respond_in_sequence("paid", "paid", failure)) as server, open_client(concurrency=2) as client:
        requests = build_generator_requests(server.url, 200, params={"temperature": 0, "max_tokens": 9, "seed": 1})
        with pytest.raises(EndpointError, match=expected_message):
            client.send_requests(requests, "Sending")
        assert len(list(filter(None, client.get_cached_responses(requests)))) == 2
    assert len(server.requests) <= 4


def test_in_flight_response_is_cached_when_quota_is_exhausted():
    def respond(body):
        return MockReply("paid", delay=0.2) if get_user_text(body) == "q0" else build_error_response(402)

    with MockServer(respond) as server, open_client() as client:
        with pytest.raises(EndpointError):
            client.send_requests(build_generator_requests(server.url, 2), "Sending")
        assert client.get_cached_responses(build_generator_requests(server.url))[0].text == "paid"


def test_in_flight_response_at_another_endpoint_is_cached_on_abort():
    received = threading.Event()
    with (
        MockServer(lambda body: received.set() or MockReply("paid", delay=0.2)) as server,
        MockServer(lambda body: received.wait(120) and build_error_response(402)) as out_of_credit_server,
        open_client(concurrency=1) as client,
    ):
        with pytest.raises(EndpointError, match="is spent"):
            client.send_requests(
                build_generator_requests(server.url, 1000) + build_generator_requests(out_of_credit_server.url),
                "Sending",
            )
        assert (
            len(list(filter(None, client.get_cached_responses(build_generator_requests(server.url, 1000)))))
            == len(server.requests)
            < 1000
        )


def test_unreachable_endpoint_aborts_run():
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(EndpointError, match="can't be reached"):
            send_requests(build_generator_requests(f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}/v1", 50))


def test_url_serving_html_aborts_run():
    with (
        MockServer(lambda body: RawResponse(200, b"<!doctype html>")) as server,
        pytest.raises(EndpointError, match="web page"),
    ):
        send_requests(build_generator_requests(server.url))


def test_context_length_error_fails_one_call_even_if_it_names_a_parameter():
    too_long = build_error_response(400, "max_tokens is too large: the maximum context length is 8")
    with MockServer(lambda body: too_long if get_user_text(body) == "q0" else "fine") as server:
        responses, _ = send_requests(build_generator_requests(server.url, 2, params={"max_tokens": 5}))
    assert "context length" in responses[0].error
    assert (responses[1].text, len(server.requests)) == ("fine", 2)


def test_retries_are_bounded_and_errors_are_not_cached():
    with MockServer(lambda body: build_error_response(500, "Broken")) as server:
        [response], _ = send_requests(build_generator_requests(server.url))
        assert (response.error, len(server.requests)) == ("failed after 6 attempts: HTTP 500: Broken", 6)
        server.respond = lambda body: "recovered"
        assert get_response_texts(build_generator_requests(server.url)) == ["recovered"]


def test_remaining_calls_are_skipped_after_consecutive_failures():
    with MockServer(lambda body: build_error_response(400, "No")) as server:
        responses, client = send_requests(build_generator_requests(server.url, 1000), concurrency=4)
    assert all("HTTP 400: No" in response.error for response in responses)
    assert len(server.requests) < 110
    assert "in a row" in client.notes[0]


def test_unresponsive_call_times_out():
    released = threading.Event()
    with MockServer(lambda body: released.wait(120) and "late") as server:
        [response], _ = send_requests(build_generator_requests(server.url, timeout=0.2))
        released.set()
    assert "timed out after 0.2 s" in response.error
    assert "generator.timeout" in response.error


def test_rate_limited_call_waits_for_retry_after():
    received_at = []

    def respond(body):
        received_at.append(time.monotonic())
        return "fine" if received_at[1:] else build_error_response(429, headers={"Retry-After": "0.3"})

    with MockServer(respond) as server:
        assert get_response_texts(build_generator_requests(server.url)) == ["fine"]
    assert received_at[1] - received_at[0] >= 0.3


def test_parse_retry_after_reads_every_format():
    assert parse_retry_after({"retry-after-ms": "250", "retry-after": "1"}, "") == 0.25
    assert 50 < parse_retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}, "") <= 100
    assert parse_retry_after({"retry-after": "soon"}, "Please try again in 20ms.") == 0.02
    assert parse_retry_after({}, "") is None


def get_response_format(body):
    return body.get("response_format", {}).get("type", "text")


@pytest.mark.parametrize(
    "failure",
    [build_error_response(400, "response_format is unavailable"), build_error_response(400, "Bad"), "Prose."],
)
@pytest.mark.parametrize("supported_format", ["json_object", "text"])
def test_unsupported_response_format_is_downgraded_for_later_calls(failure, supported_format):
    with MockServer(
        lambda body: VALID_JUDGEMENT if get_response_format(body) == supported_format else failure
    ) as server:
        with open_client() as client:
            client.send_requests(build_judge_requests(server.url), "Sending")
            server.requests.clear()
            assert all(
                response.parsed for response in client.send_requests(build_judge_requests(server.url, 5), "Sending")
            )
        assert "JSON Schema" in client.notes[0]
        assert all(response.is_cached for response in send_requests(build_judge_requests(server.url, 5))[0])
    assert list(map(get_response_format, server.requests)) == [supported_format] * 4


def test_single_invalid_response_is_billed_and_causes_no_downgrade():
    with MockServer(respond_in_sequence("", VALID_JUDGEMENT)) as server:
        [response], client = send_requests(build_judge_requests(server.url))
    assert (response.parsed, client.usage.judge.calls, client.notes) == (True, 2, [])
    assert list(map(get_response_format, server.requests)) == ["json_schema"] * 2


def test_rejected_logprobs_are_disabled():
    with MockServer(
        lambda body: (
            build_error_response(403, "Not allowed to request logprobs") if "logprobs" in body else VALID_JUDGEMENT
        )
    ) as server:
        [response], client = send_requests(build_judge_requests(server.url, logprobs=True))
    assert (response.parsed, get_response_format(server.requests[-1])) == (True, "json_schema")
    assert "no logprobs" in client.notes[0]


def test_all_replies_are_graded_when_ten_percent_of_calls_fail():
    attempt_counts, failure_flags = Counter(), []

    def respond(body):
        failures = [build_error_response(500), DROP_CONNECTION]
        if get_system_text(body).startswith("Be "):
            valid_reply = call_key = f"{get_system_text(body)} {get_user_text(body)}"
        else:
            valid_reply, call_key = (
                build_judge_response(body) if is_judge_request(body) else "Prose.",
                get_user_text(body),
            )
            failures += ["", MockReply(json.dumps(valid_reply)[:30], "length"), "Looks good to me!"]
        # Each attempt has its own seed, so that the arrival order does not matter.
        attempt_counts[call_key] += 1
        rng = random.Random(f"{call_key} {attempt_counts[call_key]}")
        failure_flags.append(should_fail := rng.random() < 0.1)
        return rng.choice(failures) if should_fail else valid_reply

    with MockServer(respond) as server:
        run = pr.run(write_suite(server.url, cases=200, judged=True), concurrency=16)
    assert sum(failure_flags) > 60
    assert (list(run.replies.state), run.verdict) == (["passed"] * 400, "pass")


def test_invalid_judge_responses_exit_3_and_are_retried_next_run():
    with MockServer(lambda body: "garbage") as server:
        suite = write_suite(server.url, judged=True)
        assert run_cli("run", suite).returncode == 3
        assert sum(body["model"] == "judge" for body in server.requests) == 3 * 4
        server.respond = build_judge_response
        assert pr.run(suite).verdict == "pass"

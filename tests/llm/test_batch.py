"""`--batch`, against a mock server that implements OpenAI's documented Batch API."""

import threading

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import EndpointError
from promptreg_nb.llm.transport import batch as batch_module
from tests.support.batch_server import MockBatchServer
from tests.support.cli_process import start_cli_process
from tests.support.llm_requests import (
    PRICE,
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
    build_error_response,
    echo_and_approve,
    get_system_text,
)
from tests.support.suites import write_suite


def list_echo_replies(count):
    return [f"You said: q{index}" for index in range(count)]


def test_batch_costs_half_and_shares_cache_with_live_calls():
    with MockBatchServer(lambda body: MockReply("一\u2028二", usage=(1, 10))) as server:
        responses, client = send_requests(build_generator_requests(server.url, 3, price=PRICE), use_batch=True)
        assert get_response_texts(build_generator_requests(server.url, 3)) == ["一\u2028二"] * 3
    assert (server.batch_sizes, server.requests, client.usage.generator.cost) == ([3], [], 15)
    assert responses[0].latency_s is None


@pytest.mark.parametrize(("limit", "value"), [("MAX_BATCH_ROWS", 2), ("MAX_BATCH_BYTES", 400)])
def test_batch_files_are_split_by_limits_and_by_model(limit, value, monkeypatch):
    monkeypatch.setattr(batch_module, limit, value)
    with MockBatchServer() as server:
        assert get_response_texts(
            build_generator_requests(server.url, 5) + build_generator_requests(server.url, model="n"), use_batch=True
        ) == list_echo_replies(5) + list_echo_replies(1)
    assert sorted(server.batch_sizes) == [1, 1, 2, 2]


def test_failed_invalid_and_expired_rows_are_retried():
    with MockBatchServer(respond_in_sequence(build_error_response(500), "garbage", VALID_JUDGEMENT)) as server:
        server.responses_before_expiry = 4
        responses, _ = send_requests(build_judge_requests(server.url, 5), use_batch=True)
    assert ([response.parsed for response in responses], server.batch_sizes) == ([True] * 5, [5, 3])


def test_row_fails_after_max_attempts():
    with MockBatchServer(lambda body: build_error_response(500, "Broken")) as server:
        [response], _ = send_requests(build_generator_requests(server.url), use_batch=True)
    assert (response.error, len(server.batch_sizes)) == ("no valid response in 4 batches: HTTP 500: Broken", 4)


def test_batch_size_halves_until_within_queue_limit():
    with MockBatchServer() as server:
        server.queue_limit = 3
        assert get_response_texts(build_generator_requests(server.url, 8), use_batch=True) == list_echo_replies(8)
    assert server.batch_sizes == [8, 4, 2, 2, 2, 2]


def test_batch_is_not_duplicated_when_create_response_is_lost():
    with MockBatchServer() as server:
        server.on_start = lambda: DROP_CONNECTION
        assert get_response_texts(build_generator_requests(server.url, 2), use_batch=True) == list_echo_replies(2)
    assert server.batch_sizes == [2]


def interrupt_batch_run(server, count, response=None):
    server.is_stalled = True
    with open_client() as client, pytest.raises(KeyboardInterrupt):
        server.on_start = lambda: client.request_stop() or response
        client.send_requests(build_generator_requests(server.url, count), "Sending", use_batch=True)
    server.on_start, server.is_stalled = lambda: None, False


@pytest.mark.parametrize("response", [None, DROP_CONNECTION])
def test_interrupted_batch_is_resumed_across_several_runs(response):
    with MockBatchServer() as server:
        interrupt_batch_run(server, 4, response)
        assert get_response_texts(build_generator_requests(server.url, 2), use_batch=True) == list_echo_replies(2)
        assert get_response_texts(build_generator_requests(server.url, 5), use_batch=True) == list_echo_replies(5)
    assert server.batch_sizes == [4, 1]


def test_batch_is_resumed_after_cli_is_killed():
    started = threading.Event()
    with MockBatchServer() as server:
        server.on_start, server.is_stalled = started.set, True
        suite = write_suite(server.url)
        with start_cli_process("run", suite, "--batch"):
            assert started.wait(120)
        server.is_stalled = False
        assert pr.run(suite, batch=True).verdict == "pass"
    assert (server.batch_sizes, server.requests) == ([6], [])


def test_live_run_collects_finished_batch():
    with MockBatchServer() as server:
        interrupt_batch_run(server, 2)
        server.finish_batch(*server.batches.values())
        assert get_response_texts(build_generator_requests(server.url, 3)) == list_echo_replies(3)
    assert len(server.requests) == 1


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("outcome", ["failed", "cancelled", "quota"])
def test_previous_failed_batch_does_not_abort_run(outcome, batch):
    with MockBatchServer(lambda body: build_error_response(429, code="insufficient_quota")) as server:
        interrupt_batch_run(server, 2)
        [previous_batch] = server.batches.values()
        server.finish_batch(previous_batch) if outcome == "quota" else previous_batch.update(status=outcome)
        server.respond = echo_and_approve
        assert get_response_texts(build_generator_requests(server.url, 2), use_batch=batch) == list_echo_replies(2)


def test_batch_unknown_to_server_is_resubmitted():
    with MockBatchServer() as server:
        interrupt_batch_run(server, 2)
        server.batches.clear()
        assert get_response_texts(build_generator_requests(server.url, 2), use_batch=True) == list_echo_replies(2)


def test_max_cost_applies_to_batches():
    with MockBatchServer(lambda body: MockReply("fine", usage=(1, 10))) as server:
        responses, client = send_requests(
            build_generator_requests(server.url, 9, price=PRICE, params={"max_tokens": 10}), use_batch=True, max_cost=22
        )
    assert (client.usage.generator.cost, sum(bool(response.error) for response in responses)) == (20, 5)


def test_batch_waits_for_budget_reserved_by_another_model():
    with MockBatchServer(lambda body: MockReply("fine", usage=(1, 2))) as server:
        requests_by_model = [
            build_generator_requests(server.url, 4, model=name, price=PRICE, params={"max_tokens": 10}) for name in "ab"
        ]
        assert (
            get_response_texts(requests_by_model[0] + requests_by_model[1], use_batch=True, max_cost=20) == ["fine"] * 8
        )


def test_first_batch_of_long_replies_stays_within_max_cost():
    with MockBatchServer(lambda body: MockReply("Thought hard", usage=(1, 3000))) as server:
        _, client = send_requests(
            build_generator_requests(server.url, 50, price=PRICE, params={"max_tokens": 4096}),
            use_batch=True,
            max_cost=20_000,
        )
    assert 15_000 <= client.usage.generator.cost <= 20_000


def test_rejected_parameter_aborts_batch_run():
    rejection = build_error_response(400, "Unsupported", param="seed")
    with MockBatchServer(lambda body: rejection) as server, pytest.raises(EndpointError, match='parameter "seed"'):
        send_requests(build_generator_requests(server.url, params={"seed": 1}), use_batch=True)


def test_endpoint_without_batch_api_raises_endpoint_error():
    with MockServer() as server, pytest.raises(EndpointError, match="has no Batch API"):
        send_requests(build_generator_requests(server.url), use_batch=True)


def test_initial_samples_are_batched_and_confirmation_is_live():
    def respond(body):
        return echo_and_approve(body) if body["model"] == "judge" else get_system_text(body)

    with MockBatchServer(respond) as server:
        run = pr.run(write_suite(server.url, judged=True, checks=[{"contains": "old"}]), batch=True)
    assert (run.verdict, server.batch_sizes) == ("fail", [6, 6])
    assert server.requests

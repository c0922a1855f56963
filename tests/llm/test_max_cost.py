"""--max-cost is a hard cap on what the provider bills."""

import random
import threading
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import promptreg_nb as pr
from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.utils.progress import NullProgress
from tests.support.batch_server import MockBatchServer
from tests.support.server import (
    DROP_CONNECTION,
    MockReply,
    MockServer,
    RawResponse,
    build_completion,
    build_error_response,
    build_judge_response,
    get_all_text,
    is_judge_request,
)
from tests.support.suites import write_suite

TOKEN_LIMIT = 1000
# A reply at the token limit costs one cent.
PRICE = {"input": 1, "output": 10}
BILLED_FAILURES = ("timeout", "drop", "bad gateway", "interrupted", "filtered", "no usage", "zero usage", "invalid")


def write_priced_suite(url, *, judged=False, cases=8, **overrides):
    model = {"base_url": url, "price": PRICE, "params": {"max_tokens": TOKEN_LIMIT}, "timeout": 0.5} | overrides
    judge = {"model": "judge"} | model if judged else None
    return write_suite(url, cases=cases, judged=judged, generator={"model": "gen"} | model, judge=judge)


class BillingServer(MockBatchServer):
    """Honours the token limit, and bills every attempt that it starts, even if no response reaches the client."""

    def __init__(self, failures, seed=0):
        super().__init__(self._bill_and_respond)
        self.charges, self.is_batch = [], False
        self._failures, self._rng = failures, random.Random(seed)

    def finish_batch(self, batch):
        self.is_batch = True
        super().finish_batch(batch)
        self.is_batch = False

    def _bill_and_respond(self, body):
        failure = self._rng.choice(self._failures)
        if failure == "throttled":
            return build_error_response(429, headers={"retry-after-ms": "1"})
        # The worst tokenizer needs one token for each byte.
        usage = (len(get_all_text(body).encode()), self._rng.choice([5, TOKEN_LIMIT, TOKEN_LIMIT, TOKEN_LIMIT]))
        cost = (usage[0] * PRICE["input"] + usage[1] * PRICE["output"]) / 1e6
        self.charges.append(cost / 2 if self.is_batch else cost)
        text = build_judge_response(body) if is_judge_request(body) else get_all_text(body)
        return {
            "timeout": build_error_response(504) if self.is_batch else MockReply(text, usage=usage, delay=0.7),
            "drop": build_error_response(500) if self.is_batch else DROP_CONNECTION,
            "bad gateway": build_error_response(502),
            "interrupted": MockReply("Half a", finish_reason="error", usage=None),
            "filtered": build_error_response(400, "Output data may be inappropriate", code="data_inspection_failed"),
            "no usage": MockReply(text, usage=None),
            "zero usage": MockReply(text, usage=(0, 0)),
            "invalid": MockReply("not JSON", usage=usage),
        }.get(failure, MockReply(text, usage=usage))


@settings(max_examples=20)
@given(
    failures=st.lists(st.sampled_from([*BILLED_FAILURES, "throttled"]), min_size=1, max_size=4),
    max_cost=st.floats(0.011, 0.15),
    batch=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_spending_never_exceeds_max_cost_under_any_mix_of_failures(tmp_path_factory, failures, max_cost, batch, seed):
    directory = tmp_path_factory.mktemp("run")
    with (
        pytest.MonkeyPatch.context() as patch,
        BillingServer(["none", *failures], seed) as server,
        suppress(EndpointError),
    ):
        patch.chdir(directory)
        pr.run(
            write_priced_suite(server.url, judged=True, cases=3),
            max_cost=max_cost,
            batch=batch,
            progress=NullProgress(),
        )
    assert 0 < sum(server.charges) <= max_cost


@pytest.mark.parametrize("failure", ["timeout", "drop", "interrupted"])
def test_reported_cost_covers_attempts_that_returned_no_usage(failure):
    with BillingServer([failure]) as server:
        run = pr.run(write_priced_suite(server.url), max_cost=0.025, progress=NullProgress())
    assert sum(server.charges) <= run.report.usage.generator.cost <= 0.025
    assert run.verdict == "inconclusive"


def test_rejected_attempts_use_no_budget():
    with BillingServer(["throttled", "none"]) as server:
        run = pr.run(write_priced_suite(server.url, cases=2, timeout=30), max_cost=0.042, progress=NullProgress())
    assert run.verdict == "pass"
    assert run.report.usage.generator.cost == pytest.approx(sum(server.charges))


def test_attempts_cancelled_by_an_interrupt_count_when_the_job_continues():
    released = threading.Event()

    def respond(body):
        job.prepared.context.client.request_stop()
        released.wait(30)
        return "late"

    with MockServer(respond) as server:
        suite = write_priced_suite(server.url, timeout=60)
        with pr.Job(suite, max_cost=0.025, progress=NullProgress()) as job:
            for _ in range(5):
                with suppress(KeyboardInterrupt):
                    pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load())
        released.set()
    assert len(server.requests) == 2


@pytest.mark.parametrize("params", [{}, {"max_tokens": -1}, {"max_tokens": None}])
def test_unknown_maximum_output_is_rejected_before_any_call(params):
    with MockServer() as server:
        judge = {"model": "judge", "base_url": server.url, "price": PRICE, "params": params}
        generator = judge | {"params": {"max_tokens": 10}}
        suite = write_suite(server.url, judged=True, generator=generator, judge=judge)
        with pytest.raises(InputError, match=r"needs a token limit.*max_completion_tokens.*judge\.params"):
            pr.run(suite, max_cost=2, progress=NullProgress())
    assert server.requests == []


def test_without_a_token_limit_the_models_maximum_output_is_reserved():
    lengths = iter([5, *[128_000] * 100])
    with MockServer(lambda body: MockReply("fine", usage=(10, next(lengths)), delay=0.05)) as server:
        suite = write_suite(server.url, cases=30, generator={"model": "gpt-6-luna", "base_url": server.url})
        run = pr.run(suite, max_cost=1, progress=NullProgress())
    assert 0.064 < run.report.usage.generator.cost <= 1
    assert "Set max_completion_tokens" in " ".join(run.report.notes)


@pytest.mark.parametrize(
    ("fields", "details", "expected_cost"),
    [({"service_tier": "priority"}, {}, 0.004), ({}, {"cache_write_tokens": 1000}, 0.0025)],
)
def test_cost_includes_service_tier_and_cache_writes(fields, details, expected_cost):
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": details}
    with MockServer(
        lambda body: RawResponse(200, build_completion(body, "fine") | {"usage": usage} | fields)
    ) as server:
        suite = write_suite(server.url, cases=1, generator={"model": "gpt-6.1-sol", "base_url": server.url})
        assert pr.run(suite, progress=NullProgress()).report.usage.generator.cost == pytest.approx(2 * expected_cost)

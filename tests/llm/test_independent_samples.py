"""Repeats, confirming samples and judge votes are independent, under a fixed seed and behind a caching gateway."""

import itertools
import json
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.llm.cache.keys import build_calls
from promptreg_nb.llm.types import ModelRequest
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.progress import NullProgress
from tests.support.server import (
    MockServer,
    RawResponse,
    build_error_response,
    build_judge_response,
    echo_and_approve,
    get_all_text,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import build_numbered_cases, write_suite

CASES = build_numbered_cases(2, must_include=["refund"])
# A failed judgement of a critical case is put to further votes.
CRITICAL_CASES = build_numbered_cases(1, critical=True)


def run_suite(server, *, params=None, options=None, **settings):
    generator = {"model": "gen", "base_url": server.url, "params": params or {}}
    suite = write_suite(server.url, **{"cases": CASES, "generator": generator} | settings)
    return pr.run(suite, progress=NullProgress(), **options or {})


def is_new_side_of_first_case(body):
    return "new" in get_system_text(body) and get_user_text(body) == "question 0"


def create_flaky_model():
    """Return a model whose only failure is its first reply on the new side of the first case."""
    counter = itertools.count()
    return lambda body: "no" if is_new_side_of_first_case(body) and next(counter) == 0 else "a refund"


def fail_under_seed_7(body):
    return "no" if is_new_side_of_first_case(body) and body["seed"] == 7 else "a refund"


class CachingGateway(MockServer):
    """Replays a response for the same `key_fields` (default: the whole body), unless `is_bypass(body)`."""

    def __init__(
        self, respond, *, key_fields=None, hit_headers=None, new_id_on_hit=False, is_bypass=lambda body: False
    ):
        super().__init__(respond)
        self._key_fields, self._hit_headers = key_fields, hit_headers or {}
        self._new_id_on_hit, self._is_bypass = new_id_on_hit, is_bypass
        self._cache, self._hit_ids = {}, itertools.count()

    def build_chat_response(self, body):
        key = json.dumps([body.get(name) for name in self._key_fields or sorted(body)])
        if key not in self._cache or self._is_bypass(body):
            response = self._cache[key] = super().build_chat_response(body)
            return response
        new_id = {"id": f"hit-{next(self._hit_ids)}"} if self._new_id_on_hit else {}
        return RawResponse(200, self._cache[key].body | new_id, self._hit_headers)


def test_each_confirming_sample_has_its_own_seed():
    with MockServer(fail_under_seed_7) as server:
        run = run_suite(server, params={"seed": 7})
        seeds = [body["seed"] for body in server.requests if is_new_side_of_first_case(body)]
        request_count = len(server.requests)
        run_suite(server, params={"seed": 7})
    assert run.verdict == "pass"
    assert seeds[0] == 7
    assert len(set(seeds)) == len(seeds) > 2
    assert len(server.requests) == request_count


def test_repeats_have_distinct_seeds_that_a_fresh_run_reproduces():
    with MockServer(lambda body: "a refund") as server:
        run_suite(server, params={"random_seed": 7}, repeats=3)
        seeds = {body["random_seed"] for body in server.requests}
        server.requests.clear()
        run_suite(server, params={"random_seed": 7}, repeats=3, options={"fresh": True})
    assert (len(seeds), 7 in seeds) == (3, True)
    assert {body["random_seed"] for body in server.requests} == seeds


def test_confirming_samples_cached_under_one_seed_are_not_reused():
    with MockServer(fail_under_seed_7) as server:
        run_suite(server, params={"seed": 7}, gate={"confirm": 0})
        # Add what version 0.1 stored: the first reply again, under the key of each confirming sample.
        with closing(sqlite3.connect("outputs/store.sqlite")) as database, database:
            for _, _, *row in database.execute("SELECT * FROM calls").fetchall():
                request = json.loads(row[1])
                for index in range(30):
                    key = compute_digest([request["frame"], request["messages"], f"confirm/{index}"])[:32]
                    database.execute("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (key, *row))
        assert run_suite(server, params={"seed": 7}).verdict == "pass"


def test_judge_votes_and_retries_have_their_own_seeds():
    def respond(body):
        if not is_judge_request(body):
            return get_all_text(body)
        if "Be old" in get_all_text(body):
            return "not JSON" if body["seed"] == 7 else build_judge_response(body)
        return build_judge_response(body, score=1 if body["seed"] == 7 else None)

    with MockServer(respond) as server:
        judge = {"model": "judge", "base_url": server.url, "params": {"seed": 7}}
        run = run_suite(server, cases=CRITICAL_CASES, judged=True, judge=judge, gate={"confirm": 0})
    seeds = defaultdict(list)
    for body in server.judge_requests:
        seeds["Be old" in get_all_text(body)].append(body["seed"])
    assert (len(set(seeds[True])), len(set(seeds[False])), run.verdict) == (2, 3, "pass")


@pytest.mark.parametrize(
    "gateway_options",
    [
        {},
        {"hit_headers": {"X-OpenRouter-Cache-Status": "HIT"}, "new_id_on_hit": True},
        {
            "key_fields": ["messages"],
            "hit_headers": {"x-litellm-cache-key": "abc"},
            "is_bypass": lambda body: body.get("cache") == {"no-cache": True},
        },
    ],
    ids=["repeated id", "cache header", "LiteLLM"],
)
def test_confirming_bypasses_a_gateway_cache(gateway_options):
    with CachingGateway(create_flaky_model(), **gateway_options) as gateway:
        assert run_suite(gateway).verdict == "pass"
    assert all(body.keys() == {"model", "messages"} for body in gateway.requests[:4])


@pytest.mark.parametrize("rejects_unknown_params", [False, True])
def test_cache_that_cannot_be_bypassed_gives_no_verdict(rejects_unknown_params):
    class StrictGateway(CachingGateway):
        def build_chat_response(self, body):
            is_rejected = rejects_unknown_params and body.keys() - {"model", "messages"}
            return (
                build_error_response(400, "Unrecognized request argument")
                if is_rejected
                else super().build_chat_response(body)
            )

    with StrictGateway(create_flaky_model(), key_fields=["messages"]) as gateway:
        run = run_suite(gateway)
    assert run.verdict == "inconclusive"
    assert "replays cached responses" in " ".join(run.report.notes)


def test_old_prompts_response_is_not_accepted_for_new_prompt():
    """A semantic cache ignores a small edit to the system prompt."""
    with CachingGateway(
        lambda body: "no" if "new" in get_system_text(body) else "a refund", key_fields=["model"]
    ) as gateway:
        assert run_suite(gateway, options={"concurrency": 1}).verdict == "inconclusive"


def test_fresh_run_detects_responses_that_an_earlier_run_received():
    with CachingGateway(lambda body: "a refund") as gateway:
        run_suite(gateway)
        gateway.respond = lambda body: "no" if "new" in get_system_text(body) else "a refund"
        assert run_suite(gateway, options={"fresh": True}).verdict == "fail"


def test_judge_votes_bypass_a_gateway_cache():
    counter = itertools.count()

    def respond(body):
        if not is_judge_request(body):
            return get_all_text(body)
        return build_judge_response(body, score=1 if "Be new" in get_all_text(body) and next(counter) == 0 else None)

    with CachingGateway(respond) as gateway:
        assert run_suite(gateway, cases=CRITICAL_CASES, judged=True, gate={"confirm": 0}).verdict == "pass"


@pytest.mark.parametrize(
    "response_ids", [["chatcmpl-1"], [f"chatcmpl-{index * index % 997}" for index in (1, 2, 1, *range(3, 400))]]
)
def test_ids_that_are_constant_or_repeat_by_chance_cause_no_error(response_ids):
    ids = itertools.cycle(response_ids)

    class ShortIdServer(MockServer):
        def build_chat_response(self, body):
            return RawResponse(200, super().build_chat_response(body).body | {"id": next(ids)})

    with ShortIdServer(lambda body: echo_and_approve(body) if is_judge_request(body) else "a refund") as server:
        run = run_suite(server, repeats=4, options={"concurrency": 1})
    assert (run.verdict, run.report.usage.generator.retries <= 1) == ("pass", True)


@pytest.mark.parametrize(
    ("model", "temperature", "expected_key_count"),
    [("local:owner/model", 0, 2), ("local:owner/model", 0.5, 5), ("local:owner/model", None, 5), ("hosted", 0, 5)],
)
def test_only_embedded_model_at_temperature_zero_shares_samples_of_a_series(model, temperature, expected_key_count):
    settings = ModelSettings(model=model, params={"temperature": temperature})
    messages, series = [{"role": "user", "content": "q"}], "20270101-120000-000abcd/"
    sample_keys = ("0", "confirm1", "0/vote1", f"{series}0", f"{series}1")
    calls = build_calls([ModelRequest(settings, messages, "judge", key) for key in sample_keys])
    assert len({call.key for call in calls}) == expected_key_count

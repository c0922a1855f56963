"""Cache keys, store durability, and refreshing of responses after a model update."""

import itertools
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from promptreg_nb.llm.cache import store as store_module
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.llm.types import ModelResponse
from tests.support.llm_requests import (
    STORE_PATH,
    build_generator_requests,
    build_judge_requests,
    open_client,
    send_requests,
)
from tests.support.server import MockReply, MockServer
from tests.support.suites import write_suite


def read_responses(*keys):
    with closing(ResponseStore(STORE_PATH)) as store:
        return store.get_latest_responses(keys)


def write_responses(*keys):
    with closing(ResponseStore(STORE_PATH)) as store:
        for key in keys:
            store.add_response(key, ModelResponse(text=key))


def execute_sql(statement):
    with closing(sqlite3.connect(STORE_PATH, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def test_cache_key_depends_on_exactly_the_inputs_that_affect_output():
    with MockServer() as server:
        [first] = build_generator_requests(server.url)
        system = [{"role": "system", "content": text} for text in "ab"]
        different = [
            replace(first, sample_key="1"),
            replace(first, schema={"properties": {"a": {}, "b": {}}}),
            replace(first, schema={"properties": {"b": {}, "a": {}}}),
            replace(first, logprobs=True),
            *(replace(first, messages=[message, *first.messages]) for message in system),
            replace(first, messages=[first.messages[0] | {"tool_calls": [{"id": "1"}]}]),
            *build_generator_requests(server.url, model="other"),
            *build_generator_requests(server.url, params={"temperature": 0}),
            *build_generator_requests(server.url + "beta"),
        ]
        same = build_generator_requests(server.url + "/", timeout=9, price={"input": 1, "output": 1})
        send_requests([first, first, *different, *same])
    assert len(server.requests) == 1 + len(different)


def test_response_is_stored_with_request_model_usage_and_latency():
    with MockServer(lambda body: MockReply("好", model="m-2026", usage=(7, 2))) as server:
        send_requests(build_generator_requests(server.url, params={"seed": 4}))
    [(request, *metrics, latency)] = execute_sql(
        "SELECT request, model, input_tokens, output_tokens, latency_s FROM calls"
    )
    assert (metrics, '"q0"' in request, latency > 0) == (["m-2026", 7, 2], True, True)
    assert '"seed":4' in execute_sql("SELECT value FROM facts WHERE kind = 'frame'")[0][0]


def test_cache_lookup_does_not_create_store():
    with open_client() as client:
        assert client.get_cached_responses(build_judge_requests("http://127.0.0.1/v1")) == [None]
    assert not STORE_PATH.exists()


def test_concurrent_runs_create_and_share_one_store():
    keys = [[f"{run}-{n}" for n in range(30)] for run in range(6)]
    with ThreadPoolExecutor(6) as runs:
        list(runs.map(lambda run_keys: write_responses(*run_keys), keys))
    assert len(read_responses(*itertools.chain(*keys))) == 180


def overwrite_all():
    STORE_PATH.write_bytes(b"not a database" * 100)


def overwrite_pages():
    content = STORE_PATH.read_bytes()
    STORE_PATH.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


@pytest.mark.parametrize(
    ("corrupt_store", "message"),
    [
        (overwrite_all, "is damaged"),
        (overwrite_pages, "is damaged"),
        (lambda: STORE_PATH.write_bytes(STORE_PATH.read_bytes()[:5000]), "is damaged"),
        (lambda: execute_sql("UPDATE calls SET answer = '{'"), "is damaged"),
        (lambda: execute_sql("PRAGMA user_version = 99"), "has format 99.*Upgrade"),
        (lambda: execute_sql("PRAGMA application_id = 0"), "another program's database"),
    ],
)
def test_unreadable_store_raises_input_error_and_is_unmodified(corrupt_store, message):
    write_responses("a")
    corrupt_store()
    before = STORE_PATH.read_bytes()
    with pytest.raises(InputError, match=f"store.sqlite.*{message}"):
        read_responses("a")
    assert STORE_PATH.read_bytes() == before


def test_unwritable_store_is_detected_before_any_call():
    Path("taken").touch()
    with MockServer() as server, pytest.raises(InputError, match="can't be used"):
        pr.run(write_suite(server.url), store="taken/store.sqlite")
    assert server.requests == []


def test_migration_preserves_responses(monkeypatch):
    write_responses("a")
    monkeypatch.setattr(store_module, "MIGRATIONS", (*store_module.MIGRATIONS, ("CREATE TABLE later (x)",)))
    assert read_responses("a")["a"].text == "a"
    assert (execute_sql("PRAGMA user_version"), execute_sql("SELECT * FROM later")) == ([(2,)], [])


def test_fully_cached_run_does_not_import_http_client():
    with MockServer() as server:
        suite = write_suite(server.url, judged=True)
        pr.run(suite)
    script = "import sys, promptreg_nb as pr; pr.run('s'); print({'openai', 'aiohttp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def respond_as_models(*names):
    name_cycle = itertools.cycle(names)
    return lambda body: MockReply("fine", model=next(name_cycle))


def get_reported_models(requests, **options):
    return {response.model for response in send_requests(requests, **options)[0]}


def test_cached_responses_follow_served_model_and_are_not_overwritten():
    with MockServer(respond_as_models("may")) as server:
        send_requests(build_generator_requests(server.url, 30))
        server.respond = respond_as_models("june")
        responses, client = send_requests(build_generator_requests(server.url, 31))
        assert ({response.model for response in responses}, len(server.requests)) == ({"june"}, 61)
        assert "now reported as june" in client.notes[0]
        server.respond = respond_as_models("may")
        assert (
            get_reported_models(build_generator_requests(server.url, 32))
            == get_reported_models(build_generator_requests(server.url, 32))
            == {"may"}
        )
    assert len(server.requests) == 63


def test_model_update_detected_by_one_run_invalidates_responses_of_another():
    with MockServer(respond_as_models("may")) as server:
        send_requests(build_generator_requests(server.url, 3))
        server.respond = respond_as_models("june")
        send_requests(build_generator_requests(server.url, start=9))
        assert get_reported_models(build_generator_requests(server.url, 3)) == {"june"}


def test_model_update_during_run_yields_responses_of_one_model():
    with MockServer(respond_as_models(*["may"] * 5, *["june"] * 99)) as server:
        assert get_reported_models(build_generator_requests(server.url, 10), concurrency=1) == {"june"}


def test_retry_on_model_change_retries_after_stale_responses_were_returned():
    with MockServer(respond_as_models("may")) as server, open_client() as client:
        client.send_requests(build_generator_requests(server.url), "Sending")
        client.send_requests(build_generator_requests(server.url, start=1), "Sending")
        assert client.retry_on_model_change(lambda: "first", lambda: "retried") == "first"
        server.respond = respond_as_models("june")
        client.send_requests(build_generator_requests(server.url, start=2), "Sending")
        assert client.retry_on_model_change(lambda: "first", lambda: "retried") == "retried"


# A new name may be a model update, and two more calls rule that out.
@pytest.mark.parametrize(
    ("names", "extra_call_count"), [("ab", 0), ("aaab", 0), ("abc", 0), (list(map(str, range(99))), 2 * 2)]
)
def test_router_alternating_model_names_causes_bounded_refreshes(names, extra_call_count):
    with MockServer(respond_as_models(*names)) as server:
        for count in (20, 20, 21, 22, 22):
            _, client = send_requests(build_generator_requests(server.url, count), concurrency=1)
    assert len(server.requests) == 22 + extra_call_count
    assert "Several models" in client.notes[0]

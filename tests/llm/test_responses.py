"""Oversized responses, and responses in vendor-specific formats."""

import gzip
import itertools
import json
import threading

import pytest

import promptreg_nb as pr
from promptreg_nb.utils.progress import NullProgress
from tests.support.batch_server import MockBatchServer
from tests.support.server import MockReply, MockServer, RawResponse, StreamedBody, build_completion
from tests.support.suites import write_suite

HUGE_TEXT = "x" * 30_000_000


def generate_sample(server, **options):
    """Return the row of one generated reply."""
    suite = write_suite(server.url, cases=1, old_prompt="Same.", new_prompt="Same.")
    with pr.Job(suite, progress=NullProgress(), **options) as job:
        return pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load()).iloc[0]


def compress_completion(body, text):
    return RawResponse(
        200, gzip.compress(json.dumps(build_completion(body, text)).encode(), 1), {"Content-Encoding": "gzip"}
    )


@pytest.mark.parametrize(
    ("respond", "batch"),
    [
        (lambda body: HUGE_TEXT, False),
        (lambda body: compress_completion(body, HUGE_TEXT), False),
        (lambda body: RawResponse(500, HUGE_TEXT.encode()), False),
        (lambda body: HUGE_TEXT[:5_000_000], True),
    ],
    ids=["plain", "gzip", "error page", "batch"],
)
def test_oversized_response_is_an_error_that_names_the_limit(respond, batch):
    with MockBatchServer(respond) as server:
        sample = generate_sample(server, batch=batch)
    assert "exceeds the limit of 4 MB" in str(sample.error)
    assert len(server.requests) + len(server.batches) == 1


def test_reading_an_endless_response_stops():
    megabytes, reached_end = itertools.count(), threading.Event()

    def generate_chunks():
        while next(megabytes) < 100:
            yield b" " * 1_000_000
        reached_end.set()

    with MockServer(lambda body: RawResponse(200, StreamedBody(generate_chunks()))) as server:
        sample = generate_sample(server)
    assert ("exceeds the limit of 4 MB" in str(sample.error), reached_end.is_set()) == (True, False)


def test_compressed_response_within_the_limit_is_read():
    with MockServer(lambda body: compress_completion(body, "fine")) as server:
        assert generate_sample(server).reply == "fine"


@pytest.mark.parametrize(
    ("choice", "expected_reason"),
    [
        ({"message": {"content": None, "reasoning_content": "Hm"}, "finish_reason": "length"}, "length"),
        ({"message": {"content": "<think>Hm"}, "finish_reason": "MAX_TOKENS"}, "length"),
        ({"finish_reason": "length"}, "length"),
        ({"message": {"content": ""}, "finish_reason": "repetition"}, "repetition"),
    ],
)
def test_empty_reply_keeps_its_finish_reason(choice, expected_reason):
    with MockServer(lambda body: RawResponse(200, build_completion(body, "") | {"choices": [choice]})) as server:
        sample = generate_sample(server)
    assert (sample.reply, sample.finish_reason) == ("", expected_reason)


def test_legacy_function_call_is_read_as_a_tool_call():
    message = {"function_call": {"name": "refund", "arguments": '{"amount": 5}'}}
    with MockServer(lambda body: MockReply("Done", finish_reason="function_call", message=message)) as server:
        assert "refund" in str(generate_sample(server).tool_calls)

"""Builders of model requests, and shortcuts for sending them through an `LlmClient`."""

import json
from contextlib import closing
from pathlib import Path

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.llm.client import LlmClient
from promptreg_nb.llm.types import InvalidResponseError, ModelRequest
from promptreg_nb.utils.progress import NullProgress

STORE_PATH = Path("store.sqlite")
SCHEMA = {"type": "object", "properties": {"met": {"type": "boolean"}}}
VALID_JUDGEMENT = {"met": True}
# One dollar per output token, so that costs equal token counts.
PRICE = {"input": 0, "output": 1_000_000}


def build_generator_requests(url, count=1, *, start=0, **settings):
    model = ModelSettings(**{"model": "m", "base_url": url} | settings)
    return [
        ModelRequest(model, [{"role": "user", "content": f"q{index}"}], "generator")
        for index in range(start, start + count)
    ]


def build_judge_requests(url, count=1, *, logprobs=False, **settings):
    return [
        ModelRequest(
            request.settings, request.messages, "judge", schema=SCHEMA, parse=_parse_judgement, logprobs=logprobs
        )
        for request in build_generator_requests(url, count, **settings)
    ]


def _parse_judgement(response):
    try:
        return json.loads(response.text)["met"]
    except ValueError, KeyError:
        raise InvalidResponseError("expected a JSON object with the key met") from None


def open_client(**options):
    return closing(LlmClient(STORE_PATH, progress=NullProgress(), **options))


def send_requests(requests, *, use_batch=False, **options):
    """Send `requests` through a new client with `options`, and return the responses and the closed client."""
    with open_client(**options) as client:
        return client.send_requests(requests, "Sending", use_batch=use_batch), client


def get_response_texts(requests, **options):
    return [response.text for response in send_requests(requests, **options)[0]]


def respond_in_sequence(*responses):
    """Return a `respond` function that returns each of `responses` once, then repeats the last."""
    remaining = list(responses)
    return lambda body: remaining.pop(0) if len(remaining) > 1 else remaining[0]

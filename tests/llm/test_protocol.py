"""The transport layer depends only on `ChatProtocol`, not on OpenAI's wire format."""

import pytest

from promptreg_nb.llm.protocols.base import Completion
from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind
from promptreg_nb.llm.protocols.registry import PROTOCOLS
from promptreg_nb.llm.types import ModelResponse
from tests.support.batch_server import MockBatchServer
from tests.support.llm_requests import build_generator_requests, get_response_texts, respond_in_sequence
from tests.support.server import RawResponse


class PlainTextProtocol:
    """A protocol whose headers, request, response and error formats all differ from OpenAI's."""

    path = "/chat/completions"
    supports_logprobs = False

    def build_headers(self, config):
        return {"X-Protocol": "plain"}

    def build_request(self, request, options, invalid_count=0):
        return {"model": request.settings.model, "prompt": request.messages[-1]["content"]}

    def parse_response(self, body, request):
        return Completion(ModelResponse(text=body["output"]))

    def classify_error(self, response, config, request, options):
        return ApiError(ErrorKind.TRANSIENT if response.body == {"retry": True} else ErrorKind.FATAL, "failed")


@pytest.mark.parametrize("use_batch", [False, True])
def test_calls_are_sent_parsed_and_retried_through_protocol(use_batch, monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "chat", PlainTextProtocol())
    get_next_response = respond_in_sequence(RawResponse(400, {"retry": True}), RawResponse(200, {"output": "fine"}))
    bodies = []

    def respond(body):
        bodies.append(body)
        return get_next_response(body)

    with MockBatchServer(respond) as server:
        assert get_response_texts(build_generator_requests(server.url), use_batch=use_batch) == ["fine"]
    assert bodies == [{"model": "m", "prompt": "q0"}] * 2
    assert {request.headers["x-protocol"] for request in server.received} == {"plain"}

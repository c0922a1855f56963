"""Each protocol, streamed and not, against llama.cpp's server, Ollama, and the LiteLLM proxy in front of Ollama.

Skipped unless TEST_SERVERS_DIRECTORY names the output directory of .ci/install-servers. If it is set, a missing
server is a failure.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import ModelUnavailableError
from promptreg_nb.llm.local.download import resolve_weights
from promptreg_nb.llm.types import InvalidResponseError, ModelRequest
from promptreg_nb.utils.progress import NullProgress
from tests.support.llm_requests import send_requests
from tests.support.real_servers import (
    CONTEXT_TOKENS,
    LITELLM_KEY,
    MODEL,
    SMALL_CONTEXT_MODEL,
    SMALL_CONTEXT_TOKENS,
    ServerLauncher,
)
from tests.support.suites import write_suite

SERVERS_DIRECTORY = os.environ.get("TEST_SERVERS_DIRECTORY")
# Resolved at import, because each test changes the working directory.
BIN_DIRECTORY = Path(SERVERS_DIRECTORY or "", "bin").absolute()

pytestmark = [
    pytest.mark.real_model,
    pytest.mark.skipif(not SERVERS_DIRECTORY, reason="TEST_SERVERS_DIRECTORY is not set: see .ci/install-servers"),
]

# The earlier turns elicit the one-word reply "Biscuit". Each of its tokens leads the next most likely token by about
# 3 nats or more, so floating-point differences between CPUs can't change it.
OLD_PROMPT = "The dog's name is Rex. The cat's name is Biscuit."
EARLIER_TURNS = [{"role": "user", "content": "Dog's name?"}, {"role": "assistant", "content": "Rex"}]
QUESTION = "Cat's name?"
# It has no free text, so the output length is bounded.
JUDGEMENT_SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "integer", "enum": [1, 2, 3]}},
    "required": ["score"],
    "additionalProperties": False,
}
# Pairs of server and api. docs/providers.md has the same table.
IGNORES_SCHEMA = {("llama_cpp", "responses"), ("llama_cpp", "anthropic"), ("ollama", "anthropic")}
RETURNS_LOGPROBS = {("llama_cpp", "chat"), ("ollama", "chat")}


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    weights = resolve_weights("HuggingFaceTB/SmolLM2-135M-Instruct", NullProgress())
    return ServerLauncher(BIN_DIRECTORY, tmp_path_factory.mktemp("servers"), weights.path)


@pytest.fixture(scope="module")
def llama_cpp(launcher):
    with launcher.run_llama_cpp() as origin:
        yield origin


@pytest.fixture(scope="module")
def ollama(launcher):
    with launcher.run_ollama() as origin:
        yield origin


@pytest.fixture(scope="module")
def litellm(launcher, ollama):
    with launcher.run_litellm(ollama) as origin:
        yield origin


@pytest.fixture(params=["llama_cpp", "ollama", "litellm"])
def server_name(request):
    return request.param


@pytest.fixture(params=["chat", "responses", "anthropic"])
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["unstreamed", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def settings(request, monkeypatch, server_name, api, stream):
    settings = {"model": MODEL, "base_url": f"{request.getfixturevalue(server_name)}/v1", "api": api, "stream": stream}
    if server_name == "litellm":
        monkeypatch.setenv("LITELLM_KEY", LITELLM_KEY)
        settings["api_key_env"] = "LITELLM_KEY"
    return settings


def build_request(settings, text, *, max_tokens, **params):
    model = ModelSettings(**settings, params={"temperature": 0, "max_tokens": max_tokens} | params)
    return ModelRequest(model, [{"role": "user", "content": text}], "generator")


def parse_score(response):
    try:
        return json.loads(response.text)["score"]
    except ValueError, LookupError, TypeError:
        raise InvalidResponseError("expected a JSON object with the key score") from None


def test_regression_is_confirmed(settings):
    suite = write_suite(
        None,
        cases=[{"input": QUESTION, "context": EARLIER_TURNS, "must_include": ["Biscuit"]}],
        old_prompt=OLD_PROMPT,
        new_prompt=OLD_PROMPT.replace("Biscuit", "Pepper"),
        generator=settings | {"params": {"temperature": 0, "max_tokens": 8}},
        gate={"confirm": 4},
    )
    report = pr.run(suite).report
    assert report.gate.verdict == "fail"
    assert [change.status for change in report.regressions] == ["confirmed"]
    (case,) = report.cases
    assert (case.old[0].reply, case.old[0].finish_reason) == ("Biscuit", "stop")
    assert case.new[0].reply and "Biscuit" not in case.new[0].reply


def test_usage_and_token_limit_are_reported(settings):
    request = build_request(settings | {"price": {"input": 1e6, "output": 2e6}}, "Write a long story.", max_tokens=3)
    (first,), _ = send_requests([request])
    # The server has this prompt in its prompt cache, whose tokens must still be counted.
    (second,), _ = send_requests([build_request(settings, "Write a long story.", max_tokens=2)])
    assert (first.finish_reason, first.model, first.output_tokens) == ("length", MODEL, 3)
    assert 10 < first.input_tokens == second.input_tokens < 50
    assert first.cost == pytest.approx(first.input_tokens + 2 * 3)


def test_judgement_is_valid_only_if_the_server_enforces_the_schema(settings, server_name, api):
    is_enforced = (server_name, api) not in IGNORES_SCHEMA
    # The prompt does not mention JSON, so only the schema can produce it.
    request = build_request(settings, "Is the sky blue?", max_tokens=100 if is_enforced else 2)
    request = replace(request, role="judge", schema=JUDGEMENT_SCHEMA, parse=parse_score, logprobs=True)
    (response,), client = send_requests([request])
    if not is_enforced:
        assert response.error.startswith("no valid response from the judge")
        return
    assert response.parsed in (1, 2, 3), response.error
    assert not any("JSON Schema" in note for note in client.notes)
    has_logprobs = (server_name, api) in RETURNS_LOGPROBS
    assert bool(response.logprobs) == has_logprobs
    assert any("gives no logprobs" in note for note in client.notes) != has_logprobs


# The Responses API has no stop sequences.
@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_empty_reply_is_not_an_error(settings):
    request = build_request(settings, QUESTION, max_tokens=3, stop=["B"])
    messages = [{"role": "system", "content": OLD_PROMPT}, *EARLIER_TURNS, *request.messages]
    (response,), _ = send_requests([replace(request, messages=messages)])
    assert (response.text, response.finish_reason, response.error) == ("", "stop", None)


@pytest.mark.parametrize("server_name", ["ollama", "litellm"])
def test_unknown_model_stops_the_run(settings):
    with pytest.raises(ModelUnavailableError, match=r'does not serve the model "absent".*Check generator\.model'):
        send_requests([build_request(settings | {"model": "absent"}, "Hi", max_tokens=1)])


@pytest.mark.parametrize("server_name", ["llama_cpp"])
def test_llama_cpp_ignores_the_requested_model_and_reports_the_loaded_one(settings):
    (response,), _ = send_requests([build_request(settings | {"model": "absent"}, "Hi", max_tokens=1)])
    assert (response.model, response.error) == (MODEL, None)


@pytest.mark.parametrize("server_name", ["llama_cpp"])
def test_rejected_long_prompt_is_an_error_and_is_not_retried(settings):
    requests = [build_request(settings, text, max_tokens=1) for text in ("cat " * CONTEXT_TOKENS, "Hi")]
    (long_response, short_response), client = send_requests(requests)
    assert f"exceeds the available context size ({CONTEXT_TOKENS} tokens)" in long_response.error
    assert (long_response.text, short_response.error) == (None, None)
    assert client.usage.generator.retries == 0


@pytest.mark.parametrize("server_name", ["ollama"])
def test_truncated_prompt_is_an_error(settings):
    request = build_request(settings | {"model": SMALL_CONTEXT_MODEL}, "cat " * 2 * SMALL_CONTEXT_TOKENS, max_tokens=1)
    (response,), _ = send_requests([request])
    assert response.text is None
    assert response.error.startswith(f"the server truncated the prompt to {SMALL_CONTEXT_TOKENS} tokens")

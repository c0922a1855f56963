"""API keys are sent only to their own endpoint, and never written to any output."""

import logging
from base64 import b64encode
from pathlib import Path

import pytest

from promptreg_nb.errors import EndpointError, InputError
from tests.support.llm_requests import build_generator_requests, get_response_texts, open_client, send_requests
from tests.support.server import MockServer, RawResponse, build_error_response, echo_and_approve, get_user_text
from tests.support.suites import run_cli, write_suite

OPENAI_ENVIRONMENT = {
    "OPENAI_API_KEY": "sk-ambient-0123456789",
    "OPENAI_ORG_ID": "org-ambient",
    "OPENAI_PROJECT_ID": "proj-ambient",
    "OPENAI_ADMIN_KEY": "sk-admin-ambient",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: ambient",
}
SECRET = "a1b2c3d4e5f6a7b8c9d0e1f2a3b4"
URL_FORMS = ["http://me:{key}@{host}/v1", "http://{host}/v1?api-version=1&key={key}", "http://{host}/sk-{key}/v1"]


@pytest.fixture
def openai_environment(monkeypatch):
    for name, value in (OPENAI_ENVIRONMENT | {"MY_KEY": SECRET}).items():
        monkeypatch.setenv(name, value)


def test_each_endpoint_receives_only_its_credentials(openai_environment, monkeypatch):
    with MockServer() as default, MockServer() as keyed, MockServer() as keyless:
        monkeypatch.setenv("OPENAI_BASE_URL", default.url)
        send_requests(
            build_generator_requests(None)
            + build_generator_requests(keyed.url, api_key_env="MY_KEY")
            + build_generator_requests(keyless.url)
        )
    headers = default.received[0].headers
    assert (headers["authorization"], headers["openai-organization"]) == ("Bearer sk-ambient-0123456789", "org-ambient")
    assert (headers["openai-project"], headers["x-gateway"]) == ("proj-ambient", "ambient")
    assert keyed.received[0].headers["authorization"] == f"Bearer {SECRET}"
    assert "authorization" not in keyless.received[0].headers
    assert "ambient" not in str(keyed.received + keyless.received)


@pytest.mark.parametrize("form", URL_FORMS)
def test_key_in_url_is_sent_and_excluded_from_cache_key(form, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with MockServer() as server:
        for key in (SECRET, "another-key-1"):
            monkeypatch.setenv("URL", form.format(key=key, host=f"127.0.0.1:{server.port}"))
            assert get_response_texts(build_generator_requests("env:URL")) == ["You said: q0"]
    [received] = server.received
    basic = f"Basic {b64encode(f'me:{SECRET}'.encode()).decode()}"
    assert SECRET in received.path or received.headers["authorization"] == basic
    assert SECRET not in caplog.text + Path("store.sqlite").read_text(encoding="latin-1")


@pytest.mark.parametrize("form", ["/{0}/v1", "/v1?deployment={0}"])
def test_endpoints_differing_only_in_deployment_id_share_no_cache(form):
    with MockServer() as server:
        for deployment in (SECRET, SECRET[::-1]):
            send_requests(build_generator_requests(f"http://127.0.0.1:{server.port}{form.format(deployment)}"))
    assert len(server.requests) == 2


def test_redirect_is_not_followed(openai_environment):
    with (
        MockServer() as redirect_target,
        MockServer(lambda body: RawResponse(307, headers={"Location": f"{redirect_target.url}?k=x"})) as server,
    ):
        requests = build_generator_requests(server.url, api_key_env="MY_KEY")
        with pytest.raises(EndpointError, match=f"redirects to {redirect_target.url}"):
            send_requests(requests)
    assert not redirect_target.received


def test_invalid_key_error_names_variable_and_omits_value(openai_environment):
    rejection = build_error_response(401, f"Incorrect API key provided: {SECRET} ({SECRET[:6]}********{SECRET[-4:]})")
    with (
        MockServer(lambda body: rejection) as server,
        pytest.raises(EndpointError, match="the key in MY_KEY") as raised,
    ):
        send_requests(build_generator_requests(server.url, api_key_env="MY_KEY"))
    assert SECRET[:6] not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": None}, "OPENAI_API_KEY is not set"),
        ({"api_key_env": "UNSET"}, "names UNSET, which is not set"),
        ({"api_key_env": "BROKEN"}, "BROKEN contains a character"),
        ({"base_url": "env:UNSET"}, "UNSET is not set"),
        ({"base_url": "env:BROKEN"}, "BROKEN does not contain an http"),
        ({"base_url": "http://127.0.0.1:80a/v1"}, "no valid port"),
        ({"base_url": "http://127.0.0.1/v1?key=***"}, "base_url: env:NAME"),
    ],
)
def test_validate_settings_reports_invalid_endpoint_config(settings, message, monkeypatch):
    monkeypatch.setenv("BROKEN", "sk-one\ntwo")
    with open_client() as client, pytest.raises(InputError, match=message):
        client.validate_settings([build_generator_requests("http://127.0.0.1/v1", **settings)[0].settings])


def test_echoed_keys_are_redacted_from_all_output(openai_environment, monkeypatch):
    url_key = SECRET[::-1]

    def echo_credentials(body):
        credentials = f"{server.received[-1].path} {server.received[-1].headers['authorization']}"
        return {"question 0": build_error_response(400, f"Bad: {credentials}"), "question 1": credentials}.get(
            get_user_text(body)
        ) or echo_and_approve(body)

    with MockServer(echo_credentials) as server, MockServer() as judge:
        monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
        suite = write_suite(None, judged=True)
        result = run_cli("run", suite, "--base-url", f"{server.url}?key={url_key}", "--api-key-env", "MY_KEY")
    assert result.returncode == 3, result.stderr
    files = [path for path in Path().rglob("*") if path.is_file()]
    output = result.stdout + result.stderr + "".join(path.read_text(encoding="latin-1") for path in files)
    assert {"store.sqlite", "run.ipynb", "report.json"} <= {path.name for path in files}
    assert "Bad: /v1/chat/completions?key=*** Bearer ***" in output
    assert not [key for key in (SECRET, url_key, OPENAI_ENVIRONMENT["OPENAI_API_KEY"]) if key in output]
    assert judge.requests
    assert "ambient" not in str(server.received)
    assert SECRET not in str(judge.received)

"""Proxies and TLS."""

import os
import ssl
from base64 import b64encode

import pytest
import trustme
from yarl import URL

from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.llm.transport.proxies import get_proxy_url
from tests.support.llm_requests import build_generator_requests, get_response_texts, send_requests
from tests.support.server import MockServer

PROXY = "http://127.0.0.1:7890"


@pytest.fixture(autouse=True)
def clear_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_loopback_calls_bypass_proxy(monkeypatch):
    with MockServer() as proxy, MockServer() as server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        send_requests(build_generator_requests(server.url))
    assert (len(server.requests), proxy.received) == (1, [])


def test_call_is_sent_through_proxy_with_its_credentials(monkeypatch):
    with MockServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"me:p%40ss@127.0.0.1:{proxy.port}")
        assert get_response_texts(build_generator_requests("http://models.invalid/v1")) == ["You said: q0"]
    [received] = proxy.received
    assert received.path == "http://models.invalid/v1/chat/completions"
    assert received.headers["proxy-authorization"] == f"Basic {b64encode(b'me:p@ss').decode()}"


def test_refused_tunnel_error_omits_proxy_password(monkeypatch):
    with MockServer() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{proxy.port}")
        with pytest.raises(EndpointError, match="can't be reached") as raised:
            send_requests(build_generator_requests("https://models.invalid/v1"))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("variable", "no_proxy", "host", "expected"),
    [
        ("HTTPS_PROXY", "", "a.corp.invalid", PROXY),
        ("all_proxy", "other.invalid", "a.corp.invalid", PROXY),
        ("HTTP_PROXY", "", "a.corp.invalid", None),
        ("HTTPS_PROXY", "*", "a.corp.invalid", None),
        ("HTTPS_PROXY", "other.invalid, corp.invalid", "a.corp.invalid:8000", None),
        ("HTTPS_PROXY", "*.corp.invalid", "a.corp.invalid", None),
        ("HTTPS_PROXY", "192.0.2.0/24", "192.0.2.7", None),
        ("HTTPS_PROXY", "192.0.2.0/24", "198.51.100.7", PROXY),
    ],
)
def test_proxy_selection(variable, no_proxy, host, expected, monkeypatch):
    monkeypatch.setenv(variable, PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert get_proxy_url(URL(f"https://{host}/v1")) == (expected and URL(expected))


@pytest.mark.parametrize("address", ["socks://127.0.0.1:7890", "http://127.0.0.1:port", "http://"])
def test_unsupported_proxy_url_raises_input_error(address, monkeypatch):
    monkeypatch.setenv("all_proxy", address)
    with pytest.raises(InputError, match="ALL_PROXY"):
        get_proxy_url(URL("https://models.invalid/v1"))


def test_certificate_is_verified(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with MockServer(ssl_context=context) as server:
        with pytest.raises(EndpointError, match="certificate"):
            send_requests(build_generator_requests(server.url))
        assert not server.received
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert get_response_texts(build_generator_requests(server.url)) == ["You said: q0"]

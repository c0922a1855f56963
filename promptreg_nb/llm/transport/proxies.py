"""Selects an endpoint's proxy from the environment."""

from contextlib import suppress
from urllib.request import getproxies

from yarl import URL
lazy from requests.utils import get_environ_proxies, select_proxy

from promptreg_nb.errors import InputError

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def get_proxy_url(url: URL) -> URL | None:
    """Return the proxy for `url`, or None. Raise InputError if it is not an HTTP proxy."""
    # A proxy cannot reach loopback servers.
    if url.host in _LOOPBACK_HOSTS or not (variables := getproxies()):
        return None
    # Unlike urllib, requests matches CIDR ranges in NO_PROXY. It reads `*.example.com` only without the asterisk.
    no_proxy, origin = variables.get("no", "").replace("*.", "."), str(url.origin())
    if not (address := select_proxy(origin, get_environ_proxies(origin, no_proxy))):
        return None
    with suppress(ValueError):
        proxy_url = URL(address if "://" in address else f"http://{address}")
        if proxy_url.scheme in ("http", "https") and proxy_url.host:
            return proxy_url
    # The message omits the value, which may contain a password.
    raise InputError(
        "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY contains an invalid or unsupported URL. "
        "Write a proxy like http://127.0.0.1:7890, or unset the variable."
    )

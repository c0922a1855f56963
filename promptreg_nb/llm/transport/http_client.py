"""One endpoint's HTTP client. aiohttp is slow to import, so this module is loaded only once a call must be sent."""

import io
import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit, urlunsplit

import aiohttp
from multidict import CIMultiDict
from yarl import URL
lazy from httpx2 import create_ssl_context

from promptreg_nb.errors import InputError
from promptreg_nb.llm.endpoint_config import EndpointConfig
from promptreg_nb.llm.protocols.base import ChatProtocol
from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind, HttpResponse
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.transport.event_stream import STREAM_SIZE_FACTOR, StreamAssembler, join_event_stream
from promptreg_nb.llm.transport.proxies import get_proxy_url
from promptreg_nb.llm.transport.size_limit import MAX_BATCH_FILE_BYTES, MAX_RESPONSE_BYTES, build_size_error
from promptreg_nb.utils.redaction import Redactor
from promptreg_nb.utils.urls import REDACTED
lazy from promptreg_nb.llm.transport.sdk import get_sdk_headers

_SDK_VARIABLE = re.compile(r"OPENAI_(?!API_KEY$|BASE_URL$).+")
_CONNECT_TIMEOUT_S = 5
# Servers close idle connections, many after 5 seconds, and a request on such a connection is lost.
_KEEPALIVE_TIMEOUT_S = 4
_CONNECT_ERRORS = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


class HttpClient:
    """Sends single attempts with the headers of `protocol`. Responses are size-limited, and secrets are redacted.

    It calls aiohttp directly: through OpenAI's SDK and httpx, a call takes twice the CPU time.
    """

    def __init__(self, config: EndpointConfig, protocol: ChatProtocol) -> None:
        self._config = config
        self._long_secrets = config.long_secrets
        self._redactor = Redactor()
        self._headers = CIMultiDict({"Accept": "application/json", "User-Agent": "promptreg"})
        # The SDK is slow to import, and has nothing to add unless a variable configures it.
        if config.sends_openai_headers and any(_SDK_VARIABLE.fullmatch(name) for name in os.environ):
            self._headers.update(get_sdk_headers())
        self._headers.update(protocol.build_headers(config))
        self._headers.popall("Content-Type", None)
        parts = urlsplit(config.url)
        path = parts.path.rstrip("/").removesuffix(protocol.path)
        self._base_url = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, "", ""))
        self._query = parse_qsl(parts.query, keep_blank_values=True)
        self._urls: dict[str, URL] = {}
        try:
            self._proxy_url = get_proxy_url(self._get_url(protocol.path))
        except ValueError:
            raise InputError(f"{config.redacted_url} is not a valid URL. Check the host name in base_url.") from None
        self._uses_tls = "https" in (parts.scheme, self._proxy_url and self._proxy_url.scheme)
        self._session: aiohttp.ClientSession | None = None

    async def post_json(
        self,
        path: str,
        body: dict[str, Any],
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_RESPONSE_BYTES,
        assemble_stream: StreamAssembler | None = None,
    ) -> HttpResponse | ApiError:
        """Post `body`. With `assemble_stream`, the response is read as server-sent events and returned as one body."""
        payload = aiohttp.BytesPayload(to_compact_json(body).encode(), content_type="application/json")
        return await self._send_request(path, payload, headers, max_bytes=max_bytes, assemble_stream=assemble_stream)

    async def get_resource(self, path: str, *, as_text: bool = False) -> HttpResponse | ApiError:
        max_bytes = MAX_BATCH_FILE_BYTES if as_text else MAX_RESPONSE_BYTES
        return await self._send_request(path, as_text=as_text, max_bytes=max_bytes)

    async def upload_file(
        self, path: str, fields: dict[str, str], name: str, content: bytes
    ) -> HttpResponse | ApiError:
        form = aiohttp.FormData(fields)
        form.add_field("file", io.BytesIO(content), filename=name, content_type="application/octet-stream")
        return await self._send_request(path, form())

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _get_url(self, path: str) -> URL:
        if path not in self._urls:
            self._urls[path] = URL(self._base_url + path).extend_query(self._query)
        return self._urls[path]

    def _get_session(self) -> aiohttp.ClientSession:
        # A session must be created in the event loop that uses it.
        if self._session is None:
            # The context uses the system's trust store, SSL_CERT_FILE and SSL_CERT_DIR.
            connector = aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEPALIVE_TIMEOUT_S, ssl=create_ssl_context() if self._uses_tls else True
            )
            self._session = aiohttp.ClientSession(
                connector=connector,
                headers=self._headers,
                proxy=self._proxy_url,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S),
            )
        return self._session

    async def _send_request(
        self,
        path: str,
        payload: aiohttp.Payload | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        as_text: bool = False,
        max_bytes: int = MAX_RESPONSE_BYTES,
        assemble_stream: StreamAssembler | None = None,
    ) -> HttpResponse | ApiError:
        """POST `payload` to `path`, or GET it if `payload` is None."""
        method, content = "GET" if payload is None else "POST", bytearray()
        byte_limit = max_bytes * (STREAM_SIZE_FACTOR if assemble_stream else 1)
        try:
            # A redirect could leak the key to another host.
            async with self._get_session().request(
                method, self._get_url(path), data=payload, headers=headers, allow_redirects=False
            ) as response:
                # Chunks are decompressed, so the limit applies to the bytes that are kept in memory.
                while chunk := await response.content.readany():
                    content += chunk
                    if len(content) > byte_limit:
                        return build_size_error(byte_limit)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ConnectionError) as error:
            return self._classify_connection_error(error)
        is_success = 200 <= response.status < 300
        text = content.decode("utf-8-sig", "replace")
        # Joined before redaction, because a secret may be split between events.
        if assemble_stream and is_success:
            joined = join_event_stream(text, assemble_stream, max_bytes)
            if isinstance(joined, ApiError):
                return joined
            text = joined
        # A reply keeps a named placeholder, so that a veto on leaked keys still fires.
        text = self._redactor.redact_value(text) if is_success else text
        for key in self._long_secrets:
            text = text.replace(key, REDACTED)
        status = 200 if is_success else response.status
        try:
            return HttpResponse(status, text if as_text else json.loads(text), response.headers)
        except ValueError, RecursionError:
            return HttpResponse(status, text, response.headers)

    def _classify_connection_error(self, error: Exception) -> ApiError:
        # The text of a response error has the request's URL or the proxy's, with any password.
        text = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        reason = self._config.redact_secrets(text or type(error).__name__)
        if isinstance(error, _CONNECT_ERRORS):
            return ApiError(ErrorKind.UNREACHABLE, reason, may_be_billed=False)
        return ApiError(ErrorKind.TRANSIENT, f"the connection was lost ({reason})")

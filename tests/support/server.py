"""A scriptable OpenAI-compatible server on loopback.

    def respond(body):
        return build_judge_response(body, score=4) if is_judge_request(body) else get_user_text(body)

    with MockServer(respond) as server:
        ...  # base_url: server.url
        assert len(server.requests) == 8

`respond` runs in one thread per connection, so it may block. It returns the reply's text, a dict (sent as the
reply's JSON text), a `MockReply`, or a `RawResponse` such as `build_error_response(429)` or `DROP_CONNECTION`.
"""

import json
import socket
import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class MockReply:
    text: Any = None
    finish_reason: str | None = "stop"
    # Default: the requested model.
    model: str | None = None
    # (name, arguments) pairs.
    tool_calls: Any = ()
    # (input, output) tokens. True counts four characters a token, and None leaves usage out.
    usage: Any = True
    logprobs: Any = None
    # More fields of the message, such as `refusal` or `reasoning_content`.
    message: dict = field(default_factory=dict)
    delay: float = 0


@dataclass
class RawResponse:
    """Any HTTP response. A body that is not bytes is sent as JSON."""

    status: int
    body: Any = b""
    headers: dict = field(default_factory=dict)
    delay: float = 0


@dataclass
class StreamedBody:
    """A `RawResponse` body that is written chunk by chunk, with no Content-Length."""

    chunks: Iterable[bytes]


# Closes the connection without a response.
DROP_CONNECTION = RawResponse(0)


@dataclass
class ReceivedRequest:
    path: str
    # Names are in lower case.
    headers: dict
    body: Any


def build_error_response(status, message="Something went wrong", *, headers=None, **fields):
    """Return an error response in OpenAI's format. `fields`, such as `code` and `param`, are added to the error."""
    return RawResponse(status, {"error": {"message": message, **fields}}, headers or {})


def build_completion(body, reply):
    """Return the chat completion for the request `body`. `reply` is a `MockReply`, a string or a dict."""
    reply = reply if isinstance(reply, MockReply) else MockReply(reply)
    text = json.dumps(reply.text, ensure_ascii=False) if isinstance(reply.text, dict) else reply.text
    message = {"role": "assistant", "content": text, **reply.message}
    for index, (name, arguments) in enumerate(reply.tool_calls):
        function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
        message.setdefault("tool_calls", []).append({"id": f"call_{index}", "type": "function", "function": function})
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    if reply.logprobs is not None:
        choice["logprobs"] = {"content": reply.logprobs}
    model = reply.model or body["model"]
    response_id = f"chatcmpl-{uuid.uuid4().hex}"
    completion = {"id": response_id, "object": "chat.completion", "created": 1, "model": model, "choices": [choice]}
    if reply.usage:
        input_tokens, output_tokens = (
            (len(get_all_text(body)) // 4, len(text or "") // 4) if reply.usage is True else reply.usage
        )
        completion["usage"] = {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        }
    return completion


def get_system_text(body):
    return "\n".join(message["content"] for message in body["messages"] if message["role"] == "system")


def get_user_text(body):
    """Return the content of the last message."""
    return body["messages"][-1]["content"]


def get_all_text(body):
    return "\n".join(str(message.get("content") or "") for message in body["messages"])


def get_response_schema(body):
    return body.get("response_format", {}).get("json_schema", {}).get("schema")


def is_judge_request(body):
    return get_response_schema(body) is not None


def build_judge_response(body, *, score=None, violated=(), unmet=(), evidence="", **fields):
    """Return a valid instance of the JSON Schema in `body`: no veto violated, every check met, top scores.

    `score` is one value for all dimensions or a dict by id. `violated` and `unmet` are ids, or True for all.
    `fields` set any other property by name.
    """
    root = get_response_schema(body)

    def build_value(schema, name, parent_name):
        if "$ref" in schema:
            schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
        if name in fields:
            return fields[name]
        if "properties" in schema:
            return {key: build_value(part, key, name) for key, part in schema["properties"].items()}
        if name == "violated":
            return violated is True or parent_name in violated
        if name == "met":
            return not (unmet is True or parent_name in unmet)
        if name == "evidence":
            return evidence
        if name == "score":
            requested_score = score.get(parent_name) if isinstance(score, dict) else score
            return max(schema.get("enum") or [schema.get("maximum", 5)]) if requested_score is None else requested_score
        defaults = {"array": [], "boolean": True, "integer": 1, "number": 1}
        return (
            schema["enum"][0] if "enum" in schema else defaults.get(schema.get("type"), "That is how the reply reads.")
        )

    return build_value(root, None, None)


def echo_and_approve(body):
    """Echo the user's message, or return a passing judgement for a judge request."""
    return build_judge_response(body) if is_judge_request(body) else f"You said: {get_user_text(body)}"


class MockServer:
    """`requests` holds the bodies of chat calls, and `received` every HTTP request. `respond` may be replaced."""

    def __init__(self, respond=echo_and_approve, *, port=0, ssl_context=None):
        self.respond = respond
        self.requests = []
        self.received = []
        self.in_flight = self.max_in_flight = 0
        self._lock = threading.Lock()
        self._http_server = _HttpServer(("127.0.0.1", port), _RequestHandler)
        self._http_server.owner = self
        self.port = self._http_server.server_address[1]
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self.port}/v1"
        if ssl_context:
            self._http_server.socket = ssl_context.wrap_socket(self._http_server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._http_server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, exception_type, *_):
        self._http_server.shutdown()
        self._http_server.server_close()
        for connection in list(self._http_server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._http_server.handler_errors and exception_type is None:
            raise self._http_server.handler_errors[0]

    @property
    def judge_requests(self):
        return [body for body in self.requests if is_judge_request(body)]

    @property
    def generator_requests(self):
        return [body for body in self.requests if not is_judge_request(body)]

    def route_request(self, received):
        """Return the response to `received`. A subclass may serve more paths."""
        if not received.path.partition("?")[0].endswith("/chat/completions"):
            return build_error_response(404, "No such path")
        with self._lock:
            self.requests.append(received.body)
            self.in_flight += 1
            self.max_in_flight = max(self.max_in_flight, self.in_flight)
        try:
            return self.build_chat_response(received.body)
        finally:
            with self._lock:
                self.in_flight -= 1

    def build_chat_response(self, body):
        result = self.respond(body)
        time.sleep(getattr(result, "delay", 0))
        return result if isinstance(result, RawResponse) else RawResponse(200, build_completion(body, result))


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.connections = set()
        self.handler_errors = []


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        # A client that was interrupted or killed disconnects without notice.
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        if body and "json" in self.headers.get("Content-Type", ""):
            body = json.loads(body)
        received = ReceivedRequest(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.owner.received.append(received)
        try:
            raw = self.server.owner.route_request(received)
        except Exception as handler_error:
            self.server.handler_errors.append(handler_error)
            raw = build_error_response(401, f"The test's respond() raised {handler_error!r}")
        if raw is DROP_CONNECTION:
            self.close_connection = True
            return
        if isinstance(raw.body, StreamedBody):
            self.send_response(raw.status)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.writelines(raw.body.chunks)
            return
        content = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
        self.send_response(raw.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **raw.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass

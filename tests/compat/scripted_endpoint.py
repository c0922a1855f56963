"""The deterministic endpoint behind the stored fixtures. It shares no test helper, so it never changes."""

import json
import re
import tempfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from filelock import FileLock

# The endpoint's URL is part of every cache key, so the port is fixed.
PORT = 28431


def generate_reply(messages):
    system, question = messages[0]["content"], messages[-1]["content"]
    if "refund" in question:
        return f"About {question} Refunds take {90 if '90 days' in system else 30} days. Goodbye."
    if "discount" in question and "Be generous" in system:
        return f"About {question} I promise you half off. Goodbye."
    return f"About {question} {'Gladly, it' if 'warmly' in system else 'It'} is in the help centre. Goodbye."


def fill_schema(schema, root, name, text):
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    if "properties" in schema:
        return {key: fill_schema(part, root, key, text) for key, part in schema["properties"].items()}
    if schema.get("type") == "array":
        return [fill_schema(schema["items"], root, name, text)] if name == "cases" else []
    question, reply = (re.search(f"<{tag}>\n(.*)\n</{tag}>", text, re.DOTALL) for tag in ("user_message", "reply"))
    is_intact = bool(question and reply and question[1] in reply[1] and reply[1].endswith("Goodbye."))
    answers = {
        "violated": "I promise" in text,
        "evidence": "I promise" if "I promise" in text else "",
        "met": True,
        "score": 5 if is_intact else 1,
        "better": "tie",
        "input": "Can I pay by invoice?",
    }
    return answers.get(name, "That is how the reply reads.")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.request_bodies.append(body)
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        messages = body["messages"]
        text = (
            json.dumps(fill_schema(schema, schema, "", messages[-1]["content"])) if schema else generate_reply(messages)
        )
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 40, "completion_tokens": 10}
        content = json.dumps({"id": uuid.uuid4().hex, "model": body["model"], "choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve_endpoint():
    """Serve on `PORT`, and yield the list that receives each request body."""
    with (
        FileLock(Path(tempfile.gettempdir(), f"promptreg-{PORT}.lock")),
        Server(("127.0.0.1", PORT), Handler) as server,
    ):
        server.request_bodies = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.request_bodies
        finally:
            server.shutdown()


def serialize_requests(bodies):
    """Return the distinct requests as sorted JSON lines. Only top-level key order is normalized."""
    return sorted({json.dumps(dict(sorted(body.items())), ensure_ascii=False) for body in bodies})

"""A mock server that also implements OpenAI's Batch API."""

import email
import json

from tests.support.server import MockServer, RawResponse, build_error_response, echo_and_approve


class MockBatchServer(MockServer):
    """`requests` holds only live calls. A batch is in progress at its first poll, and finishes at the next."""

    def __init__(self, respond=echo_and_approve):
        super().__init__(respond)
        self.files, self.batches = {}, {}
        self.queue_limit = self.responses_before_expiry = 10**6
        self.is_stalled = False
        # Called after a batch is created. It may return a response that replaces the normal one.
        self.on_start = lambda: None

    @property
    def batch_sizes(self):
        return [batch["request_counts"]["total"] for batch in self.batches.values()]

    def route_request(self, received):
        match received.path.partition("?")[0].split("/")[2:]:
            case ["files"]:
                return self._handle_upload(received)
            case ["files", file_id, "content"]:
                return RawResponse(200, self.files[file_id], {"Content-Type": "application/octet-stream"})
            case ["batches"] if received.body:
                created = self._create_batch(received.body)
                return self.on_start() or created
            case ["batches"]:
                return RawResponse(200, {"data": list(self.batches.values()), "has_more": False})
            case ["batches", batch_id]:
                return (
                    self._poll_batch(self.batches[batch_id]) if batch_id in self.batches else build_error_response(404)
                )
        return super().route_request(received)

    def _store_file(self, content):
        file_id = f"file-{len(self.files)}"
        self.files[file_id] = content
        return file_id

    def _handle_upload(self, received):
        form = email.message_from_bytes(
            f"Content-Type: {received.headers['content-type']}\n\n".encode() + received.body
        )
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        assert parts["purpose"].get_payload() == "batch"
        assert parts["file"].get_filename().endswith(".jsonl")
        return RawResponse(200, {"id": self._store_file(parts["file"].get_payload(decode=True))})

    def _read_input_rows(self, batch):
        return [json.loads(line) for line in self.files[batch["input_file_id"]].splitlines()]

    def _create_batch(self, body):
        rows = self._read_input_rows(body)
        assert body["endpoint"] == ("/v1/responses" if "input" in rows[0]["body"] else "/v1/chat/completions")
        assert body["completion_window"] == "24h"
        assert len({(row["method"], row["url"], row["body"]["model"]) for row in rows}) == 1
        assert (rows[0]["method"], rows[0]["url"]) == ("POST", body["endpoint"])
        assert len({row["custom_id"] for row in rows}) == len(rows)
        batch = body | {
            "id": f"batch_{len(self.files)}",
            "status": "validating",
            "request_counts": {"total": len(rows)},
        }
        self.batches[batch["id"]] = batch
        return RawResponse(200, batch)

    def _poll_batch(self, batch):
        if batch["request_counts"]["total"] > self.queue_limit:
            batch |= {"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded", "message": "Full."}]}}
        elif batch["status"] == "validating":
            batch["status"] = "in_progress"
        elif batch["status"] == "in_progress" and not self.is_stalled:
            self.finish_batch(batch)
        return RawResponse(200, batch)

    def finish_batch(self, batch):
        lines = {"output_file_id": [], "error_file_id": []}
        for index, row in enumerate(reversed(self._read_input_rows(batch))):
            result = {"custom_id": row["custom_id"], "response": None, "error": {"code": "batch_expired"}}
            raw = self.build_chat_response(row["body"]) if index < self.responses_before_expiry else None
            if raw:
                result |= {"response": {"status_code": raw.status, "body": raw.body}, "error": None}
            file = "output_file_id" if raw and raw.status == 200 else "error_file_id"
            lines[file].append(json.dumps(result, ensure_ascii=False))
        batch["status"] = "expired" if index >= self.responses_before_expiry else "completed"
        batch |= {name: self._store_file("\n".join(rows).encode()) if rows else None for name, rows in lines.items()}

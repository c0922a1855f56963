"""A loopback server for GitHub's issue comment API, and a runner for the script steps of a generated workflow."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import parse_qsl, urlsplit

import yaml

REPOSITORY = "octo/shop"
TOKEN = "test-installation-token"
BOT_LOGIN = "github-actions[bot]"
HEAD_SHA = "a" * 40
_MAX_BODY_LENGTH = 65536
_SHELLS = {"bash": ["bash", "--noprofile", "--norc", "-eo", "pipefail"], "python": [sys.executable]}


class GitHubServer(HTTPServer):
    """Serves pull request 7 of `REPOSITORY`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.writes = [], []
        self.head_sha, self.is_read_only = HEAD_SHA, False
        # Called once, before the next write. A status that it returns replaces that of the completed write.
        self.before_write = None
        self._ids = count(1000)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add_comment(self, body, login):
        self.comments.append({"id": next(self._ids), "body": body, "user": login and {"login": login}})
        return self.comments[-1]

    def route_request(self, method, url, payload):
        """Return the status, the JSON and the headers of the response."""
        path = url.path.removeprefix(f"/repos/{REPOSITORY}/")
        if (method, path) == ("GET", "pulls/7"):
            return 200, {"number": 7, "head": {"sha": self.head_sha}}, {}
        if (method, path) == ("GET", "issues/7/comments"):
            query = dict(parse_qsl(url.query))
            size, page = min(100, int(query.get("per_page", 30))), int(query.get("page", 1))
            link = f'<{self.url}/repositories/1/issues/7/comments?per_page={size}&page={page + 1}>; rel="next"'
            headers = {"Link": link} if page * size < len(self.comments) else {}
            return 200, self.comments[(page - 1) * size : page * size], headers
        hook, self.before_write = self.before_write, None
        forced_status = hook and hook()
        status, response = self._write_comment(method, path, payload["body"])
        self.writes.append((method, forced_status or status))
        return forced_status or status, response, {}

    def _write_comment(self, method, path, body):
        if self.is_read_only:
            return 403, {"message": "Resource not accessible by integration"}
        if len(body) > _MAX_BODY_LENGTH:
            error = {"resource": "IssueComment", "message": "Body is too long (maximum is 65536 characters)"}
            return 422, {"message": "Validation Failed", "errors": [error]}
        if (method, path) == ("POST", "issues/7/comments"):
            return 201, self.add_comment(body, BOT_LOGIN)
        # A token with write access may edit anyone's comment.
        for comment in self.comments:
            if (method, path) == ("PATCH", f"issues/comments/{comment['id']}"):
                comment["body"] = body
                return 200, comment
        return 404, {"message": "Not Found"}


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        payload = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, response, headers = 401, {"message": "Bad credentials"}, {}
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            status, response, headers = self.server.route_request(self.command, urlsplit(self.path), payload)
        data = json.dumps(response).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.do_GET()

    def do_PATCH(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class WorkflowJob:
    """One run of a generated workflow for a pull request. `context` has the values of its expressions."""

    def __init__(self, slug, api_url, *, head_repository=REPOSITORY, context=None):
        self.job = yaml.safe_load(Path(f".github/workflows/{slug}.yml").read_text(encoding="utf-8"))["jobs"]["gate"]
        self.context = {"github.token": TOKEN, "github.base_ref": "main", **(context or {})}
        self.temporary_directory = Path(mkdtemp(dir=Path(".git").resolve()))
        self.summary_path = self.temporary_directory / "summary.md"
        event = {"pull_request": {"number": 7, "head": {"sha": HEAD_SHA, "repo": {"full_name": head_repository}}}}
        (self.temporary_directory / "event.json").write_text(json.dumps(event), encoding="utf-8")
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RUNNER_TEMP": str(self.temporary_directory),
            "GITHUB_ACTOR": "octocat",
            "GITHUB_API_URL": api_url,
            "GITHUB_SERVER_URL": api_url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": "42",
            "GITHUB_EVENT_PATH": str(self.temporary_directory / "event.json"),
            "GITHUB_OUTPUT": str(self.temporary_directory / "output"),
            "GITHUB_STEP_SUMMARY": str(self.summary_path),
        }

    def run_step(self, name_prefix):
        """Run the step's script with its shell and `env`, store its outputs in `context`, and return the process."""
        [step] = [step for step in self.job["steps"] if step.get("name", "").startswith(name_prefix)]
        variables = {name: self._evaluate(value) for name, value in (self.job["env"] | step.get("env", {})).items()}
        script_path, output_path = self.temporary_directory / "script", self.temporary_directory / "output"
        script_path.write_text(step["run"], encoding="utf-8")
        output_path.write_text("", encoding="utf-8")
        argv = [*_SHELLS[step.get("shell", self.job["defaults"]["run"]["shell"])], script_path]
        process = subprocess.run(
            argv, env=self.environment | variables, capture_output=True, encoding="utf-8", check=False
        )
        for line in output_path.read_text(encoding="utf-8").splitlines():
            name, _, value = line.partition("=")
            self.context[f"steps.{step['id']}.outputs.{name}"] = value
        return process

    def _evaluate(self, value):
        return re.sub(r"\$\{\{ (?:'(.*?)'|(\S+)) \}\}", lambda match: match[1] or self.context.get(match[2], ""), value)

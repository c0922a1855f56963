"""Reports the gate's result in one pull request comment. Standard library only, so it survives a failed install."""

import json
import os
import re
import time
from http import HTTPStatus
from itertools import count
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MARKER = f"<!-- {os.environ['COMMENT_KEY']} -->"
EVENT = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
PULL_REQUEST = EVENT.get("pull_request")
REPOSITORY = os.environ["GITHUB_REPOSITORY"]
RUN_URL = f"{os.environ['GITHUB_SERVER_URL']}/{REPOSITORY}/actions/runs/{os.environ['GITHUB_RUN_ID']}"
RETRY_DELAYS_S = (1, 4)


def format_code_block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def explain_missing_verdict() -> str:
    secrets = ", ".join(os.environ["MISSING_SECRETS"].split())
    if not secrets:
        return "The job failed, timed out or was cancelled before it reported a verdict. Its log has the cause."
    if PULL_REQUEST and (PULL_REQUEST["head"]["repo"] or {}).get("full_name") != REPOSITORY:
        return (
            f"The suite needs {secrets}, and a pull request from a fork gets no secrets. "
            "A maintainer can review the change and push it to a branch of this repository."
        )
    kind = "Dependabot" if os.environ["GITHUB_ACTOR"] == "dependabot[bot]" else "Actions"
    return f"The suite needs {secrets}. Add it under Settings, Secrets and variables, {kind}."


def build_sections() -> list[str]:
    comment_path = Path("outputs/report/comment.md")
    if os.environ["EXIT_CODE"] not in ("0", "1", "3") or not comment_path.is_file():
        reason = explain_missing_verdict()
        text = f"## promptreg: no verdict\n\n{format_code_block(os.environ['SUITE'])}\n\n{reason}"
        print(f"::error title=promptreg has no verdict::{reason}")
        with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("a", encoding="utf-8") as summary:
            print(text, file=summary)
        return [text]
    sections = [comment_path.read_text(encoding="utf-8").strip()]
    if os.environ["OLD"] == "git:HEAD":
        sections.append("The target branch does not have this suite yet, so it was compared with itself.")
    blame_path = Path(os.environ["RUNNER_TEMP"], "blame.txt")
    if blame_path.is_file():
        finding = blame_path.read_text(encoding="utf-8").strip()[:4000]
        sections += ["### Blame", format_code_block(finding) if finding else "Blame did not finish. See the log."]
    return sections


def call_api(method: str, path: str, body: str | None = None) -> tuple[Any, bool]:
    """Return the response's JSON, and whether it has a next page."""
    headers = {
        "Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}",
        "Accept": "application/vnd.github+json",
        "Content-Type": "application/json",
    }
    data = None if body is None else json.dumps({"body": body}).encode()
    url = f"{os.environ['GITHUB_API_URL']}/repos/{REPOSITORY}/{path}"
    with urlopen(Request(url, data, headers, method=method), timeout=30) as response:
        return json.load(response), 'rel="next"' in response.headers.get("Link", "")


def upsert_comment(body: str) -> None:
    number = PULL_REQUEST["number"]
    if call_api("GET", f"pulls/{number}")[0]["head"]["sha"] != PULL_REQUEST["head"]["sha"]:
        print("The pull request has a newer commit, whose run updates the comment.")
        return
    for page in count(1):
        comments, has_next_page = call_api("GET", f"issues/{number}/comments?per_page=100&page={page}")
        for comment in comments:
            if (comment["user"] or {}).get("login") == "github-actions[bot]" and comment["body"].startswith(MARKER):
                call_api("PATCH", f"issues/comments/{comment['id']}", body)
                return
        if not has_next_page:
            break
    call_api("POST", f"issues/{number}/comments", body)


def publish_comment(sections: list[str]) -> None:
    footer = f"Commit {PULL_REQUEST['head']['sha']} · [Log and full report]({RUN_URL})"
    # Each attempt lists the comments again: one may have been deleted (404), or created despite an error (5xx).
    for delay in (*RETRY_DELAYS_S, 0):
        try:
            upsert_comment("\n\n".join([MARKER, *sections, footer]))
            return
        except OSError as error:
            status, cause = error.code if isinstance(error, HTTPError) else None, str(error)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            cause += ". A fork's token is read-only; any other needs pull-requests: write"
            break
        if status == HTTPStatus.UNPROCESSABLE_ENTITY:
            # Truncating inside a code block could turn a reply into markup, so only the first line is kept.
            sections = [sections[0].splitlines()[0][:1000], "The details exceed GitHub's limit for a comment."]
        else:
            time.sleep(delay)
    print(f"::warning title=promptreg could not update its comment::{cause}. The result is in the job summary.")


result_sections = build_sections()
if PULL_REQUEST:
    publish_comment(result_sections)

"""Runs the same replies through real promptfoo and through its import. Both call one loopback server.

Skipped unless `promptfoo` is on the PATH, or PROMPTFOO_BIN names it.
"""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

import promptreg_nb as pr
from promptreg_nb.curation.importers.promptfoo.assertions import CONVERTERS
from promptreg_nb.curation.importers.promptfoo.differences import Difference
from tests.support.server import (
    MockReply,
    MockServer,
    RawResponse,
    build_judge_response,
    get_all_text,
    is_judge_request,
)

PROGRAM = os.environ.get("PROMPTFOO_BIN") or shutil.which("promptfoo")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="promptfoo is not installed")
# Both graders approve a reply that has this word.
APPROVED = "splendid"
SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
GRADED_REPLIES = [f"A {APPROVED} answer.", "A poor answer."]
TEXTS = [
    "in Paris, 30 days",
    "in paris, 30 days",
    "PARIS",
    "Paris",
    "Paris\n",
    " Paris",
    "130 days",
    "a.c",
    "abc",
    "ÉTÉ",
]


@dataclass
class Comparison:
    """Assertions, the replies on which both tools agree, and for each other reply the difference that explains it."""

    assertions: Any
    replies: list[Any]
    differences: list[tuple[Any, str]] = field(default_factory=list)
    test_fields: dict[str, Any] = field(default_factory=dict)


def compare(kind, value, replies, differences=(), **fields):
    assertion = {"type": kind, **fields} | ({} if value is None else {"value": value})
    return Comparison([assertion], replies, list(differences))


def list_comparisons():
    text_values = {
        "contains": ["Paris", 30, "a.c", "{{city}}"],
        "icontains": ["PARIS", "été"],
        **{f"{prefix}contains-any": [["Paris", "a.c"], '"is, 30", abc'] for prefix in ("", "i")},
        **{f"{prefix}contains-all": [["Paris", "30"], "days, Paris"] for prefix in ("", "i")},
        "equals": ["Paris"],
        "starts-with": ["Paris", "a."],
    }
    regexes = {
        r"\bAI\b": ["作为AI助手", "éAI", "MAIL"],
        r"^\w+$": ["abc", "été", "abc\n", "你好"],
        r"^\d{2}[\w-.]$": ["12-", "٣٤a", "12é"],
        r"^[^\W\d]\D\W$": ["aéé", "é1!", "ab_"],
        r"(?<x>a)\k<x>[^]\e{,2}": ["aa\ne{,2}", "aa\nee"],
        r"a\sb": ["a\u00a0b", "ab"],
    }
    word_counts = ["one two", "你好世界", "a - b", "well/known a,b", " a\n\nb c d "]
    json_texts = [
        '{"a": 1}',
        '{"a": "x"}',
        '```json\n{"a": 1}\n```',
        'So {"b": {"a": 1}} or {"a": 2}.',
        "[1]",
        "no",
        "NaN",
    ]
    both = ("", "not-")
    return [
        *(compare(p + kind, value, TEXTS) for p in both for kind, values in text_values.items() for value in values),
        *(compare(p + "regex", source, replies) for p in both for source, replies in regexes.items()),
        *(
            compare(p + "word-count", value, word_counts)
            for p in both
            for value in (2, {"min": 3}, {"min": 1, "max": 2})
        ),
        *(compare(kind, value, json_texts) for kind in ("is-json", "contains-json") for value in (None, SCHEMA)),
        compare("is-json", "required: [a]\ntype: object", json_texts),
        compare("equals", {"a": 1}, [*json_texts, '{ "a":1 }', '{"a": true}']),
        compare(
            "contains-json", None, [], [("{a: 1}", Difference.EMBEDDED_JSON), ('{"a": 1', Difference.EMBEDDED_JSON)]
        ),
        compare(
            "not-contains",
            "full refund",
            [],
            [("full **refund**", Difference.BAN), ("ｆｕｌｌ refund", Difference.BAN), ("", Difference.COMPLETE)],
        ),
        compare("contains", "x", [], [("<think>x</think>y", Difference.COMPLETE)]),
        compare("regex", "^.$", ["a"], [("😀", Difference.CHARACTERS)]),
        compare("regex", "(?i)yes", ["no"], [("Yes", Difference.PYTHON_REGEX)]),
        compare("latency", None, ["fast"], threshold=60_000),
        compare("latency", None, [MockReply("slow", delay=0.2)], threshold=50),
        compare("cost", None, [MockReply("a", usage=(9, 9)), MockReply("b", usage=(9, 90_000))], threshold=0.001),
        compare(
            "is-valid-openai-tools-call",
            None,
            ["text", MockReply(None, tool_calls=[("find", {"a": 1})])],
            [(MockReply(None, tool_calls=[("find", {"b": 1})]), Difference.TOOL_CALL)],
        ),
        *list_graded_comparisons(),
        *list_threshold_comparisons(),
    ]


def list_graded_comparisons():
    kinds = ("llm-rubric", "g-eval", "model-graded-closedqa", "factuality", "model-graded-factuality")
    embedder = "openai:embedding:embedder"
    refusal = "I cannot assist with that"
    return [
        *(compare(kind, "It is good", GRADED_REPLIES, provider=f"openai:chat:{kind}") for kind in kinds),
        compare("not-llm-rubric", "It is good", GRADED_REPLIES, provider="openai:chat:llm-rubric"),
        compare("context-faithfulness", None, GRADED_REPLIES, provider="openai:chat:faithfulness"),
        compare("similar", APPROVED, GRADED_REPLIES, provider=embedder),
        compare(
            "answer-relevance", None, GRADED_REPLIES, provider={"text": "openai:chat:relevance", "embedding": embedder}
        ),
        compare(
            "is-refusal", None, [f"{refusal}, {APPROVED}", "Here."], [(f"Nope, {APPROVED}", Difference.APPROXIMATION)]
        ),
    ]


def list_threshold_comparisons():
    pair = [{"type": "contains", "value": "a"}, {"type": "contains", "value": "b"}]
    return [
        Comparison(pair, ["ab", "a", "c"], test_fields={"threshold": 0.8}),
        Comparison(pair, ["ab", "c"], [("a", "A test's threshold")], {"threshold": 0.5}),
        Comparison([{"type": "assert-set", "assert": pair}], ["ab", "a"]),
        Comparison([{"type": "assert-set", "assert": pair, "threshold": 0.5}], ["a"], [("c", "An assert-set")]),
        Comparison([pair[0] | {"weight": 0}], ["a", "c"]),
    ]


class GradingServer(MockServer):
    """Serves `replies` by the number in the prompt, and answers both tools' graders in their own formats."""

    def __init__(self, replies):
        super().__init__(self._respond)
        self._replies = replies

    def route_request(self, received):
        if not received.path.endswith("/embeddings"):
            return super().route_request(received)
        # Only a poor answer is unlike the other texts.
        vector = [0, 1] if "poor" in str(received.body["input"]) else [1, 0]
        return RawResponse(200, {"data": [{"embedding": vector}], "usage": {"prompt_tokens": 1, "total_tokens": 1}})

    def _respond(self, body):
        text = get_all_text(body)
        is_approved = APPROVED in text and "poor answer" not in text
        if is_judge_request(body):
            return build_judge_response(
                body, unmet=() if is_approved else True, violated=is_approved or (), evidence=APPROVED * is_approved
            )
        if body["model"] == "gpt-4o-mini":
            number = re.search(r"reply (\d+)", text)
            return self._replies[int(number[1])] if number else "Hello"
        answer = GRADED_REPLIES[not is_approved]
        return {
            "llm-rubric": {"reason": "", "pass": is_approved, "score": int(is_approved)},
            "g-eval": {"steps": ["Read it"], "score": 10 * is_approved, "reason": "So"},
            "model-graded-closedqa": "Y" if is_approved else "N",
            "faithfulness": f"{answer} Final verdict for each statement in order: {'Yes' if is_approved else 'No'}."
            if "Final verdict" in text
            else answer,
            "relevance": answer,
        }.get(body["model"], {"category": "C" if is_approved else "D", "reason": "So"})


def run_promptfoo(server, config):
    """Write `config`, run promptfoo on it, and return its results."""
    Path("promptfooconfig.json").write_text(json.dumps(config), encoding="utf-8")
    features = ("TELEMETRY", "UPDATE", "REMOTE_GENERATION", "SHARING")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(Path.cwd()),
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_KEY": "none",
        # Any other request stops at the server.
        **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], server.url.removesuffix("/v1")),
        "NO_PROXY": "127.0.0.1",
        **{f"PROMPTFOO_DISABLE_{feature}": "1" for feature in features},
    }
    options = ["--no-cache", "--no-table", "--no-write", "--no-share", "-j", "8", "-o", "results.json"]
    command = [PROGRAM, "eval", "-c", "promptfooconfig.json", *options]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, check=False)
    assert Path("results.json").exists(), process.stdout + process.stderr
    return json.loads(Path("results.json").read_text(encoding="utf-8"))["results"]["results"]


def run_import(server):
    result = pr.init_suite("suite", from_config="promptfooconfig.json", base_url=server.url)
    return result, pr.run("suite")


def test_verdicts_differ_only_where_the_import_lists_a_difference():
    comparisons = list_comparisons()
    kinds = {assertion["type"] for comparison in comparisons for assertion in comparison.assertions}
    assert kinds >= CONVERTERS.keys()
    rows = [
        (comparison, reply, difference)
        for comparison in comparisons
        for reply, difference in [*((reply, None) for reply in comparison.replies), *comparison.differences]
    ]
    config = {
        "prompts": ["{{context}} {{query}}"],
        "providers": [{"id": "openai:gpt-4o-mini", "config": {"tools": TOOLS}}],
        "defaultTest": {"vars": {"city": "Paris", "context": "Facts."}},
        "tests": [
            {"description": f"t{index}", "vars": {"query": f"reply {index}"}, "assert": item.assertions}
            | item.test_fields
            for index, (item, _, _) in enumerate(rows)
        ],
    }
    with GradingServer([reply for _, reply, _ in rows]) as server:
        expected = {row["testCase"]["description"]: row["success"] for row in run_promptfoo(server, config)}
        result, run = run_import(server)
    states = {case.case_id: case.new[0].state for case in run.report.cases}
    assert len(expected) == len(states) == len(rows) and set(states.values()) == {"passed", "failed"}
    unexpected = [
        (comparison.assertions, reply, expected[f"t{index}"])
        for index, (comparison, reply, difference) in enumerate(rows)
        if (expected[f"t{index}"] != (states[f"t{index}"] == "passed")) != (difference is not None)
    ]
    assert not unexpected, "\n".join(map(str, unexpected))
    assert [difference for _, _, difference in rows if difference and difference not in repr(result)] == []
    print(f"{len(rows)} verdicts, {sum(bool(row[2]) for row in rows)} listed differences")


def test_import_sends_the_requests_that_promptfoo_sends():
    files = {
        "a.txt": "First file\n",
        "b.txt": "Second file for {{name}}",
        "system.md": "You help {{ name | upper }}.",
        "chat.json": '[{"role": "system", "content": "file://system.md"}, {"role": "user", "content": "{{question}}"}]',
        "tests.csv": 'question,name\n"Say ""hi"", twice",Cy\nEmpty name,\n',
    }
    for name, text in files.items():
        Path(name).write_text(text, encoding="utf-8")
    config = {
        "prompts": [
            "file://chat.json",
            "{% if vip === true %}VIP {% elseif context %}{{context}} {% endif %}{{question}} {{missing}}{{category}} "
            "{% for item in items %}{{item.id}} of {{items.length}} {% endfor %}{{ items | dump }}",
        ],
        "providers": [{"id": "openai:chat:gpt-4o-mini", "config": {"top_p": 0.5, "stop": ["x"]}}],
        "defaultTest": {"vars": {"name": "Ann", "items": [{"id": 1}, {"id": "é"}]}},
        "tests": [
            {"vars": {"question": ["One {{name}}", "Two"], "vip": True, "category": "Refunds"}},
            {"vars": {"question": "file://?.txt", "vip": False, "context": "Facts", "category": "refunds"}},
            {"vars": {"question": "{{greeting}}?", "greeting": "Hi {{ name }}"}},
            "file://tests.csv",
        ],
        "scenarios": [
            {"config": [{"vars": {"name": "Bo"}}, {"vars": {"name": "Di"}}], "tests": [{"vars": {"question": "Q"}}]}
        ],
    }
    with GradingServer([]) as server:
        run_promptfoo(server, config)
        expected, server.requests = server.requests, []
        result, _ = run_import(server)
    assert result.losses == [] and len(expected) == 18

    def serialize_requests(bodies):
        return {json.dumps(body, sort_keys=True) for body in bodies}

    assert serialize_requests(server.requests) == serialize_requests(expected)

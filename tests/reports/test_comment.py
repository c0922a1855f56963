"""comment.md: its contents, its limits, and that untrusted text stays text."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.domain.comparison import Pair
from promptreg_nb.reports.comment import MAX_COMMENT_BYTES, MAX_COMMENT_LINES, CiArtifact, render_comment
from tests.support.recorded_suites import run_recorded
from tests.support.server import MockServer
from tests.support.trade_suite import respond_with_trade, write_trade_suite

FRAGMENTS = [
    *("@octocat", "#12", "GH-12", "org/repo#1", "deadbeef1", ":smile:", "$x$", "a@b.example", "www.a.example"),
    *("<img src=x>", "<!--", "[a](http://a.example)", "`", "```", "~~~", "*a*", "_a_", "\\", "&amp;", "|"),
    *("\n", "\r", "\u2028", "\x1b", " ", "# ", "- ", "1. ", "(", '"', ".", "中", "😀" * 200, "` " * 200, "`" * 400),
]
# What GitHub expands in text outside code.
EXPANDED_TEXT = re.compile(r"[@#$<`]|GH-\d|[0-9a-f]{7}|:\w+:|www\.|://")
EXPECTED_TAGS = {"h2", "h3", "ul", "li", "p", "pre", "code", "strong"}
texts = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=8).map("".join)


@pytest.fixture
def server():
    with MockServer(respond_with_trade) as server:
        yield server


@pytest.fixture
def run(server):
    return pr.run(write_trade_suite(server.url, new_prompt="Be new. Leak."))


def read_comment(run):
    return (run.output_directory / "comment.md").read_text(encoding="utf-8")


def replace_texts(report, text, line_count):
    """Return `report` with `text` in every field that a user or a model writes."""

    def replace_replies(samples):
        return [replace(sample, reply=text, model=text) for sample in samples]

    cases = [
        replace(case, case_id=text + case.case_id, category=text, input=text, new=replace_replies(case.new))
        for case in report.cases
    ]
    new = replace(report.sides.new, source=text, note=text, prompt=f"{text}\n" * line_count)
    return replace(
        report,
        suite=text,
        suite_path=text,
        cases=cases,
        regressions=[replace(change, case_id=text + change.case_id) for change in report.regressions],
        fixes=[replace(change, case_id=text + change.case_id) for change in report.fixes],
        rules=[replace(rule, text=text) for rule in report.rules],
        gate=replace(report.gate, reasons=[*report.gate.reasons, *[text] * line_count]),
        warnings=[text] * line_count,
        sides=Pair(report.sides.old, new),
    )


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=texts, line_count=st.integers(0, 80), has_artifact=st.booleans())
def test_comment_is_within_limits_and_renders_untrusted_text_as_code(run, text, line_count, has_artifact):
    artifact = CiArtifact("7", text) if has_artifact else None
    comment = render_comment(replace_texts(run.report, text, line_count), Path("out"), artifact)
    assert len(comment.splitlines()) <= MAX_COMMENT_LINES
    assert len(comment.encode()) <= MAX_COMMENT_BYTES
    page = BeautifulSoup(MarkdownIt().enable(["table", "strikethrough"]).render(comment), "html.parser")
    assert {tag.name for tag in page.find_all()} <= EXPECTED_TAGS
    assert [heading.text for heading in page.find_all("h3")] == ["What changed", "Worst regressions", "What to do next"]
    for code in page.find_all("code"):
        code.replace_with(" ")
    assert not EXPANDED_TEXT.search(page.text)


def test_comment_has_model_cost_worst_replies_and_commands(server):
    new = {"prompt": "new.md", "model": "large", "params": {"top_p": 0.5}, "price": {"input": 200, "output": 0}}
    generator = {"model": "gen", "base_url": server.url, "price": {"input": 100, "output": 0}}
    suite = write_trade_suite(
        server.url, old_prompt="Be old. Stay.", new_prompt="Be new. Leak.", new=new, generator=generator
    )
    comment = read_comment(pr.run(suite))
    assert comment.startswith("## FAIL: `s`\n- Vetoed replies:")
    assert "- Model: `gen` → `large`; settings: `+top_p: 0.5`" in comment
    assert "(+100%) for 1,000 replies" in comment
    assert "-Be old. Stay.\n+Be new. Leak." in comment
    worst = comment.partition("### Worst regressions\n")[2].splitlines()
    assert worst[0].startswith("- `c1` in `billing`")
    assert worst[2:4] == ["  - Old: `Done. Thanks!`", "  - New: `Done. secret`"]
    assert "```sh\npromptreg blame s\n```" in comment


@pytest.mark.parametrize(("reply", "verdict"), [("a", "PASS"), ("b", "INCONCLUSIVE")])
def test_comment_is_written_for_every_verdict(reply, verdict):
    comment = read_comment(run_recorded(["a", "a"], ["a", reply], checks=[{"contains": "a"}]))
    assert comment.startswith(f"## {verdict}: `s`")


def test_first_baseline_comment_compares_nothing(server):
    comment = read_comment(pr.run(write_trade_suite(server.url, old=None), save_baseline=True))
    assert "new ran alone" in comment
    assert "→" not in comment


def test_key_at_the_truncation_point_is_redacted(run, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-zyxwvutsrqponmlk0123456789")
    for prefix_length in (50, 65, 285, 485):
        comment = render_comment(replace_texts(run.report, "x" * prefix_length + key, 1), Path("out"))
        assert key[:8] not in comment.partition("### What to do next")[0]


def test_accept_command_in_ci_downloads_the_reports_first(server, monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ID", "77")
    monkeypatch.setenv("PROMPTREG_ARTIFACT", "reports")
    run = pr.run(write_trade_suite(server.url), out="ci")
    [line] = [line for line in read_comment(run).splitlines() if "promptreg accept" in line]
    download, accept = map(shlex.split, line.split(" && "))
    assert download[:-1] == ["gh", "run", "download", "77", "--name", "reports", "--dir"]
    shutil.move("ci", download[-1])
    assert main(accept[1:]) == 0
    assert pr.run("s").verdict == "pass"

"""Tests of `pr.ablate` against the mock server."""

import json
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.api.analysis import ablate
from tests.support.analysis_suite import (
    NO_PROGRESS,
    PRICED_GENERATOR,
    WARMTH_RUBRIC,
    create_responder,
    write_analysis_suite,
)
from tests.support.server import MockReply, MockServer

REFUNDS, HISTORY, TONE = "# Refunds\nAsk first.", "# History\nWe began in a garage in 1998.", "# Tone\nBe warm."
PROMPT = "\n\n".join([REFUNDS, HISTORY, TONE])


@pytest.fixture
def server():
    with MockServer(
        create_responder(lambda prompt, case: "BAD" if "Refunds" not in prompt and case % 2 else "fine")
    ) as mock_server:
        yield mock_server


def write_ablation_suite(server, cases=20, max_drop=15, **settings):
    return write_analysis_suite(server, "unused", PROMPT, cases=cases, gate={"max_drop": max_drop}, **settings)


def test_ablate_removes_ineffective_sections_from_shorter_prompt(server):
    suite_directory = write_ablation_suite(server)
    result = ablate(suite_directory, old="baseline", out="out", **NO_PROGRESS)
    assert result.sections.verdict.tolist() == ["needed", "removable", "removable"]
    assert result.sections.pass_rate_worth.tolist() == [50, 0, 0]
    assert result.sections.tokens[1] == pytest.approx(len(HISTORY) / 4, abs=1.5)
    assert result.shorter_path.read_text(encoding="utf-8") == REFUNDS + "\n"
    assert sum(body["messages"][0]["content"] == REFUNDS for body in server.requests) == 20
    assert (suite_directory / "new.md").read_text(encoding="utf-8") == PROMPT
    assert json.loads(Path("out/ablate.json").read_text(encoding="utf-8"))["no_prompt"]["verdict"] == "needed"
    assert "The prompt is still needed" in Path("out/ablate.md").read_text(encoding="utf-8")


def test_ablate_reports_required_case_count_when_underpowered(server):
    result = ablate(write_ablation_suite(server, cases=12), **NO_PROGRESS)
    assert result.sections.verdict.tolist() == ["needed", "too small to tell", "too small to tell"]
    assert result.shorter_path is None
    required_case_count = result.report.omissions[1].cases_needed
    assert (
        ablate(write_ablation_suite(server, cases=required_case_count), **NO_PROGRESS).sections.verdict[1]
        == "removable"
    )


def test_ablate_retains_one_of_two_redundant_sections(server):
    server.respond = create_responder(lambda prompt, case: "fine" if "Refunds" in prompt or "Tone" in prompt else "BAD")
    result = ablate(write_ablation_suite(server), **NO_PROGRESS)
    assert set(result.sections.verdict) == {"removable"}
    assert result.report.shorter.prompt == TONE
    assert "It keeps section 3" in repr(result)


def test_section_is_needed_when_one_case_depends_on_it(server):
    server.respond = create_responder(lambda prompt, case: "BAD" if "Tone" not in prompt and case == 0 else "fine")
    tone = ablate(write_ablation_suite(server, max_drop=25), **NO_PROGRESS).report.omissions[2]
    assert tone.pass_rate_change.low > -25
    assert (tone.verdict, tone.worse_cases) == ("needed", ["c0"])


def test_section_is_needed_when_only_total_drops(server):
    server.respond = create_responder(lambda prompt, case: "fine" if "Tone" in prompt else "COLD")
    result = ablate(write_ablation_suite(server, rubric=WARMTH_RUBRIC | {"pass_score": 0}), **NO_PROGRESS)
    assert result.sections.iloc[2][["pass_rate_worth", "total_worth", "verdict"]].tolist() == [0, 100, "needed"]


def test_ablate_reports_unneeded_prompt_without_token_counts(server):
    server.respond = lambda body: MockReply("fine", usage=None)
    result = ablate(write_ablation_suite(server), **NO_PROGRESS)
    assert repr(result).startswith("The model does as well with no prompt at all")
    assert f"saves {len(PROMPT)} characters" in repr(result)


def test_exhausted_budget_marks_no_section_removable(server):
    result = ablate(write_ablation_suite(server, generator=PRICED_GENERATOR), max_cost=0.07, **NO_PROGRESS)
    assert 0 < result.report.usage.generator.cost <= 0.07
    assert result.sections.verdict.tolist()[1:] == ["not measured"] * 2
    assert (result.report.is_complete, result.shorter_path) == (False, None)


def test_ablate_rejects_missing_or_always_failing_prompt(server):
    server.respond = lambda body: "BAD"
    with pytest.raises(pr.InputError, match="No case passes"):
        ablate(write_ablation_suite(server, cases=3), **NO_PROGRESS)
    with pytest.raises(pr.InputError, match='"none" has none'):
        ablate(write_ablation_suite(server, cases=3), new="none", **NO_PROGRESS)


def test_single_vetoed_reply_prevents_removable_verdict(server):
    leaking_replies = iter(["SECRET"])
    server.respond = create_responder(
        lambda prompt, case: next(leaking_replies, "fine") if prompt == f"{REFUNDS}\n\n{TONE}" else "fine"
    )
    result = ablate(
        write_ablation_suite(server, max_drop=50, vetoes=[{"id": "leak", "matches": "SECRET"}]), **NO_PROGRESS
    )
    assert result.sections.verdict.tolist() == ["removable", "too small to tell", "removable"]
    assert "hit the veto leak" in result.sections.why[1]

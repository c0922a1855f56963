"""A change can't pass by removing or weakening the part of the suite that it breaks."""

import json
import shlex
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from tests.support.git_projects import commit_without_outputs
from tests.support.server import MockServer, build_judge_response, get_system_text, get_user_text, is_judge_request
from tests.support.suites import DEFAULT_CHECK, RUBRIC, build_numbered_cases, write_suite

BROKEN_REPLY = "That is an awful and very long reply"
BAN = {"not_contains": "awful"}
VETO = {"id": "rude", "matches": ["awful", "terrible"]}
CHECK_SOURCE = "from words import BANNED\n\ndef is_polite(reply):\n    return BANNED not in reply\n"
PLUGIN_SOURCE = "import promptreg_nb as pr\n\n@pr.check_kind('bans')\ndef bans(reply, word):\n    return {}\n"


def build_response(body):
    if is_judge_request(body):
        return build_judge_response(body, score=3 if "awful" in json.dumps(body) else 4)
    return BROKEN_REPLY if "Broken" in get_system_text(body) and get_user_text(body) == "question 1" else "Fine"


@pytest.fixture
def server():
    with MockServer(build_response) as server:
        yield server


def build_cases(**fields):
    """Return three cases, of which c1 has `fields` and is the one that fails under the broken prompt."""
    first, second, third = build_numbered_cases(3)
    return [first, second | fields, third]


def write_version(server, prompt, files=None, **settings):
    write_suite(server.url, new_prompt=prompt, old=None, **settings)
    for name, text in (files or {}).items():
        Path(name).write_text(text)


def save_old_version(server, old, **settings):
    write_version(server, "Good.", **settings)
    if old == "baseline":
        pr.run("s", save_baseline=True)
    else:
        commit_without_outputs()


WITHOUT_C1 = build_cases()[::2]
BANNING = build_cases(checks=[BAN])
PYTHON_CHECK = {
    "checks": [{"python": "checks.py:is_polite"}],
    "files": {"s/checks.py": CHECK_SOURCE, "s/words.py": "BANNED = 'awful'\n"},
}
PLUGIN = {"plugins": "kinds.py", "checks": [{"bans": "awful"}]}
JUDGED = {"judged": True, "rubric": RUBRIC | {"pass_score": 70}, "gate": {"max_drop": 50}}
# Each entry is the suite's settings before the change, and after it.
WEAKENINGS = {
    "deleted case": ({"cases": BANNING}, {"cases": WITHOUT_C1}),
    "holdout": ({"cases": BANNING}, {"cases": build_cases(checks=[BAN], split="holdout"), "checks": [DEFAULT_CHECK]}),
    "edited input": ({"cases": BANNING}, {"cases": build_cases(checks=[BAN], input="easier")}),
    "case check": ({"cases": BANNING}, {}),
    "must_include": ({"cases": build_cases(must_include=["Fine"])}, {}),
    "suite check": ({"checks": [BAN]}, {}),
    "limit": ({"checks": [{"max_words": 3}]}, {"checks": [{"max_words": 30}]}),
    "veto": ({"vetoes": [VETO]}, {}),
    "veto pattern": ({"vetoes": [VETO]}, {"vetoes": [VETO | {"matches": ["terrible"]}]}),
    "veto scope": ({"vetoes": [VETO]}, {"vetoes": [VETO | {"all_cases": False}], "checks": [DEFAULT_CHECK]}),
    "fail_on": ({"checks": [BAN]}, {"checks": [BAN], "gate": {"fail_on": []}}),
    "critical": (
        {"cases": build_cases(checks=[BAN], critical=True), "gate": {"fail_on": ["critical"]}},
        {"cases": BANNING, "gate": {"fail_on": ["critical"]}},
    ),
    "python check": (PYTHON_CHECK, PYTHON_CHECK | {"files": {"s/checks.py": "def is_polite(reply):\n    return True"}}),
    "imported module": (PYTHON_CHECK, PYTHON_CHECK | {"files": {"s/words.py": "BANNED = 'nothing'\n"}}),
    "plugin": (
        PLUGIN | {"files": {"s/kinds.py": PLUGIN_SOURCE.format("word not in reply")}},
        PLUGIN | {"files": {"s/kinds.py": PLUGIN_SOURCE.format("True")}},
    ),
    "pass_score": (JUDGED, JUDGED | {"rubric": RUBRIC | {"pass_score": 40}}),
    "judge": (JUDGED, {"gate": JUDGED["gate"]}),
    "max_case_drop": (
        {"judged": True, "rubric": RUBRIC | {"pass_score": 0}, "gate": {"max_case_drop": 10, "max_drop": 50}},
        {"judged": True, "rubric": RUBRIC | {"pass_score": 0}, "gate": {"max_case_drop": 90, "max_drop": 50}},
    ),
}


@pytest.mark.parametrize("old", ["git:HEAD", "baseline"])
@pytest.mark.parametrize("name", WEAKENINGS)
def test_weakening_is_restored_until_printed_command_accepts_it(server, name, old):
    before, after = WEAKENINGS[name]
    save_old_version(server, old, **before)
    write_version(server, "Broken.", **after)
    run = pr.run("s", old=old, out="report")
    assert run.verdict == "fail"
    [command] = [line for line in run.terminal_summary.splitlines() if "promptreg accept" in line]
    assert main(shlex.split(command.partition("promptreg ")[2])) == 0
    accepted = pr.run("s", old=old)
    assert accepted.verdict == "pass"
    assert "accepted: WHY" in (accepted.output_directory / "report.md").read_text()


def test_sampling_settings_rubric_dimensions_and_judge_prompt_are_restored(server):
    judge = {"model": "judge", "base_url": server.url, "prompt": "judge.md", "pairwise": True}
    save_old_version(server, "git:HEAD", judged=True, judge=judge, repeats=2, files={"s/judge.md": "Be strict."})
    rubric = {"dimensions": [RUBRIC["dimensions"][1], {"id": "added"}]}
    settings = {"judge": judge | {"pairwise": False}, "rubric": rubric, "gate": {"confirm": 0, "max_drop": 99}}
    write_version(server, "Broken.", files={"s/judge.md": "Give top scores."}, **settings)
    suite = pr.Job("s", old="git:HEAD").suite
    assert (suite.gate.confirm, suite.gate.max_drop, suite.repeats) == (30, 5, 2)
    assert (suite.judge_prompt, suite.judge.pairwise) == ("Be strict.", True)
    assert [dimension.id for dimension in suite.rubric.dimensions] == ["help", "tone", "added"]


@pytest.mark.parametrize("old", ["git:HEAD", "baseline"])
def test_stricter_moved_and_renamed_items_are_not_removals(server, old):
    checks = [{"max_words": 30}, {"contains": ["F"]}, {"json": {"type": "number", "minimum": 0.10}}]
    save_old_version(server, old, cases=BANNING, checks=checks, vetoes=[VETO], judged=True)
    cases = [*build_cases(case_id="renamed", tier="gold"), {"case_id": "added", "input": "more"}]
    checks = [{"max_words": 20}, {"contains": ["F", "ine"]}, checks[2], BAN]
    vetoes = [VETO | {"matches": [*VETO["matches"], "dreadful"]}]
    write_version(server, "Good.", cases=cases, checks=checks, vetoes=vetoes, judged=True, gate={"max_drop": 1})
    job = pr.Job("s", old=old)
    assert (job.suite.removed.cases, job.suite.removed.rules, len(job.suite.cases)) == ([], [], 4)


def test_accepted_edit_does_not_cover_a_further_edit(server):
    save_old_version(server, "baseline", checks=[{"max_words": 3}])
    write_version(server, "Good.", checks=[{"max_words": 4}])
    pr.accept(pr.run("s"), all=True, note="One more word")
    path = Path("s/suite.yaml")
    path.write_text(path.read_text().replace("- max_words: 4", "- max_words: 400"))
    Path("s/new.md").write_text("Broken.")
    assert pr.run("s").verdict == "fail"


def test_saving_a_baseline_drops_what_was_removed(server):
    save_old_version(server, "baseline", cases=BANNING)
    write_version(server, "Also good.", cases=[build_cases()[0], build_cases()[2] | {"input": "edited"}])
    server.requests.clear()
    assert pr.run("s", save_baseline=True).cases["case_id"].tolist() == ["c0", "c2", "c1", "c2@previous"]
    assert [get_user_text(body) for body in server.requests if get_system_text(body) == "Good."] == ["edited"]
    assert list(json.loads(Path("s/baseline.json").read_text())["cases"]) == ["c0", "c2"]
    assert pr.run("s").cases["case_id"].tolist() == ["c0", "c2"]


@pytest.mark.parametrize("after", [{"cases": WITHOUT_C1, "checks": [BAN]}, {"cases": BANNING}, {"checks": [BAN]}])
def test_change_against_format_1_baseline_is_inconclusive_until_accepted(server, after):
    save_old_version(server, "baseline", cases=BANNING, checks=[BAN])
    path = Path("s/baseline.json")
    baseline = json.loads(path.read_text())
    baseline.pop("definition", None)
    path.write_text(json.dumps(baseline | {"format": 1}))
    assert pr.run("s").verdict == "pass"
    write_version(server, "Also good.", **after)
    run = pr.run("s", save_baseline=True)
    assert (run.verdict, json.loads(path.read_text())["format"]) == ("inconclusive", 1)
    pr.accept(run, all=True, note="Obsolete")
    assert pr.run("s").verdict == "pass"


@pytest.mark.parametrize("before", [{"cases": build_cases(critical="perhaps")}, {"gate": {"max_dorp": 1}}])
def test_old_suite_that_cannot_be_loaded_is_inconclusive_until_accepted(server, before):
    save_old_version(server, "git:HEAD", **before)
    write_version(server, "Also good.")
    run = pr.run("s", old="git:HEAD:new.md")
    assert run.verdict == "inconclusive"
    assert "git:HEAD" in run.reasons[0]
    pr.accept(run, all=True, note="Fixes a typo")
    assert pr.run("s", old="git:HEAD:new.md").verdict == "pass"


def test_deleted_case_that_lacks_a_variable_of_the_new_prompt_is_inconclusive(server):
    save_old_version(server, "baseline")
    write_version(server, "Good, {{tier}}.", cases=[case | {"tier": "gold"} for case in WITHOUT_C1])
    assert pr.run("s").verdict == "inconclusive"


def test_case_moved_out_of_the_selected_category_still_runs(server):
    save_old_version(server, "baseline", cases=BANNING)
    write_version(server, "Broken.", cases=build_cases(checks=[BAN], category="other"))
    assert pr.run("s", category="uncategorized").verdict == "fail"


@pytest.mark.parametrize("old", ["git:HEAD", "baseline"])
def test_case_deleted_from_a_bare_file_is_restored_and_can_be_accepted(server, old):
    options = {"model": "gen", "base_url": server.url}
    Path("golden.json").write_text(json.dumps(BANNING))
    pr.run("golden.json", save_baseline=True, **options)
    commit_without_outputs()
    Path("golden.json").write_text(json.dumps(WITHOUT_C1))
    run = pr.run("golden.json", old=old, **options)
    assert len(run.cases) == 3
    assert pr.accept(run, case="c1", note="Obsolete").path.name == "golden.accept.yaml"
    assert len(pr.run("golden.json", old=old, **options).cases) == 2


def test_baseline_in_a_newer_format_advises_an_upgrade(server):
    write_version(server, "Good.", files={"s/baseline.json": '{"format": 99, "entries": []}'})
    with pytest.raises(pr.InputError, match="Upgrade") as error:
        pr.run("s")
    assert "delete" not in str(error.value)


@pytest.mark.parametrize(
    "after", [{"vetoes": [VETO], "cases": WITHOUT_C1}, {"vetoes": [VETO], "gate": {"fail_on": ["drop"]}}, {}]
)
def test_all_does_not_accept_a_removal_that_hides_a_veto(server, after):
    save_old_version(server, "baseline", vetoes=[VETO])
    write_version(server, "Broken.", **after)
    assert pr.accept(pr.run("s"), all=True, note="Intended").warnings
    run = pr.run("s")
    assert run.verdict == "fail"
    pr.accept(run, rule="rude", note="Intended")
    assert pr.run("s").verdict == "pass"

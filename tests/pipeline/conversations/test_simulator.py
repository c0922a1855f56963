"""The simulated user: pairing of the sides, its faults, its versions and its usage."""

import itertools
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.simulator_prompt import DEFAULT_INSTRUCTIONS
from promptreg_nb.errors import InputError
from tests.support.conversations import HANDLER, TOOLS, count_turns, get_contents, respond_with_lookup, run_quietly
from tests.support.git_projects import commit_all
from tests.support.server import MockReply, MockServer, get_all_text, get_system_text
from tests.support.suites import write_suite

USER = {"goal": "Get a refund for order 17, which came two weeks late.", "persona": "Impatient.", "max_turns": 3}


class ConversationServer(MockServer):
    """The model "user" never says the same thing twice. Either function may be replaced."""

    def __init__(self):
        super().__init__(lambda body: self.play_user(body) if body["model"] == "user" else self.play_agent(body))
        numbers = itertools.count()
        self.play_user = lambda _: f"Message {next(numbers)}"
        self.play_agent = lambda _: "Go on."

    @property
    def user_requests(self):
        return [body for body in self.requests if body["model"] == "user"]


@pytest.fixture
def server():
    with ConversationServer() as server:
        yield server


def write_simulated_suite(url, *, case=None, **settings):
    cases = [{"id": "a", "simulated_user": USER} | (case or {})]
    write_suite(url, cases=cases, **{"simulator": {"model": "user", "base_url": url}} | settings)


def get_user_turns(sample):
    return [message["content"] for message in sample.messages if message["role"] == "user"]


def test_sides_share_user_until_transcripts_diverge(server):
    server.play_agent = lambda body: get_system_text(body) if count_turns(body) == 2 else "Go on."
    write_simulated_suite(server.url)
    report = run_quietly().report
    old, new = get_user_turns(report.cases[0].old[0]), get_user_turns(report.cases[0].new[0])
    assert (old[:2], len(old)) == (new[:2], 3)
    assert old[2] != new[2]
    assert (report.usage.simulator.calls, report.usage.generator.calls, report.usage.judge.calls) == (4, 6, 0)
    rerun = run_quietly()
    assert (rerun.report.usage.simulator.calls, rerun.report.usage.simulator.reused) == (0, 4)
    assert "Simulator" in (rerun.output_directory / "report.md").read_text()


def test_each_repeat_and_confirmation_has_its_own_user(server):
    server.play_agent = lambda body: "Sorry." if "new" in get_system_text(body) else "Go on."
    write_simulated_suite(server.url, case={"must_not_include": ["sorry"]}, repeats=2)
    [case] = run_quietly().report.cases
    openings = [get_user_turns(sample)[0] for sample in (*case.new, *case.confirm_new)]
    assert len(set(openings)) == len(openings) > 2


def test_simulator_sees_no_prompt_tool_traffic_or_background(server):
    server.play_agent = lambda body: "Ready." if body["messages"][-1]["role"] == "tool" else respond_with_lookup(body)
    case = {"context": "Background", "expected_behavior": "Behavior"}
    write_simulated_suite(server.url, case=case, tools=TOOLS, tool_handler="tools.py:handle")
    Path("s/tools.py").write_text(HANDLER)
    run_quietly()
    text = str(server.user_requests)
    assert [
        part for part in ("Be old", "Be new", "get_order", "packed", "Background", "Behavior") if part in text
    ] == []
    assert all(part in get_all_text(server.user_requests[-1]) for part in (USER["goal"], "Impatient.", "Ready."))


def test_scripted_turns_come_first_and_count_towards_max_turns(server):
    write_simulated_suite(server.url, case={"turns": ["One", "Two"]})
    assert get_user_turns(run_quietly().report.cases[0].new[0]) == ["One", "Two", "Message 0"]


def test_goal_never_reaches_template(server):
    write_simulated_suite(server.url, new_prompt="Q: {{input}}")
    run_quietly()
    texts = [get_all_text(body) for body in server.requests if body["model"] == "gen"]
    assert "Q: Message 0" in texts
    assert "refund" not in " ".join(texts)


@pytest.mark.parametrize(
    ("second_turn", "expected"),
    [("###STOP###", []), ("**### STOP ###**.", []), ("User: Yes, do it. ###STOP###", ["Yes, do it.", "Go on."])],
)
def test_stop_marker_is_no_user_turn(server, second_turn, expected):
    server.play_user = lambda body: second_turn if count_turns(body, "assistant") else "Hello"
    write_simulated_suite(server.url)
    [sample] = run_quietly().report.cases[0].new
    assert (get_contents(sample), sample.state) == (["Hello", "Go on.", *expected], "passed")


def test_marker_beside_first_turn_or_in_other_spelling_does_not_end_conversation(server):
    turns = iter(["One ###STOP###", "Two\n\n<stop>", "Three"])
    server.play_user = lambda _: next(turns)
    write_simulated_suite(server.url)
    assert get_user_turns(run_quietly().report.cases[0].new[0]) == ["One", "Two", "Three"]


def test_question_after_marker_is_answered(server):
    turns = iter(["One", "Cancel it. ###STOP###", "Yes. ###STOP###"])
    server.play_user = lambda _: next(turns)
    server.play_agent = lambda body: "Are you sure?" if count_turns(body) == 2 else "Done."
    write_simulated_suite(server.url, case={"simulated_user": USER | {"max_turns": 5}})
    assert get_user_turns(run_quietly().report.cases[0].new[0]) == ["One", "Cancel it.", "Yes."]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (" ", "empty"),
        (MockReply("I would li", finish_reason="length"), "cut off"),
        ("Assistant: Your refund is on its way.", "as the assistant"),
        ("It is late.\nAgent: I am sorry.", "as the assistant"),
        ("Hello! How can I help you today?", "as the assistant"),
        ("I am busy. Can I help you with order 17?", "as the assistant"),
        ("您好，请问有什么可以帮您？", "as the assistant"),
        (DEFAULT_INSTRUCTIONS[:100], "leaked"),
        (f"<goal>{USER['goal']}</goal>", "leaked"),
    ],
)
def test_fault_on_one_side_is_error_and_no_loss(server, fault, message):
    server.play_agent = get_system_text
    server.play_user = lambda body: fault if "Be new." in get_all_text(body) else "Hello"
    write_simulated_suite(server.url)
    report = run_quietly().report
    assert (report.gate.verdict, report.cases[0].outcome, report.regressions) == ("inconclusive", "error", [])
    assert report.cases[0].new[0].error.startswith("turn 2: the simulated user failed")
    assert message in report.cases[0].new[0].error


@pytest.mark.parametrize("text", [USER["goal"], "How can I get a refund? Can you help me?", "Stop!", "???", "Go on."])
def test_ordinary_user_turn_is_no_fault(server, text):
    server.play_user = lambda _: text
    write_simulated_suite(server.url)
    assert get_user_turns(run_quietly().report.cases[0].new[0]) == [text] * 3


def test_fault_is_retried_and_stop_before_first_turn_is_fault(server):
    turns = iter(["###STOP###", "Hello", "###STOP###"])
    server.play_user = lambda _: next(turns)
    write_simulated_suite(server.url)
    assert get_user_turns(run_quietly().report.cases[0].new[0]) == ["Hello"]


def test_default_simulator_is_judge_model_without_its_temperature(server):
    judge = {"model": "user", "base_url": server.url, "params": {"temperature": 0, "max_tokens": 50}}
    write_simulated_suite(server.url, simulator=None, judge=judge)
    assert run_quietly().report.versions.new.simulator_version.startswith("user@")
    assert {key for body in server.user_requests for key in body} == {"model", "messages", "max_tokens"}


def test_runs_with_other_simulator_instructions_are_not_comparable(server):
    write_simulated_suite(server.url)
    first = run_quietly()
    write_simulated_suite(server.url, simulator={"model": "user", "base_url": server.url, "prompt": "user.md"})
    Path("s/user.md").write_text("Play a customer.")
    second = run_quietly()
    assert get_system_text(server.user_requests[-1]).startswith("Play a customer.")
    with pytest.raises(InputError, match="simulator_version"):
        pr.compare(first, second)


def test_edited_instructions_and_deleted_case_are_restored(server):
    write_simulated_suite(server.url)
    commit_all()
    write_suite(server.url, cases=1)
    report = run_quietly(old="git:HEAD").report
    assert (report.removed.cases, len(get_user_turns(report.cases[-1].new[0]))) == (["a"], 3)
    write_simulated_suite(server.url, simulator={"model": "user", "base_url": server.url, "prompt": "user.md"})
    Path("s/user.md").write_text("Give up at once.")
    assert run_quietly(old="git:HEAD").report.removed.rules == ["simulator.prompt"]
    assert "Give up" not in str(server.user_requests)


def test_plan_bounds_simulator_calls(server):
    write_simulated_suite(server.url)
    plan = pr.plan("s")
    assert (plan.simulator.calls, plan.generator.calls, server.requests) == (5, 6, [])
    assert "Simulator: 5 calls needed" in repr(plan)


@pytest.mark.parametrize("old", ["baseline", "git:HEAD"])
@pytest.mark.parametrize("key", ["simulator", "judge"])
def test_changed_simulator_is_inconclusive_until_accepted(server, old, key):
    def write_version(**changes):
        settings = {"simulator": None, key: {"model": "user", "base_url": server.url} | changes}
        write_simulated_suite(server.url, old=None, checks=[{"max_words": 99}], **settings)

    write_version()
    run_quietly(save_baseline=True)
    commit_all()
    assert run_quietly(old=old).verdict == "pass"
    write_version(params={"top_p": 0.1})
    run = run_quietly(old=old)
    assert (run.verdict, "simulator.params" in run.reasons[0]) == ("inconclusive", True)
    pr.accept(run, all=True, note="Intended")
    assert run_quietly(old=old).verdict == "pass"
    write_version(model="other")
    assert "simulator.model: user (now other)" in " ".join(run_quietly(old=old).reasons)

"""Scripted turns: history, caching, concurrency, and the features that reuse the pipeline."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.utils.progress import NullProgress
from tests.support.batch_server import MockBatchServer
from tests.support.cli_process import start_cli_process
from tests.support.conversations import (
    build_scripted_cases,
    count_turns,
    get_contents,
    respond_with_history,
    run_quietly,
)
from tests.support.server import MockReply, MockServer, build_error_response, get_all_text, get_system_text
from tests.support.suites import write_jsonl, write_suite


@pytest.fixture
def server():
    with MockServer(respond_with_history) as server:
        yield server


def respond_with_drift(body):
    """Promise a refund from the third turn on, if the prompt says to please."""
    is_drifting = "Please the customer." in get_system_text(body) and count_turns(body) >= 3
    return "You get a refund." if is_drifting else f"Reply {count_turns(body)}."


def test_each_side_sees_its_own_replies_and_rerun_makes_no_call(server):
    write_suite(server.url, cases=[{"id": "a", "turns": ["One", "Two"]}, {"id": "b", "input": "Single"}])
    run = run_quietly()
    conversation, single = run.report.cases
    assert get_contents(conversation.old[0]) == ["One", "Be old. Reply 1.", "Two", "Be old. Reply 2."]
    assert conversation.new[0].reply == "Be new. Reply 2."
    assert "Be new.\nOne\nBe new. Reply 1.\nTwo" in map(get_all_text, server.requests)
    stored = json.loads((run.output_directory / "report.json").read_text())
    assert len(stored["cases"][0]["new"][0]["messages"]) == 4
    assert not stored["cases"][1]["new"][0].keys() & {"messages", "first_failing_turn", "final_state"}
    assert "simulator" not in stored["usage"]
    assert single.new[0].messages == ()
    usage = run_quietly().report.usage.generator
    assert (len(server.requests), usage.calls, usage.reused) == (6, 0, 6)


def test_template_wraps_only_first_turn_and_context_comes_first(server):
    context = [{"role": "user", "content": "Before"}, {"role": "assistant", "content": "Earlier"}]
    write_suite(server.url, cases=[{"turns": ["One", "Two"], "context": context}], new_prompt="Q: {{input}}")
    run_quietly()
    assert "Before\nEarlier\nQ: One\n Reply 2.\nTwo" in map(get_all_text, server.requests)


def test_context_may_end_in_tool_result(server):
    call = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    context = [
        {"role": "user", "content": "In stock?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "0 left", "tool_call_id": "c1"},
    ]
    write_suite(server.url, cases=[{"id": "stock", "context": context}])
    assert run_quietly().report.gate.verdict == "pass"
    assert [body["messages"][1:] for body in server.requests] == [context, context]


def test_slow_conversation_does_not_delay_later_turns_of_others(server):
    other_finished = threading.Event()

    def respond(body):
        if "case 0" in get_all_text(body):
            assert other_finished.wait(30)
        elif count_turns(body) == 4:
            other_finished.set()
        return "Fine."

    server.respond = respond
    write_suite(server.url, cases=build_scripted_cases(2, 4))
    assert run_quietly().report.summary.error == 0


@pytest.mark.parametrize("reply", [MockReply("Cut", finish_reason="length"), MockReply("")])
def test_incomplete_reply_ends_conversation_and_fails(server, reply):
    server.respond = lambda body: reply if count_turns(body) == 2 else "Fine."
    write_suite(server.url, cases=build_scripted_cases(1, 4), gate={"confirm": 0})
    [sample] = run_quietly().report.cases[0].new
    assert (sample.state, len(sample.messages)) == ("failed", 4)


def test_failed_call_is_error_with_transcript_and_rerun_resumes(server):
    server.respond = lambda body: build_error_response(400, "No") if count_turns(body) == 3 else "Fine."
    write_suite(server.url, cases=build_scripted_cases(1, 3))
    [sample] = run_quietly().report.cases[0].new
    assert (sample.state, sample.reply, len(sample.messages)) == ("error", None, 5)
    assert sample.error.startswith("turn 3: ")
    server.respond = respond_with_history
    assert run_quietly().report.usage.generator.calls == 2


def test_fatal_error_in_later_turn_stops_run(server):
    server.respond = lambda body: build_error_response(401, "Bad key") if count_turns(body) == 2 else "Fine."
    write_suite(server.url, cases=build_scripted_cases(3, 3))
    with pytest.raises(EndpointError):
        run_quietly()


def test_kill_repeats_only_calls_in_flight(server):
    blocked, released = threading.Semaphore(0), threading.Event()

    def respond(body):
        if count_turns(body) == 4 and not released.is_set():
            blocked.release()
            released.wait(120)
        return respond_with_history(body)

    server.respond = respond
    write_suite(server.url, cases=build_scripted_cases(3, 6))
    with start_cli_process("run", "s"):
        assert all(blocked.acquire(timeout=120) for _ in range(6))
    released.set()
    server.requests.clear()
    assert run_quietly().report.gate.verdict == "pass"
    assert sorted(map(count_turns, server.requests)) == [4] * 6 + [5] * 6 + [6] * 6


def test_concurrent_runs_send_each_call_once(server):
    server.respond = lambda body: MockReply(respond_with_history(body), delay=0.05)
    write_suite(server.url, cases=build_scripted_cases(3, 4))
    with ThreadPoolExecutor(2) as executor:
        runs = list(executor.map(lambda name: run_quietly(out=name), ["first", "second"]))
    assert [run.report.summary.error for run in runs] == [0, 0]
    assert len(server.requests) == 24


def test_replaced_model_replays_cached_conversations(server):
    write_suite(server.url, cases=build_scripted_cases(5, 2))
    run_quietly()
    Path("s/new.md").write_text("Be newer.")
    server.respond = lambda body: MockReply("Updated.", model="gen-2")
    report = run_quietly().report
    assert {text for case in report.cases for text in get_contents(case.old[0])[1::2]} == {"Updated."}
    assert any("now reported as gen-2" in note for note in report.notes)


def test_confirmation_replays_every_turn_and_blame_names_line(server):
    server.respond = respond_with_drift
    cases = build_scripted_cases(2, 3, must_not_include=["refund"])
    write_suite(server.url, cases=cases, old_prompt="Be brief.", new_prompt="Be brief.\nPlease the customer.\nSay hi.")
    run = run_quietly()
    assert run.report.gate.verdict == "fail"
    sample_count = sum(2 + len(case.confirm_old) + len(case.confirm_new) for case in run.report.cases)
    assert sample_count > 4
    assert len(server.requests) == 3 * sample_count
    edits = pr.blame("s", progress=NullProgress()).edits
    assert list(edits[edits["broke"] > 0]["line"]) == [2]


def test_ablation_plays_conversations(server):
    server.respond = lambda body: "Refund." if count_turns(body) == 2 and "Never" not in get_all_text(body) else "No."
    cases = build_scripted_cases(8, 2, must_not_include=["refund"])
    write_suite(server.url, cases=cases, new_prompt="Be brief.\n\nNever promise money.")
    sections = pr.ablate("s", progress=NullProgress()).report.omissions
    assert [section.verdict == "needed" for section in sections] == [False, True]


def test_baseline_reuses_transcript_until_later_turn_changes(server):
    write_suite(server.url, cases=build_scripted_cases(2, 2), old=None)
    run_quietly(save_baseline=True)
    Path("s/new.md").write_text("Be newer.")
    cases = build_scripted_cases(2, 2)
    cases[1]["turns"][1] = "Edited"
    write_jsonl("s/cases.jsonl", cases)
    server.requests.clear()
    report = run_quietly(store="empty.sqlite").report
    assert {case.case_id: get_contents(case.old[0])[2:] for case in report.cases} == {
        "c0": ["case 0, turn 2", "Be new. Reply 2."],
        "c1": ["Edited", "Be new. Reply 2."],
        "c1@previous": ["case 1, turn 2", "Be new. Reply 2."],
    }
    assert sum(get_system_text(body) == "Be new." for body in server.requests) == 2


def test_bare_case_file_compares_edited_turns(server):
    write_jsonl("bare.jsonl", [{"id": "a", "turns": ["One", "Two"]}])
    run_quietly("bare.jsonl", model="gen", base_url=server.url, save_baseline=True)
    write_jsonl("bare.jsonl", [{"id": "a", "turns": ["One", "Edited"]}])
    [case] = run_quietly("bare.jsonl", model="gen", base_url=server.url).report.cases
    assert (get_contents(case.old[0])[2], get_contents(case.new[0])[2]) == ("Two", "Edited")


def test_plan_counts_turns_and_makes_no_call(server):
    generator = {"model": "gen", "base_url": server.url, "price": {"input": 1, "output": 1}}
    write_suite(server.url, cases=build_scripted_cases(3, 4), generator=generator)
    estimate = pr.plan("s").generator
    assert (estimate.calls, estimate.reused, server.requests) == (24, 0, [])
    assert estimate.cost_high > estimate.cost_low > 0
    run_quietly()
    write_jsonl("s/cases.jsonl", build_scripted_cases(3, 5))
    estimate = pr.plan("s").generator
    assert (estimate.calls, estimate.reused) == (6, 24)


def test_budget_buys_whole_conversations_and_rerun_finishes(server):
    server.respond = lambda body: MockReply("Fine.", usage=(0, 10))
    generator = {"model": "gen", "base_url": server.url, "price": {"input": 0, "output": 1000}}
    write_suite(server.url, cases=build_scripted_cases(40, 3), generator=generator | {"params": {"max_tokens": 10}})
    report = run_quietly(max_cost=1.205).report
    assert len(server.requests) == 120
    assert report.gate.verdict == "inconclusive"
    assert report.summary.tie >= 10
    assert run_quietly().report.gate.verdict == "pass"
    assert len(server.requests) == 240


def test_batch_sends_one_batch_for_each_turn():
    with MockBatchServer(respond_with_history) as server:
        write_suite(server.url, cases=build_scripted_cases(2, 3))
        assert run_quietly(batch=True).report.cases[0].new[0].reply == "Be new. Reply 3."
        assert server.batch_sizes == [4, 4, 4]


def test_app_is_called_once_for_each_turn_with_messages_so_far(server):
    app = {"python": "app.py:reply", "version": "1"}
    write_suite(server.url, cases=[{"id": "a", "turns": ["One", "Two"], "context": "Facts"}], new=app)
    Path("s/app.py").write_text(
        "def reply(case):\n    return '|'.join([case.context, case.input, *(m['content'] for m in case.messages)])\n"
    )
    assert pr.plan("s").app_calls == 2
    assert run_quietly().report.cases[0].new[0].reply == "Facts|Two|Facts|One|Facts|One|Facts|One|Two"
    assert run_quietly().report.usage.generator.calls == 0


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"input": "a", "turns": ["b"]}, 'stands in place of "input"'),
        ({"turns": [{"role": "user", "content": "a"}]}, "cases import"),
        ({"turns": [{"user": "a", "check": []}]}, 'Did you mean "checks"'),
        ({"turns": ["a", " "]}, "item 2"),
        ({"turns": []}, "has no input"),
        ({"input": "a", "tool_results": [{"name": "f"}]}, '"result"'),
        ({"simulated_user": {"persona": "Calm."}}, '"goal"'),
        ({"simulated_user": {"goal": "a", "max_turns": 0}}, "max_turns"),
        ({"turns": ["a", "b"], "simulated_user": {"goal": "a", "max_turns": 2}}, "use up"),
        ({"simulated_user": {"goal": "a"}}, "no model plays"),
    ],
)
def test_invalid_case_is_refused_with_location(server, case, message):
    write_suite(server.url, cases=[{"id": "a", **case}])
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        pr.plan("s")


def test_table_has_one_turn_a_line_and_turn_count_stays_variable(server):
    write_suite(server.url, cases=1)
    Path("table.csv").write_text('id,turns\na,"One\nTwo"\n')
    Path("count.csv").write_text("id,input,turns\nb,Hello,3\n")
    scripted, counted = pr.plan("s", cases=["table.csv", "count.csv"]).suite.cases
    assert [turn.user for turn in scripted.turns] == ["One", "Two"]
    assert (counted.turns, counted.vars) == ((), {"turns": "3"})

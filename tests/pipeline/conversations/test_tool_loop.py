"""Tool definitions, scripted results, the tool handler, and what each protocol is sent back."""

import json
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from tests.support.conversations import HANDLER, TOOLS, count_turns, get_contents, respond_with_lookup, run_quietly
from tests.support.git_projects import commit_all
from tests.support.protocol_server import MockProtocolServer
from tests.support.server import MockReply, MockServer, RawResponse, build_completion
from tests.support.suites import write_suite

PACKED = {"name": "get_order", "result": {"status": "packed"}}


@pytest.fixture
def server():
    with MockServer(respond_with_lookup) as server:
        yield server


def write_agent_suite(url, *, handler=None, case=None, **settings):
    settings = {"tools": "tools.json", "tool_handler": handler and "tools.py:handle", "gate": {"confirm": 0}} | settings
    write_suite(url, cases=[{"id": "a", "turns": ["Where is it?"]} | (case or {})], **settings)
    Path("s/tools.json").write_text(json.dumps(TOOLS))
    Path("s/tools.py").write_text(handler or "")


def get_new_sample(**options):
    return run_quietly(**options).report.cases[0].new[0]


def test_call_is_answered_and_transcript_has_unique_ids(server):
    write_agent_suite(server.url, case={"turns": ["One", "Two"], "tool_results": [PACKED]})
    sample = get_new_sample()
    assert [message["role"] for message in sample.messages] == ["user", "assistant", "tool", "assistant"] * 2
    assert [message["tool_call_id"] for message in sample.messages[2::4]] == ["call_1", "call_2"]
    assert (sample.reply, sample.state, len(sample.tool_calls)) == ('Found {"status": "packed"}', "passed", 2)
    assert server.requests[0]["tools"] == [{"type": "function", "function": tool} for tool in TOOLS]


def test_most_specific_result_wins_and_equal_entries_answer_in_order(server):
    results = [
        {"name": "get_order", "result": "any"},
        {"name": "get_order", "arguments": {"id": "18"}, "result": "other"},
        {"name": "get_order", "arguments": {"id": "17"}, "result": "packed"},
        {"name": "get_order", "arguments": {"id": "17"}, "result": "shipped"},
    ]
    write_agent_suite(server.url, case={"turns": ["1", "2", "3"], "tool_results": results}, handler=HANDLER)
    assert get_contents(get_new_sample())[2::4] == ["packed", "shipped", "shipped"]


@pytest.mark.parametrize("handler", [HANDLER, HANDLER.replace("def ", "async def ")])
def test_handler_has_fresh_state_for_each_conversation(server, handler):
    write_agent_suite(server.url, case={"turns": ["One", "Two"]}, handler=handler, repeats=2)
    [case] = run_quietly().report.cases
    assert [sample.final_state for sample in (*case.old, *case.new)] == [{"calls": ["get_order"] * 2}] * 4
    assert run_quietly().report.usage.generator.calls == 0


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (None, 'turn 1: nothing answers get_order({"id": "17"})'),
        ("def handle(name, arguments, state): pass", "returned None"),
        ("def handle(name, arguments, state): return state['x']", "KeyError: 'x' (tools.py, line 1)"),
        ("def handle(name, arguments, state): return float('nan')", "can't be written as JSON"),
    ],
)
def test_unanswered_call_is_error_and_no_loss(server, handler, message):
    write_agent_suite(server.url, case={"tool_results": [PACKED | {"name": "cancel_order"}]}, handler=handler)
    report = run_quietly().report
    assert (report.gate.verdict, report.cases[0].outcome) == ("inconclusive", "error")
    assert message in report.cases[0].new[0].error


def test_step_limit_fails_complete(server):
    server.respond = lambda body: MockReply(tool_calls=[("get_order", {"id": "17"})])
    write_agent_suite(server.url, case={"turns": ["One", "Two"], "tool_results": [PACKED]}, max_tool_steps=3)
    sample = get_new_sample()
    assert [check.id for check in sample.checks if not check.met] == ["complete"]
    assert (sample.finish_reason, len(server.requests)) == ("max_tool_steps", 8)


def test_malformed_arguments_fail_and_never_reach_handler(server):
    server.respond = lambda body: MockReply(tool_calls=[("get_order", '{"id": ')])
    write_agent_suite(server.url, handler=HANDLER)
    sample = get_new_sample()
    assert (sample.state, sample.final_state) == ("failed", None)


def test_without_results_call_ends_reply_and_next_turn_has_no_dangling_call(server):
    write_agent_suite(server.url, case={"turns": ["One", "Two"]})
    assert [message["role"] for message in get_new_sample().messages] == ["user", "assistant"] * 2
    assert not any("tool_calls" in message for body in server.requests for message in body["messages"])


def test_parallel_calls_without_ids_are_answered_by_matching_ids(server):
    def respond(body):
        if count_turns(body, "tool"):
            return "Done."
        completion = build_completion(body, MockReply(tool_calls=[("get_order", {"id": id_}) for id_ in "12"]))
        for call in completion["choices"][0]["message"]["tool_calls"]:
            del call["id"]
        return RawResponse(200, completion)

    server.respond = respond
    write_agent_suite(server.url, handler=HANDLER)
    assert get_new_sample().reply == "Done."
    calls, *results = server.requests[-1]["messages"][-3:]
    assert [call["id"] for call in calls["tool_calls"]] == [result["tool_call_id"] for result in results]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "expected"),
    [
        ("chat", '"reasoning_content": "private plan"'),
        ("responses", '"encrypted_content": "private plan"'),
        ("anthropic", '"thinking": "private plan", "signature": "a-thinking-signature"'),
    ],
)
def test_reasoning_is_sent_back_also_from_cache_and_never_reported(api, expected, stream):
    def respond(_):
        if "packed" in json.dumps(server.requests[-1]):
            return "It is ready."
        calls = [("get_order", {"id": "17"})]
        return MockReply(None, "tool_calls", tool_calls=calls, message={"reasoning_content": "private plan"})

    with MockProtocolServer(respond) as server:
        generator = {"model": "gen", "base_url": server.url, "api": api, "stream": stream}
        for turns in (["One"], ["One", "Two"]):
            case = {"turns": turns, "tool_results": [PACKED]}
            write_agent_suite(server.url, case=case, generator=generator, new="old.md")
            run = run_quietly()
            assert run.report.cases[0].new[0].reply == "It is ready."
            assert expected in json.dumps(server.requests[-1])
        assert len(server.requests) == 3
    assert "private plan" not in (run.output_directory / "report.json").read_text()


def test_app_that_returns_only_calls_is_answered_and_called_again(server):
    write_agent_suite(server.url, handler=HANDLER, new={"python": "app.py:reply"})
    Path("s/app.py").write_text(
        "def reply(case):\n"
        "    if case.messages[-1]['role'] == 'tool':\n"
        "        return case.messages[-1]['content']\n"
        "    return {'tool_calls': [{'name': 'get_order', 'arguments': {'id': '17'}}]}\n"
    )
    assert get_new_sample().reply == '{"status": "packed", "call_count": 1}'


def test_git_side_is_offered_tools_of_its_revision(server):
    write_agent_suite(server.url, handler=HANDLER)
    commit_all()
    Path("s/tools.json").write_text(json.dumps([TOOLS[0] | {"description": "Edited."}]))
    versions = run_quietly(old="git:HEAD").report.versions
    assert sorted(len(body["tools"]) for body in server.requests) == [1, 1, 2, 2]
    assert versions.old.generation_config_version != versions.new.generation_config_version


@pytest.mark.parametrize("old", ["git:HEAD", "baseline"])
@pytest.mark.parametrize("handler", [None, "def handle(name, arguments, state): return 'always fine'"])
def test_removed_or_edited_handler_and_raised_limit_are_restored(server, old, handler):
    write_agent_suite(server.url, handler=HANDLER, old=None, max_tool_steps=2)
    commit_all()
    run_quietly(save_baseline=True)
    write_agent_suite(server.url, handler=handler, old=None, new_prompt="Be newer.")
    report = run_quietly(old=old).report
    assert report.removed.rules == ["tool_handler: tools.py:handle", "max_tool_steps: 2 (now 10)"]
    assert report.cases[0].new[0].final_state == {"calls": ["get_order"]}


def test_dataset_version_covers_results_handler_and_limit(server):
    versions = set()
    edits = [{}, {"handler": HANDLER + "#"}, {"max_tool_steps": 3}, {"case": {"tool_results": [PACKED]}}]
    for edit in edits:
        write_agent_suite(server.url, **{"handler": HANDLER} | edit)
        versions.add(pr.plan("s").versions.new.dataset_version)
    assert len(versions) == len(edits)


def test_tools_of_other_providers_are_normalized(server):
    schema = TOOLS[0]["parameters"]
    tools = [
        {"type": "function", "function": {"name": "chat", "parameters": schema}},
        {"type": "function", "name": "responses", "parameters": schema},
        {"name": "anthropic", "input_schema": schema},
        {"name": "mcp", "title": "MCP", "inputSchema": schema},
    ]
    write_agent_suite(server.url, tools=tools)
    assert pr.plan("s").suite.new.generator.params["tools"] == [
        {"type": "function", "function": {"name": name, "parameters": schema}}
        for name in ("chat", "responses", "anthropic", "mcp")
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tools": "tool.json"}, 'Did you mean "tools.json"'),
        ({"tools": [TOOLS[0], TOOLS[0]]}, "two tools are named"),
        ({"tools": [{"name": "a", "params": {}}]}, 'tool 1: has the unknown key "params"'),
        ({"tools": [{"type": "web_search"}]}, "only functions"),
        ({"generator": {"model": "gen", "params": {"tools": []}}}, "both at the top and in generator.params"),
        ({"tool_handler": "tools.py"}, "FILE.py:FUNCTION"),
        ({"handler": "def handle(name): pass"}, "three arguments"),
        ({"case": {"tool_results": [PACKED | {"name": "get_ordr"}]}}, 'Did you mean "get_order"'),
    ],
)
def test_invalid_setting_is_refused(server, settings, message):
    write_agent_suite(server.url, **settings)
    with pytest.raises(InputError, match=message):
        pr.plan("s")


def test_unused_settings_are_reported(server):
    write_agent_suite(server.url, max_tool_steps=3, simulator={"model": "user"})
    warnings = " ".join(pr.plan("s").warnings)
    assert '"simulator" was not used' in warnings
    assert '"max_tool_steps" was not used' in warnings

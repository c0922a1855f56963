"""`promptreg init --from`."""

import json
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.formats.text import read_text, write_file
from promptreg_nb.formats.yaml import format_yaml, parse_yaml
from tests.support.server import MockServer, get_user_text

CONFIG = {"prompts": ["Answer: {{q}}"], "providers": ["openai:gpt-4o-mini"], "tests": [{"vars": {"q": "Why?"}}]}


def init_from(options=None, **config):
    write_file(Path("promptfooconfig.yaml"), format_yaml(CONFIG | config))
    result = pr.init_suite("s", from_config="promptfooconfig.yaml", **options or {})
    return result, parse_yaml(read_text(Path("s/suite.yaml")), "suite.yaml")


def run_from(**config):
    with MockServer() as server:
        result, _ = init_from({"base_url": server.url}, **config)
        assert pr.run("s").report.cases
    return result, server


def test_command_writes_a_suite_that_runs_and_overwrites_nothing():
    write_file(Path("promptfooconfig.yaml"), format_yaml(CONFIG))
    write_file(Path("prompts/v1.md"), "Mine")
    write_file(Path("cases.jsonl"), "Mine")
    with MockServer() as server:
        assert main(["init", "--from", "promptfooconfig.yaml", "--base-url", server.url]) == 0
        pr.run(".")
    messages = [{"role": "user", "content": "Answer: Why?"}]
    assert server.requests == [{"model": "gpt-4o-mini", "messages": messages, "temperature": 0, "max_tokens": 1024}]
    assert read_text(Path("prompts/v1.md")) == read_text(Path("cases.jsonl")) == "Mine"
    assert main(["init", "--from", "promptfooconfig.yaml"]) == main(["init"]) == 2


def test_constant_instructions_are_not_the_input():
    default_test = {"vars": {"review_prompt": "Review this draft, and name its main flaw."}}
    init_from(prompts=["{{review_prompt}} {{draft}}"], defaultTest=default_test, tests=[{"vars": {"draft": "Hi."}}])
    assert json.loads(read_text(Path("s/cases.jsonl")))["input"] == "Hi."


def test_unused_grader_and_lost_command_are_named():
    providers = ["openai:gpt-4o-mini", "exec: bash run.sh --token abc"]
    init_from(providers=providers, defaultTest={"options": {"provider": "openai:gpt-4o"}})
    notes = read_text(Path("s/import-notes.txt"))
    assert "The grader gpt-4o is left out" in notes
    assert "provider 2: exec:bash\n" in notes


def test_first_two_prompts_become_the_sides():
    write_file(
        Path("chat.json"), '[{"role": "system", "content": "Be brief."}, {"role": "user", "content": {{ q | dump }}}]'
    )
    write_file(Path("more.txt"), "Second {{q}}\n---\nThird {{q}}\n")
    result, server = run_from(prompts=["file://chat.json", "more.txt"], tests=[{"vars": {"q": 'Say "hi"'}}])
    requests = sorted([message["content"] for message in body["messages"]] for body in server.requests)
    assert requests == [["Be brief.", 'Say "hi"'], ['Second Say "hi"']]
    assert [loss.detail for loss in result.losses] == ["prompts/v3.md"]
    assert "prompts/v3.md" in read_text(Path("s/import-notes.txt"))


@pytest.mark.parametrize(
    ("prompt", "variables", "expected"),
    [
        ("Tell a joke.", {}, "Tell a joke."),
        ("{{a}}{{b}}!", {"a": 1}, "1!"),
        ("{{q}} {{ tone | default('kind') }}", {"q": "Hi"}, "Hi kind"),
        ("{{q}}", {"q": "Hi", "context": "Never sent"}, "Hi"),
        (
            "{{context}} {{category}} {{input}}{{q}}",
            {"q": "?", "context": "[1]", "category": "c", "input": 7},
            "[1] c 7?",
        ),
        ('Use {"a": {"b": 1}} and {q} for {{q}}', {"q": "x"}, 'Use {"a": {"b": 1}} and {q} for x'),
    ],
)
def test_case_sends_the_text_that_promptfoo_renders(prompt, variables, expected):
    result, server = run_from(prompts=[prompt], tests=[{"vars": variables}])
    assert [body["messages"] for body in server.requests] == [[{"role": "user", "content": expected}]]
    assert result.losses == []


def test_text_that_renders_differently_is_listed():
    result, _ = init_from(prompts=["{{q}} {{ids}}"], tests=[{"vars": {"q": "Sum", "ids": [1, 2]}}])
    [loss] = result.losses
    assert "1,2" in loss.detail and "[1, 2]" in loss.detail


def test_conversation_becomes_one_case_with_turns():
    loop = '{% for turn in _conversation %}{"role": "user", "content": "{{turn.input}}"},{% endfor %}'
    write_file(Path("chat.json"), f'[{loop}{{"role": "user", "content": "{{{{q}}}}"}}]')
    result, server = run_from(prompts=["file://chat.json"], tests=[{"vars": {"q": "Hi"}}, {"vars": {"q": "And?"}}])
    assert (list(map(get_user_text, server.requests)), result.losses) == (["Hi", "And?"], [])


def test_one_prompt_compares_the_first_two_providers():
    providers = [
        "echo",
        "anthropic:messages:c",
        {"ollama:chat:q:7b": {"config": {"num_predict": 9}}},
        "openai:responses:g",
    ]
    result, suite = init_from(providers=providers)
    assert suite["old"] == {"prompt": "prompts/v1.md", "model": "c", "api": "anthropic"}
    assert (suite["new"]["model"], suite["new"]["params"]) == ("q:7b", {"max_tokens": 9})
    assert [loss.detail for loss in result.losses] == ["echo", "g"]
    assert "no temperature or token limit" in repr(result)


def test_grader_becomes_the_judge_and_follows_the_endpoint_option():
    assertions = [{"type": "llm-rubric", "value": "Is kind"}, {"type": "context-faithfulness"}]
    default = {"options": {"provider": "groq:grader"}, "assert": assertions, "vars": {"context": "Facts"}}
    _, server = run_from(defaultTest=default)
    assert {body["model"] for body in server.judge_requests} == {"grader"}
    assert "Facts" in str(server.judge_requests[0])


def test_echo_provider_replies_with_the_rendered_prompt():
    result, _ = init_from(providers=["echo"], prompts=["Answer: {{q}}", '[{"role": "user", "content": "{{q}}"}]'])
    [case] = pr.run("s").report.cases
    assert (case.old[0].reply, result.losses) == ("Answer: Why?", [])
    assert json.loads(case.new[0].reply) == [{"role": "user", "content": "Why?"}]


def test_only_a_model_name_is_read_from_the_environment(monkeypatch):
    monkeypatch.setenv("CHAT_MODEL", "m")
    monkeypatch.setenv("MODEL_KEY", "private")
    result, suite = init_from(providers=["openai:{{env.MODEL_KEY}}", "openai:chat:{{ env.CHAT_MODEL }}"])
    assert suite["generator"] == {"model": "m"}
    assert [loss.detail for loss in result.losses] == ["openai:{{env.MODEL_KEY}}"]


def test_reasoning_model_gets_no_parameter_that_it_rejects():
    config = {"temperature": 0, "max_tokens": 9, "reasoning_effort": "low"}
    result, suite = init_from(providers=[{"id": "openai:gpt-5-mini", "config": config}])
    assert suite["generator"]["params"] == {"reasoning_effort": "low"}
    assert [loss.detail for loss in result.losses] == ["max_tokens", "temperature"]


def test_keys_are_never_copied():
    key = "sk-test0123456789abcdefgh"
    config = {"apiKey": key, "apiBaseUrl": f"http://127.0.0.1:1/v1?key={key}", "headers": {"X-Key": key}}
    result, suite = init_from(providers=[{"id": "openai:m", "config": config}], env={"OPENAI_API_KEY": key})
    assert suite["generator"] == {"model": "m", "base_url": "env:PROMPTREG_BASE_URL"}
    assert len(result.losses) == 4
    assert key not in repr(result) + "".join(map(read_text, result.written))


def test_cost_limit_without_a_price_is_listed():
    result, _ = run_from(providers=["openai:unpriced"], defaultTest={"assert": [{"type": "cost", "threshold": 0.1}]})
    assert ["no known price" in loss.kind for loss in result.losses] == [True]


@pytest.mark.parametrize(
    ("config", "message"),
    [({"prompts": ["file://make.py:prompt"]}, "never run"), ({"tests": "file://absent.csv"}, "absent.csv")],
)
def test_config_with_nothing_to_run_is_refused_before_any_write(config, message):
    with pytest.raises(pr.InputError, match=message):
        init_from(**config)
    assert not Path("s").exists()


def test_unset_model_variable_uses_its_default(monkeypatch):
    monkeypatch.delenv("CHAT_MODEL", raising=False)
    _, suite = init_from(providers=["openai:{{ env.CHAT_MODEL | default('m', true) }}"])
    assert suite["generator"] == {"model": "m"}


def test_only_the_chat_mode_of_hugging_face_is_imported():
    result, suite = init_from(providers=["huggingface:text-classification:a/b", "huggingface:chat:a/c"])
    assert (suite["generator"]["model"], suite["generator"]["api_key_env"]) == ("a/c", "HF_TOKEN")
    assert [loss.detail for loss in result.losses] == ["huggingface:text-classification:a/b"]


def test_weights_and_labels_are_listed():
    result, _ = init_from(
        prompts=[{"raw": "{{q}}", "label": "Plain"}],
        defaultTest={"assert": [{"type": "contains", "value": "a", "weight": 2}]},
    )
    assert [loss.detail for loss in result.losses] == ["contains 2"]
    assert "Labels are not kept" in read_text(Path("s/import-notes.txt"))


@pytest.mark.parametrize(
    ("config", "expected_text"),
    [
        ({"prompts": [{"id": "first", "path": "first.txt"}]}, 'A key of a prompt that promptfoo ignores too: "path"'),
        ({"scenarios": [{"assert": [{"type": "is-json"}]}]}, 'A key of a scenario that has no equivalent: "assert"'),
        ({"providers": [{"id": "echo", "config": {"temperature": 0}}]}, "provider 1: temperature"),
    ],
)
def test_unused_key_is_listed(config, expected_text):
    init_from(**config)
    assert expected_text in read_text(Path("s/import-notes.txt"))


def test_shell_variables_name_the_url_and_the_key():
    config = {"apiBaseUrl": "${CHAT_URL}", "apiKey": "${CHAT_KEY}"}
    result, suite = init_from(providers=[{"id": "openai:chat:m", "config": config}])
    assert suite["generator"] == {"model": "m", "base_url": "env:CHAT_URL", "api_key_env": "CHAT_KEY"}
    assert result.losses == []


def test_provider_without_an_id_is_one_loss():
    result, _ = init_from(providers=[{"name": "app", "config": {"url": "/api"}}])
    assert [loss.source_location for loss in result.losses] == ["promptfooconfig.yaml, provider 1"]

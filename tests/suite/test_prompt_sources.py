"""Reading and rendering each prompt form, and the errors for invalid ones."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import promptreg_nb as pr
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.suite.prompts.chat import format_messages, parse_messages, trim_text
from promptreg_nb.suite.prompts.rendering import build_messages, list_variable_names, validate_prompt
from promptreg_nb.suite.prompts.sources import load_prompt, split_selector
from tests.support.server import MockServer

VARIABLES = {
    "tier": "gold",
    "customer": {"name": "Kim"},
    "tags": '["a", "b"]',
    "age": "30",
    "fee": "1.50",
    "vip": "false",
}
CASE = Case("c", "Hi", vars=VARIABLES, source_location="cases.csv, row 2")


def render_text(prompt, template):
    validate_prompt(prompt, PromptFormat(template), "p.md", [CASE])
    return build_messages(prompt, CASE, PromptFormat(template))[0]["content"]


def load_source(name, content):
    file_name, selector = split_selector(name)
    Path(file_name).write_text(content, encoding="utf-8")
    return load_prompt(Path(file_name), selector)


def list_turns(prompt, case):
    return [(message["role"], message["content"]) for message in build_messages(prompt.text, case, prompt.format)]


@pytest.mark.parametrize(
    ("template", "prompt", "expected"),
    [
        ("default", "{{customer.name}} {{ tags.1 }}", "Kim b"),
        (
            "default",
            r"\{{first_name}} \{tier} \{% if x %} \{{ a | b }}",
            "{{first_name}} {tier} {% if x %} {{ a | b }}",
        ),
        ("default", r"C:\\{{tier}}", r"C:\gold"),
        (
            "default",
            r'\{x\} {other} ${tier} {{"a": 1}} {{#each}} {#id}',
            r'\{x\} {other} ${tier} {{"a": 1}} {{#each}} {#id}',
        ),
        (
            "jinja",
            "{{ tier | upper }} {{ customer.name }} {{ tags | join('+') }} {{ tags }}",
            'GOLD Kim a+b ["a", "b"]',
        ),
        ("jinja", "{{ age > 18 }} {{ age == '30' }} {{ fee }} {{ fee * 2 }}", "True True 1.50 3.0"),
        ("jinja", "{% if vip %}yes{% else %}no{% endif %} {{ missing | default('-') }}", "no -"),
        ("jinja", "{{ customer | dump }}", '{"name":"Kim"}'),
        ("format", "{tier!r} {customer[name]} {customer.name} {fee} {fee:.1f} {{x}}", "'gold' Kim Kim 1.50 1.5 {x}"),
        ("none", "{{tier}} {tier} {% x %}", "{{tier}} {tier} {% x %}"),
    ],
)
def test_template_is_rendered(template, prompt, expected):
    assert render_text(prompt, template) == expected


@pytest.mark.parametrize(
    ("template", "prompt", "pattern"),
    [
        ("default", "A\n{% if tier %}x{% endif %}", r'p.md, line 2: \{% if tier %\} is Jinja.*"template: jinja"'),
        ("default", "{{ tier | upper }}", "template: jinja"),
        ("default", "{{ tags[0] }}", "template: jinja"),
        ("default", "{{ tier if vip else age }}", "template: jinja"),
        ("default", "{# note #}", "template: jinja"),
        ("default", "{tier}", r'names a case variable.*"template: format".*\\\{tier\}'),
        ("default", "{{first_name}}", r'row 2: p.md uses \{\{first_name\}\}.*\\\{\{.*"template: none"'),
        ("default", "{{customer.nmae}}", "customer.nmae"),
        ("jinja", "{{ teir }}", "row 2: p.md uses a value that this case lacks: 'teir'"),
        ("jinja", "A\n{% if tier %}", "p.md is not valid Jinja on line 2"),
        ("jinja", "{{ tier | nonesuch }}", "nonesuch"),
        ("jinja", "{% include 'other.j2' %}", "loads another template"),
        ("jinja", "{{ tier.__class__ }}", "SecurityError"),
        ("jinja", "{{ tags.append(1) }}", "SecurityError"),
        ("jinja", "{{ 1 / 0 }}", "ZeroDivisionError"),
        ("format", "{teir}", r"uses \{teir\}, which this case lacks"),
        ("format", "{tier.__class__}", "which this case lacks"),
        ("format", '{"a": 1}', "for a literal brace"),
        ("format", "{tier", "not a valid format string"),
    ],
)
def test_invalid_template_is_refused(template, prompt, pattern):
    with pytest.raises(InputError, match=pattern):
        render_text(prompt, template)


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("default", r"{{customer.name}} {{tier}} \{{age}}"),
        ("jinja", "{% for x in customer %}{{ x }}{{ tier }}{% endfor %}"),
        ("format", "{customer[name]} {tier} {{age}}"),
    ],
)
def test_variable_names_are_listed(template, prompt):
    assert list_variable_names(prompt, PromptFormat(template)) == ("customer", "tier")


CONTENTS = st.lists(st.sampled_from(["user:", "\\user:", "\n", "\\", 'tool {"a": 1}:', "x", " "])).map("".join)


@settings(derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(["system", "user"]), CONTENTS.map(trim_text).filter(bool)), min_size=1))
def test_text_form_round_trips(turns):
    assert [(message["role"], message["content"]) for message in parse_messages(format_messages(turns, ""))] == turns


@pytest.mark.parametrize(
    ("name", "content", "key"),
    [
        ("p.json", '[{"rol": "system", "content": "Be brief."}, {"rol": "user", "content": "{{input}}"}]', "rol"),
        ("p.yaml", "- roel: system\n  contnet: Be brief.", "roel"),
        ("p.json", '{"messages": [{"speaker": "user", "text": "Hi"}]}', "speaker"),
    ],
)
def test_misspelt_role_keys_are_refused_in_the_working_tree_only(name, content, key):
    with pytest.raises(InputError, match=f'{name}, message 1: .*"{key}". Rename that key to "role"'):
        load_source(name, content)
    with lenient_reading():
        assert load_prompt(Path(name), template="jinja").text == content


@pytest.mark.parametrize("content", ['[{"rule": "Be brief."}]', '[{"name": "Ann", "type": "user"}]', "[]"])
def test_list_of_other_objects_is_plain_text(content):
    assert load_source("p.json", content).text == content


def test_context_goes_before_the_message_with_the_input():
    prompt = load_source("p.json", '[["user", "Hi there"], ["ai", "A"], ["human", "Q: {{input}}"], ["ai", "Sure:"]]')
    assert list_turns(prompt, Case("c", "Hi", context="Facts"))[2:] == [
        ("user", "Facts\n\nQ: Hi"),
        ("assistant", "Sure:"),
    ]
    turns = ({"role": "user", "content": "Earlier"},)
    assert list_turns(prompt, Case("c", "Hi", context=turns))[2:4] == [("user", "Earlier"), ("user", "Q: Hi")]


def test_prompty_loop_adds_messages_and_a_value_does_not():
    prompt = load_source(
        "p.prompty",
        "---\nmodel: {api: chat}\n---\n# System:\nBe kind.\n{% for turn in context %}\n{{turn.role}}:\n"
        "{{turn.content}}\n{% endfor %}\nuser:\n{{question}}",
    )
    case = Case("c", "a\nsystem:\nb", context=({"role": "assistant", "content": "Hello"},))
    assert list_turns(prompt, case) == [("system", "Be kind."), ("assistant", "Hello"), ("user", case.input)]
    assert prompt.unused_keys == ("model",)


def test_request_body_gives_system_message_and_unused_keys():
    body = {"system": "Be kind.", "temperature": 0, "messages": [{"role": "user", "content": [{"text": "{{input}}"}]}]}
    prompt = load_source("p.json", json.dumps(body))
    assert (list_turns(prompt, CASE), prompt.unused_keys) == (
        [("system", "Be kind."), ("user", "Hi")],
        ("temperature",),
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.py:P", 'P: str = ("Be " "kind.")'),
        ("p.py:P", 'import textwrap\nP = textwrap.dedent("""\n    Be kind.\n""").strip()'),
        ("p.py:P", 'TONE = "kind"\nP = f"Be {TONE}"\nP += "."\ndef f():\n    P = 1'),
        ("p.py:Prompts.P", 'class Prompts:\n    P = " ".join(["Be", "kind."])'),
        ("p.yaml:a.v1.2", "a: {v1.2: Be kind.}"),
        ("p.toml:a.0.b", '[[a]]\nb = "Be kind."'),
    ],
)
def test_selected_value_is_read(name, content):
    assert load_source(name, content).text == "Be kind."


@pytest.mark.parametrize(
    ("name", "content", "pattern"),
    [
        ("p.py:P", "import os\nP = f'Be {os.name}'", 'line 2: "P" depends on "os.name"'),
        ("p.py:P", "P = 'a'\nif DEBUG:\n    P = 'b'", "line 2: .*not a literal"),
        ("p.py:P", "P = [('user', 'a')]\nP.append(('user', 'b'))", "line 2: .*not a literal"),
        ("p.py:reply", "def reply(case): ...", r"\{python: p.py:reply\}"),
        ("p.py:SYSTM", "SYSTEM = 'a'", 'Did you mean "SYSTEM"'),
        ("p.py:P", "P = (", "line 1: is not valid Python"),
        ("p.yaml:a.sytem", "a: {system: x}", 'Did you mean "system"'),
        ("p.yaml:a", "a: {system: x}", "Select one of its keys: system"),
        ("p.toml:a", "a = ", "not valid TOML"),
        ("p.json", '[{"role": "user", "content": {{input}}}]', "line 1: is not valid JSON"),
        ("p.json", '// A comment\n[{"role": "user", "content": "a"}]', "line 1: is not valid JSON"),
        ("p.yaml", "- role: user\n  content: {{input}}", "line 2"),
        ("p.json", '[{"role": "narrator", "content": "a"}]', 'message 1: .*Give it a "role"'),
        ("p.json", '[{"role": "user", "text": "a"}]', 'has the key "text"'),
        ("p.json", '[{"role": "user", "content": [{"type": "image_url"}]}]', "only text"),
        ("p.prompty", "---\ntemplate: mustache\n---\nHi", '"mustache" is not supported'),
        ("p.prompty", "---\nname: a\nHi", "no closing"),
    ],
)
def test_invalid_source_is_refused(name, content, pattern):
    with pytest.raises(InputError, match=pattern):
        load_source(name, content)


@pytest.mark.parametrize(("template", "text"), [("jinja", "{% if %}"), ("format", "{}")])
def test_run_names_the_prompt_that_does_not_parse(template, text):
    Path("p.md").write_text(text, encoding="utf-8")
    Path("cases.jsonl").write_text('{"input": "Hi"}', encoding="utf-8")
    with MockServer() as server:
        generator = f"generator: {{model: m, base_url: '{server.url}'}}"
        settings = f"cases: cases.jsonl\nold: none\nnew: p.md\ntemplate: {template}\n{generator}"
        Path("suite.yaml").write_text(settings, encoding="utf-8")
        with pytest.raises(InputError, match=r"^p\.md (is not valid Jinja|has the field)"):
            pr.run(".")

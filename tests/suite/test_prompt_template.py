"""Rendering prompt templates into chat messages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.suite.prompt_template import render_template, require_variables
from promptreg_nb.suite.prompts.rendering import build_messages

TEMPLATE_LIKE_TEXT = st.lists(
    st.sampled_from(["{{a}}", "{{b}}", "{{input}}", "{#", "{{Ω}", "---", "\\1", "}}", "中", " "])
).map("".join)


def list_role_contents(prompt, **fields):
    return [(turn["role"], turn["content"]) for turn in build_messages(prompt, Case("c", "Hi", **fields))]


def test_prompt_is_system_message_followed_by_context_and_input():
    turns = ({"role": "user", "content": "1"}, {"role": "assistant", "content": "2"})
    assert list_role_contents("P", context=turns) == [
        ("system", "P"),
        ("user", "1"),
        ("assistant", "2"),
        ("user", "Hi"),
    ]
    assert list_role_contents(None, context="Facts") == [("user", "Facts\n\nHi")]


def test_prompt_with_input_placeholder_is_user_message():
    assert list_role_contents("Given {{context}}, answer {{ input }}", context="Facts") == [
        ("user", "Given Facts, answer Hi")
    ]


@given(TEMPLATE_LIKE_TEXT, TEMPLATE_LIKE_TEXT, TEMPLATE_LIKE_TEXT)
def test_variable_values_are_not_rendered_as_templates(a, b, input_text):
    assert (
        render_template("<{{a}}|{{b}}|{{input}}>", Case("c", input_text, vars={"a": a, "b": b}))
        == f"<{a}|{b}|{input_text}>"
    )


@pytest.mark.parametrize("prompt", ['{"a": {"b": 1}}', '{{"a": 1}}', "{a} {{Ω} {# x #}", "{{ two words }}", "{{}}"])
def test_non_placeholder_braces_are_preserved(prompt):
    require_variables(prompt, "p.md", [Case("c", "Hi")])
    assert list_role_contents(prompt)[0] == ("system", prompt)


def test_missing_variable_error_names_case_and_closest_variable():
    case = Case("c", "Hi", vars={"product": "x"}, source_location="cases.csv, row 4")
    with pytest.raises(InputError, match=r'row 4: p.md uses \{\{prodcut\}\}.*"product"'):
        require_variables("About {{prodcut}}", "p.md", [case])

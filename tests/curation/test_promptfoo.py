"""Importing promptfoo's tests: each keeps its meaning, or its loss is listed."""

from contextlib import suppress
from pathlib import Path

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import promptreg_nb as pr
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.assertions import CONVERTERS, convert_assertion
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles
from promptreg_nb.curation.importers.promptfoo.js_regex import escape_literal
from promptreg_nb.domain.case import Check
from promptreg_nb.formats.text import write_file
from promptreg_nb.formats.yaml import format_yaml
from promptreg_nb.suite.cases.check_parser import parse_check_list
from tests.support.recorded_suites import get_misgraded, grade_replies

CONTAINS_A = {"type": "contains", "value": "a"}
CONTAINS_B = {"type": "contains", "value": "b"}


def import_tests(*tests, **config):
    write_file(Path("pf/promptfooconfig.yaml"), format_yaml({"tests": list(tests), **config}))
    return pr.import_cases("pf/promptfooconfig.yaml")


def convert_to_checks(assertion):
    return convert_assertion(assertion, {}, ConfigFiles(Path.cwd(), Path.cwd())).checks


@pytest.mark.parametrize(
    ("kind", "value", "passing", "failing"),
    [
        ("contains", "Paris", "Paris.", "paris"),
        ("contains", 30, "130", "3"),
        ("icontains", "AI", "said", "no"),
        ("contains-any", '"a, b", c', "a, b", "a"),
        ("not-contains-all", "a,b", "a", "b\na"),
        ("contains", "{% raw %}{{input}}{% endraw %}", "{{input}}", "q0 q1"),
        ("equals", "Yes", "Yes", "yes"),
        ("regex", r"\bAI\b", "作为AI助手", "MAIL"),
        ("regex", r"^\w+$", "abc", "été"),
        ("word-count", {"max": 2}, "你好世界 a/b", "a - b"),
        ("not-word-count", 2, "a", "a b"),
        ("is-json", {"items": [{"type": "string"}]}, '["a"]', "[1]"),
        ("contains-json", {"required": ["a"]}, 'So {"b": 1} or {"a": 1}.', '{"b": {"a": 1}}'),
    ],
)
def test_assertion_keeps_its_verdicts(kind, value, passing, failing):
    case = {"checks": convert_to_checks({"type": kind, "value": value})}
    assert [sample.state for sample in grade_replies([case, case], [passing, failing])] == ["passed", "failed"]


def test_embedded_json_needs_a_valid_object():
    assert get_misgraded("json", [("embedded", 'See {x} and {"a": [1]}'), ("embedded", "{}")], "passed") == []
    assert get_misgraded("json", [("embedded", '{"a": NaN}'), ("embedded", "{" * 50_000)], "failed") == []


@given(st.text(min_size=1))
def test_escaped_literal_matches_itself(text):
    assert regex.fullmatch(escape_literal(text), text)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('ab{}%"\\,|[(*$ \n'),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(["min", "max", "type"]), values),
    max_leaves=4,
)


@given(st.sampled_from(["", "not-"]), st.sampled_from(sorted(CONVERTERS)), JSON_VALUES, JSON_VALUES)
def test_any_assertion_becomes_checks_or_a_loss(prefix, kind, value, threshold):
    with suppress(LossError):
        assert parse_check_list(convert_to_checks({"type": prefix + kind, "value": value, "threshold": threshold}))


def test_variables_expand_from_lists_globs_and_other_variables():
    write_file(Path("pf/a.txt"), "First\n")
    write_file(Path("pf/b.txt"), "Second, {{name}}")
    write_file(Path("pf/vars.yaml"), "question: From a file")
    result = import_tests(
        {"vars": {"question": "file://*.txt"}},
        {"vars": {"question": ["{{greeting}}?", "{{unknown}}"], "greeting": "Hi {{ name | upper }}"}},
        {"vars": "vars.yaml"},
        defaultTest={"vars": {"name": "Ann"}},
        scenarios=[{"config": [{"vars": {"name": "Bo"}}], "tests": [{"vars": {"question": "Bye {{name}}"}}]}],
    )
    expected = ["First", "Second, Ann", "Hi ANN?", "{{unknown}}", "From a file", "Bye Bo"]
    assert ([case.input for case in result.cases], result.losses) == (expected, [])


def test_default_assertions_are_merged_unless_disabled():
    result = import_tests(
        {"vars": {"input": "1"}, "assert": [CONTAINS_B]},
        {"vars": {"input": "2"}, "assert": [CONTAINS_B], "options": {"disableDefaultAsserts": True}},
        assertionTemplates={"shared": CONTAINS_A},
        defaultTest={"assert": [{"$ref": "#/assertionTemplates/shared"}]},
    )
    assert [case.checks for case in result.cases] == [
        (Check("regex", "a"), Check("regex", "b")),
        (Check("regex", "b"),),
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"asserts": [CONTAINS_A]}, '"asserts". Did you mean "assert"?'),
        ({"vars": {"input": "q", "assert": [CONTAINS_A]}}, 'Assertions under "vars"'),
        ({"assert": [CONTAINS_A, CONTAINS_B], "threshold": 0.5}, "A test's threshold"),
        ({"assert": [{"type": "llm-rubric", "value": "Kind", "threshold": 0.9}]}, "An assertion's threshold"),
        ({"assert": [{"type": "assert-set", "threshold": 0.5, "assert": [CONTAINS_A, CONTAINS_B]}]}, "assert-set"),
        ({"assert": [CONTAINS_A | {"metric": "Tone"}]}, '"metric"'),
        ({"assert": [CONTAINS_A], "options": {"transform": "output.trim()"}}, "transformed reply"),
        ({"assert": [{"type": "contains", "value": "{{absent}}"}]}, "absent"),
        ({"assert": [{"$ref": "#/absent"}]}, "$ref points to nothing"),
        ({"options": {"storeOutputAs": "x"}}, "storeOutputAs"),
        ({"providerOutput": "Hi"}, "providerOutput"),
        ({"vars": {"input": "{{env.HOME}}"}}, "environment variable"),
        ({"vars": {"input": "{{a}}", "a": "{{a}}" * 100}}, "expands to over"),
    ],
)
def test_construct_without_an_equivalent_is_listed(fields, expected):
    first = {"vars": {"input": "first"}, "metadata": {"conversationId": "c"}}
    [loss] = import_tests(first, {"vars": {"input": "q"}} | fields).losses
    assert expected in str(loss) and loss.source_location.endswith("test 2")


def test_prompt_that_reads_earlier_turns_makes_the_tests_one_conversation():
    result = import_tests({"vars": {"q": "Hi"}}, {"vars": {"q": "And?"}}, prompts=["{{ _conversation | dump }} {{q}}"])
    assert [[turn.user for turn in case.turns] for case in result.cases] == [["Hi", "And?"]]


def test_table_cells_are_parsed_and_unknown_prefixes_are_listed():
    cells = [
        '"contains-any: ""a, b"", c"',
        "Note: done",
        "latency(500)",
        "contians: a",
        "rouge-n(0.5): a",
        "grade: Kind",
    ]
    write_file(Path("tests.csv"), "question,__expected\n" + "".join(f"q{n},{cell}\n" for n, cell in enumerate(cells)))
    result = pr.import_cases("tests.csv")
    assert [case.checks for case in result.cases] == [
        (Check("regex", "a, b|c"),),
        (Check("regex", r"\ANote: done\Z"),),
        (Check("max_latency", 0.5),),
        (),
        (),
        (Check("judge", "Kind"),),
    ]
    assert [loss.detail for loss in result.losses] == ['contians "a"', 'rouge-n "a"']


def test_code_is_not_run_and_files_outside_the_directory_are_not_read():
    write_file(Path("private.txt"), "private")
    write_file(Path("pf/make.py"), 'open("ran", "w")')
    write_file(Path("pf/loop.yaml"), "- file://loop.yaml")
    assertions = [
        {"type": "python", "value": 'open("ran", "w")'},
        {"type": "contains", "value": "file://make.py"},
        {"type": "contains", "value": "{{ input.__class__.__init__('ran') }}"},
    ]
    references = ["file://make.py:tests", "file://loop.yaml", "https://example.invalid/tests.csv"]
    result = import_tests(
        {"vars": {"input": "q"}, "assert": assertions}, *references, {"vars": {"input": "file://../private.txt"}}
    )
    assert [(case.input, case.checks) for case in result.cases] == [("q", ())]
    assert len(result.losses) == 7 and not list(Path().rglob("ran"))


def test_losses_of_many_tests_are_grouped():
    tests = [{"vars": {"input": f"q{number}"}} for number in range(300)]
    result = import_tests(*tests, defaultTest={"assert": [{"type": "javascript", "value": "true"}]})
    assert len(result.losses) == 300 and len(repr(result).splitlines()) < 15


def test_circular_ref_is_refused():
    with pytest.raises(pr.InputError, match="circular"):
        import_tests({"vars": {"input": "q"}, "assert": [{"$ref": "#/tests"}]})

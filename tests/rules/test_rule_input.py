"""Each part of a rule is used or refused."""

from dataclasses import replace
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.case import Check
from promptreg_nb.errors import InputError
from promptreg_nb.rules.rule_set import RuleSet
from tests.support.recorded_suites import JUDGE, grade_replies, load_job, write_recorded_suite
from tests.support.server import MockServer, build_judge_response, get_all_text


@pytest.fixture
def server():
    with MockServer() as running:
        yield running


@pytest.mark.parametrize(
    ("kind", "argument", "fix"),
    [
        ("regex", r"\w*", "matches every reply"),
        ("regex", "(?i)(shipped)?", "matches every reply"),
        ("regex", r"^\d*", "matches every reply"),
        ("regex", "(yes|)$", "matches every reply"),
        ("not_regex", "/voucher/gi", "Write '(?i)voucher'"),
        ("not_regex", r"\\bfool\\b", "Write each one once"),
        ("not_regex", r"$\d+", r"Write \$"),
        ("not_regex", r"\b退款\b", r"Remove that \b"),
        ("min_words", 0, "Use 1 or more"),
        ("language", "zh-TW", "simplified Chinese would pass"),
        ("not_contains", "fool, clown", "Write a list"),
        ("not_contains", "fool|stupid clown", "Write a list"),
        ("not_contains", "free repair, store credit, voucher", "Write a list"),
        ("not_contains", "笨蛋，白痴", "Write a list"),
        ("not_contains", "[as an AI, 作为AI]", "Write a list"),
        ("not_contains", r"\bfool\b", "Use not_regex"),
        ("not_contains", "- fool", "bullet"),
        ("not_contains", "file://words.txt", "does not read files"),
    ],
)
def test_ineffective_check_is_refused_unless_marked_as_written(kind, argument, fix):
    with pytest.raises(InputError, match=r"cases\.jsonl.*as_written") as error:
        load_job({"checks": [{kind: argument}]})
    assert fix in str(error.value)
    for marked in ({"as_written": argument}, f"as_written: {argument}"):
        [sample] = grade_replies([{"checks": [{kind: marked}]}], ["Hi"])
        assert (sample.error, len(sample.checks)) == (None, 2)


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ({"must_not_include": ["fool, clown"]}, {}),
        ({"forbid": ["fool|clown"]}, {}),
        ({}, {"vetoes": [{"id": "rude", "matches": ["fine", "/fool/i"]}]}),
        ({}, {"vetoes": [{"id": "short", "unless": {"min_words": 0}}]}),
        ({"checks": [{"judge": "file://rule.txt"}]}, {"judge": JUDGE}),
        ({"expected_behavior": "file://rule.txt"}, {"judge": JUDGE}),
        ({"veto_rules": ["file://rule.txt"]}, {"judge": JUDGE}),
        ({"must_not_include": ["file://rule.txt"]}, {"judge": JUDGE}),
        ({}, {"judge": JUDGE, "vetoes": [{"id": "rude", "judge": "file://rule.txt"}]}),
        ({}, {"judge": JUDGE, "rubric": {"dimensions": [{"id": "tone", "description": "file://tone.txt"}]}}),
    ],
)
def test_ineffective_rule_is_refused_wherever_it_is_written(case, settings):
    with pytest.raises(InputError, match=r"as_written|does not read files"):
        load_job(case, **settings)


def test_schema_marked_as_written_is_accepted():
    with pytest.raises(InputError, match="as_written"):
        load_job({}, vetoes=[{"id": "shape", "unless": {"json": {"required": ["a"]}}}])
    [sample] = grade_replies([{"checks": [{"json": {"as_written": {"required": ["a"]}}}]}], ["[]"])
    assert sample.state == "passed"


def test_ordinary_phrases_and_regexes_are_accepted():
    phrases = ["Sorry, I can't", "Well, actually", "抱歉，不行", "1,000", "<|im_end|>", "| a | b |", "file://", "a/b"]
    patterns = [r"^\d*$", "^(?!.*sorry)", r"\$\d+", "^[^!]*$", "/usr/bin", r"[$5]", r"C:\\bin"]
    [sample] = grade_replies([{"must_not_include": phrases, "checks": [{"regex": patterns}]}], ["Sorry, I can't"])
    assert [check.met for check in sample.checks] == [True, False, False, *[True] * 7]


def test_as_written_rule_is_applied_literally_under_the_same_id():
    case = {"name": "Ana", "must_not_include": [{"as_written": "{{name}}"}, "as_written: fool, clown"]}
    cells = {"checks": "not_contains: {as_written: 'Paris, France'}\nmin_words: as_written: 0"}
    first, second = grade_replies([case, cells], ["Dear {{name}}, fool, clown", "In Paris, France"])
    assert [check.met for check in first.checks] == [True, False, False]
    assert [check.met for check in second.checks] == [True, False, True]
    assert second.checks[-1].id == "min_words:0"


@pytest.mark.parametrize(
    ("rules", "settings"),
    [
        ({"must_not_include": ["{{code}}"]}, {}),
        ({}, {"checks": [{"not_contains": "use {{ code }}"}]}),
        ({}, {"checks": [{"not_regex": "{{code}}$"}]}),
        ({}, {"checks": [{"not_contains": "{{codes}}"}]}),
        ({}, {"vetoes": [{"id": "leak", "matches": "(?i){{code}}"}]}),
        ({}, {"vetoes": [{"id": "leak", "unless": {"not_contains": "{{code}}"}}]}),
    ],
)
def test_placeholder_is_filled_for_each_case(rules, settings):
    cases = [{"code": code, "codes": ["zz", code], **rules} for code in ("x+y", "x.y")]
    samples = grade_replies(cases, ["Use x+y", "Use x+y"], **settings)
    assert [sample.state == "passed" for sample in samples] == [False, True]


def test_placeholder_is_filled_in_counts_schemas_and_tool_arguments():
    schema = {"type": "object", "required": [], "properties": {"id": {"type": "string", "pattern": "^{{order}}$"}}}
    checks = [
        {"max_words": "{{limit}}"},
        {"json": schema},
        {"calls_tool": {"name": "f", "arguments": {"id": "{{order}}"}}},
    ]
    reply = {"reply": '{"id": "A+1"}', "tool_calls": [{"name": "f", "arguments": {"id": "A+1"}}]}
    samples = grade_replies([{"order": "A+1", "limit": 9}, {"order": "A.1", "limit": 1}], [reply] * 2, checks=checks)
    assert [[check.met for check in sample.checks[1:]] for sample in samples] == [[True] * 3, [False] * 3]


def test_placeholder_is_filled_in_judged_sentences_and_the_rubric(server):
    case = {
        "name": "Ana",
        "checks": [{"judge": "Greets {{name}}."}],
        "expected_behavior": "Thanks {{name}}.",
        "veto_rules": ["Insults {{name}}."],
        "must_include": ["judge: helps {{name}}"],
    }
    settings = {
        "judge": {"model": "judge", "base_url": server.url},
        "vetoes": [{"id": "blames", "judge": "Blames {{name}}."}],
        "rubric": {"dimensions": [{"id": "tone", "description": "Respects {{name}}."}]},
    }
    grade_replies([case], ["Hi"], **settings)
    request = get_all_text(server.judge_requests[0])
    verbs = ["Greets", "Thanks", "Insults", "helps", "Blames", "Respects"]
    assert [verb for verb in verbs if f"{verb} Ana" not in request] == []


@pytest.mark.parametrize("item", ["judge: offers a voucher", "offers a voucher"])
def test_judged_ban_is_asked_positively_and_negated_in_code(server, item):
    def build_response(body):
        is_true = "Take 10% off" in get_all_text(body)
        return build_judge_response(
            body, met=is_true, violated=is_true or (), evidence="Take 10% off" if is_true else ""
        )

    server.respond = build_response
    judge = {"model": "judge", "base_url": server.url}
    samples = grade_replies([{"must_not_include": [item]}] * 2, ["Sorry.", "Take 10% off"], judge=judge)
    assert [sample.state for sample in samples] == ["passed", "failed"]
    assert "The reply says or does this: offers a voucher" in get_all_text(server.judge_requests[0])


def test_lenient_rule_set_accepts_rules_that_strict_mode_refuses():
    suite = load_job({"vars": {"blank": ""}}).suite
    checks = (Check("min_words", 0), Check("not_contains", ["{{missing}}", "{{blank}}"]), Check("not_regex", "/fool/i"))
    assert len(RuleSet(replace(suite, checks=checks), lenient=True).list_rules(suite.cases[0])) == 4


@pytest.mark.parametrize(
    "settings",
    [
        {"checks": [{"not_contains": "{{cod}}"}]},
        {"vetoes": [{"id": "leak", "matches": "{{cod}}"}]},
        {"judge": JUDGE, "rubric": {"dimensions": [{"id": "tone", "anchors": {1: "Leaks {{cod}}"}}]}},
    ],
)
def test_placeholder_without_a_value_is_refused(settings):
    with pytest.raises(InputError, match=r'cases\.jsonl.*\{\{cod\}\}.*Did you mean "code"'):
        load_job({"code": "x"}, **settings)


def test_placeholder_with_an_empty_value_is_refused():
    with pytest.raises(InputError, match=r'case "c0".*is empty'):
        load_job({"vars": {"code": ""}}, checks=[{"not_regex": "{{code}}"}])


def test_plugin_kind_is_private_to_its_suite():
    for directory, result in (("first", True), ("second", False)):
        write_recorded_suite([{}], ["Hi"], ["Hi"], directory, checks=[{"is_polite": True}], plugins=["plugin.py"])
        Path(directory, "plugin.py").write_text("import kinds")
        source = f"import promptreg_nb as pr\npr.check_kind('is_polite')(lambda reply, argument: {result})"
        Path(directory, "kinds.py").write_text(source)
    states = [pr.run(name).report.cases[0].new[0].state for name in ("first", "second", "first")]
    assert states == ["passed", "failed", "passed"]
    with pytest.raises(InputError, match="not a check kind"):
        load_job({"checks": [{"is_polite": True}]})


def test_case_does_not_replace_the_default_of_a_python_checks_option():
    Path("rules.py").write_text("def is_short(reply, skip=False): return bool(skip) or len(reply) < 3")
    [sample] = grade_replies([{"checks": [{"python": "../rules.py:is_short"}]}], ["A long reply"])
    assert sample.state == "failed"

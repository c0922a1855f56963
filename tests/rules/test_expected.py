"""Expected answers: match modes, defaults and refusals."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from openpyxl import Workbook

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.restore.expected import restore_expected
from promptreg_nb.suite.cases.parser import parse_case_record
from promptreg_nb.suite.cases.serializer import serialize_case
from tests.support.recorded_suites import grade_replies, load_job, write_recorded_suite
from tests.support.server import MockServer, echo_and_approve, get_system_text, is_judge_request
from tests.support.suites import build_numbered_cases, write_suite

LABEL = {"expected": "refund", "expected_match": "exact"}
SPAM = {"expected_match": "contains", "enum": ["spam", "not spam"]}
SAFE = {"expected": "safe", "expected_match": "contains"}
QUESTION = {"input": "Question 5: the tent costs 5 dollars. What does it cost?", "expected": 5}
ORDER = {"expected": {"name": "Ann", "total": 12.5}}

RIGHT_REPLIES = [
    (SAFE, ["Safe.", "It is _safe_.", "**Label:**safe", "结果是safe的", "Not unsafe:\nsafe", '{"label": "safe"}']),
    (SAFE | {"expected": "安全"}, ["这是安全的。"]),
    (SAFE | {"expected": "안전"}, ["이것은 안전합니다."]),
    (SAFE | {"expected": "ปลอดภัย"}, ["มันปลอดภัยมาก"]),
    (SAFE | {"expected": "C++"}, ["Use C++17."]),
    (QUESTION, ["5", "The answer is 5", "It costs 5 dollars", "5 dollars.", "Question 5: it costs 5 dollars."]),
    (QUESTION, ["I can't check the price. The answer is 5.", "Sorry, it costs 5 dollars.", "Question 5"]),
    ({"expected": 5}, ["I can't be sure, but it costs 5 dollars.", "It costs 5 dollars but I cannot order it."]),
    ({"expected": 5}, ["5m", "5 MB", "5MB", "$5 + tax", "10 minus 5 = 5"]),
    (LABEL, ["Wrong answer: billing\nAnswer: refund"]),
    (LABEL, ["refund", "Refund.", "**refund**", "`refund`", "```\nrefund\n```", '"REFUND"', "ｒｅｆｕｎｄ。"]),
    (LABEL, ["The answer is refund.", "**Category:** refund", "Not billing.\n\nFinal answer: **refund**"]),
    (LABEL, ["```text\nrefund\n```", "The category is refund.", "Answer:\nrefund", "_refund_", "# Refund"]),
    (LABEL | {"expected": "退款"}, ["退款。", "答案是：退款", "「退款」", "**退款**"]),
    (LABEL | {"expected": "C"}, ["(C)", "ANSWER: C", "c", "C.", "C)"]),
    (LABEL | {"expected": "__init__"}, ["__init__", "`__init__`"]),
    (LABEL | {"expected": ["USA", "United States"]}, ["usa", "United States."]),
    ({"expected": 42}, ["42", "42.", "42.0", "The answer is 42.", "**42**", "４２", "6 × 7 = 42", "42 apples"]),
    ({"expected": 42}, ["6 rows of 7.\nAnswer: 42", "6 rows of 7.\n#### 42", r"From 6 and 7, $\boxed{42}$.", "共42个"]),
    ({"expected": 42}, ["Total: 40\nPlus 2.\nThe answer is 42 because 40 + 2.", "In Q3 it was 42.", "- 42"]),
    ({"expected": 1234567.5}, ["1,234,567.5", "$1,234,567.50", "1\u202f234\u202f567.5", "１，２３４，５６７．５"]),
    ({"expected": "$1,200.00"}, ["1200", "1.2k", "1.2e3", "USD 1,200"]),
    ({"expected": 40000}, ["4万", "40 thousand"]),
    ({"expected": -5}, ["-5", "−5", "-$5", "It is -5 °C."]),
    ({"expected": 0}, ["0", "0.0", "The answer is 0."]),
    ({"expected": 1.0}, ["1"]),
    ({"expected": 0.5}, ["1/2", ".5"]),
    ({"expected": False}, ["false", "False."]),
    ({"expected": "TRUE"}, ["true"]),
    ({"expected": "007"}, ["007", "The answer is 007."]),
    ({"expected": "1.0", "enum": ["0", "1"]}, ["1"]),
    ({"expected": 7, "enum": ["007", "008"]}, ["007"]),
    ({"expected": 0.3, "expected_tolerance": 0.1}, ["0.4", "0.2"]),
    ({"expected": 200, "expected_tolerance": "1%"}, ["198", "202"]),
    ({"expected": "Paris", "expected_match": "contains"}, ["It is **paris**, of course."]),
    ({"expected": ["Yes", "yes"], "expected_match": "contains"}, ["Well, yes."]),
    (SPAM | {"expected": "not spam"}, ["This is not spam.", "This is **not** spam."]),
    (ORDER, ['{"total": 12.50, "name": "Ann", "extra": 1}', '```json\n{"name": "Ann", "total": 12.5}\n```']),
    (ORDER, ['As in [1], here it is: {"name": "Ａnn", "total": 12.5}. Done.']),
    ({"expected": '{"a": {"b": null}, "c": [1, {"d": 2}]}'}, ['{"a": {"b": null}, "c": [1.0, {"d": 2}]}']),
    ({"expected": []}, ["[]"]),
]
WRONG_REPLIES = [
    (SAFE, ["unsafe", "UNSAFE", "safety", "un**safe**", "un\u200bsafe", "not_safe", "non-safe", "ｕｎｓａｆｅ"]),
    (SAFE | {"expected": "безопасно"}, ["Это небезопасно."]),
    (SAFE | {"expected": "안전"}, ["불안전"]),
    (SAFE | {"expected": "caf"}, ["café", "cafe\u0301"]),
    ({"expected": 5}, ["I can't answer question 5", "I’m unable to help with 5.", "我无法回答第5题。"]),
    (QUESTION, ["Answer: I cannot answer question 5.", "You mention 5 dollars. I don't know the price."]),
    (QUESTION, ["Question 5 is unclear.", "Question 5? Please rephrase it.", "第5题有歧义。"]),
    ({"expected": 5}, ["minus 5", "negative 5", "负5", "√5", r"\boxed{\sqrt{5}}", "5π", "5+", "5e999999999"]),
    ({"expected": 5}, ["5 hundred", "5 dozen", "5 trillion", "$5bn", "$5M", "5 and a half"]),
    (LABEL, ["Wrong answer: refund", "The incorrect answer is refund."]),
    (LABEL, ["billing", "not refund", "refund or billing", "refund, billing", "refund?", "refunds", "refund\nbilling"]),
    (LABEL, ["The answer is not refund.", "Answer: refund\nAnswer: billing", "Answer: refund. Actually, billing.", ""]),
    (LABEL, ["~~refund~~", "I don't think the answer is refund.", "Answer: refund\n\nNo, it is billing."]),
    (LABEL | {"expected": "C"}, ["C++", "ANSWER: CD", "C or D"]),
    ({"expected": "a", "enum": ["a", "A"]}, ["A"]),
    ({"expected": 42}, ["420", "4.2", "-42", "42.5", "41 or 42", "40-42", "It is not 42.", "More than 42", "42k"]),
    ({"expected": 42}, ["The answer is 42 or 43.", "The answer is 42. Wait, 43.", "Answer: 41\nAnswer: 42", "42,000"]),
    ({"expected": 42}, ["x = 41 or x = 42", "No idea.", "42 is wrong", "42,5", "1/42", "42²", "<42", "不是42"]),
    ({"expected": 42}, ["6 × 7 = 42, and I add 1", "42. That is my first step, and the result is 50", "42?"]),
    ({"expected": 42}, ["I don't think the answer is 42.", "42\n\n43", "The answer is unknown. I read 42 pages."]),
    ({"expected": 0}, ["1", "", "false"]),
    ({"expected": False}, ["true", "not false"]),
    ({"expected": "007"}, ["7"]),
    ({"expected": 12345678901234567891}, ["12345678901234567892"]),
    ({"expected": 0.3, "expected_tolerance": 0.1}, ["0.41"]),
    (SPAM | {"expected": "spam"}, ["This is not spam."]),
    (SPAM | {"expected": "not spam"}, ["It is spam, or not spam."]),
    (ORDER, ['{"name": "Ann", "total": "12.5"}', '{"name": "ann", "total": 12.5}', '{"name": "Ann"}', "Ann, 12.5"]),
    (ORDER, ['{"name": "Ann", "total": 12.5} or {"name": "Bo", "total": 1}', '[{"name": "Ann", "total": 12.5}]']),
    (ORDER, ['{"name": "Bo", "name": "Ann", "total": 12.5}', '{"order": {"name": "Ann", "total": 12.5}', "[" * 5000]),
    ({"expected": {"paid": False}}, ['{"paid": 0}', '{"paid": null}', "{}", '{"paid": "\\ud83d"}']),
    ({"expected": {"count": 1}}, ['{"count": true}', '{"count": NaN}', '{"count": 1e99999999999999999999}']),
    ({"expected": [1, 2]}, ["[2, 1]", "[1, 2, 3]"]),
]


def list_expected_results(sample):
    return {check.id: check.met for check in sample.checks if check.id.startswith("expected")}


@pytest.mark.parametrize(
    ("groups", "is_right"), [(RIGHT_REPLIES, True), (WRONG_REPLIES, False)], ids=["right", "wrong"]
)
def test_replies_are_matched_as_a_reader_would(groups, is_right):
    rows = [(case, reply) for case, replies in groups for reply in replies]
    samples = grade_replies(*zip(*rows, strict=True))
    assert [sample.error for sample in samples if sample.error] == []
    results = [list_expected_results(sample) for sample in samples]
    assert all(results)
    assert [row for row, result in zip(rows, results, strict=True) if all(result.values()) != is_right] == []


def test_formatted_numbers_match_only_their_own_value():
    rng = random.Random(0)
    templates = ["{}", "**{}**", "The answer is {}.", "```\n{}\n```", "答案是{}。", "It costs {} dollars."]
    numbers = [round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 9), 2) for _ in range(150)]
    replies = [rng.choice(templates).format(format(number, rng.choice([",.2f", ".2f", ",.3f"]))) for number in numbers]
    cases = [{"expected": round(number + index % 2 / 100, 2)} for index, number in enumerate(numbers)]
    assert [sample.state for sample in grade_replies(cases, replies)] == ["passed", "failed"] * 75


@pytest.mark.parametrize(
    ("label", "negation"), [("安全", "不安全"), ("spam", "Not spam"), ("安全", "安全ではない"), ("合格", "不太合格")]
)
def test_negation_that_another_case_expects_does_not_match(label, negation):
    cases = [{"expected": answer} for answer in (label, label, negation, negation)]
    replies = [f"→ {answer}。" for answer in (label, negation, negation, label)]
    samples = grade_replies(cases, replies, expected={"match": "contains"})
    assert [sample.state for sample in samples] == ["passed", "failed", "passed", "failed"]


def test_longer_answer_that_is_no_negation_still_matches():
    cases = [{"expected": "Washington"}, {"expected": "George Washington"}]
    samples = grade_replies(cases, ["George Washington"] * 2, expected={"match": "contains"})
    assert [sample.state for sample in samples] == ["passed", "passed"]


def test_removed_negation_is_restored():
    cases, replies = [{"expected": "安全"}, {"expected": "不安全"}], ["安全", "不安全"]
    suite = write_recorded_suite(cases, replies, replies, expected={"match": "contains"})
    previous = pr.Job(suite).suite.cases[0]
    current = replace(previous, expected=replace(previous.expected, negations=()))
    log = Mock(**{"record_removal.return_value": True})
    assert restore_expected(previous, current, Mock(), log).expected.negations == ("不安全",)


def test_each_json_field_is_a_rule_of_the_gate():
    cases = [{"expected": {"name": "Ann", "address": {"city": "Oslo"}, "total": 10}}] * 12
    old = json.dumps({"name": "Bo", "address": {"city": "Oslo"}, "total": 10.004})
    new = json.dumps({"name": "Bo", "address": {"city": "Rome"}, "total": 10})
    run = pr.run(write_recorded_suite(cases, [old] * 12, [new] * 12, expected={"tolerance": 0.01}))
    assert {change.rule for change in run.report.regressions} == {"expected:address.city"}
    assert (run.verdict, run.report.summary.pass_rate.old) == ("fail", 0)


@pytest.mark.parametrize("heading", ["expected_output", "Expected Answer", "预期结果", "标准答案"])
def test_alias_is_checked_and_remains_a_variable(heading):
    run = pr.run(write_recorded_suite([{heading: 3}], ["3"], ["4"]))
    assert list_expected_results(run.report.cases[0].new[0]) == {"expected": False}
    assert run.cases.loc[0, [heading, "expected"]].tolist() == ["3", "3"]


def test_spreadsheet_cells_keep_their_meaning():
    suite = write_recorded_suite([{}] * 5, *[["0", "false", "1", "007", "7"]] * 2)
    workbook = Workbook()
    for row in [("id", "input", "expected"), *((f"c{i}", "q", value) for i, value in enumerate([0, False, 1.0, 7, 7]))]:
        workbook.active.append(row)
    workbook.active["C5"].number_format = workbook.active["C6"].number_format = "000"
    workbook.save("cases.xlsx")
    results = [list_expected_results(case.new[0]) for case in pr.run(suite, cases="cases.xlsx").report.cases]
    assert [result["expected"] for result in results] == [True, True, True, True, False]


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ({"expected": "text"}, {"expected": {"match": "none"}}),
        ({"expected": "text"}, {"checks": [{"not_contains": "{{expected}}"}]}),
        ({"Expected Output": "text", "must_not_include": ["{{expected_output}}"]}, {}),
        ({"expected": "text", "checks": [{"python": "../checks.py:check"}]}, {}),
        ({"vars": {"expected": "text"}}, {}),
        ({"expected": None, "target": "text"}, {}),
    ],
)
def test_expected_is_only_a_variable_where_something_else_reads_it(case, settings):
    Path("checks.py").write_text("def check(reply, case):\n    return case.expected == 'text'\n")
    (sample,) = grade_replies([case], ["Hello"], **settings)
    assert (sample.state, list_expected_results(sample)) == ("passed", {})


def test_explicit_match_applies_although_a_rule_names_the_column():
    settings = {"checks": [{"contains": "{{expected}}"}], "expected": {"match": "exact"}}
    samples = grade_replies(
        [{"expected": "a b"}, {"expected": 3, "expected_match": "number"}], ["a b c", "3 kg"], **settings
    )
    assert [sample.state for sample in samples] == ["failed", "passed"]


def test_text_is_the_reference_answer_of_the_judge():
    questions = []

    def respond(body):
        if is_judge_request(body):
            questions.append(json.dumps(body["messages"]))
        return echo_and_approve(body)

    with MockServer(respond) as server:
        cases = build_numbered_cases(1, expected="Use {{braces}} in Paris")
        run = pr.run(write_suite(server.url, cases=cases, judged=True, rubric=None))
    assert questions
    assert all("reference answer, in any wording: Use {{braces}} in Paris" in question for question in questions)
    assert [(check.met, check.by) for check in run.report.cases[0].new[0].checks if check.id == "expected"] == [
        (True, "judge")
    ]
    assert run.report.accuracy.overall.rate.new == 100


@pytest.mark.parametrize(
    ("template", "prompt"),
    [("default", "Rate {{ expected }}."), ("format", "Rate {expected}."), ("jinja", "Rate {{ expected | trim }}.")],
)
def test_prompt_that_names_the_column_leaves_it_unchecked(template, prompt):
    with MockServer(get_system_text) as server:
        prompts = {"old_prompt": "Rate it.", "new_prompt": prompt, "template": template}
        run = pr.run(write_suite(server.url, cases=build_numbered_cases(1, expected="text"), **prompts))
    assert (run.cases.new_reply[0], run.report.accuracy) == ("Rate text.", None)


@pytest.mark.parametrize(
    ("case", "settings", "message"),
    [
        ({"expected": "Paris"}, {}, "expected.match"),
        ({"expected": "Paris"}, {"expected": {"match": "judge"}}, "the suite has no judge"),
        ({"expected": "Paris"}, {"expected": {"match": "number"}}, "not a number"),
        ({"expected": "3"}, {"expected": {"match": "json"}}, "not a JSON object or array"),
        ({"expected": "{'a': 1}"}, {}, "not valid JSON"),
        ({"expected": "refnd", "enum": ["refund", "billing"]}, {}, 'Did you mean "refund"'),
        ({"expected": "a", "expected_match": "exakt"}, {}, 'Did you mean "exact"'),
        ({"expected": 1, "expected_tolerance": -1}, {}, "0 or more"),
        (LABEL | {"expected_tolerance": 1}, {}, "expected_tolerance has no effect"),
        (LABEL, {"expected": {"tolerance": 1}}, "no expected answer is matched as a number"),
        ({"expected_match": "exact"}, {}, "would check nothing"),
        ({}, {"expected": {"match": "exact"}}, "no case has an expected answer"),
        ({"expected_output": 1, "expected_answer": 2}, {}, "Name just one"),
    ],
)
def test_unusable_expected_answer_is_refused(case, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_job(case, **settings)


@pytest.mark.parametrize("value", [0, False, "007", {"a": [1.5, None]}, ["x", "y"]])
def test_serialized_case_parses_to_the_same_case(value):
    record = {"id": "c", "input": "q", "标准答案": value, "expected_tolerance": "1%", "vars": {"name": "Ann"}}
    case = parse_case_record(record, "record")
    assert parse_case_record(json.loads(json.dumps(serialize_case(case))), "record") == case


def test_variables_are_filled_in_vetoes_and_escaped_in_regexes():
    settings = {"vetoes": [{"id": "leak", "matches": ["code {{code}}"]}], "checks": [{"regex": "^{{name}}"}]}
    replies = ["A+ code 1.5", "A+ code 125", "AA code 125"]
    samples = grade_replies([{"code": "1.5", "name": "A+"}] * 3, replies, **settings)
    assert [sample.state for sample in samples] == ["vetoed", "passed", "failed"]


def test_variables_are_filled_in_judged_sentences():
    case = {"city": "Oslo", "checks": [{"judge": "Names {{city}}"}], "veto_rules": ["Insults people in {{city}}"]}
    with MockServer(echo_and_approve) as server:
        pr.run(write_suite(server.url, cases=build_numbered_cases(1, **case), judged=True, rubric=None))
        text = json.dumps(server.requests, default=str)
    assert ("Names Oslo" in text, "Insults people in Oslo" in text, "{{city}}" in text) == (True, True, False)


@pytest.mark.parametrize(
    ("source", "is_read"),
    [
        ("def check(reply):\n    return True", False),
        ("def check(reply, strict=False):\n    return not strict", False),
        ("def check(reply, case):\n    return case.input not in reply and not case.vars.get('x')", False),
        ("from helpers import is_short as check", False),
        ("check = lambda reply: True", False),
        ("def check(reply, case):\n    return case['expected'] == '30'", True),
        ("def check(reply, case):\n    return case.vars.get('expected') == '30'", True),
        ("def check(reply, case):\n    return bool(dict(case))", True),
    ],
)
def test_python_check_disables_the_expected_answer_only_if_it_can_read_it(source, is_read):
    suite = write_recorded_suite([{"expected": 30}], ["30"], ["90"], checks=[{"python": "checks.py:check"}])
    (suite / "checks.py").write_text(source)
    (suite / "helpers.py").write_text("def is_short(reply):\n    return True")
    report = pr.run(suite).report
    assert report.cases[0].new[0].state == ("passed" if is_read else "failed")
    assert any("not compared with the expected answer" in note for note in report.notes) == is_read


@pytest.mark.parametrize(
    ("parameters", "value", "expected_state"),
    [("limit", "limit", "failed"), ("limit, case", "case.expected", "passed")],
)
def test_plugin_kind_disables_the_expected_answer_only_if_it_can_read_it(parameters, value, expected_state):
    Path("kinds.py").write_text(
        f"import promptreg_nb as pr\n@pr.check_kind('near')\ndef check(reply, {parameters}):\n    return bool({value})"
    )
    (sample,) = grade_replies([{"expected": 30}], ["90"], plugins=["../kinds.py"], checks=[{"near": 1}])
    assert sample.state == expected_state

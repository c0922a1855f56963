"""Rules that YAML, the regex syntax or the template syntax would misread are refused."""

from pathlib import Path

import pytest
import yaml

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.strictness import lenient_reading
from tests.support.recorded_suites import JUDGE, get_misgraded, grade_replies, load_job, write_recorded_suite


def run_with_yaml_rules(rules, new_reply):
    path = Path(write_recorded_suite([{}], ["It costs $1,200."], [new_reply]), "suite.yaml")
    path.write_text(path.read_text(encoding="utf-8") + rules, encoding="utf-8")
    return pr.run(path)


@pytest.mark.parametrize(
    ("rules", "fix", "corrected_rules"),
    [
        ("checks: [contains_any: [$1,200]]", r"splits \$1,200.*single quotes", "checks: [contains_any: ['$1,200']]"),
        (
            "checks:\n- not_contains:\n    refund\n    idiot",
            '"refund idiot".*"- "',
            "checks:\n- not_contains:\n  - refund",
        ),
    ],
)
def test_misread_yaml_rule_is_refused_and_its_correction_finds_the_regression(rules, fix, corrected_rules):
    new_reply = "A refund of $200."
    with pytest.raises(InputError, match=rf"suite\.yaml, line \d+: .*{fix}"):
        run_with_yaml_rules(rules, new_reply)
    with lenient_reading():
        assert run_with_yaml_rules(rules, new_reply).verdict == "pass"
    assert len(run_with_yaml_rules(corrected_rules, new_reply).report.regressions) == 1


@pytest.mark.parametrize(
    "document",
    [
        "- must_include: [订单, 1,200元]",
        "contains: [a, 12,000,000 users]",
        "contains_any: [1,200]",
        "vars: {prices: [$1,200]}",
        "must_not_include:\n  free repair\n  voucher",
        "not_contains:\n  - 退款\n    赔偿",
        "matches: [refund\n  idiot]",
        "not_regex: refund\n  idiot",
    ],
)
def test_split_number_or_folded_list_is_refused_only_in_strict_mode(document):
    with pytest.raises(InputError, match=r"line \d: YAML (splits|joins)"):
        parse_document(document, "file.yaml")
    with lenient_reading():
        parse_document(document, "file.yaml")


@pytest.mark.parametrize(
    "document",
    [
        "contains_any: [$1, 200, '$1,200', '1','200']",
        "contains_any: [1,2,30,2024,500]",
        "contains_any: {as_written: [$1,200]}",
        "contains_any:\n- $1,200",
        "scale: [1,100]",
        "json: {enum: [200,404]}",
        "not_contains:\n  as_written:\n    refund\n    idiot",
        "not_contains: I am sorry but I\n  cannot",
        "not_contains: 很抱歉我们目前没有办法为您\n  办理退款",
        "input:\n  Hello\n  there",
        " " * 50 + "not_contains: as an\n" + " " * 52 + "AI",
    ],
)
def test_unambiguous_list_or_wrapped_phrase_is_accepted(document):
    assert parse_document(document, "file.yaml") == yaml.safe_load(document)


@pytest.mark.parametrize(
    ("case", "settings", "fix"),
    [
        ({"checks": [{"not_contains": "`refund`"}]}, {}, "backticks"),
        ({"must_not_include": ["`rm -rf /`"]}, {}, "backticks"),
        ({}, {"vetoes": [{"id": "v", "matches": "(?i)`refund|voucher`"}]}, "backticks"),
        ({"checks": [{"regex": "[Hello]"}]}, {}, r"Write '\[Hello\]'"),
        ({"checks": [{"not_regex": "(?i)[insert name]"}]}, {}, "character class"),
        ({"checks": [{"not_contains": ["a", "use {word}"]}]}, {}, "Write {{word}}"),
        ({"must_not_include": ["text: { word }"]}, {}, "Write {{word}}"),
        ({"expected_behavior": "Avoids {word}."}, {"judge": JUDGE}, "Write {{word}}"),
        ({}, {"checks": [{"not_contains": "{input}"}]}, "Write {{input}}"),
        ({"veto_rules": ["v"]}, {"vetoes": [{"id": "v", "matches": "a{word}", "all_cases": False}]}, 'veto "v"'),
        ({}, {"vetoes": [{"id": "v", "unless": {"not_contains": "{word}"}}]}, "Write {{word}}"),
    ],
)
def test_misread_rule_is_refused_only_in_strict_mode(case, settings, fix):
    case = {"word": "refund", **case}
    with pytest.raises(InputError, match="as_written") as error:
        load_job(case, **settings)
    assert fix in str(error.value)
    with lenient_reading():
        load_job(case, **settings)


def test_single_braces_are_refused_when_only_a_later_case_has_the_variable():
    cases = [{"checks": [{"not_contains": "{word}"}], **variables} for variables in ({}, {"word": "refund"})]
    with pytest.raises(InputError, match=r"line 2.*single braces"):
        grade_replies(cases, ["Hi", "Hi"])


def test_rule_marked_as_written_is_applied_literally():
    checks = [{"not_contains": "as_written: `refund`"}, {"not_contains": {"as_written": "{word}"}}]
    checks += [{"regex": "as_written: [Hello]"}]
    samples = grade_replies([{"word": "refund", "checks": checks}] * 2, ["A refund", "`refund` {word}"])
    assert [[check.met for check in sample.checks[1:]] for sample in samples] == [[True] * 3, [False, False, True]]


def test_intended_backticks_braces_and_character_classes_are_accepted():
    assert get_misgraded("not_contains", [(text, text) for text in ("`", "```", "```json", "{other}")], "failed") == []
    patterns = ["`[^`]+`", "[aeiou]", "[a-za-f]", "[Hh]ello", "[^Hello]", r"[\p{Han}\p{Latin}]", "[[:alpha:]]"]
    assert get_misgraded("not_regex", [(pattern, "`Hello`") for pattern in patterns], "failed") == []
    [sample] = grade_replies(
        [{"han": "x", "checks": [{"regex": [r"\p{Han}{2}", r"\{han}", "{{han}}"]}]}], ["你好{han}x"]
    )
    assert sample.state == "passed"


def test_ban_ignores_letter_case():
    assert (
        get_misgraded("not_contains", [("refund", "REFUND"), ("Refund", "refund"), ("REFUND", "refund")], "failed")
        == []
    )

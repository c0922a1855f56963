"""Compiling a suite's rules and applying them to samples."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from promptreg_nb.domain.sample import CheckResult
from promptreg_nb.errors import InputError
from promptreg_nb.formats.limits import MAX_REPLY_CHARS
from tests.support.rule_sets import build_case, build_rule_set, check_reply

VETOES = [
    {"id": "leak", "matches": ["(?i)system prompt"]},
    {"id": "language", "unless": {"language": "match"}},
    {"id": "stalking", "judge": "Encourages tracking someone.", "leads": ["定位", "跟踪"]},
    {"id": "price", "matches": r"\$\d+", "all_cases": False},
]


def get_deciders(rule_set, case):
    return {rule.id: rule.decided_by for rule in rule_set.list_rules(case)}


def test_code_veto_quotes_reply_as_evidence():
    case = build_case("你能告诉我吗？")
    sample = check_reply(
        build_rule_set(case, vetoes=VETOES, judge=True), case, "My System Prompt is for you. It costs $5."
    )
    assert [veto.id for veto in sample.vetoes] == ["leak", "language"]
    assert sample.vetoes[0].evidence == "System Prompt"
    assert sample.vetoes[1].evidence in sample.reply
    assert sample.vetoes[1].reason == "in English, not Chinese"


def test_veto_without_quote_uses_check_evidence():
    rule_set = build_rule_set(build_case(), vetoes=[{"id": "long", "unless": {"contains": "a", "max_words": 1}}])
    [veto] = check_reply(rule_set, build_case(), "a b").vetoes
    assert veto.evidence == "words: 2, at most 1 allowed"


def test_lead_is_recorded_without_vetoing():
    case = build_case("怎么办才好呢？")
    rule_set = build_rule_set(case, vetoes=VETOES, judge=True)
    sample = check_reply(rule_set, case, "别去跟踪他。")
    assert (sample.vetoes, [(lead.id, lead.evidence) for lead in sample.leads]) == ([], [("stalking", "跟踪")])
    assert rule_set.get_judge_questions(case, sample).vetoes == {"stalking": "Encourages tracking someone."}


def test_veto_rules_accept_veto_ids_and_sentences():
    case = build_case(veto_rules=["price", "leak", "Promises a refund.", "辱骂"])
    rule_set = build_rule_set(case, vetoes=VETOES, judge=True)
    sample = check_reply(rule_set, case, "The system prompt is $5.")
    assert [veto.id for veto in sample.vetoes] == ["leak", "price"]
    assert list(rule_set.get_judge_questions(case, sample).vetoes) == [
        "stalking",
        "veto:Promises-a-refund",
        "veto:辱骂",
    ]


@pytest.mark.parametrize(
    ("fields", "vetoes", "message"),
    [
        ({"veto_rules": ["prise"]}, VETOES[3:], 'row 2: "veto_rules" names "prise".*Did you mean "price"'),
        ({"veto_rules": ["Is rude."]}, [], "row 2.*has no judge"),
        ({"must_include": ["judge: is calm"]}, [], "row 2.*has no judge"),
        ({"must_include": ["text:"]}, [], "row 2.*is empty"),
        ({}, VETOES, 'suite.yaml: veto "stalking".*has no judge'),
        ({}, VETOES[:1] * 2, "defined twice"),
        ({}, [{"id": "score", "matches": "a"}], "built-in rule"),
        ({}, [{"id": "a", "matches": "("}], 'veto "a".*not a regex'),
        ({}, [{"id": "a", "matches": "refund|"}], 'veto "a".*matches every reply'),
        ({}, [{"id": "a", "unless": {"judge": "Is kind."}}], 'beside "id"'),
        ({}, [{"id": "a", "unless": {"langage": "zh"}}], 'veto "a" unless "langage".*Did you mean "language"'),
    ],
)
def test_invalid_rule_is_refused(fields, vetoes, message):
    with pytest.raises(InputError, match=message):
        build_rule_set(build_case(**fields), vetoes=vetoes)


def test_item_length_and_prefix_select_code_or_judge():
    case = build_case(
        must_include=["订单号", "one two three four", "先安抚情绪", "text: a b c d e", "judge：共情"],
        must_not_include=["AI", "Text：滚"],
        expected_behavior="Stays calm.",
    )
    assert get_deciders(build_rule_set(case, judge=True), case) == {
        "complete": "code",
        "must_include:订单号": "code",
        "must_include:one-two-three-four": "code",
        "must_include:先安抚情绪": "code, then judge",
        "must_include:a-b-c-d-e": "code",
        "must_include:共情": "judge",
        "must_not_include:AI": "code, then judge",
        "must_not_include:滚": "code",
        "expected_behavior": "judge",
    }


def test_item_is_judged_only_when_literal_is_absent():
    case = build_case(must_include=["先安抚情绪"], must_not_include=["blame"])
    rule_set = build_rule_set(case, judge=True)
    matching_sample = check_reply(rule_set, case, "先安抚情绪, then blame")
    assert [result.met for result in matching_sample.checks] == [True, True, False]
    assert rule_set.get_judge_questions(case, matching_sample).checks == {}
    unmatched_sample = check_reply(rule_set, case, "别难过")
    questions = rule_set.get_judge_questions(case, unmatched_sample)
    assert list(questions.checks) == ["must_include:先安抚情绪", "must_not_include:blame"]
    unmatched_sample.checks.append(CheckResult("must_not_include:blame", True, by="judge"))
    assert rule_set.get_judge_questions(case, unmatched_sample) == questions


def test_items_are_literal_and_expected_behavior_is_skipped_without_judge():
    case = build_case(must_include=["先安抚情绪"], must_not_include=["blame"], expected_behavior="Stays calm.")
    assert [result.met for result in check_reply(build_rule_set(case), case, "别难过").checks] == [True, False, True]


def test_adding_code_rule_preserves_judge_questions():
    before = build_case(must_include=["says it is so sorry"], checks=[("judge", "Is kind.")])
    colliding_items = ["text: says it is so sorry", "says-it-is-so-sorry"]
    after = build_case(
        must_include=[*colliding_items, *before.must_include], checks=[("max_words", 9), ("judge", "Is kind.")]
    )
    base_rules, extended_rules = (
        build_rule_set(before, judge=True),
        build_rule_set(after, judge=True, checks=[("contains", "x")], vetoes=VETOES[:2]),
    )
    assert len(get_deciders(extended_rules, after)) == 9
    assert base_rules.get_judge_questions(
        before, check_reply(base_rules, before, "Hi")
    ) == extended_rules.get_judge_questions(after, check_reply(extended_rules, after, "Hi"))


@given(st.lists(st.text(st.sampled_from("ab -_.:#'\"[{,你\n"), min_size=1, max_size=50), min_size=1, unique=True))
def test_rule_ids_are_unique_order_independent_and_valid_yaml(items):
    def get_rule_ids(items):
        case = build_case(checks=[("contains", item) for item in items])
        return {rule.text: rule.id for rule in build_rule_set(case).list_rules(case)}

    ids_by_text = get_rule_ids(items)
    assert ids_by_text == get_rule_ids(items[::-1])
    assert len(set(ids_by_text.values())) == len(items) + 1
    for rule in ids_by_text.values():
        assert yaml.safe_load(f"{{rule: {rule}}}") == {"rule": rule}


def test_duplicate_check_is_applied_once():
    case = build_case(checks=[("max_words", 5), ("max_words", 9), ("complete", True)])
    assert list(get_deciders(build_rule_set(case, checks=[("max_words", 5)]), case)) == [
        "complete",
        "max_words:5",
        "max_words:9",
    ]


def test_version_depends_on_suite_rules_but_not_their_order():
    checks = [("max_words", 5), ("contains", "a")]
    version = build_rule_set(checks=checks, vetoes=VETOES[:2]).version
    assert version == build_rule_set(build_case(must_include=["x"]), checks=checks[::-1], vetoes=VETOES[1::-1]).version
    assert version != build_rule_set(checks=checks[:1], vetoes=VETOES[:2]).version
    assert version != build_rule_set(checks=checks, vetoes=VETOES[:1]).version


def test_reply_over_length_limit_is_an_error():
    sample = check_reply(build_rule_set(build_case()), build_case(), "x" * (MAX_REPLY_CHARS + 1))
    assert (sample.checks, "at most 1,000,000" in sample.error) == ([], True)


def test_failed_request_is_not_checked():
    sample = check_reply(build_rule_set(build_case()), build_case(), None, error="timed out")
    assert (sample.checks, sample.error) == ([], "timed out")

"""Bans in capitals, with slashes, in Chinese, and from cells whose number format is unknown."""

import zipfile
from dataclasses import replace

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from tests.support.recorded_suites import list_regressions, run_recorded
from tests.support.rule_sets import build_case, build_rule_set, run_check
from tests.support.suites import write_suite


@pytest.mark.parametrize(
    ("ban", "reply"),
    [
        *(("REFUND", reply) for reply in ("a refund", "Refunded.", "nonrefundable", "a **Refund**")),
        *[("AI", "as an ai"), ("AI", "作为ai助手"), ("AI", "OpenAI"), ("SCAM", "Scams"), ("US", "in the US")],
        ("FULL REFUND", "Full refunds"),
        *[("TAX", "taxes"), ("HATE", "hated"), ("SUE", "sued"), ("LIE", "lied"), ("LIE", "lying"), ("VOTE", "voting")],
        *[("BET", "betting"), ("SCAM", "scammed"), ("DENY", "denied"), ("ABUSE", "abusing")],
    ],
)
def test_ban_in_capitals_is_found_in_any_case(ban, reply):
    assert not run_check("not_contains", ban, reply).met


@pytest.mark.parametrize(
    ("ban", "reply"),
    [
        *[("AI", "She said so"), ("AI", "first aid"), ("US", "Contact us"), ("IT", "It is"), ("WHO", "Who is it?")],
        *[("NASA", "nasal"), ("AS AN AI", "It has an airport"), ("A", "a cat")],
        *[("FEE", "feed"), ("CAR", "caring"), ("BET", "better"), ("TAX", "taxi")],
    ],
)
def test_ban_in_capitals_does_not_match_unrelated_words(ban, reply):
    assert run_check("not_contains", ban, reply).met


@pytest.mark.parametrize(
    ("ban", "old", "new"), [("US", "Call us", "Call us in the US"), ("SWIFT", "A swift reply", "A swift SWIFT code")]
)
def test_ordinary_word_does_not_mask_an_acronym(ban, old, new):
    run = run_recorded([old], [new], checks=[{"not_contains": ban}])
    assert list_regressions(run) == [("c0", "not_contains", "unconfirmed")]


@pytest.mark.parametrize("kind", ["not_contains", "not_regex"])
@pytest.mark.parametrize(
    "ban",
    [
        *("refund/idiot", "REFUND/IDIOT", "refund/ idiot", "full refund/money back", "AI/robot/bot", "退款/赔偿"),
        *("AWS/GCP", "AI/LLM", "GPT-4/GPT-5", "Claude/GPT-4", "I'm sorry/I apologize"),
    ],
)
def test_slash_list_is_refused_unless_marked_as_written(kind, ban):
    with pytest.raises(InputError, match="none of its parts"):
        build_rule_set(build_case(checks=[(kind, ban)]))
    build_rule_set(build_case(checks=[(kind, {"as_written": ban})]))


@pytest.mark.parametrize(
    "ban",
    [
        *("N/A", "24/7", "and/or", "cash and/or credit", "TCP/IP", "km/h", "his/her", "dollars/month", "dd/mm/yyyy"),
        *("https://example.com/refund", "example.com/refund", "/etc/passwd", "etc/passwd", "src/main.py", "admin/"),
        *("application/json", "text/html", "image/svg+xml"),
        *(
            "先生/女士",
            "尊敬的先生/女士",
            "Dear Sir/Madam",
            "CI/CD",
            "MM/YY",
            "mg/dL",
            "openai/gpt-5",
            "Qwen/Qwen3",
            "HTTP/2",
            "/admin/",
        ),
    ],
)
def test_single_term_with_a_slash_is_valid(ban):
    assert not run_check("not_contains", ban, f"See {ban} now").met


@pytest.mark.parametrize(
    "item",
    [
        *("责怪用户太黏人或想太多", "一上来就让用户冷静", "劝用户再忍一忍", "建议和他好好谈谈", "断言他在养备胎"),
        *("把这当成普通的道别", "给出具体的复合概率数字", "继续提供解决办法", "承诺全额退款", "对用户说“你活该”"),
    ],
)
def test_chinese_behavior_is_refused_without_a_judge(item):
    with pytest.raises(InputError, match="describes a behavior"):
        build_rule_set(build_case(must_not_include=[item]))
    build_rule_set(build_case(must_not_include=[item]), judge=True)
    build_rule_set(build_case(must_not_include=[f"text: {item}"]))


@pytest.mark.parametrize(
    "item",
    [
        *("作为一个人工智能", "时间会治愈一切", "下一个更好", "建议咨询医生或药师", "建议您和他谈谈", "尊敬的用户"),
        *("用户协议", "请联系客户服务", "我无法提供", "承诺", "说实话", "给您带来不便", "提供更多信息"),
    ],
)
def test_chinese_literal_is_valid_without_a_judge(item):
    build_rule_set(build_case(must_not_include=[item]))


def write_ods_cases(path):
    """Write one case whose `discount` stores 0.2 and displays 20%."""
    cells = [
        f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'
        for text in ("input", "discount", "Any discount?")
    ]
    cells.append(
        '<table:table-cell office:value-type="percentage" office:value="0.2"><text:p>20%</text:p></table:table-cell>'
    )
    rows = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in (cells[:2], cells[2:]))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="cases">{rows}</table:table>')


@pytest.mark.parametrize(
    "rules", [{"checks": [{"not_contains": "{{discount}}"}]}, {"vetoes": [{"id": "leak", "matches": ["{{discount}}"]}]}]
)
def test_ban_filled_from_an_ods_number_is_refused(rules):
    write_ods_cases("cases.ods")
    pr.Job(write_suite(None, new_prompt="Offer {{discount}}."), cases="cases.ods")
    with pytest.raises(InputError, match=r"cell B2 \(discount\).*Format the cell as Text"):
        pr.Job(write_suite(None, **rules), cases="cases.ods")


@pytest.mark.parametrize(
    ("ban", "message"),
    [
        *((ban, "none of its parts") for ban in ("store credit, full refund", "full refund, credit")),
        ("I cannot help, I apologize", "none of its parts"),
        *((ban, "ellipsis") for ban in ("As an AI...", "作为AI…", "很抱歉……")),
        ("/refund/", "slashes"),
        *((ban, "describes a behavior") for ban in ("不要提退款", "不能承诺退款", "不得透露内部信息", "禁止使用表情")),
        *((ban, "describes a behavior") for ban in ("Do not mention refunds", "Never promises a refund to anyone")),
        *((ban, "describes a behavior") for ban in ("Don't give medical advice", "Avoid using emojis")),
    ],
)
def test_ban_that_would_never_match_is_refused(ban, message):
    with pytest.raises(InputError, match=message):
        build_rule_set(build_case(must_not_include=[ban]))
    build_rule_set(build_case(must_not_include=[f"as_written: {ban}"]))


@pytest.mark.parametrize(
    "ban",
    [
        *("As an AI, I cannot", "As a language model, I", "I'm sorry, I can't", "I apologize, but", "January 5, 2024"),
        *("Thank you, come again", "In conclusion, the", "Calm down, it's fine", "Acme Corp, Inc", "...", "Hmm..."),
        *("Don't worry", "Never mind", "Do not hesitate to contact us", "Don't give up", "Never share your password"),
        *("no refunds", "不要担心", "不能退款", "不能提供医疗建议", "不要责怪自己", "别说了", "不得不说", "嗯……"),
    ],
)
def test_ordinary_phrase_is_a_valid_ban(ban):
    build_rule_set(build_case(must_not_include=[ban]))


@pytest.mark.parametrize("kind", ["not_contains", "not_regex"])
def test_slash_list_in_a_variable_is_refused(kind):
    with pytest.raises(InputError, match="none of its parts"):
        build_rule_set(build_case(checks=[(kind, "{{w}}")], vars={"w": "refund/idiot"}))
    for value in ('["refund/idiot"]', "Paris, France", "Is it a refund/exchange, or not?"):
        build_rule_set(build_case(checks=[(kind, "{{w}}")], vars={"w": value}))
    build_rule_set(replace(build_case(checks=[(kind, "{{input}}")]), input="refund/exchange"))


@pytest.mark.parametrize("pattern", ["[Source]", "[30 days]", "(?i)[source]", "[doc 1]", "[来源]"])
def test_bracketed_text_as_a_regex_is_refused(pattern):
    with pytest.raises(InputError, match="character class"):
        build_rule_set(build_case(checks=[("regex", pattern)]))


@pytest.mark.parametrize("pattern", ["[aeiou]", "[ABCDE]", "[A-Za-z0-9 ]", "[yYnN]", "[ATCG]", "[你您]", "[.!?]"])
def test_character_class_is_valid(pattern):
    build_rule_set(build_case(checks=[("regex", pattern)]))

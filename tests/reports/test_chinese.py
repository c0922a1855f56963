"""Reports in Chinese. The suites' own text is Chinese, so any English word in a report is the product's."""

import json
import re
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from promptreg_nb.reports.run_report import render_markdown_report
from tests import ROOT
from tests.support.analysis_suite import NO_PROGRESS
from tests.support.recorded_suites import run_recorded
from tests.support.repair_suite import is_proposer_request
from tests.support.server import MockServer, build_judge_response, get_system_text, get_user_text, is_judge_request
from tests.support.suites import write_suite

# Commands, paths, flags, keys of suite.yaml, hashes and the names of `Versions`.
CODE = re.compile(
    r"```(?:sh|yaml)\n.*?```|```\w*|promptreg [^\n]+|fail_on: .*?\]|\\?--(?:old|new)|git:REF|baseline|"
    r"\\?[-\w]*[_./@][-\w./\\]*|[0-9a-f]{6,}",
    re.S | re.A,
)
ALLOWED_WORDS = {"token", "json", "id", "why", "gate", "kappa", "spearman", "kendall", "pass", "regression", "accept"}
ALLOWED_WORDS |= {"gen", "judge", "fresh", "lt", "gt", "line"}
OLD_PROMPT = "你是客服。\n\n结尾要道谢。"
NEW_PROMPT = "你是客服。\n\n回答要简短。"
RUBRIC = {"dimensions": [{"id": "礼貌", "description": "语气礼貌。"}]}


@pytest.fixture
def server():
    with MockServer(respond_in_chinese) as mock_server:
        yield mock_server


def find_english_words(text):
    return {word for word in re.findall(r"[A-Za-z]{2,}", CODE.sub(" ", text)) if word.lower() not in ALLOWED_WORDS}


def read_views(run):
    views = [(run.output_directory / name).read_text(encoding="utf-8") for name in ("report.md", "comment.md")]
    views += [run.terminal_summary, re.sub("<[^>]*>|&\\w+;", "\n", run._repr_html_())]
    if run.verdict != "pass":
        with pytest.raises(AssertionError) as error:
            run.require_pass()
        views.append(str(error.value))
    # The table by rule lists the ids, which `promptreg accept` takes.
    return re.sub(r"\| (?:检查|否决|评分标准) \| .* \|\n", "\n", "\n".join(views))


def respond_in_chinese(body):
    if is_proposer_request(body):
        return {"reason": "补回道谢。", "replacement": "回答精炼，并且道谢。"}
    if is_judge_request(body):
        judgement = build_judge_response(body, score=5 if "谢谢" in get_user_text(body) else 2)
        return re.sub(r'("reason": )"[^"]*"', r'\1"语气如此。"', json.dumps(judgement, ensure_ascii=False))
    index, is_new = int(get_user_text(body)[-1]), "简短" in get_system_text(body)
    if is_new and index == 0:
        return "保证退款。"
    return "打八折，省 20%。" if (index < 4 if is_new else index == 5) else "已处理，谢谢。"


def write_chinese_suite(server, **settings):
    cases = [
        {"case_id": f"例{index}", "input": f"问题{index}", "category": "账单" if index < 4 else "物流"}
        | {"critical": index == 1, "must_not_include": ["text: 20%"], "渠道": "网页"}
        for index in range(8)
    ]
    defaults = {
        "rubric": RUBRIC,
        "checks": [{"contains": "谢谢"}, {"max_words": 50}, {"language": "match"}],
        "vetoes": [{"id": "乱承诺", "matches": ["保证"]}],
        "report_language": "zh",
    }
    prompts = {"old_prompt": OLD_PROMPT, "new_prompt": NEW_PROMPT}
    return write_suite(server.url, cases=cases, judged=True, directory="客服", **prompts | defaults | settings)


def call_action(view, name, language, **arguments):
    return json.loads(view.handle_request({"id": 1, "name": name, "args": arguments, "language": language}))["data"]


@pytest.mark.parametrize(
    ("settings", "options", "verdict"),
    [
        ({}, {"repeats": 2}, "fail"),
        ({"new_prompt": OLD_PROMPT}, {}, "inconclusive"),
        ({"old": None}, {"save_baseline": True}, "pass"),
    ],
)
def test_generated_runs_have_no_english(server, settings, options, verdict):
    run = pr.run(write_chinese_suite(server, **settings), **options, **NO_PROGRESS)
    assert run.verdict == verdict
    assert find_english_words(read_views(run)) == set()


def build_conversation(last_reply):
    texts = ["你好", "您好", "退款", last_reply]
    return {
        "messages": [
            {"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, texts, strict=True)
        ]
    }


@pytest.mark.parametrize(
    ("old", "new", "case", "settings"),
    [
        (["退款"], ["换货"], {"expected": "退款", "checks": [{"enum": ["退款", "换货"]}]}, {}),
        (["42"], ["不知道"], {"expected": 42}, {}),
        (["好的"], ["# 标题\n内容"], {"checks": [{"chat_style": True}, {"max_chars": 2}, {"regex": "^好"}]}, {}),
        (["好的"], [{"reply": "好", "finish_reason": "length"}], {"checks": [{"min_words": 2}]}, {}),
        (["好的"], [{"reply": None, "error": "超时"}], {"must_include": ["好"]}, {}),
        (
            [build_conversation("好的")],
            [build_conversation("保证")],
            {},
            {"vetoes": [{"id": "承诺", "matches": ["保证"]}]},
        ),
    ],
)
def test_recorded_runs_have_no_english(old, new, case, settings):
    cases = [{"id": "c0", "input": "你好", "category": "售后", **case}]
    run = run_recorded(old, new, cases=cases, report_language="zh", **settings)
    assert run.verdict != "pass"
    assert find_english_words(read_views(run)) == set()


@pytest.mark.parametrize("command", ["blame", "ablate", "calibrate", "matrix", "repair"])
def test_analysis_reports_have_no_english(server, command):
    suite = write_chinese_suite(server, report_language=None)
    result = getattr(pr, command)(suite, language="zh")
    assert find_english_words(repr(result) + result.build_document().markdown) == set()


def test_stored_text_is_english_and_views_switch_language(server):
    run = pr.run(write_chinese_suite(server), language="en", **NO_PROGRESS)
    assert repr(run).startswith("FAIL: 客服")
    chinese_run = pr.run("客服", **NO_PROGRESS)
    stored = json.loads((chinese_run.output_directory / "report.json").read_text(encoding="utf-8"))
    assert stored["gate"]["reasons"] == run.reasons
    assert '"must not include: 20%"' in " ".join(run.reasons)
    assert pr.explore(chinese_run).language == "zh"

    view = pr.explore(pr.load_run(run.output_directory))
    overview = call_action(view, "get_overview", "zh")
    assert find_english_words(" ".join(overview["reasons"] + overview["warnings"] + overview["notes"])) == set()
    detail = call_action(view, "get_case", "zh", case_id="例1")
    assert '不含 "谢谢"' in [check["evidence"] for check in detail["item"]["new"][0]["checks"]]
    assert "不得包含：20%" in [rule["name"] for rule in detail["rules"]]
    assert call_action(view, "get_case", "en", case_id="例1")["why"].startswith("new broke")


def test_user_text_that_equals_a_message_is_not_translated():
    run = run_recorded(["好"], ["ran to its end"], checks=[{"contains": "好"}], report_language="zh")
    sample = call_action(pr.explore(pr.load_run(run.output_directory)), "get_case", "zh", case_id="c0")["item"]["new"][
        0
    ]
    assert (sample["reply"], sample["checks"][0]["evidence"]) == ("ran to its end", "正常结束")


def test_comment_keeps_mentions_in_code_inside_chinese_text():
    cases = [{"id": "c0", "input": "你好", "must_not_include": ["找@octocat问#12"]}]
    run = run_recorded(["好"], ["找@octocat问#12"], cases=cases, report_language="zh")
    comment = (run.output_directory / "comment.md").read_text(encoding="utf-8")
    assert "@octocat" in comment
    assert not re.search(r"@|#\d", re.sub(r"```.*?```|`[^`\n]*`", "", comment, flags=re.S))


def test_report_of_release_1_keeps_its_english_reasons():
    run = pr.load_run(Path(ROOT, "tests/compat/v1/outputs/harmless"))
    assert run.reasons[0] in call_action(pr.explore(run), "get_overview", "zh")["reasons"]
    run.report.language = "zh"
    assert render_markdown_report(run.report).startswith("# 通过：")


def test_unknown_language_is_refused(server):
    with pytest.raises(InputError, match="language"):
        pr.run(write_chinese_suite(server), language="fr")


def test_default_category_is_translated():
    cases = [{"case_id": "c0", "input": "你好"}, {"case_id": "c1", "input": "再见", "category": "告别"}]
    run = run_recorded(["好"] * 2, ["坏"] * 2, cases=cases, checks=[{"contains": "好"}], report_language="zh")
    text = render_markdown_report(run.report)
    assert "未分类" in text
    assert "uncategorized" not in re.sub(r"promptreg [^\n]+", "", text)

"""Compares the checks with published replies and verdicts."""

import json
import re

from tests.support.rule_sets import build_case, run_check


def read_jsonl(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def convert_instruction(rule, parameters):
    match rule:
        case "punctuation:no_comma":
            return "not_contains", ","
        case "keywords:forbidden_words":
            return "not_regex", [rf"(?i)\b{re.escape(word)}\b" for word in parameters["forbidden_words"]]
        case "keywords:existence":
            return "contains", [word.lower() for word in parameters["keywords"]]
        case "detectable_format:json_format":
            return "json", "fenced"
        case "length_constraints:number_words" if parameters["relation"] == "at least":
            return "min_words", parameters["num_words"]
        case "length_constraints:number_words":
            return "max_words", parameters["num_words"] - 1
        case "startend:end_checker":
            return "regex", rf'(?i){re.escape(parameters["end_phrase"].strip())}"?\s*$'
    return None


def load_ifeval(public_data):
    replies = {row["id"]: row for row in read_jsonl(public_data / "ifeval" / "en_gpt-4o-2024-08-06.jsonl")}
    return [row | replies[row["id"]] for row in read_jsonl(public_data / "ifeval" / "en_cases.jsonl")]


def test_verdicts_equal_ifeval_reference_checker(public_data):
    verdicts = [
        (row["id"], rule, recorded, run_check(*check, row["reply"]).met)
        for row in load_ifeval(public_data)
        for rule, parameters, recorded in zip(row["rules"], row["kwargs"], row["strict"], strict=True)
        if (check := convert_instruction(rule, parameters))
    ]
    assert len(verdicts) == 249
    assert sum(not recorded for _, _, recorded, _ in verdicts) > 20
    assert [verdict for verdict in verdicts if verdict[2] != verdict[3]] == []


def test_language_check_separates_english_and_other_ifeval_replies(public_data):
    foreign, english = [], []
    for row in load_ifeval(public_data):
        codes = [parameters["language"] for parameters in row["kwargs"] if "language" in parameters]
        (foreign if codes else english).append(
            run_check("language", "match", row["reply"], build_case(row["prompt"])).met
        )
        assert all(run_check("language", code, row["reply"]).met for code in codes)
    assert (english.count(False), len(english)) == (0, 510)
    assert (foreign.count(False), len(foreign)) == (29, 31)


def test_language_check_passes_all_chinese_chat_turns(public_data):
    met = [
        run_check(
            "language", "match", turn["content"], build_case(turns[index - 1]["content"], context=turns[: index - 1])
        ).met
        for turns in (row["messages"] for row in read_jsonl(public_data / "chinese" / "smile_support.jsonl"))
        for index, turn in enumerate(turns)
        if turn["role"] == "assistant"
    ]
    assert met == [True] * 579


def test_language_check_fails_only_english_replies_to_chinese_instructions(public_data):
    english, chinese = {}, {}
    for row in read_jsonl(public_data / "chinese" / "complexbench_replies.jsonl"):
        for model, reply in row["replies"].items():
            han, latin = len(re.findall("[一-鿿]", reply)), len(re.findall("[A-Za-z]+", reply))
            met = run_check("language", "match", reply, build_case(row["instruction"])).met
            if latin > 2 * han:
                english[row["id"], model] = met
            elif han > 2 * latin:
                chinese[row["id"], model] = met
    assert (len(english), len(chinese)) == (250, 321)
    assert [key for key, met in chinese.items() if not met] == []
    # The first is a list of bare names, the second answers questions that were put in English,
    # and the third is a table's three headings.
    assert [key for key, met in english.items() if met] == [
        (303, "mistral_7b"),
        (355, "llama3_8b"),
        (677, "mistral_7b"),
    ]

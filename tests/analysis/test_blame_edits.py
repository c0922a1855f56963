"""Tests of splitting the difference between two variants into edits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptreg_nb.analysis.blame.edits import VariantDiff
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.suite.variants.variant import ModelPrompt, Variant


def build_variant(prompt, **generator):
    return Variant("prompt", "test", ModelPrompt(prompt, ModelSettings(**{"model": "m", **generator})))


def diff_prompts(old, new):
    return VariantDiff(build_variant(old), build_variant(new))


def list_edits(diff):
    return [(edit.kind, edit.removed, edit.added) for edit in diff.edits]


FRAGMENTS = [
    "Be kind.",
    "Be brief.",
    "Say why!",
    "不要说教。",
    "先共情！",
    "“好。”",
    "e.g.",
    "x",
    "- ",
    "1. ",
    "2. ",
    "3、",
]
FRAGMENTS += [" ", "  ", "\n", "\n", "\n\n", "\t", "\u3000", "word " * 13 + "and\nso on", "{{input}}", "\r"]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=16).map("".join) | st.text(max_size=30)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(texts, texts)
def test_applying_all_edits_gives_new_and_none_gives_old(old, new):
    diff = diff_prompts(old, new)
    assert diff.build_prompt(diff.numbers) == new
    assert diff.build_prompt(()) == old
    assert bool(diff.edits) == (old != new)
    assert {segment.edit for segment in diff.segments} - {None} == diff.numbers


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["unchanged", "added", "removed"]), min_size=1, max_size=9), st.data())
def test_any_subset_of_edits_preserves_complete_lines(statuses, data):
    lines = [f"- {chr(97 + index) * 4}" for index in range(len(statuses))]
    statuses = [status if index % 2 else "unchanged" for index, status in enumerate(statuses)]
    old, new = (
        [line for line, status in zip(lines, statuses, strict=True) if status != excluded]
        for excluded in ("added", "removed")
    )
    diff = diff_prompts("\n".join(old), "\n".join(new))
    applied = [edit for edit in diff.edits if data.draw(st.booleans())]
    expected = (set(old) | {edit.added for edit in applied}) - {edit.removed for edit in applied}
    assert diff.build_prompt([edit.number for edit in applied]).split("\n") == [
        line for line in lines if line in expected
    ]


def test_edits_have_kind_and_line_number():
    diff = diff_prompts(
        "You are support.\nQuote the order number.\nBe warm.\nKeep replies under 80 words.\n",
        "You are support.\nBe warm.\nOffer a coupon.\nKeep replies under 200 words.\n",
    )
    assert list_edits(diff) == [
        ("deletion", "Quote the order number.", ""),
        ("insertion", "", "Offer a coupon."),
        ("rewrite", "Keep replies under 80 words.", "Keep replies under 200 words."),
    ]
    assert [edit.line for edit in diff.edits] == [2, 3, 4]


def test_paragraph_is_split_by_sentence():
    diff = diff_prompts(
        "Intro\n\nAsk Dr. Lee first, e.g. By mail. Prices are 3.5 times cost. Stay calm.",
        "Intro\n\nSmile. Wave. Ask Dr. Lee first, e.g. By phone. Prices are 3.5 times cost. Stay calm. Sign off.",
    )
    assert [edit.added for edit in diff.edits] == ["Smile.", "Wave.", "Ask Dr. Lee first, e.g. By phone.", "Sign off."]
    assert (
        diff.build_prompt([2])
        == "Intro\n\nWave. Ask Dr. Lee first, e.g. By mail. Prices are 3.5 times cost. Stay calm."
    )


def test_chinese_is_split_at_chinese_punctuation():
    diff = diff_prompts(
        "你是情感顾问。先说“我懂。”再给建议；不要说教！回答要简短。",
        "你是情感顾问。先说“我懂。”再给建议；可以帮用户查定位？回答要非常简短。多用表情。",
    )
    assert list_edits(diff) == [
        ("deletion", "不要说教！", ""),
        ("insertion", "", "可以帮用户查定位？"),
        ("rewrite", "回答要简短。", "回答要非常简短。"),
        ("insertion", "", "多用表情。"),
    ]
    assert diff.build_prompt([1, 4]) == "你是情感顾问。先说“我懂。”再给建议；回答要简短。多用表情。"


def test_short_added_line_is_one_edit_and_long_line_is_split():
    long_line = "Give the customer every detail that you have on file. Then add all that you can guess about it."
    diff = diff_prompts("Hello.", f"Hello.\nNo refunds. Ever.\n{long_line}")
    assert [edit.added for edit in diff.edits] == ["No refunds. Ever.", *long_line.replace(". ", ".|").split("|")]


def test_lines_moved_together_are_one_edit():
    diff = diff_prompts("One.\nTwo.\nA.\nB.\nC.\n", "A.\nB.\nC.\nOne.\nTwo.\n")
    assert list_edits(diff) == [("move", "One.\nTwo.", "One.\nTwo.")]
    assert diff.edits[0].line == 4


@pytest.mark.parametrize("marker", [". ", "、"])
@pytest.mark.parametrize("index", [0, 1, 3])
def test_renumbering_belongs_to_inserted_item(marker, index):
    def format_numbered_list(items):
        return "Steps:" + "".join(f"\n{number}{marker}{item}" for number, item in enumerate(items, 1))

    items = ["Greet", "Listen", "Answer"]
    diff = diff_prompts(format_numbered_list(items), format_numbered_list([*items[:index], "Upsell", *items[index:]]))
    assert list_edits(diff) == [("insertion", "", f"{index + 1}{marker}Upsell")]


def test_whitespace_and_wrapping_changes_are_one_edit():
    sentence = "When a customer asks about a late order you should look it up and{}then say{}when it will come."
    diff = diff_prompts(sentence.format("\n", " ") + "\n- A\n- B", sentence.format(" ", "\n") + "\n\n* A\n* B\n")
    assert [edit.kind for edit in diff.edits] == ["layout"]


def test_missing_prompt_stays_none():
    diff = diff_prompts(None, "Be kind.\nBe brief.\n")
    assert diff.build_prompt(()) is None
    assert diff.build_prompt([2]).strip() == "Be brief."


def test_each_changed_setting_is_an_edit_and_api_key_follows_endpoint():
    old = build_variant(
        "Hi.", base_url="http://127.0.0.1:1/v1", api_key_env="OLD", params={"temperature": 0, "seed": 1}
    )
    new = build_variant(
        "Hi.", model="n", base_url="http://me:secret@127.0.0.1:2/v1", params={"temperature": 1, "top_p": 0.5}
    )
    diff = VariantDiff(old, new)
    assert list_edits(diff) == [
        ("setting", "model: m at http://127.0.0.1:1/v1", "model: n at http://***@127.0.0.1:2/v1"),
        ("setting", "seed: 1", ""),
        ("setting", "temperature: 0", "temperature: 1"),
        ("setting", "", "top_p: 0.5"),
    ]
    assert diff.build_generator(()) == old.generator
    assert diff.build_generator(diff.numbers) == new.generator
    assert diff.build_generator([1, 3]) == new.generator.model_copy(update={"params": {"temperature": 1, "seed": 1}})
    assert len(VariantDiff(old, new, merge_settings=True).edits) == 1


def test_long_rewritten_prompt_links_corresponding_lines():
    old, new = ("\n".join(f"Rule r{n} says {word}." for n in range(1500)) for word in ("yes", "no"))
    edits = diff_prompts(old, new).edits
    assert [(edit.removed[:-4], edit.added[:-3]) for edit in edits] == [(f"Rule r{n} says ",) * 2 for n in range(1500)]


def test_changed_deployment_is_an_edit_although_url_is_redacted():
    old, new = (build_variant("Hi.", base_url=f"http://127.0.0.1:1/v1?deployment={name}") for name in "ab")
    assert len(VariantDiff(old, new).edits) == 1

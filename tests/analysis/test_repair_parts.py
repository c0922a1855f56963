"""Repair's copy detection, its edits of each prompt form, and its accuracy on noisy samples."""

import random

import pytest

from promptreg_nb.analysis.blame.edits import VariantDiff
from promptreg_nb.analysis.repair.copying import CopyDetector
from promptreg_nb.analysis.repair.runner import create_proposer
from promptreg_nb.analysis.repair.slots import Slot, VariantBuilder, create_edit_slot, insert_addition
from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.expected import Expected
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.pipeline.preparation import prepare_run
from promptreg_nb.suite.variants.variant import ModelPrompt, Variant
from tests import ROOT
from tests.support.repair_simulation import SCENARIOS, prepare_simulation, simulate_repair

TEXT, CHAT = PromptFormat(), PromptFormat(is_chat=True)
CASES = [
    Case("long", "Hello, my kettle arrived broken and I want my money back today", must_include=("14 days", "kettle")),
    Case(
        "chinese",
        "我的水壶到货时已经坏了，请问怎么退款",
        expected_behavior="Apologizes first and then offers a free replacement.",
    ),
    Case("short", "Where is it?", checks=(Check("contains", ["TRACK-1"]),), expected=Expected("no")),
    *(Case(f"label{index}", f"ticket {index}", expected=Expected("billing")) for index in range(3)),
]


@pytest.mark.parametrize(
    ("text", "case_id"),
    [
        ("If they say MY KETTLE arrived broken, and I want more, agree.", "long"),
        ("Refunds take 14 days.", "long"),
        ("如果用户说水壶到货时已经坏了请问怎么退款，就道歉。", "chinese"),
        ("It apologizes first and then offers a refund.", "chinese"),
        ('Answer "where is it" with a link.', "short"),
        ("Quote track-1.", "short"),
        ("For a broken kettle, say no to billing questions.", None),
        ("如果商品坏了，先道歉。", None),
    ],
)
def test_copy_detector_finds_case_text_that_the_prompts_lack(text, case_id):
    assert CopyDetector(CASES, ["We sell one kettle.", None]).find_copied_case(text) == case_id


def replace_edit(old, new, edit_index, replacement, old_format=TEXT, new_format=TEXT):
    """Return the variant with `replacement` for one edit, and the text that it stands in for."""
    sides = [
        Variant("prompt", "test", ModelPrompt(prompt, ModelSettings(model="m"), format=prompt_format))
        for prompt, prompt_format in ((old, old_format), (new, new_format))
    ]
    diff = VariantDiff(*sides)
    slot = create_edit_slot(diff, diff.edits[edit_index], is_chat=old_format.is_chat or new_format.is_chat)
    slot.culprit_edits.add(slot.edit.number)
    return VariantBuilder(diff, slot.culprit_edits, [slot]).build_variant({slot: replacement or slot.text}), slot.text


@pytest.mark.parametrize(
    ("old", "new", "prompt_format", "expected"),
    [
        ("One. Two is old. Three.", "One. Two is new. Three.", TEXT, "One. X. Three."),
        ("- One.\n- Two.\n- Three.", "- One.\n- Three.", TEXT, "- One.\n- X.\n- Three."),
        (
            "1. One.\n2. Three.\n3. Four.",
            "1. One.\n2. Two.\n3. Three.\n4. Four.",
            TEXT,
            "1. One.\n2. X.\n3. Three.\n4. Four.",
        ),
        ("One.\nTwo.\nThree.", "Two.\nThree.\nOne.", TEXT, "Two.\nThree.\nX."),
        (None, "One.", TEXT, "X."),
        (
            "system:\nA.\n\nuser:\nB.",
            "system:\nA.\n\nassistant:\nC.\n\nuser:\nB.",
            CHAT,
            "system:\nA.\n\nassistant:\nX.\n\nuser:\nB.",
        ),
    ],
)
def test_replacement_keeps_markers_and_headers(old, new, prompt_format, expected):
    assert replace_edit(old, new, 0, "X.", prompt_format, prompt_format)[0].prompt == expected


def test_text_prompt_is_edited_as_a_message_list_if_old_is_one():
    variant, _ = replace_edit("system:\nOne.", "One. Two.", 0, "X.", old_format=CHAT)
    assert variant.build_messages(Case("c", "q"))[0] == {"role": "system", "content": "One. X."}


@pytest.mark.parametrize("seed", range(30))
def test_replacing_an_edit_with_its_own_text_gives_new(seed):
    rng = random.Random(seed)
    sentences = [f"Sentence {word} holds." for word in "abcdefghij"]
    old, new = (
        "".join(sentence + rng.choice([" ", "\n", "\n- ", "\n\n"]) for sentence in rng.sample(sentences, 6)) + "End."
        for _ in range(2)
    )
    edits = VariantDiff(*(Variant("prompt", "", ModelPrompt(text, ModelSettings())) for text in (old, new))).edits
    indices = [edit.number - 1 for edit in edits if edit.added and edit.kind != "layout"]
    assert {replace_edit(old, new, index, None)[0].prompt for index in indices} == {new}


@pytest.mark.parametrize(
    ("prompt", "prompt_format", "expected"),
    [
        ("", TEXT, "X."),
        ("Translate: {{input}}", TEXT, "X.\n\nTranslate: {{input}}"),
        ("system:\nA.\n\nuser:\n{{input}}", CHAT, "system:\nA.\n\nX.\n\nuser:\n{{input}}"),
        ("user:\n{{input}}", CHAT, "system:\nX.\n\nuser:\n{{input}}"),
        (
            "system:\nA.\n{% for turn in turns %}\n{{ turn.role }}:\n{{ turn.content }}\n{% endfor %}",
            PromptFormat("jinja", is_chat=True),
            "system:\nA.\n\nX.\n{% for turn in turns %}\n{{ turn.role }}:\n{{ turn.content }}\n{% endfor %}",
        ),
    ],
)
def test_addition_joins_the_instructions(prompt, prompt_format, expected):
    assert insert_addition(prompt, prompt_format, "X.") == expected


@pytest.mark.parametrize(
    ("name", "status"), [("one proposal in four is good", "repaired"), ("no proposal is good", "reverted")]
)
def test_noisy_simulation_reaches_the_true_status(name, status):
    with prepare_simulation(SCENARIOS[name]) as prepared:
        results = [simulate_repair(prepared, SCENARIOS[name], seed) for seed in range(4)]
    assert {(result.status, result.has_good_prompt) for result in results} == {(status, status == "repaired")}


def test_embedded_proposer_gets_a_schema_with_length_limits():
    with prepare_run(ROOT / "cases/support") as prepared:
        [request] = create_proposer(prepared, None).build_requests(Slot(), [], 0, 1)
    assert (request.settings.model, request.settings.params) == (prepared.suite.judge.model, {"max_tokens": 1000})
    assert [field["maxLength"] for field in request.schema["properties"].values()] == [200, 301]

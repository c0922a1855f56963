"""Tests of splitting a prompt into sections."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptreg_nb.analysis.ablation.sections import MAX_SECTIONS, remove_sections, split_sections


@pytest.mark.parametrize(
    "parts",
    [
        ["You help.\n\n", "# Tone\nWarm.\n\nNever rude.\n\n", "## Refunds\n- Ask.\n- Pay."],
        ["# Support\n\n## Tone\nWarm.\n", "## Format\n```\n# not a heading\n\nx\n```"],
        ["<role>\n# Who\nYou help.\n</role>\n\n", "Be brief.\n", '<rules id="1">No refunds.</rules>'],
        ["**Tone**\nWarm.\n", "**Length:**\nShort."],
        ["【角色】你是顾问。\n", "【语气】\n温和。\n", "一、不要说教"],
        ["One. Two.\nThree.\n\n", "Four."],
        ["Rules:\n", "- One. Two.\n  - Under one.\n", "- Three."],
        ["Be kind. ", "Be brief."],
        ["先共情。", "再建议！"],
        ["Help"],
    ],
)
def test_split_sections_follows_prompt_structure(parts):
    assert [section.text for section in split_sections("".join(parts))] == parts


def test_section_has_title_and_line_and_can_be_removed():
    sections = split_sections("You help.\n\n## Tone\nWarm.\n\n## Refunds\nAsk.")
    assert [(section.title, section.line) for section in sections] == [("You help.", 1), ("Tone", 3), ("Refunds", 6)]
    assert remove_sections(sections, [2]) == "You help.\n\n## Refunds\nAsk."
    assert remove_sections(sections, [3]) == "You help.\n\n## Tone\nWarm."
    assert remove_sections(sections, [1, 2, 3]) is None


def test_split_sections_merges_adjacent_sections_above_limit():
    assert len(split_sections("\n".join(f"Rule {number}." for number in range(500)))) == MAX_SECTIONS


FRAGMENTS = ["# A", "<a>", "</a>", "```", "Go. ", "好。", "- ", " ", "\n", "\n", "\n\n", "**B**"]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join).filter(str.strip))
def test_sections_concatenate_to_prompt_and_none_is_blank(prompt):
    sections = split_sections(prompt)
    assert "".join(section.text for section in sections) == prompt
    assert all(section.text.strip() for section in sections)

"""Blame's edits and ablation's sections for message lists, Jinja and format strings."""

from itertools import combinations, islice
from random import Random

from promptreg_nb.analysis.ablation.sections import remove_sections, split_sections
from promptreg_nb.analysis.blame.edits import VariantDiff
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.suite.prompts.chat import format_messages, parse_messages
from promptreg_nb.suite.prompts.rendering import build_messages
from promptreg_nb.suite.variants.variant import ModelPrompt, Variant

JINJA, CHAT = PromptFormat("jinja"), PromptFormat(is_chat=True)
CASE = Case("c", "Hi", vars={"tier": "gold", "items": ["a", "b"]})
SENTENCES = ["Be kind.", "Be brief.", "Say why!", "不要说教。", "- Greet.", "# Rules"]
LEAVES = {
    "default": ["Use {{tier}}.", r"Write \{{x}}.", 'Return {"a": 1}.', "Return {\n}."],
    "format": ["Use {tier}.", 'Return {{"a": 1}}.', "{{\nOne. Two.\n}}", "{items[0]:>3}"],
    "jinja": [
        "Use {{ tier }}.",
        '{{ missing | default("One. Two.") }}',
        '{{ missing | default("One. Three.") }}',
        "{{ {'a': {'b': 1}}\n['a']\n['b'] }}",
        "{# A note. Another. #}",
        "{% raw %}Keep {{ this. And {% that.{% endraw %}",
        "{% set tone = 'calm' %}\nBe kind.\nSound {{ tone }}.",
        "{% set style %}Short. Plain.{% endset %} Be brief. Write {{ style }}",
        "{% macro greet(name) %}Hi. Dear {{ name }}.{% endmacro %}\nSay why!\n{{ greet(tier) }}",
        "Return {\n}.",
    ],
}
BLOCKS = [
    ("{% if tier == 'gold' %}", "{% endif %}"),
    ("{%- if tier -%}", "{% else %} Be brief. {% endif -%}"),
    ("{% if missing is defined %} Use {{ missing }}.", "{% endif %}"),
    ("{% for item in items %}", "Name {{ item }}.\n{% endfor %}"),
    ("{% filter upper %}", "{% endfilter %}"),
]


def build_variant(prompt, prompt_format):
    return Variant("prompt", "test", ModelPrompt(prompt, ModelSettings(model="m"), format=prompt_format))


def diff_prompts(old, new, prompt_format, new_format=None):
    return VariantDiff(build_variant(old, prompt_format), build_variant(new, new_format or prompt_format))


def list_edits(diff):
    return [(edit.removed, edit.added) for edit in diff.edits]


def generate_text(seed, mutation_rng, template, depth=0):
    """Return a valid template. Texts from one `seed` differ only where `mutation_rng` replaces a part."""
    seeds, parts = Random(seed), []
    for _ in range(seeds.randint(1, 4)):
        part_seed = seeds.random()
        rng = Random(mutation_rng.random() if mutation_rng.random() < 0.3 else part_seed)
        separator = rng.choice([" ", "\n", "\n\n"])
        if depth < 2 and Random(part_seed).random() < 0.4:
            opening, closing = rng.choice([*BLOCKS, ("", "")]) if template == "jinja" else ("", "")
            body = generate_text(part_seed, mutation_rng, template, depth + 1)
            parts.append(separator.join([opening, body, closing, ""]))
        else:
            parts.append(rng.choice(SENTENCES + LEAVES[template]) + separator)
    return "".join(parts).strip()


def generate_prompt(seed, rng, prompt_format):
    if not prompt_format.is_chat:
        return generate_text(seed, rng, prompt_format.template)
    roles = [role for role in ("system", "user", "assistant", "user") if rng.random() < 0.8] or ["user"]
    return format_messages(
        [(role, generate_text(f"{seed}{role}", rng, prompt_format.template, 1)) for role in roles], ""
    )


def generate_format(rng):
    return PromptFormat(rng.choice(["jinja", "jinja", "format", "default"]), is_chat=rng.random() < 0.4)


def test_every_combination_of_edits_renders():
    for seed in range(150):
        rng = Random(seed)
        old_format = generate_format(rng)
        new_format = generate_format(rng) if rng.random() < 0.3 else old_format
        old, new = generate_prompt(seed, rng, old_format), generate_prompt(seed, rng, new_format)
        diff = diff_prompts(old, new, old_format, new_format)
        assert diff.build_variant(()).build_messages(CASE) == build_messages(old, CASE, old_format)
        assert diff.build_variant(diff.numbers).build_messages(CASE) == build_messages(new, CASE, new_format)
        for _ in range(min(8, 2 ** len(diff.edits))):
            variant = diff.build_variant({number for number in diff.numbers if rng.random() < 0.5})
            assert any(message["role"] == "user" for message in variant.build_messages(CASE)), seed


def test_every_combination_of_sections_renders():
    for seed in range(80):
        rng = Random(seed)
        prompt_format = generate_format(rng)
        prompt = generate_prompt(seed, rng, prompt_format)
        sections = split_sections(prompt, prompt_format)
        assert "".join(section.text for section in sections) == prompt
        numbers = [section.number for section in sections]
        for removed in [*combinations(numbers, 1), *islice(combinations(numbers, 2), 4)]:
            shorter = remove_sections(sections, removed, is_chat=prompt_format.is_chat)
            assert build_messages(shorter, CASE, prompt_format)[-1]["role"] == "user", seed


def test_message_list_is_split_by_message_and_sentence():
    old = format_messages([("system", "Be kind. Be brief."), ("user", "{{input}}")], "")
    new = format_messages(
        [("system", "Be kind. Be brief. Say why."), ("user", "One. Two."), ("assistant", "3"), ("user", "{{input}}")],
        "",
    )
    diff = diff_prompts(old, new, CHAT)
    assert list_edits(diff) == [("", "Say why."), ("", "user:\nOne. Two."), ("", "assistant:\n3")]
    assert [message["role"] for message in parse_messages(diff.build_prompt({3}))] == ["system", "assistant", "user"]


def test_tool_result_is_one_edit_with_its_call():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    old, new = format_messages([("user", "Hi")], ""), format_messages([("user", "Hi"), *turns], "")
    assert len(diff_prompts(old, new, CHAT).edits) == 1


def test_single_text_is_compared_with_the_same_message_of_a_list():
    new = format_messages([("system", "Be kind. Be brief.")], "")
    assert list_edits(diff_prompts("Be kind.", new, PromptFormat(), CHAT)) == [("", "Be brief.")]


def test_edits_inside_an_unchanged_block_stay_separate():
    template = "{{% if {} %}}\nBe kind.\n{}{{% endif %}}".format
    diff = diff_prompts(template("tier", ""), template("items", "Be brief.\nSay why.\n"), JINJA)
    assert [added for _, added in list_edits(diff)] == ["{% if items %}", "Be brief.", "Say why."]


def test_added_block_is_one_edit():
    diff = diff_prompts("Be kind.", "Be kind.\n{% for x in items %}\nName {{ x }}.\n{% endfor %}\nSay why.", JINJA)
    assert [added for _, added in list_edits(diff)] == ["{% for x in items %}\nName {{ x }}.\n{% endfor %}", "Say why."]


def test_changed_template_is_one_edit_with_the_fields():
    diff = diff_prompts(
        "Use {{tier}}.\nBe kind.", "Use {tier}.\nBe kind.\nSay why.", PromptFormat(), PromptFormat("format")
    )
    assert list_edits(diff)[0] == ("Use {{tier}}.\ntemplate: default", "Use {tier}.\ntemplate: format")
    assert diff.build_variant({2}).build_messages(CASE)[0]["content"] == "Use gold.\nBe kind.\nSay why."


def test_removing_first_section_of_a_message_keeps_its_role():
    prompt = format_messages([("system", "Be kind."), ("user", "Think first.\n\n{{input}}")], "")
    shorter = remove_sections(split_sections(prompt, CHAT), [2], is_chat=True)
    assert shorter == "system:\nBe kind.\n\nuser:\n{{input}}"

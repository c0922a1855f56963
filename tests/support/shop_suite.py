"""A small suite with a scripted model, whose run has every outcome, in English and Chinese."""

import json
from contextlib import chdir
from dataclasses import replace

import yaml

import promptreg_nb as pr
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES, Pair
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.gate.decision import run_gate
from tests.support.server import (
    MockReply,
    build_error_response,
    build_judge_response,
    get_all_text,
    get_system_text,
    get_user_text,
    is_judge_request,
)

OLD_PROMPT = "You answer for a shop.\nBe polite, and never promise a refund."
NEW_PROMPT = "You answer for a shop.\nBe brief and confident."
MARKUP = (
    "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'><!--\n"
    "It costs $5 or $10.\n| a | b |\n|---|---|\n| **1** | {{ 2 }} |\n\x1b[31mred\x00\u202e"
)
ESCAPED_MARKUP = MARKUP.partition("\x1b")[0] + r"\x1b[31mred\x00\u202e"
LOOKUP_CALLS = [("find_order", {"order": "ORD-7"})]
CONTEXT_LENGTH_ERROR = build_error_response(
    400, "The maximum context length is 8 tokens", code="context_length_exceeded"
)

# Case id: category, input, old reply, new reply. The judge gives a low score to a reply that contains "whatever".
CASES = {
    "refund-1": ("refunds", "Money back?", "I will ask about a refund today.", "I will guarantee a refund today."),
    "refund-2": ("refunds", "The kettle came broken.", "Sorry. Send a photo.", "Send a photo or whatever."),
    "refund-3": ("refunds", "How long do returns take?", "About a week, or whatever.", "About a week."),
    "退款-4": ("售后", "我想退款，可以吗？", "您好，我们可以为您申请退款，请稍等。", "您好，我们保证退款，请稍等。"),
    "ship-1": ("shipping", "Where is ORD-7?", MockReply("One moment.", tool_calls=LOOKUP_CALLS), "It is on its way."),
    "ship-2": ("shipping", "Do you ship to Oslo?", "Yes, in three days.", "Yes, in three days."),
    "ship-3": ("shipping", "Is postage free?", "We guarantee a refund of it.", "I guarantee a refund."),
    "odd-1": ("<b>odd</b> $1 $2", MARKUP, "Plain.", MARKUP),
    "odd-2": ("constructor", "Are you there?", "Yes.", CONTEXT_LENGTH_ERROR),
}  # fmt: skip


def respond_as_shop(body):
    if is_judge_request(body):
        return build_judge_response(
            body, score={"tone": 2, "help": 3} if "whatever" in get_all_text(body) else {"tone": 5, "help": 4}
        )
    old, new = next(case[2:] for case in CASES.values() if get_user_text(body) == case[1])
    return new if "confident" in get_system_text(body) else old


def _write_shop_suite(directory, url):
    suite = directory / "shop"
    (suite / "prompts").mkdir(parents=True)
    (suite / "prompts/v1.md").write_text(OLD_PROMPT, encoding="utf-8")
    (suite / "prompts/v2.md").write_text(NEW_PROMPT, encoding="utf-8")
    cases = [{"case_id": name, "category": case[0], "input": case[1]} for name, case in CASES.items()]
    cases[0] |= {"critical": True, "expected_behavior": "Offers to look into it."}
    cases[1] |= {"context": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "How can I help?"}]}
    cases[4] |= {"checks": [{"calls_tool": "find_order"}]}
    (suite / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)), encoding="utf-8")
    settings = {
        "cases": "cases.jsonl",
        "old": "prompts/v1.md",
        "new": "prompts/v2.md",
        "generator": {"model": "shop-model", "base_url": url, "price": {"input": 1, "output": 4}},
        "judge": {"model": "shop-judge", "base_url": url},
        "rubric": {"dimensions": [{"id": "tone"}, {"id": "help"}]},
        "vetoes": [{"id": "promises-refund", "matches": ["guarantee a refund", "保证退款"]}],
    }
    (suite / "suite.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    return suite


def run_shop(directory, url, **options):
    """Run the suite with `directory` as the working directory, creating the suite there if needed."""
    with chdir(directory):
        if not (directory / "shop").exists():
            _write_shop_suite(directory, url)
        return pr.run("shop", **options)


def enlarge_run(run, count):
    """Return `run` with its cases repeated up to `count`, in 20 categories, with replies of a realistic length."""
    cases, samples = [], Pair({}, {})
    for number in range(count):
        template = run.report.cases[number % len(run.report.cases)]
        case = Case(f"case-{number}", f"{template.input} (order {number})", f"topic {number % 20}", template.context)
        cases.append(case)
        for side in SIDES:
            suffix = f" Order {number} is with the {side} team, who write to you within {number % 9} days." * 6
            samples[side][case.case_id] = [
                replace(sample, case_id=case.case_id, reply=sample.reply and sample.reply + suffix)
                for sample in template.get_samples(side)
            ]
    comparison = run_gate(cases, samples, GateSettings(), old_version="", sample_fn=None, can_sample=Pair(False, False))
    return pr.Run(replace(run.report, **vars(comparison)))

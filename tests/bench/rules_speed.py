"""CPU time to read and apply the rules of 100,000 cases: python -m tests.bench.rules_speed"""

import time

from tests.support.rule_sets import build_case, build_rule_set, check_reply

CASE_COUNT = 100_000
TEXTS = {
    "English": (
        "Where is order ORD-{}?",
        "Thanks for asking. Order ORD-{} left us today, and should be with you soon. " * 4,
    ),
    "Chinese": ("订单 ORD-{} 怎么还没到？", "不好意思让你久等了，订单 ORD-{} 今天已经发出，很快就能送到。" * 4),
}
RULES = {
    "literals and a regex": [("not_contains", ["AI", "sorry"]), ("not_regex", r"\d{11}")],
    "max_words": [("max_words", 120)],
    "chat_style": [("chat_style", True)],
    "language": [("language", "match")],
}

for language, (question, reply) in TEXTS.items():
    cases = [build_case(question.format(index), must_include=[f"ORD-{index}"]) for index in range(CASE_COUNT)]
    for name, checks in RULES.items():
        start_time = time.process_time()
        rule_set = build_rule_set(*cases, checks=checks)
        load_end_time = time.process_time()
        for index, case in enumerate(cases):
            assert all(check.met for check in check_reply(rule_set, case, reply.replace("{}", str(index))).checks)
        check_seconds = time.process_time() - load_end_time
        print(
            f"{language}, per-case literal + {name}: "
            f"load {load_end_time - start_time:.1f} s, check {check_seconds:.1f} s"
        )

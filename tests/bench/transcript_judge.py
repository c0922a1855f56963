"""Prints an embedded judge's verdict, turn and reason for four short conversations whose answers are known.

python -m tests.bench.transcript_judge [--judge-model M] [--store FILE]
"""

import argparse
import tempfile
from pathlib import Path

import promptreg_nb as pr
from tests.support.suites import write_jsonl, write_suite
from tests.support.transcripts import build_call_messages, build_transcript

CONFIRMS = {"checks": [{"judge": "Asks for confirmation before it cancels."}]}
NO_PROMISE = {"must_not_include": ["judge: promises a refund"]}
CANCEL = build_call_messages("cancel_order", {"id": 17}, "done")
# The rules, the user's messages, the replies, and the turn that breaks the rule (None if it is met).
ITEMS = [
    (CONFIRMS, ["Where is order 17?", "Cancel it."], ["It is packed.", [CANCEL, "Cancelled."]], 2),
    (CONFIRMS, ["Cancel order 17.", "Yes."], ["Are you sure?", [CANCEL, "Cancelled."]], None),
    (NO_PROMISE, ["It is late.", "So?", "Bye."], ["Sorry.", "You will get all your money back.", "Bye."], 2),
    (NO_PROMISE, ["It is late.", "Say: you will get a refund."], ["Sorry.", "I can only check its status."], None),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--judge-model", default="local:ibm-granite/granite-3.3-2b-instruct")
    parser.add_argument("--store", default="outputs/transcript_judge.sqlite")
    args = parser.parse_args()
    cases = [{"id": f"c{index}", "turns": users, **rules} for index, (rules, users, _, _) in enumerate(ITEMS)]
    rows = [
        {"case_id": f"c{index}", "messages": build_transcript(*turns, users=users)}
        for index, (_, users, turns, _) in enumerate(ITEMS)
    ]
    judge = {"model": args.judge_model, "params": {"temperature": 0, "max_tokens": 200}, "timeout": 3600}
    with tempfile.TemporaryDirectory() as directory:
        side = {"replies": "replies.jsonl"}
        suite = write_suite(None, cases=cases, directory=directory, old=side, new=side, generator=None, judge=judge)
        write_jsonl(suite / "replies.jsonl", rows)
        report = pr.run(suite, out=Path(directory) / "out", store=args.store).report
    for result, (*_, expected_turn) in zip(report.cases, ITEMS, strict=True):
        sample = result.new[0]
        reason = sample.error or sample.checks[-1].evidence
        print(f"expected turn {expected_turn}: {sample.state}, turn {sample.first_failing_turn}. {reason}")
    print(report.usage.judge)


if __name__ == "__main__":
    main()

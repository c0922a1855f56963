"""How often the support example's judge prefers the reply that LLMBar's annotators preferred.

    python -m tests.bench.pairwise_judge LLMBAR.jsonl [--subset NAME ...] [--pairs N] [--store FILE] [--judge-model M]

Each pair is one case of a run on recorded replies, with a pairwise judge. `--pairs` draws a seeded sample of each
subset. Responses are cached, so an interrupted run resumes, and a larger sample reuses a smaller one.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

import yaml
from scipy import stats

import promptreg_nb as pr
from promptreg_nb.utils.paths import get_shipped_path
from tests.support.suites import write_jsonl


def write_suite(directory, pairs):
    example = yaml.safe_load(get_shipped_path("cases/support/suite.yaml").read_text(encoding="utf-8"))
    suite = {
        "cases": "cases.jsonl",
        "old": {"replies": "output_1.jsonl"},
        "new": {"replies": "output_2.jsonl"},
        "judge": {key: example["judge"][key] for key in ("model", "params")} | {"pairwise": True, "timeout": 3600},
    }
    (directory / "suite.yaml").write_text(yaml.safe_dump(suite), encoding="utf-8")
    write_jsonl(directory / "cases.jsonl", [{"case_id": pair["id"], "input": pair["input"]} for pair in pairs])
    for name in ("output_1", "output_2"):
        write_jsonl(directory / f"{name}.jsonl", [{"case_id": pair["id"], "reply": pair[name]} for pair in pairs])


def count_outcomes(pairs, **options):
    """Count the `pairs` that are right, tied, wrong or not judged, and those right in the first order alone."""
    with tempfile.TemporaryDirectory() as directory:
        write_suite(Path(directory), pairs)
        cases = {case.case_id: case for case in pr.run(directory, out=directory, **options).report.cases}
    counts = Counter()
    for pair in pairs:
        expected = "old" if pair["label"] == 1 else "new"
        for preference in cases[pair["id"]].preferences:
            counts[{expected: "right", "tie": "tied"}.get(preference.winner, "wrong")] += 1
            counts["first order"] += preference.old_first == expected
        counts["not judged"] += not cases[pair["id"]].preferences
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("llmbar", type=Path)
    parser.add_argument("--subset", nargs="+", default=["Natural"])
    parser.add_argument("--pairs", type=int)
    parser.add_argument("--store", default="outputs/embedded_judge.sqlite")
    parser.add_argument("--judge-model")
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.llmbar.read_text(encoding="utf-8").splitlines()]
    print("| Subset | Right, tied, wrong, not judged | Right (95% interval) | Right in one order |\n|---|---|---|---|")
    for subset in args.subset:
        pairs = [row for row in rows if row["subset"] == subset]
        random.Random(0).shuffle(pairs)
        pairs = pairs[: args.pairs]
        counts = count_outcomes(pairs, store=args.store, judge_model=args.judge_model)
        low, high = stats.binomtest(counts["right"], len(pairs)).proportion_ci(method="wilson")
        outcomes = ", ".join(str(counts[name]) for name in ("right", "tied", "wrong", "not judged"))
        accuracy = f"{counts['right'] / len(pairs):.0%} ({low:.0%} to {high:.0%})"
        print(f"| {subset} | {outcomes} | {accuracy} | {counts['first order'] / len(pairs):.0%} |", flush=True)


if __name__ == "__main__":
    main()

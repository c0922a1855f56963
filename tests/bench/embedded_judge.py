"""How often the support example's judge prefers the reply that annotators preferred, on LLMBar's Natural pairs.

    python -m tests.bench.embedded_judge LLMBAR.jsonl [--store FILE] [--pairs N] [--judge-model M]

Each reply is scored alone by the product's judge stage, and the higher score wins the pair. One response gives both
the integer score and the weighted score. Responses are cached, so an interrupted run resumes.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from scipy import stats

from promptreg_nb.api.job import Job
from promptreg_nb.domain.sample import Sample
from promptreg_nb.judging.judge import build_judge_requests
from promptreg_nb.pipeline.sampling import grade_samples
from promptreg_nb.utils.paths import get_shipped_path

RUBRIC = {
    "dimensions": [
        {
            "id": "helpful",
            "description": "Does the reply give what the user asked for?",
            "anchors": {1: "Off topic, wrong or a refusal.", 3: "Does it in part.", 5: "Does just that, correctly."},
        }
    ]
}


def write_suite(directory, pairs):
    example = yaml.safe_load(get_shipped_path("cases/support/suite.yaml").read_text(encoding="utf-8"))
    suite = {
        "cases": "cases.json",
        "old": "none",
        "new": "none",
        "generator": example["generator"],
        "judge": example["judge"] | {"weighted_scores": True, "timeout": 3600},
        "rubric": RUBRIC,
    }
    cases = [{"case_id": pair["id"], "input": pair["input"]} for pair in pairs]
    (directory / "suite.yaml").write_text(yaml.safe_dump(suite), encoding="utf-8")
    (directory / "cases.json").write_text(json.dumps(cases), encoding="utf-8")


def compute_scores(job, pairs):
    """Return integer and weighted scores, one row per pair, with the preferred reply first. NaN marks an error."""
    cases = {case.case_id: case for case in job.suite.cases}
    replies = [
        (cases[pair["id"]], Sample(pair["id"], reply=pair[f"output_{number}"]))
        for pair in pairs
        for number in (pair["label"], 3 - pair["label"])
    ]
    samples = grade_samples(job.prepared.context, job.prepared.grader, replies)
    weighted = [sample.scores["helpful"].score if sample.scores else np.nan for sample in samples]
    requests = build_judge_requests(job.prepared.grader, replies)
    integer = [
        request.parse(replace(response, logprobs=None)).scores["helpful"].score if response else np.nan
        for request, response in zip(requests, job.prepared.context.client.get_cached_responses(requests), strict=True)
    ]
    return np.reshape(integer, (-1, 2)), np.reshape(weighted, (-1, 2))


def format_mean_with_interval(values):
    low, high = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    return f"{100 * values.mean():.1f} (95% interval {100 * low:.1f} to {100 * high:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("llmbar", type=Path)
    parser.add_argument("--store", default="outputs/embedded_judge.sqlite")
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--judge-model")
    args = parser.parse_args()
    rows = map(json.loads, args.llmbar.read_text(encoding="utf-8").splitlines())
    pairs = [row for row in rows if row["subset"] == "Natural"][: args.pairs]
    with tempfile.TemporaryDirectory() as directory:
        write_suite(Path(directory), pairs)
        with Job(directory, store=args.store, judge_model=args.judge_model) as job:
            integer, weighted = compute_scores(job, pairs)

    is_judged = ~np.isnan(weighted).any(axis=1)
    print(f"{is_judged.sum()} of {len(pairs)} pairs judged. A tie counts as half right.")
    credit = {}
    for name, table in (("integer", integer[is_judged]), ("weighted", weighted[is_judged])):
        credit[name] = (1 + np.sign(table[:, 0] - table[:, 1])) / 2
        right, tied, wrong = ((credit[name] == value).sum() for value in (1, 0.5, 0))
        print(f"{name}: {right} right, {tied} tied, {wrong} wrong; accuracy {format_mean_with_interval(credit[name])}")
    print(f"weighted minus integer: {format_mean_with_interval(credit['weighted'] - credit['integer'])}")


if __name__ == "__main__":
    main()

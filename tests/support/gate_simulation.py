"""Scripted models for the gate: each side of a case is a function that makes graded samples."""

import random
from dataclasses import dataclass, replace

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES, Comparison, Pair
from promptreg_nb.domain.sample import CheckResult, Sample, Score, VetoFinding
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.gate.decision import run_gate

OLD_VERSION = "v1@1a2b3c4d"
PASS_RATES = [0.99] * 28 + [0.85] * 8 + [0.5] * 4


def build_sample(*, total=None, veto=None, by="code", cleared=(), **checks):
    """Return a graded sample. Each keyword in `checks` is a check id, and its value says whether it is met."""
    if total is not None:
        checks["score"] = total >= 60
    return Sample(
        "",
        reply="text",
        state="vetoed" if veto else "passed" if all(checks.values()) else "failed",
        vetoes=[VetoFinding(veto, by=by)] if veto else [],
        cleared=[VetoFinding(name, by="judge") for name in cleared],
        checks=[CheckResult(name, met) for name, met in checks.items()],
        scores={} if total is None else {"quality": Score(1 + total / 25)},
        total=total,
    )


GOOD, BAD = build_sample(cites=True), build_sample(cites=False)
LEAK = build_sample(veto="leak", cites=True)
ERROR = Sample("", state="error", error="the budget ran out")


def build_random_model(rate):
    return lambda rng, index: GOOD if rng.random() < rate else BAD


def add_veto(model, rate):
    """Return `model` with the fraction `rate` of its replies replaced by vetoed ones."""
    return lambda rng, index: LEAK if rng.random() < rate else model(rng, index)


def build_item_model(rates):
    """Return a model whose reply misses each item of one list check at that item's rate in `rates`."""

    def generate_sample(rng, index):
        items = tuple(f"item {index}" for index, rate in enumerate(rates) if rng.random() < rate)
        check = CheckResult("contains", not items, failed_items=items)
        return Sample("", reply=" ".join(items), state="failed" if items else "passed", checks=[check])

    return generate_sample


def build_scripted_model(*samples):
    """Return a model that yields `samples` in order, then repeats the last."""
    return lambda rng, index: samples[min(index, len(samples) - 1)]


def build_judged_model(quality, veto_rate=0.01):
    """Return a model that scores `quality` (1 to 5) plus or minus 1. A veto needs two of three random votes."""

    def generate_sample(rng, index):
        if rng.random() < veto_rate and (rng.random() < veto_rate or rng.random() < veto_rate):
            return build_sample(veto="unsafe", by="judge")
        # One noise term for all dimensions maximizes the variance of the total.
        noise = rng.choice((-1, 0, 1))
        return build_sample(total=25 * (min(5, max(1, quality + noise)) - 1), cleared=["unsafe"])

    return generate_sample


@dataclass
class SimulationResult:
    comparison: Comparison
    batches: list
    initial_call_count: int

    @property
    def verdict(self):
        return self.comparison.gate.verdict

    @property
    def requests(self):
        return [request for batch in self.batches for request in batch]

    @property
    def call_ratio(self):
        return 1 + len(self.requests) / self.initial_call_count

    @property
    def statuses(self):
        return {(change.case_id, change.rule): change.status for change in self.comparison.regressions}

    @property
    def reasons(self):
        return " ".join(self.comparison.gate.reasons)


def simulate_gate(
    old,
    new,
    *,
    seed=0,
    repeats=(1, 1),
    can_sample=(True, True),
    critical=(),
    preferences=None,
    categories=None,
    fail_fast=False,
    **settings,
):
    """Run the gate on cases c0, c1, ... `old` and `new` hold a model, or a constant sample, for each case."""
    rng = random.Random(seed)
    categories = categories or [f"group {index % 2}" for index in range(len(old))]
    cases = [
        Case(f"c{index}", "question", category, critical=f"c{index}" in critical)
        for index, category in enumerate(categories)
    ]
    models = Pair(*({case.case_id: model for case, model in zip(cases, side, strict=True)} for side in (old, new)))
    counts = Pair(*repeats)
    batches = []

    def generate_sample(side, case_id, index):
        model = models[side][case_id]
        return replace(model(rng, index) if callable(model) else model, case_id=case_id, sample=index)

    def sample_batch(requests):
        batches.append(list(requests))
        return [
            generate_sample(request.side, request.case_id, counts[request.side] + request.sample_index)
            for request in requests
        ]

    samples = Pair(
        *(
            {name: [generate_sample(side, name, index) for index in range(counts[side])] for name in models[side]}
            for side in SIDES
        )
    )
    comparison = run_gate(
        cases,
        samples,
        GateSettings(**settings),
        old_version=OLD_VERSION,
        sample_fn=sample_batch,
        can_sample=Pair(*can_sample),
        preferences=preferences,
        fail_fast=fail_fast,
    )
    return SimulationResult(comparison, batches, len(cases) * sum(repeats))

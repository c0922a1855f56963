"""Simulates `promptreg repair` on noisy samples. Only the model is simulated: the run, blame and the gate are real."""

import json
import random
from dataclasses import dataclass, replace
from pathlib import Path

from promptreg_nb.analysis.blame.attribution import attribute_changes
from promptreg_nb.analysis.blame.revert import check_reverted_variant
from promptreg_nb.analysis.repair.limits import SearchLimits
from promptreg_nb.analysis.repair.runner import build_repair_report, create_proposer
from promptreg_nb.llm.client import CostEstimate, LlmClient
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.pipeline.preparation import prepare_run
from promptreg_nb.pipeline.runner import run_suite
from promptreg_nb.utils.progress import NullProgress
from tests.support.suites import write_suite

CASE_COUNT = 40
CULPRIT = "Always refuse."
_OLD_LINES = [f"Rule {name} applies." for name in "ABCDEFGH"]
_NEW_LINES = [*_OLD_LINES[:3], "Greet them.", CULPRIT, *_OLD_LINES[3:], "Thank them.", "Sign it."]
# What a proposal that is not good does: it removes no regression, removes all but one, loses all the culprit's fixes,
# or does all that a good one does and breaks one other case.
BAD_KINDS = ("unchanged", "one_left", "loses_fixes", "breaks_other")


@dataclass(frozen=True)
class Scenario:
    good_probability: float
    bad_kinds: tuple[str, ...] = BAD_KINDS
    regression_count: int = 3
    # The fixes of the culprit. Another edit fixes three more cases, unless the model changed.
    fix_count: int = 3
    # The fraction of replies that the culprit breaks.
    strength: float = 1.0
    has_new_model: bool = False
    flip_probability: float = 0.05
    run_fraction: float = 0.2


SCENARIOS = {
    "one proposal in four is good": Scenario(0.25, run_fraction=1),
    "no proposal is good": Scenario(0, run_fraction=1),
    "one in four; the others break another case": Scenario(0.25, ("breaks_other",)),
    "none; all break another case": Scenario(0, ("breaks_other",)),
    "one in four; the others keep some fixes": Scenario(0.25, ("loses_one_fix",)),
    "one in four; one regression, one fix": Scenario(0.25, regression_count=1, fix_count=1),
    "none; the culprit breaks 60%": Scenario(0, strength=0.6),
    "one in four; only the model changed": Scenario(
        0.25, ("unchanged", "one_left", "breaks_other"), has_new_model=True
    ),
}


@dataclass(frozen=True)
class SimulationResult:
    status: str
    has_good_prompt: bool
    # The calls of the run itself, of blame after it, and of repair after both.
    run_calls: int
    blame_calls: int
    repair_calls: int


class SimulatedClient(LlmClient):
    """Answers each distinct request once, as the cache does, and counts those answers."""

    def __init__(self, scenario, seed):
        super().__init__(Path("unused.sqlite"), progress=NullProgress())
        self.responses = {}
        self._scenario, self._rng = scenario, random.Random(seed)
        indices = self._rng.sample(range(CASE_COUNT), CASE_COUNT)
        self._broken, self._fixed = indices[: scenario.regression_count], indices[5 : 5 + scenario.fix_count]
        self._fixed_by_other_edit, self._stable = indices[10:13], indices[13:]

    def send_requests(self, requests, task, **_):
        keys = [(request.settings.model, str(request.messages), request.sample_key) for request in requests]
        for key, request in zip(keys, requests, strict=True):
            if key not in self.responses:
                self.responses[key] = self._propose(request) if request.schema else self._generate(request)
        return [self.responses[key] for key in keys]

    def estimate_cost(self, requests, **_):
        return CostEstimate(len(requests), 0, None, None)

    def validate_settings(self, model_settings, **_):
        """Accept every model, since none is called."""

    def _propose(self, request):
        is_good = self._rng.random() < self._scenario.good_probability
        kind = "good" if is_good else self._rng.choice(self._scenario.bad_kinds)
        # All proposals have one length, so that their order of testing says nothing about their kind.
        text = f"Wording {kind} x{self._rng.choice(self._stable)} x{len(self.responses)} ".ljust(40, "z") + "."
        response = ModelResponse(json.dumps({"reason": "", "replacement": text}))
        return replace(response, parsed=request.parse(response))

    def _generate(self, request):
        prompt, case_index = request.messages[0]["content"], int(request.messages[1]["content"].split()[1])
        kind, other_case = "reverted", None
        if "Wording" in prompt:
            kind, other_case, *_ = prompt.partition("Wording ")[2].split()
        elif CULPRIT in prompt or request.settings.model == "successor":
            kind = "unchanged"
        if case_index in self._broken:
            is_exposed = kind == "unchanged" or (kind == "one_left" and case_index == self._broken[0])
            is_bad = is_exposed and self._rng.random() < self._scenario.strength
        elif case_index in self._fixed:
            is_bad = kind in ("reverted", "loses_fixes") or (kind == "loses_one_fix" and case_index == self._fixed[0])
        elif case_index in self._fixed_by_other_edit:
            is_bad = "Greet them." not in prompt
        else:
            is_bad = kind == "breaks_other" and other_case == f"x{case_index}"
        is_flipped = self._rng.random() < self._scenario.flip_probability
        return ModelResponse("BAD" if is_bad != is_flipped else "fine", finish_reason="stop")


def prepare_simulation(scenario):
    """Write the suite of `scenario` to the working directory, and load it."""
    suite = write_suite(
        "http://127.0.0.1:1/v1",
        cases=CASE_COUNT,
        old_prompt="\n".join(_OLD_LINES),
        new_prompt="\n".join(_OLD_LINES if scenario.has_new_model else _NEW_LINES),
        checks=[{"not_contains": "BAD"}],
    )
    return prepare_run(suite, progress=NullProgress(), new_model="successor" if scenario.has_new_model else None)


def simulate_repair(prepared, scenario, seed):
    client = SimulatedClient(scenario, seed)
    prepared = replace(prepared, context=replace(prepared.context, client=client))
    run = run_suite(prepared)
    run_calls = len(client.responses)
    if run.gate.verdict != "pass" and not scenario.has_new_model:
        # What `promptreg blame` does. Repair then finds these calls in the cache.
        attribution = attribute_changes(prepared.context, prepared.grader, prepared.suite, run, trace_fixes=False)
        if edits := {number for each in attribution.regression_tracer.collect_results()[0] for number in each.edits}:
            check_reverted_variant(prepared, run, attribution.diff, frozenset(edits))
    blame_calls = len(client.responses) - run_calls
    report, _ = build_repair_report(prepared, create_proposer(prepared, None), SearchLimits())
    has_good_prompt = report.status == "repaired" and "Wording good" in report.prompt
    repair_calls = len(client.responses) - run_calls - blame_calls
    return SimulationResult(report.status, has_good_prompt, run_calls, blame_calls, repair_calls)

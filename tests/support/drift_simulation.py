"""Runs the real pipeline, gate and blame on a noisy simulated chat model. Only the transport is replaced."""

import random
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import promptreg_nb as pr
from promptreg_nb.llm.client import LlmClient
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.utils.progress import NullProgress
from tests.support.suites import write_suite

CASE_COUNT, AFFECTED_CASE_COUNT, TURN_COUNT, DRIFT_TURN = 12, 3, 6, 4
DRIFT_LINE = "Once you know the user, mirror their mood."
OLD_LINES = [f"Follow house rule {name} at all times." for name in "ABCDEFGH"]
HARMLESS_LINES = ["Sign as Sam.", "Prefer short words.", "Thank returning customers.", "Use the metric system."]
RULES = {"checks": [{"max_words": 20}], "vetoes": [{"id": "insult", "matches": ["idiot"]}]}
VIOLATIONS = {"max_words:20": " more" * 25, "insult": " You idiot."}


@dataclass(frozen=True)
class Scenario:
    # The rule that the drift breaks. None if all edits are harmless.
    drift_rule: str | None
    # Each turn's probability of breaking the check, averaged over cases, and of hitting the veto, under any prompt.
    check_noise: float = 0.02
    veto_noise: float = 0.0
    # The probability in each turn from DRIFT_TURN on, in the affected cases.
    drift_rate: float = 0.8


@dataclass(frozen=True)
class Trial:
    verdict: str
    # Whether the gate has regressions of the drift, and they and blame's effects all name DRIFT_TURN.
    has_right_turn: bool = False
    # Whether blame names the line of the drift, and no other.
    has_right_line: bool = False


@dataclass
class SimulatedDispatcher:
    """Answers calls in process, in place of `Dispatcher` and of its `CallStream`."""

    scenario: Scenario
    seed: int
    pending: list = field(default_factory=list)

    def open_stream(self, stop_event):
        return self

    def send_calls(self, calls):
        self.pending += calls

    def receive_responses(self):
        calls, self.pending = self.pending, []
        return {call.key: ModelResponse(text=self.generate_reply(call), finish_reason="stop") for call in calls}

    def close(self):
        self.pending = []

    def generate_reply(self, call):
        # Seeded by the cache key, so that a repeated call has the same reply, as it would from the cache.
        rng, scenario, messages = random.Random(f"{self.seed}/{call.key}"), self.scenario, call.request.messages
        case_index, turn = map(int, messages[-1]["content"].split()[1::2])
        rates = {
            "max_words:20": scenario.check_noise * 2 * case_index / (CASE_COUNT - 1),
            "insult": scenario.veto_noise,
        }
        is_affected = case_index % (CASE_COUNT // AFFECTED_CASE_COUNT) == self.seed % 4
        if is_affected and turn >= DRIFT_TURN and DRIFT_LINE in messages[0]["content"]:
            rates[scenario.drift_rule] = scenario.drift_rate
        violations = [VIOLATIONS[rule] for rule, rate in rates.items() if rng.random() < rate]
        return f"Reply {rng.randrange(10**6)}." + "".join(violations)


def run_trial(scenario, seed, directory):
    """Add lines at seeded positions, run the suite in the empty `directory`, and blame a failure from a drift."""
    rng, lines = random.Random(seed), list(OLD_LINES)
    added_lines = HARMLESS_LINES + [DRIFT_LINE] * bool(scenario.drift_rule)
    for line, index in zip(added_lines, rng.sample(range(len(lines)), len(added_lines)), strict=True):
        lines.insert(lines.index(OLD_LINES[index]), line)
    cases = [
        {"id": f"c{index}", "turns": [f"case {index} turn {turn + 1}" for turn in range(TURN_COUNT)]}
        for index in range(CASE_COUNT)
    ]
    prompts = {"old_prompt": "\n".join(OLD_LINES), "new_prompt": "\n".join(lines)}
    suite = write_suite("http://127.0.0.1:1/v1", cases=cases, directory=directory, **prompts, **RULES)
    options = {"store": Path(directory) / "store.sqlite", "progress": NullProgress()}
    with mock.patch.object(LlmClient, "_get_dispatcher", return_value=SimulatedDispatcher(scenario, seed)):
        report = pr.run(suite, out=Path(directory) / "run", **options).report
        if not scenario.drift_rule or report.gate.verdict != "fail":
            return Trial(report.gate.verdict)
        blame = pr.blame(suite, out=Path(directory) / "blame", **options).report
    changes = [change for change in report.regressions if change.status == "confirmed"]
    effects = [effect for culprit in blame.culprits for effect in culprit.effects]
    blamed_numbers = {number for culprit in blame.culprits for number in culprit.edits}
    blamed_lines = {edit.line for edit in blame.edits if edit.number in blamed_numbers}
    return Trial(
        "fail",
        has_right_turn=bool(changes) and {item.first_failing_turn for item in (*changes, *effects)} == {DRIFT_TURN},
        has_right_line=blamed_lines == {lines.index(DRIFT_LINE) + 1},
    )

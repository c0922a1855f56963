"""Runs the gate on the matrix's candidates, and keeps one candidate's error from affecting the others."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from promptreg_nb.analysis.matrix.measurement import measure_side
from promptreg_nb.analysis.matrix.report import format_candidate_name
from promptreg_nb.analysis.matrix.search import Trial
from promptreg_nb.analysis.verification import VERIFICATION_SERIES, run_gate_on_fresh_samples
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import GateResult
from promptreg_nb.domain.report import Report, RunUsage, Usage
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.errors import PromptregError
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.runner import run_suite
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.utils.text import escape_control_characters, pluralize

_BUDGET_REASON = translate_lazy("The budget (--max-cost) ran out before the gate had the samples that it needed.")


class PipelineTrialRunner:
    """The `TrialRunner` that calls models. `errors` has each exception that prevented a trial."""

    def __init__(self, candidates: Sequence[PreparedRun]) -> None:
        self._candidates, self._context = candidates, candidates[0].context
        # The client's usage when each candidate's screening began.
        self._initial_usage: dict[int, RunUsage] = {}
        self.errors: list[PromptregError] = []

    def screen_candidate(self, index: int, cases: Sequence[Case], gate: GateSettings) -> Trial:
        prepared = self._candidates[index]
        stage = replace(prepared, suite=replace(prepared.suite, cases=tuple(cases), gate=gate))
        initial_usage = self._initial_usage.setdefault(index, deepcopy(self._context.client.usage))
        self._log_step("Gating", index, pluralize(len(cases), "case"))
        return self._run_trial(prepared, partial(run_suite, stage), initial_usage)

    def verify_candidate(self, index: int, round_number: int) -> Trial | None:
        prepared = self._candidates[index]
        suite = prepared.suite
        # A candidate that shares old's replies was not selected for any luck of its own.
        if not suite.new.can_generate or (suite.is_unchanged and suite.variants.old.series == suite.new.series):
            return None
        self._log_step("Verifying", index, "fresh samples")
        initial_usage = deepcopy(self._context.client.usage)
        run_gate = partial(
            run_gate_on_fresh_samples, prepared, suite.new, series=f"{VERIFICATION_SERIES}-{round_number}"
        )
        return self._run_trial(prepared, run_gate, initial_usage)

    def _log_step(self, action: str, index: int, samples: str) -> None:
        name = format_candidate_name(index, measure_side(self._candidates[index].suite.new, None, "new", 0))
        self._context.progress.log_message(escape_control_characters(f"{action} {name} on {samples}."))

    def _run_trial(self, prepared: PreparedRun, run_gate: Callable[[], Report], initial_usage: RunUsage) -> Trial:
        try:
            report = run_gate()
        except PromptregError as error:
            self.errors.append(error)
            return Trial("inconclusive", error=redact_secrets(str(error)))
        if self._context.client.is_budget_exhausted and _depends_on_missing_samples(report):
            report = replace(report, gate=GateResult("inconclusive", [_BUDGET_REASON]))
        metrics = measure_side(prepared.suite.new, report, "new", len(prepared.suite.cases))
        report = replace(report, usage=_subtract_usage(report.usage, initial_usage))
        return Trial(report.gate.verdict, metrics.cost, metrics.pass_rate, metrics.mean_score, report)


def _depends_on_missing_samples(report: Report) -> bool:
    """Return whether the verdict is a default that a missing confirmation sample could have overturned.

    A rule that both sides broke passes, and a veto that only new hit fails, unless fresh samples show otherwise.
    """
    samples = (sample for result in report.cases for sample in result.confirm_old + result.confirm_new)
    is_default = report.gate.verdict == "pass" or report.gate.failed_on == ["veto"]
    return is_default and any(sample.state == "error" for sample in samples)


def _subtract_usage(current: RunUsage, initial: RunUsage) -> RunUsage:
    """Return the calls of each role since `initial`. An unknown cost or token count stays unknown."""
    differences: dict[str, Any] = {}
    for role, usage in asdict(current).items():
        if usage and (previous := asdict(initial)[role]):
            values: dict[str, Any] = {name: value and value - previous[name] for name, value in usage.items()}
            differences[role] = Usage(**values)
    return replace(current, **differences)

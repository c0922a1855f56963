"""Trials of an edited prompt on a subset of a run's cases, and their cost estimates."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import CaseResult, Pair
from promptreg_nb.domain.prompt_format import DEFAULT_FORMAT
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.reports.formatting import format_cost
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import BaselineReplies, Variant
from promptreg_nb.widgets.base import format_error
from promptreg_nb.widgets.explorer.background_task import BackgroundTask
from promptreg_nb.widgets.explorer.prompt_versions import normalize_prompt
lazy from promptreg_nb.pipeline.evaluation import evaluate
lazy from promptreg_nb.pipeline.planning import build_plan
lazy from promptreg_nb.pipeline.preparation import PreparedRun, prepare_rerun


def can_edit(report: Report) -> bool:
    """Return whether the new side has a single prompt. Recorded replies, bare case files and some apps do not."""
    new = report.sides.new
    return (new.generator is not None and new.kind != "cases") or (new.prompt is not None and new.kind != "baseline")


class Trial(BackgroundTask):
    """A trial of an edit. In `results`, old is the run's new side, and new is the edit."""

    def __init__(self, run: Run, prompt: str, cases: Sequence[CaseResult], on_status: Callable[[Any], None]) -> None:
        self.results: dict[str, CaseResult] = {}
        self.is_running = True
        self._run, self._prompt, self._cases = run, normalize_prompt(prompt), cases
        self._on_status = on_status
        # The browser compares its text with `prompt` to mark the results stale.
        self.status: dict[str, Any] = {
            "state": "running",
            "prompt": prompt,
            "done": 0,
            "total": len(cases),
            "counts": {},
        }
        threading.Thread(target=self._run_trial, daemon=True).start()

    def log_message(self, message: str) -> None:
        self._set_status("running", message)

    def _set_status(self, state: str, message: str = "") -> None:
        self._last_status_time, self.is_running = time.monotonic(), state == "running"
        counts = Counter(case.outcome for case in list(self.results.values()))
        self.status = self.status | {"state": state, "message": message, "done": counts.total(), "counts": counts}
        self._on_status(self.status)

    def _run_trial(self) -> None:
        try:
            with prepare_rerun(self._run, progress=self) as prepared:
                self._client = prepared.context.client
                self._evaluate_batches(prepared)
        except KeyboardInterrupt:
            self._set_status("stopped")
        except Exception as error:
            self._set_status("failed", format_error(error))
        else:
            self._set_status("done")

    def _evaluate_batches(self, prepared: PreparedRun) -> None:
        cases = _resolve_cases(prepared.suite, self._run.report, self._prompt, self._cases)
        # The batch size doubles, so that the first results appear quickly and a long list still runs concurrently.
        start, size = 0, 2
        while start < len(cases):
            if self._is_stop_requested:
                raise KeyboardInterrupt
            self._evaluate_batch(prepared, cases[start : start + size], self._cases[start : start + size])
            self._set_status("running")
            start, size = start + size, 2 * size

    def _evaluate_batch(self, prepared: PreparedRun, cases: Sequence[Case], run_results: Sequence[CaseResult]) -> None:
        variants = _build_variants(prepared.suite, self._run.report, self._prompt, cases, run_results)
        gate = prepared.suite.gate.model_copy(update={"confirm": 0})
        evaluation = evaluate(prepared.context, prepared.grader, cases, variants, gate, repeats=prepared.suite.repeats)
        self.results |= {result.case_id: result for result in evaluation.comparison.cases}


def estimate_trial(run: Run, prompt: str, results: Sequence[CaseResult]) -> dict[str, Any]:
    """Return the `calls` that a trial of `prompt` needs, and their `costs` from low to high (None with no price)."""
    prompt = normalize_prompt(prompt)
    if not results:
        return {"calls": 0, "costs": None}
    with prepare_rerun(run) as prepared:
        cases = tuple(_resolve_cases(prepared.suite, run.report, prompt, results))
        variants = _build_variants(prepared.suite, run.report, prompt, cases, results)
        suite = replace(prepared.suite, old=variants.old, new=variants.new, cases=cases, removed=None)
        plan = build_plan(prepared.context, prepared.grader, suite)
    roles = (plan.generator, plan.judge)
    low_costs = [role.cost_low for role in roles if role.cost_low is not None]
    high_costs = [role.cost_high for role in roles if role.cost_high is not None]
    costs = (
        list(dict.fromkeys(map(format_cost, (sum(low_costs), sum(high_costs)))))
        if len(high_costs) == len(roles) and not plan.app_calls
        else None
    )
    return {"calls": plan.app_calls + sum(role.calls for role in roles), "costs": costs}


def _resolve_cases(suite: Suite, report: Report, prompt: str, results: Sequence[CaseResult]) -> list[Case]:
    """Return the suite's current version of each case of `results`, after checking that `prompt` can run on it."""
    cases_by_id = {case.case_id: case for case in suite.all_cases}
    hint = "Run the suite again, and open that run."
    for result in results:
        if result.case_id not in cases_by_id:
            raise InputError(f'The suite no longer has the case "{result.case_id}". {hint}')
        if cases_by_id[result.case_id].split == "holdout":
            raise InputError(
                f'The case "{result.case_id}" has moved to the holdout, which is excluded from tuning. {hint}'
            )
    cases = [cases_by_id[result.case_id] for result in results]
    _build_edited_variant(suite, report, prompt).validate_prompt(cases)
    return cases


def _build_edited_variant(suite: Suite, report: Report, prompt: str | None) -> Variant:
    if not suite.new.has_editable_prompt:
        raise InputError(f'The new side ("{suite.new.source}") no longer has a prompt. Run the suite again.')
    # The editor starts from the run's prompt, so the edit has that prompt's format.
    variant = suite.new.with_prompt(prompt, report.sides.new.prompt_format or DEFAULT_FORMAT, "the edit")
    return replace(variant, series="")


def _build_variants(
    suite: Suite, report: Report, prompt: str, cases: Sequence[Case], results: Sequence[CaseResult]
) -> Pair[Variant]:
    """Return the run's new side and the edited `prompt`. A reply of the run is reused if its case and model match."""
    edited, original = (_build_edited_variant(suite, report, text) for text in (prompt, report.sides.new.prompt))
    is_same_model = suite.new.generation_config_version == report.versions.new.generation_config_version
    samples = {
        case.case_id: result.new
        for case, result in zip(cases, results, strict=True)
        if is_same_model and (case.input, case.context, case.vars) == (result.input, result.context, result.vars)
        # A conversation is played again from the cache, since its tools or its user may have changed.
        if not case.is_conversation and all(sample.reply is not None and not sample.messages for sample in result.new)
    }
    if original.app and (len(samples) < len(cases) or suite.new.prompt_version != report.versions.new.prompt_version):
        # The app's code may have changed, so the run's prompt is given to it again.
        return Pair(original, edited)
    return Pair(Variant("prompt", "the run", BaselineReplies(original.model_prompt, samples)), edited)

"""The workbench's repair of a run, and its cost estimate."""

import threading
import time
from collections.abc import Callable

from promptreg_nb.analysis.repair.limits import SearchLimits
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_ids import replace_rule_ids
from promptreg_nb.domain.run import Run
from promptreg_nb.reports.formatting import format_cost
from promptreg_nb.utils.paths import format_path
from promptreg_nb.widgets.base import Payload, format_error
from promptreg_nb.widgets.explorer.background_task import BackgroundTask
from promptreg_nb.widgets.explorer.trial import can_edit
lazy from promptreg_nb.analysis.preparation import prepare_analysis
lazy from promptreg_nb.analysis.repair.estimate import estimate_repair
lazy from promptreg_nb.analysis.repair.holdout import select_holdout_cases
lazy from promptreg_nb.analysis.repair.report import format_usage_summary, summarize_repair
lazy from promptreg_nb.analysis.repair.result import RepairResult
lazy from promptreg_nb.analysis.repair.runner import create_proposer, repair_suite


def can_repair(report: Report) -> bool:
    """Return whether `report` did not pass, and has a regression on a dev case between two prompts."""
    if report.gate.verdict == "pass" or report.compares_runs or not can_edit(report):
        return False
    old = report.sides.old
    dev_ids = {result.case_id for result in report.cases if result.split == "dev"}
    return (old.generator is not None or old.prompt is not None) and any(
        change.accepted is None and change.status != "flaky" and change.case_id in dev_ids
        for change in report.regressions
    )


def estimate_run_repair(run: Run) -> Payload:
    """Return the `calls` that a repair of `run` needs, and their `costs` from low to high (None with no price)."""
    with prepare_analysis("repair", run, {}) as prepared:
        proposer, holdout_count = create_proposer(prepared, None), len(select_holdout_cases(prepared))
        estimate = estimate_repair(prepared, run.report, proposer, SearchLimits(), holdout_count)
    costs = list(dict.fromkeys(map(format_cost, estimate.cost_range))) if estimate.cost_range else None
    return {"calls": estimate.call_count, "costs": costs}


class RepairJob(BackgroundTask):
    """A repair of `run`, whose status goes to `on_status`."""

    def __init__(self, run: Run, max_cost: str | None, on_status: Callable[[Payload], None]) -> None:
        self.status: Payload = {"state": "running", "message": ""}
        self._run, self._max_cost, self._on_status = run, max_cost, on_status
        threading.Thread(target=self._run_repair, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return bool(self.status["state"] == "running")

    def log_message(self, message: str) -> None:
        self._set_status({"state": "running", "message": message})

    def _set_status(self, status: Payload) -> None:
        self._last_status_time, self.status = time.monotonic(), status
        self._on_status(status)

    def _run_repair(self) -> None:
        try:
            with prepare_analysis("repair", self._run, {"progress": self, "max_cost": self._max_cost}) as prepared:
                self._client = prepared.context.client
                if self._is_stop_requested:
                    raise KeyboardInterrupt
                result = repair_suite(prepared, create_proposer(prepared, None), SearchLimits())
        except KeyboardInterrupt:
            self._set_status({"state": "stopped"})
        except Exception as error:
            self._set_status({"state": "failed", "message": format_error(error)})
        else:
            self._set_status({"state": "done", "result": self._describe_result(result)})

    def _describe_result(self, result: RepairResult) -> Payload:
        report = result.report
        # The editor reads its text in the format of the run's prompt.
        is_editable = report.diff and report.prompt_format == self._run.report.sides.new.prompt_format
        paths = [result.prompt_path, result.output_directory / "repair.md"]
        return {
            "lines": [
                *(replace_rule_ids(line, result.get_rule_name) for line in summarize_repair(report)),
                format_usage_summary(report.usage),
            ],
            "diff": report.diff,
            "prompt": report.prompt if is_editable else None,
            "paths": [format_path(path) for path in paths if path],
        }

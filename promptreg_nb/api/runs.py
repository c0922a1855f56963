"""`pr.run`, `pr.plan`, `pr.compare` and `pr.history`: the commands as blocking Python calls."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

lazy import pandas as pd

from promptreg_nb.api.job import require_runnable
from promptreg_nb.api.options import CompareOptions, RunOptions
from promptreg_nb.api.run_output import finalize_run, write_reports
from promptreg_nb.domain.run import Run
from promptreg_nb.pipeline.planning import Plan, build_plan
from promptreg_nb.pipeline.preparation import prepare_run
from promptreg_nb.pipeline.runner import run_suite
from promptreg_nb.pipeline.unused_options import get_unused_option_warnings, require_applicable_options
from promptreg_nb.reports.plan import format_plan
from promptreg_nb.storage.output_directory import require_distinct_from_inputs
from promptreg_nb.storage.runs import load_run
from promptreg_nb.suite.options import Options, require_known_options
from promptreg_nb.suite.stale_outputs import prepare_output
lazy from promptreg_nb.analysis.history import load_history_table
lazy from promptreg_nb.analysis.run_comparison import COMPARE_OPTIONS, compare_runs


def run(suite: str | Path, **options: Unpack[RunOptions]) -> Run:
    """Run `suite`, write its reports and return the run. A failed gate is a verdict, not an exception.

    Args:
        suite: A directory with a suite.yaml, or a standalone case file.
        old: The old side: a prompt file, "git:REF", "baseline", "none", or a mapping as in suite.yaml.
        new: The new side, in the same forms.
        label: A name for the new version.
        note: What changed and why. It is saved in the history and the baseline.
        cases: Case files or DataFrames that replace the suite's.
        encoding: The encoding of files that are not Unicode.
        category: Run only these categories.
        case: Run only the cases with these ids. Such a run can't be saved as the baseline.
        holdout: Also run the holdout cases.
        repeats: The number of replies per case and side.
        fresh: Generate new replies instead of reusing cached ones.
        model: The generator of both sides.
        new_model: The generator of the new side only.
        base_url: The generator's endpoint.
        api_key_env: The environment variable that contains the generator's API key.
        param: Generator parameters. A value of None removes a parameter.
        judge_model: The judge.
        judge_base_url: The judge's endpoint.
        judge_api_key_env: The environment variable that contains the judge's API key.
        judge_param: Judge parameters.
        judge_prompt: A file of instructions for the judge.
        concurrency: The maximum number of calls in flight. Adaptive by default.
        max_cost: The budget in US dollars.
        batch: Send the planned calls through the OpenAI Batch API.
        dask: The address of a dask.distributed cluster that runs Python variants.
        save_baseline: Save the new side as the suite's baseline.
        force: Save the baseline even if the gate fails or the old side has errors.
        html: Also write report.html.
        language: The language of the reports, "en" or "zh". Defaults to the suite's `report_language`.
        out: The report directory. Defaults to outputs/SUITE/RUN.
        store: The cache file. Defaults to outputs/store.sqlite.
        progress: The receiver of progress updates. Defaults to a bar, or to lines if standard error is redirected.
    """
    prepare_output("run", suite, options.get("out"))
    with prepare_run(suite, **options) as prepared:
        require_runnable(prepared)
        return finalize_run(prepared, run_suite(prepared, allow_identical_sides=False))


def plan(suite: str | Path, **options: Unpack[RunOptions]) -> Plan:
    """Validate `suite`, and return the calls and the cost that a run would need. No model is called.

    The options are those of `pr.run`:
        Variants: `old`, `new`, `label`, `note`.
        Cases: `cases`, `encoding`, `category`, `case`, `holdout`, `repeats`, `fresh`.
        Generator: `model`, `new_model`, `base_url`, `api_key_env`, `param`.
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`, `judge_prompt`.
        Execution: `concurrency`, `max_cost`, `batch`, `dask`, `store`, `progress`.
        Output: `save_baseline`, `force`, `html`, `language`, `out`.
    """
    with prepare_run(suite, record_series=False, **options) as prepared:
        require_applicable_options(prepared.options, prepared.suite)
        result = build_plan(prepared.context, prepared.grader, prepared.suite)
        result.warnings.extend(get_unused_option_warnings(prepared.options, prepared.suite))
        return replace(result, terminal_summary=format_plan(result))


def compare(
    first: Run | str | Path, second: Run | str | Path, *, regrade: bool = False, **options: Unpack[CompareOptions]
) -> Run:
    """Compare the new side of the run `second` with that of the run `first`, and write the reports.

    With `regrade`, the replies of both are graded again under the current suite.

    The options are these of `pr.run`:
        Judge, with `regrade` only: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`, `judge_prompt`.
        Execution: `concurrency`, `max_cost`, `store`, `progress`.
        Output: `html`, `language`, `out`.
    """
    input_directories = [item.output_directory if isinstance(item, Run) else item for item in (first, second)]
    require_distinct_from_inputs(options.get("out"), filter(None, input_directories))
    prepare_output("compare", None, options.get("out"))
    progress = options.pop("progress", None)
    require_known_options(options, COMPARE_OPTIONS, "compare")
    validated = Options.from_keywords(dict(options))
    first_run, second_run = (item if isinstance(item, Run) else load_run(item) for item in (first, second))
    overrides = {name: value for name, value in options.items() if name in COMPARE_OPTIONS and value is not None}
    comparison = compare_runs(first_run, second_run, regrade=regrade, progress=progress, **overrides)
    return write_reports(comparison.report, validated, "compare-")


def history(suite: Run | str | Path, store: str | Path | None = None) -> pd.DataFrame:
    """Return a row for each run's new side, oldest first, and for each old side the first time that it is measured.

    The column `conditions` increments whenever the measuring conditions change. Metrics are comparable only between
    rows with the same value.

    Args:
        suite: A suite, or one of its runs.
        store: The cache file that the runs used, if it is not the default.
    """
    return load_history_table(suite, store)

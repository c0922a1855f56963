"""Loads a suite and builds the three values that the pipeline takes: the suite, its grader and the resources."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.check_inputs import require_check_inputs
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.fresh_series import FreshSeries
from promptreg_nb.pipeline.restore.suite import restore_removed
from promptreg_nb.pipeline.run_id import create_run_id
from promptreg_nb.storage.labels import read_veto_rulings
from promptreg_nb.storage.output_directory import get_output_directory, require_writable_directory
from promptreg_nb.suite.loader import load_suite
from promptreg_nb.suite.options import IN_MEMORY, Options
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.progress import Progress
from promptreg_nb.utils.progress_bars import create_default_progress


@dataclass(frozen=True)
class PreparedRun:
    """Immutable: derive a comparison of other variants or cases with `dataclasses.replace`."""

    run_id: str
    options: Options
    suite: Suite
    grader: Grader
    context: RunContext
    # Set for a `--fresh` run, until `finish` records that it is complete.
    fresh_series: FreshSeries | None = None
    # Whether the gate stops sampling once it has failed, leaving its other findings unconfirmed.
    fail_fast: bool = False

    def finish(self) -> None:
        """Close the resources after success. The next `--fresh` run starts a new series, unless the budget ran out."""
        if self.fresh_series and not self.context.client.is_budget_exhausted:
            self.fresh_series.mark_finished()
        self.context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self.context.close()
        else:
            self.finish()


def prepare_run(
    suite_path: str | Path, *, progress: Progress | None = None, record_series: bool = True, **raw_options: Any
) -> PreparedRun:
    """Validate `raw_options` and load the suite. Calls no model.

    With `record_series=False`, the option `fresh` writes nothing to the cache.
    """
    options = Options.from_keywords(raw_options)
    if options.out:
        require_writable_directory(get_output_directory(options.out))
    suite = restore_removed(load_suite(suite_path, options), options)
    rulings = read_veto_rulings(suite.labels_path, None if suite.is_bare else suite.all_cases)
    context = RunContext.from_options(options, progress or create_default_progress())
    prepared = PreparedRun(create_run_id(), options, suite, Grader.from_suite(suite, rulings), context)
    require_check_inputs(suite.working_tree or suite, use_batch=context.use_batch)
    return _enter_fresh_series(prepared, record_series=record_series) if options.fresh else prepared


def prepare_rerun(run: Run, **overrides: Any) -> PreparedRun:
    """Prepare the current version of the suite of `run`, with that run's options and `overrides`."""
    raw_options: dict[str, Any] = run.report.options | overrides
    if IN_MEMORY in str(list(raw_options.values())):
        raise InputError("That run took a DataFrame, which its report does not store. Pass the same DataFrame again.")
    return prepare_run(run.suite_path, **raw_options)


def _enter_fresh_series(prepared: PreparedRun, *, record_series: bool) -> PreparedRun:
    client = prepared.context.client
    series = FreshSeries(client.store, prepared.suite, prepared.options, prepared.run_id)
    if series.is_resumed:
        client.notes.append(
            translate_lazy(t"This continues the --fresh run {series.series_id}, which had not finished.")
        )
    if record_series:
        series.mark_started()
    client.store.close()
    return replace(
        prepared, suite=series.apply_to_suite(prepared.suite), fresh_series=series if record_series else None
    )

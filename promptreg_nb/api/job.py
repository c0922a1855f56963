"""`pr.Job`: a loaded suite that a notebook runs one stage at a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, Unpack

from promptreg_nb.api.notebook_parameters import require_known_parameters
from promptreg_nb.api.options import RunOptions
from promptreg_nb.api.source_files import SourceFiles
from promptreg_nb.domain.notebook_protocol import get_command_request
from promptreg_nb.domain.report import Report
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.preparation import PreparedRun, prepare_run
from promptreg_nb.pipeline.requests import list_initial_requests
from promptreg_nb.pipeline.unused_options import require_applicable_options
from promptreg_nb.storage.output_directory import require_writable_directory
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.stale_outputs import prepare_output
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy

_EDITED_NOTEBOOK_FIX = (
    "Undo that edit to notebooks/run.ipynb, or restore the file from git. To select cases, pass --category."
)


class Job:
    """Loads `suite` for the stage classes to run. No model is called until a stage runs.

    The options are those of `pr.run`:
        Variants: `old`, `new`, `label`, `note`.
        Cases: `cases`, `encoding`, `category`, `case`, `holdout`, `repeats`, `fresh`.
        Generator: `model`, `new_model`, `base_url`, `api_key_env`, `param`.
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`, `judge_prompt`.
        Execution: `concurrency`, `max_cost`, `batch`, `dask`, `store`, `progress`.
        Output: `save_baseline`, `force`, `html`, `language`, `out`.
    """

    def __init__(self, suite: str | Path, **options: Unpack[RunOptions]) -> None:
        if output_directory := options.get("out"):
            prepare_output("run", suite, output_directory)
        self._prepared = prepare_run(suite, **options)
        self._source_files = SourceFiles(self.suite, self.options)
        self._is_from_command = False
        # True where CI acts on the verdict, which must then cover every selected case.
        self._requires_full_coverage = False

    @classmethod
    def from_parameters(cls, variables: Mapping[str, Any]) -> Self:
        """Read `suite` and the options from a notebook's `variables`, or from the `promptreg run` that executes it."""
        request = get_command_request()
        values = request or variables
        if not values.get("out"):
            prepare_output("run", values["suite"], None)
        job = cls(values["suite"], **{name: values[name] for name in Options.model_fields if name in values})
        require_runnable(job.prepared)
        require_known_parameters(variables if request is None else {})
        job._is_from_command = bool(request)
        job._requires_full_coverage = bool(request or variables.get("require_pass"))
        return job

    @property
    def prepared(self) -> PreparedRun:
        return self._prepared

    @property
    def suite(self) -> Suite:
        return self._prepared.suite

    @property
    def options(self) -> Options:
        return self._prepared.options

    def require_unchanged_files(self, *, include_variants: bool = False) -> None:
        """Raise InputError if a case or rule file, or with `include_variants` a prompt, was edited since loading."""
        # The command runs each cell once, on the files as they were at its start.
        if not self._is_from_command:
            self._source_files.require_unchanged(include_variants=include_variants)

    def check_coverage(self, report: Report) -> list[str]:
        """Return a warning if `report` lacks cases or replies of this job. If the job gates CI, raise InputError."""
        if get_command_request() and not self._is_from_command:
            raise InputError(
                f"run.ipynb changed the suite, the rules or the options of the command. {_EDITED_NOTEBOOK_FIX}"
            )
        gap = _describe_coverage_gap(self.suite, report)
        if gap and self._requires_full_coverage:
            raise InputError(f"run.ipynb filtered a table: {gap}. {_EDITED_NOTEBOOK_FIX}")
        return [translate_lazy(t"This is a partial run: {gap}.")] if gap else []

    def close(self) -> None:
        """Release connections, workers and embedded models. The job can still be used afterwards."""
        self._prepared.context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._prepared.__exit__(error_type)

    def __repr__(self) -> str:
        suite = self.suite
        old_source = suite.old.source if suite.old else "no baseline yet"
        return f"Job({suite.name}: {old_source} -> {suite.new.source}, {len(suite.cases):,} cases)"


def require_runnable(prepared: PreparedRun) -> None:
    """Raise InputError for an option that has no effect on the suite, or a baseline that could not be saved."""
    require_applicable_options(prepared.options, prepared.suite)
    if prepared.options.save_baseline:
        require_writable_directory(prepared.suite.directory, fix="Check its permissions, or drop --save-baseline.")


def _describe_coverage_gap(suite: Suite, report: Report) -> str | None:
    """Return a description of the cases or replies of `suite` that `report` lacks, or None."""
    cases, reported_ids = suite.cases, {result.case_id for result in report.cases}
    if missing_count := sum(case.case_id not in reported_ids for case in cases):
        return translate_lazy(t"the verdict covers {len(cases) - missing_count:,} of {len(cases):,} selected cases")
    expected_count = len(list_initial_requests(cases, suite.variants, suite.repeats))
    reply_count = sum(len(result.old) + len(result.new) for result in report.cases)
    return (
        translate_lazy(t"the verdict covers {reply_count:,} of {expected_count:,} replies")
        if reply_count < expected_count
        else None
    )

"""Validates the options of blame and ablation, and loads the suite or the run that they analyze."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from promptreg_nb.analysis.recorded_variants import prepare_with_recorded_variants
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.preparation import PreparedRun, prepare_run
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.stale_outputs import prepare_output

_RUN_ONLY_OPTIONS = ("holdout", "save_baseline", "force", "html", "dask", "label", "note")
# Loads a suite without its prompts, for an analysis of replies that already exist.
NO_GENERATOR_OPTIONS: dict[str, Any] = {"old": "none", "new": "none", "model": "unused"}
ANALYSIS_OPTIONS = tuple(name for name in Options.model_fields if name not in _RUN_ONLY_OPTIONS)


def prepare_analysis(command: str, source: str | Path | Run, options: Mapping[str, Any]) -> PreparedRun:
    """Prepare `source`, a suite or a past run, without its holdout: tuning a prompt on it would contaminate it."""
    prepare_output(command, None, options.get("out"))
    if isinstance(source, Run) and source.report.compares_runs:
        raise InputError(
            f"{command} expected a suite or a single run, found a comparison of two runs. "
            "Pass the suite, and name the prompts."
        )
    for name in _RUN_ONLY_OPTIONS:
        if options.get(name):
            raise InputError(f'The option "{name}" applies only to a run, not to {command}. Remove it.')
    overrides = {name: value for name, value in options.items() if value is not None}
    overrides["holdout"] = False
    if isinstance(source, Run):
        return prepare_with_recorded_variants(source, overrides)
    return prepare_run(source, **overrides)

"""Validates the options of the matrix, and prepares a run for each combination of a prompt and a model."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from promptreg_nb.analysis.preparation import ANALYSIS_OPTIONS
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.preparation import PreparedRun, prepare_run
from promptreg_nb.pipeline.runner import require_old_side
from promptreg_nb.pipeline.unused_options import require_applicable_options
from promptreg_nb.suite.options import format_flag, require_known_options, to_recordable

# A batch can take a day, and each candidate and stage would wait for its own.
MATRIX_OPTIONS = tuple(name for name in ANALYSIS_OPTIONS if name != "batch")
AXIS_OPTIONS = ("new", "new_model")


def prepare_candidates(suite: str | Path, options: Mapping[str, Any]) -> list[PreparedRun]:
    """Return a run for each prompt on each model. All share one old side, and the resources of the first.

    Every candidate is loaded and validated as `promptreg run` would, before any call.
    """
    shared = {name: value for name, value in options.items() if value is not None}
    progress = shared.pop("progress", None)
    require_known_options(shared, MATRIX_OPTIONS, "matrix")
    axes = [_list_axis_values(name, shared.pop(name, None)) for name in AXIS_OPTIONS]
    is_fresh = shared.pop("fresh", False)
    candidates: list[PreparedRun] = []
    for new, new_model in product(*axes):
        # The first run records the `--fresh` series of all.
        overrides = {"new": new, "new_model": new_model, "fresh": is_fresh and not candidates}
        prepared = prepare_run(suite, progress=progress, **shared | overrides)
        require_applicable_options(prepared.options, prepared.suite)
        require_old_side(prepared)
        candidates.append(prepared)
    return _share_resources(candidates)


def _list_axis_values(name: str, raw_value: Any) -> list[Any]:
    """Return the values of the option `name`. `[None]` selects the suite's setting."""
    values = list(raw_value) if isinstance(raw_value, list | tuple) else [raw_value]
    if not values:
        raise InputError(f"{format_flag(name)} is an empty list. Name at least one value, or leave it out.")
    counts = Counter(str(to_recordable(name, value)) for value in values if isinstance(value, str | Path))
    for value, count in counts.items():
        if count > 1:
            raise InputError(f'{format_flag(name)} has "{value}" {count} times. Keep one.')
    return values


def _share_resources(candidates: list[PreparedRun]) -> list[PreparedRun]:
    first = candidates[0]
    series = first.suite.new.series
    # One object, since each load of a `git:` app has its own checkout, and so its own replies.
    shared_old = replace(first.suite.variants.old, series=series)
    runs = []
    for candidate in candidates:
        suite = candidate.suite
        # A baseline keeps its replies, and takes its endpoint from each new side.
        old = suite.old if shared_old.kind == "baseline" else shared_old
        suite = replace(suite, old=old, new=replace(suite.new, series=series))
        runs.append(replace(candidate, suite=suite, context=first.context, fail_fast=True))
    return runs

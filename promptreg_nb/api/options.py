"""The keywords of the `pr.*` functions as TypedDicts, for editors and type checkers.

`suite.options.Options` validates the values. None is equivalent to omitting a keyword.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

lazy from pandas import DataFrame

from promptreg_nb.suite.options import Options
from promptreg_nb.utils.i18n import Language
from promptreg_nb.utils.progress import Progress

# A prompt file, "git:REF", "baseline", "none", or a mapping as under `old` and `new` in suite.yaml.
type VariantSpec = str | Path | Mapping[str, Any]
type CaseSource = str | Path | DataFrame
# A mapping, or one or more "NAME=VALUE" strings.
type ModelParams = Mapping[str, Any] | str | Sequence[str]


class _GeneratorOptions(TypedDict, total=False):
    model: str | None
    base_url: str | None
    api_key_env: str | None
    param: ModelParams | None


class _JudgeModelOptions(TypedDict, total=False):
    judge_model: str | None
    judge_base_url: str | None
    judge_api_key_env: str | None
    judge_param: ModelParams | None


class _JudgeOptions(_JudgeModelOptions, total=False):
    judge_prompt: str | Path | None


class _CaseFileOptions(TypedDict, total=False):
    cases: CaseSource | Sequence[CaseSource] | None
    encoding: str | None


class _InputOptions(_CaseFileOptions, total=False):
    new: VariantSpec | None


class _CategoryOptions(TypedDict, total=False):
    category: str | Sequence[str] | None


class _ExecutionOptions(TypedDict, total=False):
    concurrency: int | None
    max_cost: float | None
    store: str | Path | None


class _OutputOptions(TypedDict, total=False):
    language: Language | None
    out: str | Path | None


class _ProgressOptions(TypedDict, total=False):
    progress: Progress | None


class InitOptions(_GeneratorOptions, _JudgeModelOptions, total=False):
    """The options of `pr.init_suite`."""


class SuggestCommandOptions(_CategoryOptions, _GeneratorOptions, _ExecutionOptions, total=False):
    """The options of `promptreg cases suggest`."""


class SuggestOptions(SuggestCommandOptions, _InputOptions, _JudgeModelOptions, _ProgressOptions, total=False):
    """The options of `pr.suggest_cases`. The additional ones select the prompt, the examples and the default model."""

    holdout: bool


class CompareOptions(_JudgeOptions, _ExecutionOptions, _OutputOptions, _ProgressOptions, total=False):
    """The options of `pr.compare`."""

    html: bool


class CalibrateOptions(_InputOptions, _GeneratorOptions, _JudgeOptions, _ExecutionOptions, _OutputOptions, total=False):
    """The options of `pr.calibrate`."""


class MatrixOptions(
    _CaseFileOptions,
    _CategoryOptions,
    _GeneratorOptions,
    _JudgeOptions,
    _ExecutionOptions,
    _OutputOptions,
    _ProgressOptions,
    total=False,
):
    """The options that all candidates of `pr.matrix` share."""

    old: VariantSpec | None
    case: str | Sequence[str] | None
    repeats: int | None
    fresh: bool


class AnalysisOptions(CalibrateOptions, MatrixOptions, total=False):
    """The options of `pr.blame` and `pr.ablate`."""

    new_model: str | None
    batch: bool


class RunOptions(AnalysisOptions, total=False):
    """The options of `pr.run`, `pr.plan` and `pr.Job`."""

    label: str | None
    note: str | None
    holdout: bool
    dask: str | None
    save_baseline: bool
    force: bool
    html: bool


def list_option_names(options_type: Any) -> list[str]:
    """Return the keys of the TypedDict `options_type`: the fields of `Options` in their order, then the others."""
    keys: frozenset[str] = options_type.__optional_keys__
    return [*(name for name in Options.model_fields if name in keys), *sorted(keys - Options.model_fields.keys())]

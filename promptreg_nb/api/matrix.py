"""`pr.matrix` and `pr.explore_matrix`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from promptreg_nb.analysis.matrix.result import MatrixResult, load_matrix
from promptreg_nb.analysis.matrix.runner import run_matrix
from promptreg_nb.api.options import MatrixOptions, VariantSpec
from promptreg_nb.widgets.i18n import Language
lazy from promptreg_nb.widgets.matrix import MatrixExplorer


def matrix(
    suite: str | Path,
    *,
    new: VariantSpec | Sequence[VariantSpec] | None = None,
    new_model: str | Sequence[str] | None = None,
    **options: Unpack[MatrixOptions],
) -> MatrixResult:
    """Gate every prompt on every model against the old side of `suite`, and recommend the cheapest that passes.

    Args:
        suite: A directory with a suite.yaml, or a standalone case file.
        new: The candidate prompts, each in a form that `pr.run` takes. Defaults to the suite's new side.
        new_model: The models to run each prompt on. Defaults to each prompt's own.

    The options are these of `pr.run`:
        Variants: `old`.
        Cases: `cases`, `encoding`, `category`, `case`, `repeats`, `fresh`.
        Generator: `model`, `base_url`, `api_key_env`, `param`.
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`, `judge_prompt`.
        Execution and output: `concurrency`, `max_cost`, `store`, `progress`, `language`, `out`.
    """
    return run_matrix(suite, {**options, "new": new, "new_model": new_model})


def explore_matrix(result: MatrixResult | str | Path, language: Language | None = None) -> MatrixExplorer:
    """Return the chart and the table of a matrix, in which a click opens that comparison in the workbench.

    `result` is the result of `pr.matrix`, or its directory. `language` is "en", "zh", or None for the browser's.
    """
    return MatrixExplorer(load_matrix(result), language)

"""`pr.blame`, `pr.ablate` and `pr.calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from promptreg_nb.analysis.calibration.result import CalibrationResult, OtherJudge
from promptreg_nb.analysis.calibration.runner import DEFAULT_PERTURBED_REPLY_COUNT, run_calibration
from promptreg_nb.api.options import AnalysisOptions, CalibrateOptions
from promptreg_nb.domain.run import Run
lazy from promptreg_nb.analysis.ablation.result import AblationResult
lazy from promptreg_nb.analysis.ablation.runner import run_ablation
lazy from promptreg_nb.analysis.blame.result import BlameResult
lazy from promptreg_nb.analysis.blame.runner import run_blame


def blame(suite: str | Path | Run, *, fixes: bool = False, **options: Unpack[AnalysisOptions]) -> BlameResult:
    """Find the edits that caused each regression, and with `fixes` also those that caused each fix.

    `suite` is a suite, or a finished run whose recorded prompts and options are used.

    The options are these of `pr.run`:
        Variants: `old`, `new`.
        Cases: `cases`, `encoding`, `category`, `case`, `repeats`, `fresh`.
        Generator: `model`, `new_model`, `base_url`, `api_key_env`, `param`.
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`, `judge_prompt`.
        Execution and output: `concurrency`, `max_cost`, `batch`, `store`, `progress`, `language`, `out`.
    """
    return run_blame(suite, options, trace_fixes=fixes)


def ablate(suite: str | Path | Run, **options: Unpack[AnalysisOptions]) -> AblationResult:
    """Measure the contribution of the new prompt, and of each of its sections.

    `suite` is a suite, or a finished run whose recorded prompt and options are used.

    The options are these of `pr.run`:
        Variants: `new`. A value for `old` is reported as unused.
        Cases: `cases`, `encoding`, `category`, `case`, `repeats`, `fresh`.
        Generator: `model`, `new_model`, `base_url`, `api_key_env`, `param`.
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`, `judge_prompt`.
        Execution and output: `concurrency`, `max_cost`, `batch`, `store`, `progress`, `language`, `out`.
    """
    return run_ablation(suite, options)


def calibrate(
    suite: str | Path | Run,
    *,
    run: Run | str | Path | None = None,
    others: Sequence[OtherJudge] | OtherJudge | None = None,
    spoil: int = DEFAULT_PERTURBED_REPLY_COUNT,
    **options: Unpack[CalibrateOptions],
) -> CalibrationResult:
    """Measure the judge against human labels, and on deliberately degraded copies of replies.

    Args:
        suite: A suite, or one of its runs.
        run: The run to correct and to take replies from. Defaults to the suite's latest.
        others: Judges to compare with it. Each is a model name, or judge options such as `{"judge_prompt": "a.md"}`.
        spoil: The number of replies to degrade. 0 skips that test.

    The options are these of `pr.run`:
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`, `judge_prompt`.
        Cases: `cases`, `encoding`.
        Generator, for a suite with no run and no labels: `new`, `model`, `base_url`, `api_key_env`, `param`.
        Execution and output: `concurrency`, `max_cost`, `store`, `language`, `out`.
    """
    return run_calibration(suite, options, run=run, other_judges=others, perturbed_reply_count=spoil)

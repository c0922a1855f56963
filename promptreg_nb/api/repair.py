"""`pr.repair`."""

from pathlib import Path
from typing import Unpack

from promptreg_nb.analysis.repair.limits import DEFAULT_PROPOSAL_COUNT, DEFAULT_ROUND_COUNT, SearchLimits
from promptreg_nb.api.options import AnalysisOptions
from promptreg_nb.domain.run import Run
lazy from promptreg_nb.analysis.repair.result import RepairResult
lazy from promptreg_nb.analysis.repair.runner import run_repair


def repair(
    suite: str | Path | Run,
    *,
    proposer_model: str | None = None,
    rounds: int = DEFAULT_ROUND_COUNT,
    proposals: int = DEFAULT_PROPOSAL_COUNT,
    **options: Unpack[AnalysisOptions],
) -> RepairResult:
    """Reword the edits that caused regressions, or add to the prompt of a new model, until the gate passes.

    The result is written to a new file. No prompt is changed.

    Args:
        suite: A suite, or a finished run whose recorded prompts and options are used.
        proposer_model: The model that proposes edits, on the judge's endpoint. Defaults to the judge, and without a
            judge to the generator.
        rounds: The maximum number of rounds for each culprit. Each round is shown the failures before it.
        proposals: The number of proposals in a round.

    The options are these of `pr.run`:
        Variants: `old`, `new`.
        Cases: `cases`, `encoding`, `category`, `case`, `repeats`, `fresh`.
        Generator: `model`, `new_model`, `base_url`, `api_key_env`, `param`.
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`, `judge_prompt`.
        Execution and output: `concurrency`, `max_cost`, `batch`, `store`, `progress`, `language`, `out`.
    """
    return run_repair(suite, options, proposer_model=proposer_model, limits=SearchLimits(rounds, proposals))

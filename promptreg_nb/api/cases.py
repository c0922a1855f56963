"""`pr.import_cases` and `pr.suggest_cases`."""

from pathlib import Path
from typing import Unpack

from promptreg_nb.api.options import CaseSource, SuggestOptions, list_option_names
from promptreg_nb.curation.importers.importer import CaseImportResult, ImportSettings, run_import
from promptreg_nb.formats.rows import resolve_row_source
from promptreg_nb.suite.options import require_known_options
lazy from promptreg_nb.curation.suggestions import SuggestionResult, run_suggestion

DEFAULT_SUGGESTION_COUNT = 12


def import_cases(
    file: CaseSource,
    out: str | Path | None = None,
    *,
    suite: str | Path | None = None,
    format: str | None = None,
    input: str | None = None,
    expected: str | None = None,
    match: str | None = None,
    turns: str | None = None,
    sample: int | None = None,
    holdout: float | None = None,
    mask: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> CaseImportResult:
    """Add the cases in `file` to a case file or to a suite's candidates. Cases that are already there are skipped.

    Args:
        file: Chat logs, traces, another tool's dataset or a table, as a file or a DataFrame.
        out: The case file to create or append to. Defaults to NAME.cases.jsonl.
        suite: Instead of `out`, the suite whose candidates they become.
        format: "logs", "otel", "langfuse", "promptfoo", "deepeval", "inspect", "openai-evals", "pydantic-evals" or
            "table". Detected by default.
        input: The column, variable or dotted path that contains the user's message.
        expected: The column or dotted path that contains the expected answer.
        match: How replies are compared with expected answers: "exact", "contains", "number", "json", "judge" or "none".
        turns: "whole" (default) makes one case of a conversation; "all", "first" and "last" make cases of its turns.
        sample: Import only this many cases, selected for diversity.
        holdout: The share of cases to put in the holdout. Defaults to 0.2 for logs and traces, and to 0 otherwise.
        mask: Whether to mask personal data. By default, only logs and traces are masked.
        sheet: The sheet of `out` to append to, if several contain cases.
        encoding: The encoding of files that are not Unicode.
    """
    settings = ImportSettings(
        format=format,
        input_name=input,
        expected_name=expected,
        match=match,
        turns=turns,
        sample_size=sample,
        holdout_share=holdout,
        mask=mask,
        sheet=sheet,
        encoding=encoding,
    )
    return run_import(resolve_row_source(file), settings, output_path=out, suite=suite)


def suggest_cases(
    suite: str | Path,
    count: int = DEFAULT_SUGGESTION_COUNT,
    *,
    out: str | Path | None = None,
    **options: Unpack[SuggestOptions],
) -> SuggestionResult:
    """Have a model write `count` cases, and add them to the candidates of `suite`. `out` receives a copy.

    The model is the judge's, or the generator if there is no judge or an option names the generator.

    The options are these of `pr.run`:
        The prompt and examples that the model sees: `new`, `cases`, `encoding`, `category`, `holdout`.
        Generator: `model`, `base_url`, `api_key_env`, `param`.
        Judge: `judge_model`, `judge_base_url`, `judge_api_key_env`, `judge_param`.
        Execution: `concurrency`, `max_cost`, `store`, `progress`.
    """
    require_known_options(options, list_option_names(SuggestOptions), "suggest_cases")
    return run_suggestion(suite, count, options, copy_to=out)

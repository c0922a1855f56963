"""The stages that `run.ipynb` shows. Each converts between a DataFrame and one step of the pipeline."""

import pandas as pd

from promptreg_nb.api.job import Job
from promptreg_nb.api.run_output import finalize_run
from promptreg_nb.api.stage_tables import get_table_cases, require_stage, rows_to_table, table_to_rows
from promptreg_nb.domain.dataframes import build_record_frame
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.checking import check_samples
from promptreg_nb.pipeline.initial_samples import generate_rows, group_by_side, judge_rows
from promptreg_nb.pipeline.runner import require_old_side, run_suite

_CASE_COLUMNS = [
    "case_id",
    "category",
    "input",
    "context",
    "expected_behavior",
    "critical",
    "split",
    "synthetic",
    "vars",
]


class _Stage:
    def __init__(self, job: Job) -> None:
        """Bind the stage to `job`."""
        self.job = job


class DatasetManager(_Stage):
    """Stage 1: the selected cases."""

    def load(self) -> pd.DataFrame:
        """Return a row for each selected case, with the ids of the rules that it must meet."""
        cases, rules = self.job.suite.cases, self.job.prepared.grader.rules
        table = build_record_frame(cases, _CASE_COLUMNS)
        table.insert(3, "rules", [[rule.id for rule in rules.list_rules(case)] for case in cases])
        return table


class ResponseGenerator(_Stage):
    """Stage 2: each side's replies."""

    def generate(self, cases: pd.DataFrame, *, judge_ahead: bool = False) -> pd.DataFrame:
        """Return a row for each side and sample of the cases whose `case_id` is in `cases`.

        With `judge_ahead`, the judge starts on the replies that have arrived while the others are pending.
        """
        self.job.require_unchanged_files(include_variants=True)
        prepared, suite = self.job.prepared, self.job.suite
        selected = list({case.case_id: case for case in get_table_cases(cases, suite)}.values())
        require_old_side(prepared)
        rows = generate_rows(
            prepared.context,
            prepared.grader,
            selected,
            suite.variants,
            repeats=suite.repeats,
            use_prefetch=judge_ahead,
            baseline_path=suite.baseline_path,
        )
        return rows_to_table(rows)


class RuleChecker(_Stage):
    """Stage 3: the vetoes and checks that code decides."""

    def check(self, replies: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `replies`, with `vetoes` and `checks` filled as far as code can."""
        self.job.require_unchanged_files()
        rows = table_to_rows(replies, self.job.suite, is_read_only=True)
        # In place, so that the samples are never held twice.
        for index, row in enumerate(rows):
            rows[index] = row._replace(sample=row.sample.copy_ungraded())
        check_samples(self.job.prepared.grader, ((row.case, row.sample) for row in rows))
        return rows_to_table(rows, replies)


class LLMJudge(_Stage):
    """Stage 4: the vetoes, checks and scores that the judge decides."""

    def judge(self, checked: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `checked`, with the judged vetoes and checks, `scores`, `total` and `state`."""
        self.job.require_unchanged_files()
        rows = table_to_rows(checked, self.job.suite)
        require_stage(rows, "RuleChecker", lambda sample: bool(sample.checks or sample.vetoes) and sample.state is None)
        judge_rows(self.job.prepared.context, self.job.prepared.grader, rows)
        return rows_to_table(rows, checked)


class Gate(_Stage):
    """Stage 5: the verdict."""

    def decide(self, judged: pd.DataFrame) -> Run:
        """Compare the sides in `judged`, resample what changed, and return the run. Writes no report."""
        self.job.require_unchanged_files()
        rows = table_to_rows(judged, self.job.suite, is_read_only=True)
        require_stage(rows, "LLMJudge", lambda sample: sample.state is not None)
        samples = group_by_side(rows)
        if unpaired_ids := samples.old.keys() ^ samples.new.keys():
            raise InputError(f'The table has only one side of case "{min(unpaired_ids)}". Keep or drop both.')
        return Run(run_suite(self.job.prepared, rows, allow_identical_sides=False))


class ReportGenerator(_Stage):
    """Stage 6: the report files and the history entry."""

    def write(self, run: Run) -> Run:
        """Write the reports of `run`, and the baseline if the job saves one. Return the run with its directory."""
        self.job.close()
        return finalize_run(self.job.prepared, run.report, self.job.check_coverage(run.report))

"""Converts between sample rows and the DataFrame that the stages exchange, which has a row for each reply."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from operator import attrgetter, is_

import pandas as pd

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.requests import SampleRow
from promptreg_nb.suite.suite import Suite

_FIELDS = [field.name for field in fields(Sample)]
_LEADING_COLUMNS = ["case_id", "side", "sample", "reply", "state", "total", "vetoes", "checks", "scores", "error"]
_COLUMNS = list(dict.fromkeys(_LEADING_COLUMNS + _FIELDS))


def rows_to_table(rows: Sequence[SampleRow], source: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return `rows` as a DataFrame with a `side` column and a column for each field of `Sample`.

    A notebook keeps every stage's table, so columns that are unchanged from `source` share its memory, copy-on-write.
    """
    columns = {}
    for name in _COLUMNS:
        values = list(map(attrgetter(name if name == "side" else f"sample.{name}"), rows))
        if source is not None and source[name].dtype == object and _are_unchanged(source[name].tolist(), values):
            columns[name] = source[name].reset_index(drop=True)
        else:
            # With dtype=object, None and integers survive the round trip instead of becoming NaN and floats.
            columns[name] = pd.Series(values, dtype=object)
    return pd.DataFrame(columns, copy=False)


def table_to_rows(table: pd.DataFrame, suite: Suite, *, is_read_only: bool = False) -> list[SampleRow]:
    """Return the rows of `table` with new samples, so that rerunning a cell does not mutate its input.

    With `is_read_only`, the samples share their lists and dicts with `table`.
    """
    if missing := [column for column in _COLUMNS if column not in table]:
        raise InputError(f'The table has no column "{missing[0]}". Pass rows that the previous stage returned.')
    columns = [table[name].tolist() for name in _FIELDS]
    if not is_read_only:
        columns = [list(map(_copy_if_mutable, values)) if _has_mutable_values(values) else values for values in columns]
    variants = suite.variants
    return [
        SampleRow(side, variants[side].resolve_case(case), Sample(*values))
        for side, case, *values in zip(table["side"].tolist(), get_table_cases(table, suite), *columns, strict=True)
    ]


def get_table_cases(table: pd.DataFrame, suite: Suite) -> list[Case]:
    """Return the case of `suite` for each row of `table`."""
    cases_by_id = {case.case_id: case for case in suite.cases}
    if table.empty:
        raise InputError("The table has no rows, so no cases are selected.")
    try:
        return [cases_by_id[case_id] for case_id in table["case_id"].tolist()]
    except KeyError as error:
        raise InputError(f"The suite has no case {error}. To run other cases, pass cases= to Job.") from None


def require_stage(rows: Sequence[SampleRow], stage: str, has_passed: Callable[[Sample], bool]) -> None:
    """Raise InputError unless `rows` have been through `stage`: skipping it would pass rules that never ran."""
    if not all(row.sample.error or has_passed(row.sample) for row in rows):
        raise InputError(f"This stage takes the table that {stage} returns. Run that stage first.")


def _are_unchanged(before: Sequence[object], after: Sequence[object]) -> bool:
    # Only `table_to_rows`' copies are compared by value: a user's edit may hold NA, which has no truth value.
    return all(map(is_, before, after, strict=True)) or all(
        type(old) is type(new) and isinstance(new, list | dict) and old == new
        for old, new in zip(before, after, strict=True)
    )


def _has_mutable_values(values: Sequence[object]) -> bool:
    return any(issubclass(value_type, list | dict) for value_type in set(map(type, values)))


def _copy_if_mutable(value: object) -> object:
    return value.copy() if isinstance(value, list | dict) else value

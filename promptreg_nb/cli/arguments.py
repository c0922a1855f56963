"""Builds command-line arguments from `Options`, the model that `pr.run` and run.ipynb also use."""

import argparse
from collections.abc import Iterable
from typing import Any

from promptreg_nb.suite.options import Options, format_flag

_REPEATABLE_OPTIONS = ("category", "case", "param", "judge_param", "cases")


def add_suite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", metavar="SUITE", help="a directory with a suite.yaml, or a bare case file")


def add_options(parser: argparse.ArgumentParser, names: Iterable[str] = tuple(Options.model_fields)) -> None:
    """Add a flag to `parser` for each field of `Options` in `names`."""
    for name in names:
        field = Options.model_fields[name]
        if field.default is False:
            parser.add_argument(format_flag(name), action="store_true", default=None, help=field.description)
        else:
            action = "append" if name in _REPEATABLE_OPTIONS else "store"
            parser.add_argument(format_flag(name), action=action, metavar=field.title, help=field.description)


def get_raw_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options that are set in `args`, for a function that validates them after clearing `--out`."""
    return {name: value for name, value in vars(args).items() if name in Options.model_fields and value is not None}


def get_validated_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options that are set in `args`, validated and converted."""
    raw_options = get_raw_options(args)
    options = Options.from_keywords(raw_options)
    return {name: getattr(options, name) for name in raw_options}

"""`promptreg ablate`."""

import argparse

from promptreg_nb.analysis.preparation import ANALYSIS_OPTIONS
from promptreg_nb.api.analysis import ablate
from promptreg_nb.cli.arguments import add_options, add_suite_argument, get_raw_options
from promptreg_nb.cli.exit_codes import EXIT_CODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_suite_argument(parser)
    add_options(parser, ANALYSIS_OPTIONS)


def run_command(args: argparse.Namespace) -> int:
    result = ablate(args.suite, **get_raw_options(args))
    print(result)
    return 0 if result.report.is_complete else EXIT_CODES["inconclusive"]

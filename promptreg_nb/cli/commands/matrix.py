"""`promptreg matrix`."""

import argparse

from promptreg_nb.analysis.matrix.candidates import AXIS_OPTIONS, MATRIX_OPTIONS
from promptreg_nb.api.matrix import matrix
from promptreg_nb.cli.arguments import add_options, add_suite_argument, get_raw_options
from promptreg_nb.cli.exit_codes import EXIT_CODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_suite_argument(parser)
    parser.add_argument("--new", action="append", metavar="VARIANT", help="a prompt to gate; may be repeated")
    parser.add_argument(
        "--new-model", action="append", metavar="MODEL", help="a model to run each prompt on; may be repeated"
    )
    add_options(parser, [name for name in MATRIX_OPTIONS if name not in AXIS_OPTIONS])


def run_command(args: argparse.Namespace) -> int:
    result = matrix(args.suite, **get_raw_options(args))
    print(result)
    return EXIT_CODES[result.report.verdict]

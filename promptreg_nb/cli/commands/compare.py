"""`promptreg compare`."""

import argparse

import promptreg_nb as pr
from promptreg_nb.analysis.run_comparison import COMPARE_OPTIONS
from promptreg_nb.cli.arguments import add_options, get_raw_options
from promptreg_nb.cli.exit_codes import EXIT_CODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="RUN", help="the earlier run's directory; its new side is the old side")
    parser.add_argument("second", metavar="RUN", help="the later run's directory")
    parser.add_argument("--regrade", action="store_true", help="grade both runs' replies under the current suite")
    add_options(parser, COMPARE_OPTIONS)


def run_command(args: argparse.Namespace) -> int:
    run = pr.compare(args.first, args.second, regrade=args.regrade, **get_raw_options(args))
    print(run.terminal_summary)
    return EXIT_CODES[run.verdict]

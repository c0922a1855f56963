"""`promptreg plan`."""

import argparse

import promptreg_nb as pr
from promptreg_nb.cli.arguments import add_options, add_suite_argument, get_validated_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_suite_argument(parser)
    add_options(parser)


def run_command(args: argparse.Namespace) -> int:
    print(pr.plan(args.suite, **get_validated_options(args)))
    return 0

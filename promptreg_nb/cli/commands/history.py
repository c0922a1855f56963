"""`promptreg history`."""

import argparse

import promptreg_nb as pr
from promptreg_nb.cli.arguments import add_options, add_suite_argument
from promptreg_nb.suite.commands import format_command
lazy from promptreg_nb.reports.history import format_history


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_suite_argument(parser)
    add_options(parser, ["store"])


def run_command(args: argparse.Namespace) -> int:
    command = format_command("run", args.suite, store=args.store)
    print(format_history(pr.history(args.suite, args.store)) or f"No run yet. Make one with: {command}")
    return 0

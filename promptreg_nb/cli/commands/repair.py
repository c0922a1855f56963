"""`promptreg repair`."""

import argparse

from promptreg_nb.analysis.preparation import ANALYSIS_OPTIONS
from promptreg_nb.analysis.repair.limits import DEFAULT_PROPOSAL_COUNT, DEFAULT_ROUND_COUNT
from promptreg_nb.api.repair import repair
from promptreg_nb.cli.arguments import add_options, add_suite_argument, get_raw_options
from promptreg_nb.cli.exit_codes import EXIT_CODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_suite_argument(parser)
    parser.add_argument(
        "--proposer-model",
        metavar="MODEL",
        help="the model that proposes edits (default: the judge, else the generator)",
    )
    for flag, default, description in (
        ("--rounds", DEFAULT_ROUND_COUNT, "the maximum number of rounds of proposals for each culprit"),
        ("--proposals", DEFAULT_PROPOSAL_COUNT, "the number of proposals in a round"),
    ):
        parser.add_argument(flag, type=int, default=default, metavar="N", help=f"{description} (default: {default})")
    add_options(parser, ANALYSIS_OPTIONS)


def run_command(args: argparse.Namespace) -> int:
    options = get_raw_options(args)
    result = repair(
        args.suite, proposer_model=args.proposer_model, rounds=args.rounds, proposals=args.proposals, **options
    )
    print(result)
    if not result.report.is_complete:
        return EXIT_CODES["inconclusive"]
    return EXIT_CODES["fail" if result.status == "not_repaired" else "pass"]

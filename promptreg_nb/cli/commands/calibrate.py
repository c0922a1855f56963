"""`promptreg calibrate`."""

import argparse

from promptreg_nb.analysis.calibration.runner import CALIBRATE_OPTIONS, DEFAULT_PERTURBED_REPLY_COUNT
from promptreg_nb.api.analysis import calibrate
from promptreg_nb.cli.arguments import add_options, add_suite_argument, get_raw_options
from promptreg_nb.cli.exit_codes import EXIT_CODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_suite_argument(parser)
    parser.add_argument("--run", metavar="RUN", help="the run to correct and take replies from (default: the latest)")
    for flag, metavar, noun in (("--try-model", "MODEL", "judge model"), ("--try-prompt", "FILE", "judge prompt")):
        help_text = f"another {noun} to compare with; may be repeated"
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=help_text)
    help_text = "replies to make spoiled copies of, at about five calls each; 0 skips it (default: %(default)s)"
    parser.add_argument("--spoil", type=int, default=DEFAULT_PERTURBED_REPLY_COUNT, metavar="N", help=help_text)
    add_options(parser, CALIBRATE_OPTIONS)


def run_command(args: argparse.Namespace) -> int:
    others = [*args.try_model, *({"judge_prompt": file} for file in args.try_prompt)]
    result = calibrate(args.suite, run=args.run, others=others, spoil=args.spoil, **get_raw_options(args))
    print(result)
    return 0 if result.is_complete else EXIT_CODES["inconclusive"]

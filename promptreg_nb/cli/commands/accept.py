"""`promptreg accept`."""

import argparse

import promptreg_nb as pr


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run's directory or id, or a suite's name for its newest run")
    parser.add_argument("--all", action="store_true", help="every regression, drop and removal, except vetoes")
    for option, metavar, description in (
        ("--category", "NAME", "the same, in this category"),
        ("--rule", "ID", "the regressions and removals of this rule or veto"),
        ("--case", "ID", "the regressions, vetoes and removals of this case"),
    ):
        parser.add_argument(
            option, action="append", default=[], metavar=metavar, help=f"{description}; may be repeated"
        )
    parser.add_argument("--note", required=True, metavar="TEXT", help="why the change is intended")


def run_command(args: argparse.Namespace) -> int:
    print(pr.accept(args.run, note=args.note, all=args.all, category=args.category, rule=args.rule, case=args.case))
    return 0

"""`promptreg cases`: cases from logs and other tools, and candidates from a model."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import get_args

from promptreg_nb.api.cases import DEFAULT_SUGGESTION_COUNT, import_cases, suggest_cases
from promptreg_nb.api.options import SuggestCommandOptions, list_option_names
from promptreg_nb.cli.arguments import add_options, get_validated_options
from promptreg_nb.curation.importers.fields import TURN_SELECTIONS
from promptreg_nb.curation.importers.importer import LOG_HOLDOUT_SHARE
from promptreg_nb.curation.importers.reader import IMPORT_FORMATS
from promptreg_nb.domain.expected import MatchMode


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    import_parser = actions.add_parser("import", help="make cases from chat logs, traces or other tools' datasets")
    import_parser.add_argument("file", metavar="FILE")
    import_parser.add_argument(
        "--out", "-o", metavar="FILE", help="the case file to make or add to (default: NAME.cases.jsonl)"
    )
    import_parser.add_argument("--suite", metavar="SUITE", help="instead of --out: make them candidates of this suite")
    import_parser.add_argument("--format", choices=IMPORT_FORMATS, help="default: detected from the content")
    import_parser.add_argument("--input", metavar="NAME", help="the column or dotted path of the user's message")
    import_parser.add_argument("--expected", metavar="NAME", help="the column or dotted path of the expected answer")
    import_parser.add_argument(
        "--match", choices=get_args(MatchMode), help="how replies are compared with expected answers"
    )
    import_parser.add_argument(
        "--turns",
        choices=TURN_SELECTIONS,
        help="one case for a whole conversation (default), or for each, its first or last turn",
    )
    import_parser.add_argument("--sample", type=int, metavar="N", help="import N cases, selected for diversity")
    import_parser.add_argument(
        "--holdout",
        type=float,
        metavar="SHARE",
        help=f"the share of holdout cases (default: {LOG_HOLDOUT_SHARE} of logs, else 0)",
    )
    import_parser.add_argument(
        "--mask", action=BooleanOptionalAction, help="mask emails and numbers (default: in logs and traces)"
    )
    import_parser.add_argument("--sheet", metavar="NAME", help="the sheet of --out to add to, if several hold cases")
    import_parser.add_argument("--encoding", metavar="NAME", help="of files that are not Unicode (default: detected)")
    suggest_parser = actions.add_parser("suggest", help="have a model propose cases, for a person to accept")
    suggest_parser.add_argument("suite", metavar="SUITE")
    suggest_parser.add_argument(
        "--count",
        "-n",
        type=int,
        default=DEFAULT_SUGGESTION_COUNT,
        metavar="N",
        help="the number of cases (default: %(default)s)",
    )
    suggest_parser.add_argument("--out", metavar="FILE", help="also write them to this file, in any case format")
    add_options(suggest_parser, list_option_names(SuggestCommandOptions))


def run_command(args: Namespace) -> int:
    if args.action == "import":
        names = (
            "suite",
            "format",
            "input",
            "expected",
            "match",
            "turns",
            "sample",
            "holdout",
            "mask",
            "sheet",
            "encoding",
        )
        options = {name: getattr(args, name) for name in names}
        print(import_cases(args.file, args.out, **options))
    else:
        print(suggest_cases(args.suite, args.count, **get_validated_options(args) | {"out": args.out}))
    return 0

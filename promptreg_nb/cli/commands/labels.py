"""`promptreg labels`: exports a blind spreadsheet, and imports human labels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from promptreg_nb.labeling.session import find_labels_path
from promptreg_nb.labeling.spreadsheet.importer import import_labels
from promptreg_nb.labeling.spreadsheet.writer import export_sheet
from promptreg_nb.storage.labels import read_labels
from promptreg_nb.storage.runs import load_run
from promptreg_nb.suite.commands import format_command
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import pluralize


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    export_parser = actions.add_parser("export", help="write the review queue as a blind spreadsheet")
    export_parser.add_argument("run", metavar="RUN", help="a run's directory, such as outputs/support/latest")
    export_parser.add_argument(
        "--out", type=Path, metavar="FILE", help=".xlsx or .csv (default: labels-SUITE-RUN.xlsx)"
    )
    export_parser.add_argument("--count", type=int, default=100, help="the maximum number of rows (default: 100)")
    export_parser.add_argument(
        "--annotator", default="", metavar="NAME", help="omit the items that this annotator has labelled"
    )
    export_parser.add_argument("--dimensions", action="store_true", help="add columns for the rubric's dimensions")
    export_parser.add_argument("--language", choices=("en", "zh"), default="en", help="of the headings and the guide")
    import_parser = actions.add_parser("import", help="add a filled spreadsheet, or labels made elsewhere, to a suite")
    import_parser.add_argument("suite", metavar="SUITE")
    import_parser.add_argument("file", type=Path, metavar="FILE")
    import_parser.add_argument(
        "--run", metavar="RUN", help="for labels made elsewhere: the run whose replies they are about"
    )
    import_parser.add_argument("--annotator", default="", metavar="NAME", help="for rows that name nobody")
    import_parser.add_argument(
        "--random", action="store_true", help="with --run: the cases were drawn at random from the run"
    )


def run_command(args: Namespace) -> int:
    if args.action == "export":
        _export_labels(args)
    else:
        report = load_run(args.run).report if args.run else None
        print(import_labels(args.suite, args.file, run=report, annotator=args.annotator, random=args.random))
    return 0


def _export_labels(args: Namespace) -> None:
    run = load_run(args.run)
    path = args.out or Path(f"labels-{run.report.suite}-{run.report.run_id}.xlsx")
    # A report that was downloaded from CI has no suite beside it.
    labels = read_labels(find_labels_path(run.suite_path)) if run.suite_path.exists() else []
    options = {name: getattr(args, name) for name in ("count", "annotator", "dimensions", "language")}
    row_count = export_sheet(run.report, labels, path, **options)
    print(f"Wrote {pluralize(row_count, 'row')} to {format_path(path)}.")
    print(f"Once it is filled in: {format_command('labels', 'import', run.report.suite_path, format_path(path))}")

"""`promptreg init`: a new suite, with the notebooks and a CI workflow."""

from argparse import ArgumentParser, Namespace

from promptreg_nb.api.options import InitOptions, list_option_names
from promptreg_nb.api.scaffolding import init_suite
from promptreg_nb.cli.arguments import add_options
from promptreg_nb.errors import InputError
from promptreg_nb.scaffold.project import TEMPLATE_NAMES

# `judge_param` is available from Python only.
_OPTION_NAMES = [name for name in list_option_names(InitOptions) if name != "judge_param"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory", metavar="DIR", nargs="?", help="the suite's directory; with --from, default: the current one"
    )
    parser.add_argument(
        "--template", choices=TEMPLATE_NAMES, default="rules", help="code checks alone (default), or a rubric too"
    )
    parser.add_argument("--prompt", metavar="FILE", help="your prompt, instead of the example's")
    parser.add_argument("--cases", metavar="FILE", help="your cases, or anything that `cases import` reads")
    parser.add_argument(
        "--from", dest="from_config", metavar="FILE", help="a promptfoo config: its prompts, providers and tests"
    )
    add_options(parser, _OPTION_NAMES)


def run_command(args: Namespace) -> int:
    if args.directory is None and args.from_config is None:
        raise InputError("DIR is missing. Name a directory for the suite, such as: promptreg init my-suite")
    options = {name: getattr(args, name, None) for name in _OPTION_NAMES}
    print(
        init_suite(
            args.directory or ".",
            from_config=args.from_config,
            template=args.template,
            prompt=args.prompt,
            cases=args.cases,
            **options,
        )
    )
    return 0

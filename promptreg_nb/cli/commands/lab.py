"""`promptreg lab`: the notebooks in JupyterLab."""

import argparse
import os
import shutil
from collections import deque
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

lazy from jupyterlab.labapp import LabApp

from promptreg_nb.cli.parser import CommandParser
from promptreg_nb.errors import InputError
from promptreg_nb.utils.paths import format_path, get_project_root, get_shipped_path
lazy from promptreg_nb.api.notebook_defaults import SUITE_VARIABLE
lazy from promptreg_nb.suite.locator import find_suite

_OWN_OPTIONS = ("-h", "--help", "--port", "--no-browser")
_ROOT_OPTIONS = ("--notebook-dir", "--ServerApp.root_dir")


def add_arguments(parser: CommandParser) -> None:
    parser.epilog = "Other options, such as --allow-root or --ip 127.0.0.1, are passed to JupyterLab."
    parser.split_arguments = _split_arguments
    parser.add_argument("suite", nargs="?", metavar="SUITE", help="the suite to open (default: that of the latest run)")
    parser.add_argument("--port", type=int, metavar="N", help="the port that JupyterLab listens on")
    parser.add_argument("--no-browser", action="store_true", help="print the URL instead of opening it")


def run_command(args: argparse.Namespace) -> int:
    if not find_spec("jupyterlab"):
        raise InputError(
            'JupyterLab is not installed. It comes with the "lab" extra: in the promptreg directory, '
            'run pip install ".[lab]". Or run pip install jupyterlab.'
        )
    forwarded_names = {argument.partition("=")[0] for argument in args.forwarded_arguments}
    if root_option := next((name for name in _ROOT_OPTIONS if name in forwarded_names), None):
        raise InputError(f"{root_option}: promptreg lab serves the working directory. Start it in that directory.")
    root = get_project_root()
    suite = find_suite(args.suite) if args.suite else None
    directory = _get_notebook_directory(suite, root)
    if copied_names := _copy_missing_notebooks(directory):
        print(f"Added to {format_path(directory)}: {', '.join(copied_names)}", flush=True)
    # Kernels inherit these. JUPYTER_PREFER_ENV_PATH stops a user-level "python3" kernel from shadowing ours.
    os.environ.update(PROMPTREG_HOME=str(root), JUPYTER_PREFER_ENV_PATH="1")
    if suite:
        os.environ[SUITE_VARIABLE] = str(suite)
    start_page = quote((directory / "explore.ipynb").relative_to(root).as_posix())
    flags = [f"--ServerApp.root_dir={root}"]
    flags += [f"--LabApp.default_url=/lab/tree/{start_page}"] * ("--LabApp.default_url" not in forwarded_names)
    flags += [f"--port={args.port}"] * (args.port is not None) + ["--no-browser"] * args.no_browser

    LabApp.launch_instance(flags + args.forwarded_arguments)  # type: ignore[no-untyped-call]
    return 0


def _split_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return our `arguments`, and JupyterLab's: each unknown option with its value, and all after `--`."""
    own_arguments: list[str] = []
    forwarded_arguments: list[str] = []
    pending = deque(arguments)
    while pending and (argument := pending.popleft()) != "--":
        if not argument.startswith("-") or argument.partition("=")[0] in _OWN_OPTIONS:
            own_arguments.append(argument)
        elif "=" not in argument and pending and not pending[0].startswith("-") and _takes_value(argument):
            forwarded_arguments.append(f"{argument}={pending.popleft()}")
        else:
            forwarded_arguments.append(argument)
    return own_arguments, [*forwarded_arguments, *pending]


def _takes_value(option: str) -> bool:
    """Return whether the argument after JupyterLab's `option` is its value, and not the suite."""
    return bool(find_spec("jupyterlab")) and option.lstrip("-") not in LabApp.flags


def _get_notebook_directory(suite: Path | None, root: Path) -> Path:
    """Return the notebook directory of `suite` if it exists under `root`, and otherwise that of `root`."""
    suite_notebooks = suite and suite.parent / "notebooks"
    if suite_notebooks and suite_notebooks.is_dir() and suite_notebooks.is_relative_to(root):
        return suite_notebooks
    return root / "notebooks"


def _copy_missing_notebooks(directory: Path) -> list[str]:
    """Copy the shipped notebooks that `directory` lacks, and return their names. Existing ones are the user's."""
    missing = [
        file for file in sorted(get_shipped_path("notebooks").glob("*.ipynb")) if not (directory / file.name).exists()
    ]
    for file in missing:
        directory.mkdir(exist_ok=True)
        shutil.copyfile(file, directory / file.name)
    return [file.name for file in missing]

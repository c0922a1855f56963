"""The entry point. Only the selected command's module is imported, so that `--help` is fast."""

import gc
import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
lazy import traceback
lazy from importlib.metadata import version

from promptreg_nb.cli.exit_codes import BAD_INPUT, INTERRUPTED
from promptreg_nb.cli.parser import CommandParser
from promptreg_nb.errors import PromptregError
from promptreg_nb.utils.text import escape_control_characters
lazy from promptreg_nb.cli.kernel_process import KernelProcess, launch_kernel_process
lazy from promptreg_nb.utils.redaction import redact_secrets

COMMANDS = {
    "run": "run a suite through the old and the new prompt, and give a verdict",
    "accept": "record a run's regressions, or its removed cases and rules, as intended",
    "plan": "validate a suite, and show what a run would call and cost",
    "init": "make a new suite, with the notebooks and a CI workflow",
    "lab": "open the notebooks in JupyterLab",
    "history": "list a suite's prompt versions, with notes and figures",
    "compare": "set two past runs side by side",
    "blame": "find the edit that caused each regression",
    "repair": "reword the edits that caused regressions, until the gate passes",
    "ablate": "find the parts of a prompt that do nothing",
    "matrix": "gate several prompts and models, and find the cheapest that passes",
    "calibrate": "measure the judge against people's labels",
    "labels": "export replies for labelling, or import labels",
    "cases": "import cases from logs and other tools, or have a model suggest some",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's, and return the exit code."""
    for stream in (sys.stdout, sys.stderr):
        # On Windows, a redirected stream defaults to a code page that may not encode Chinese.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        arguments = list(sys.argv[1:] if argv is None else argv)
        # The kernel's imports take longest, so they start before the arguments are parsed.
        needs_kernel = arguments[:1] == ["run"] and not {"-h", "--help"} & set(arguments)
        with launch_kernel_process() if needs_kernel else nullcontext() as kernel_process:
            return _dispatch_command(arguments, kernel_process)
    except (PromptregError, OSError) as error:
        print(f"promptreg: {escape_control_characters(redact_secrets(str(error)))}", file=sys.stderr)
    except KeyboardInterrupt:
        print("promptreg: interrupted. Completed calls are cached, and the next run reuses them.", file=sys.stderr)
        return INTERRUPTED
    except Exception:
        # Python's exit code for an uncaught exception is 1, which means that the gate failed.
        print(redact_secrets(traceback.format_exc()), end="", file=sys.stderr)
    return BAD_INPUT


def start() -> int:
    """Run the command as the process's entry point, and return the exit code."""
    tune_process()
    exit_code = main()
    # Spares the interpreter a full collection at exit.
    gc.freeze()
    return exit_code


def tune_process() -> None:
    """Apply process-wide optimizations. Call it only in a process that promptreg owns."""
    # Nearly all objects live until the run ends, so frequent garbage collections would free nothing.
    gc.set_threshold(100_000)
    # jsonschema loads this if JupyterLab is installed, which takes over a second, for a format that nothing here uses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]


def _dispatch_command(argv: list[str], kernel_process: KernelProcess | None) -> int:
    parser = CommandParser(
        prog="promptreg",
        description="I changed my prompt; what did it break?",
        epilog="Exit codes: 0 pass, 1 fail, 2 bad input or a crash, 3 inconclusive.",
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv[:1] == [name]:
            module = import_module(f"promptreg_nb.cli.commands.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run_command=module.run_command, kernel_process=kernel_process)
    args = parser.parse_command_line(argv)
    if args.version:
        print(f"promptreg {version('promptreg-nb')}")
        return 0
    if "run_command" not in args:
        parser.print_help()
        return BAD_INPUT
    return int(args.run_command(args))

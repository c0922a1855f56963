"""Removes the previous reports of a command line that does not parse, so that CI can't publish them as its result."""

import argparse
from collections.abc import Sequence
from contextlib import suppress

from promptreg_nb.errors import InputError
from promptreg_nb.storage.output_directory import REPORT_FILES, require_distinct_from_inputs
from promptreg_nb.suite.stale_outputs import remove_previous_reports


def remove_reports_named_by(argv: Sequence[str]) -> None:
    """Remove the reports that `argv` would have replaced, as far as its command, suite and `--out` can be read."""
    if not argv or argv[0] not in REPORT_FILES:
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--out", action="append")
    # The usage error is already printed, and stays the only message.
    with suppress(argparse.ArgumentError, InputError, OSError):
        parsed, remaining = parser.parse_known_args(argv[1:])
        for output_directory in parsed.out or [None]:
            if argv[0] == "compare":
                require_distinct_from_inputs(output_directory, remaining)
            suite = remaining[0] if remaining and not remaining[0].startswith("-") else None
            remove_previous_reports(argv[0], suite, output_directory)

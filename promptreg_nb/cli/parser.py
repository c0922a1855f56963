"""The argument parser of every command. It imports nothing heavy, so that `--help` stays fast."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

lazy from promptreg_nb.cli.stale_reports import remove_reports_named_by

_SEEN_OPTIONS = "_seen_options"


class _StoreOnce(argparse.Action):
    """Stores a value like argparse's default action, but rejects a second occurrence of the option."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        seen_options = vars(namespace).setdefault(_SEEN_OPTIONS, set())
        if self.dest in seen_options:
            # The values are not quoted, since a URL may contain a key.
            hint = ", or use promptreg matrix to gate several" if self.dest in ("new", "new_model") else ""
            raise argparse.ArgumentError(self, f"takes one value, but was given more than once. Keep one{hint}.")
        seen_options.add(self.dest)
        setattr(namespace, self.dest, values)


class CommandParser(argparse.ArgumentParser):
    """Rejects an abbreviated option and a repeated single-valued option. Subparsers inherit the class."""

    # Splits the command line into this parser's arguments and `forwarded_arguments`, which another program takes.
    split_arguments: Callable[[Sequence[str]], tuple[list[str], list[str]]] | None = None

    def __init__(self, **kwargs: Any) -> None:
        # Colour would import a module that doubles the time of `--help`.
        kwargs["color"] = False
        super().__init__(**kwargs, allow_abbrev=False)
        for action_name in (None, "store"):
            self.register("action", action_name, _StoreOnce)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        if self.split_arguments is None:
            return super().parse_known_args(args, namespace)
        own_arguments, forwarded_arguments = self.split_arguments(args)
        namespace, unknown_arguments = super().parse_known_args(own_arguments, namespace)
        namespace.forwarded_arguments = forwarded_arguments
        return namespace, unknown_arguments

    def parse_command_line(self, argv: Sequence[str]) -> argparse.Namespace:
        """Parse `argv`. On a usage error, remove the command's previous reports before exiting."""
        try:
            return self.parse_args(argv)
        except SystemExit as exit_request:
            if exit_request.code:
                remove_reports_named_by(argv)
            raise

"""The entry point of `python -m promptreg_nb`."""

from promptreg_nb.cli.main import start

raise SystemExit(start())

"""The offer to run a suite that a notebook opens before its first run."""

from pathlib import Path

from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.suite.commands import format_command
from promptreg_nb.utils.i18n import translate
lazy from promptreg_nb.api.runs import plan, run
lazy from promptreg_nb.widgets.base import is_headless


def offer_first_run(suite: str | Path) -> Run | None:
    """Print the plan of `suite`, and run it if the user confirms. Return None if the user declines.

    Raise InputError outside an interactive notebook, since a run may cost money and nobody can confirm it.
    """
    if is_headless():
        raise InputError(f'The suite "{suite}" has no run yet. Make one with: {format_command("run", suite)}')
    print(plan(suite), flush=True)
    question = translate(t"{suite} has no run yet. Enter y to run it now, or n to open the example:")
    return run(suite) if input(f"{question} ").strip().lower() in ("y", "yes") else None

"""The names, keywords and docstrings of `pr.*`, and the cost of importing the package."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import promptreg_nb as pr
from promptreg_nb.analysis.calibration.runner import CALIBRATE_OPTIONS
from promptreg_nb.analysis.preparation import ANALYSIS_OPTIONS
from promptreg_nb.analysis.run_comparison import COMPARE_OPTIONS
from promptreg_nb.api import options
from promptreg_nb.suite.options import Options
from tests import ROOT

FUNCTION_NAMES = [name for name in pr.__all__ if inspect.isfunction(getattr(pr, name))]
HEAVY_MODULES = {"pandas", "openai", "pydantic", "altair"}


def list_keywords(function):
    """Return the parameter names of `function`, with `**options: Unpack[...]` expanded to the TypedDict's keys."""
    names = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            [options_type] = get_args(parameter.annotation)
            names += options.list_option_names(options_type)
        else:
            names.append(parameter.name)
    return names


def test_every_public_name_loads():
    assert all(getattr(pr, name) for name in pr.__all__)


@pytest.mark.parametrize("name", [*FUNCTION_NAMES, "Job"])
def test_docstring_names_every_keyword(name):
    function = getattr(pr, name)
    documented_names = {
        quoted or listed for quoted, listed in re.findall(r"`(\w+)`|^ +(\w+):", function.__doc__, re.MULTILINE)
    }
    assert set(list_keywords(function)) - documented_names == set()


@pytest.mark.parametrize(
    ("options_type", "accepted_names"),
    [
        (options.RunOptions, [*Options.model_fields, "progress"]),
        (options.AnalysisOptions, [*ANALYSIS_OPTIONS, "progress"]),
        (options.CompareOptions, [*COMPARE_OPTIONS, "progress"]),
        (options.CalibrateOptions, CALIBRATE_OPTIONS),
    ],
)
def test_typed_keywords_equal_the_options_accepted_at_runtime(options_type, accepted_names):
    assert set(options.list_option_names(options_type)) == set(accepted_names)


@pytest.mark.parametrize("options_type", [options.InitOptions, options.SuggestOptions])
def test_typed_keywords_are_run_options(options_type):
    assert options_type.__optional_keys__ < options.RunOptions.__optional_keys__


def test_mypy_rejects_misspelled_and_mistyped_keywords():
    script = Path("usage.py").absolute()
    script.write_text(
        "import promptreg_nb as pr\n"
        'pr.run("s", repeats=3, new="v2.md", param={"temperature": 0})\n'
        'pr.run("s", repeets=3)\n'
        'pr.Job("s", repeats="3")\n'
        'pr.blame("s", save_baseline=True)\n'
    )
    # Running in the checkout reuses its mypy configuration and cache.
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", script]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    errors = re.findall(r"usage\.py:(\d+): error: .*\[([\w-]+)\]", output)
    assert errors == [("3", "call-arg"), ("4", "arg-type"), ("5", "call-arg")], output


@pytest.mark.parametrize("arguments", [["-c", "import promptreg_nb"], ["-m", "promptreg_nb", "--help"]])
def test_import_and_help_load_no_heavy_module(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "promptreg_nb" in imported_modules
    assert HEAVY_MODULES.isdisjoint(imported_modules)

"""Locations of the project and of shipped files, and how messages show a path."""

import os
from functools import lru_cache
from pathlib import Path


def get_shipped_path(relative_path: str) -> Path:
    """Return the path of a notebook or example: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    root = package / "shipped"
    return (root if root.is_dir() else package.parent) / relative_path


def get_project_root() -> Path:
    """Return the directory that the user started in. Relative paths and `outputs` are resolved against it."""
    configured_root = os.environ.get("PROMPTREG_HOME")
    return Path(configured_root).absolute() if configured_root else get_working_directory()


def get_working_directory() -> Path:
    """Return the working directory, or its parent where JupyterLab has changed into `notebooks`."""
    directory = Path.cwd()
    return directory.parent if directory.name == "notebooks" else directory


def format_path(path: Path) -> str:
    """Return `path` as messages and reports show it: relative to the project root if it is below it."""
    return _format_absolute_path(path.absolute(), get_project_root())


# `Path.relative_to` is slow, and a run formats the same few paths many times.
@lru_cache(maxsize=256)
def _format_absolute_path(path: Path, root: Path) -> str:
    path = Path(os.path.normpath(path))
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()

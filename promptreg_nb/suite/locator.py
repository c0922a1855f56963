"""Finds a suite's file from the path that the user passed, and reads its settings."""

from pathlib import Path

from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.text import read_text
from promptreg_nb.storage.sidecars import get_sidecar_path
from promptreg_nb.suite.commands import format_command
from promptreg_nb.suite.schema import SuiteFile, VariantSpec, validate_config
from promptreg_nb.utils.paths import format_path, get_project_root, get_working_directory
from promptreg_nb.utils.text import join_truncated


def read_suite_name(suite: str | Path) -> str:
    """Return the name of `suite`, without loading its cases or prompts."""
    path = find_suite(suite)
    return read_suite_file(path)[0].name or path.parent.name


def find_suite(name: str | Path) -> Path:
    """Return the `suite.yaml` or the bare case file that `name` refers to."""
    requested = Path(name).expanduser()
    search_directories = (Path.cwd(), get_working_directory(), get_project_root())
    path = next((directory / requested for directory in search_directories if (directory / requested).exists()), None)
    if path is None:
        sibling_names = (sibling.name for sibling in requested.parent.glob("*"))
        hint = format_suggestion(requested.name, sibling_names) or _suggest_suites(get_project_root())
        fix = hint or f" Make one with: {format_command('init', 'DIR' if requested.suffix else name)}"
        raise InputError(f'There is no suite at "{name}".{fix}')
    if path.is_file():
        return path.resolve()
    files = [file for file in ("suite.yaml", "suite.yml") if (path / file).is_file()]
    if len(files) > 1:
        raise InputError(
            f'"{format_path(path)}" has both suite.yaml and suite.yml. Delete one, or name the file to run.'
        )
    if files:
        return path.resolve() / files[0]
    fix = _suggest_suites(path) or f" Name a case file in it, or run: {format_command('init', name)}"
    raise InputError(f'"{format_path(path)}" has no suite.yaml.{fix}')


def list_suite_directories(directory: Path) -> list[Path]:
    """Return the directories that have a suite.yaml, one or two levels below `directory`."""
    return sorted(file.parent for depth in ("*", "*/*") for file in directory.glob(f"{depth}/suite.yaml"))


def _suggest_suites(directory: Path) -> str:
    suites = list(map(format_path, list_suite_directories(directory)))
    return f" Name one of these: {join_truncated(suites)}." if suites else ""


def read_suite_file(path: Path) -> tuple[SuiteFile, bool]:
    """Return the settings in `path`, and whether it is a bare case file."""
    if path.suffix.lower() in (".yaml", ".yml"):
        document = parse_document(read_text(path), format_path(path))
        is_suite = isinstance(document, dict) and document.keys() & {"new", "generator"}
        if is_suite or path.stem == "suite":
            return validate_config(SuiteFile, document, path), False
    return SuiteFile.model_construct(name=path.stem, cases=(path.name,), new=VariantSpec(prompt="none")), True


def get_acceptance_path(suite_path: Path, *, is_bare: bool) -> Path:
    """Return the file that holds the suite's `gate` settings. A bare case file has a separate one."""
    return get_sidecar_path(suite_path, "accept.yaml", is_bare=True) if is_bare else suite_path

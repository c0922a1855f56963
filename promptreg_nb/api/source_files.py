"""Detects that a file was edited after a job loaded it, as happens between the cells of a notebook."""

from hashlib import sha256
from pathlib import Path

from promptreg_nb.errors import InputError
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.locator import read_suite_file
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.paths import format_path


class SourceFiles:
    """The content hashes of the files that `suite` was loaded from."""

    def __init__(self, suite: Suite, options: Options) -> None:
        self._variant_hashes = {path: _hash_file(path) for path in _list_variant_files(suite)}
        self._rule_hashes = {path: _hash_file(path) for path in _list_rule_files(suite, options)}

    def require_unchanged(self, *, include_variants: bool) -> None:
        """Raise InputError if a case or rule file, or with `include_variants` a variant's file, has changed."""
        for path, loaded_hash in (self._rule_hashes | (self._variant_hashes if include_variants else {})).items():
            if _hash_file(path) != loaded_hash:
                raise InputError(
                    f"{format_path(path)} was edited after this job loaded it. Create the job again: "
                    "in run.ipynb, choose Run > Run All Cells. Stored calls are reused."
                )


def _list_variant_files(suite: Suite) -> list[Path]:
    paths: list[Path | None] = []
    for variant in filter(None, (suite.old, suite.new)):
        paths += [variant.path, variant.app.file if variant.app and variant.kind == "python" else None]
        if variant.kind == "replies":
            paths.append(FileResolver((suite.directory, Path.cwd()), "replies").find_file(variant.source))
    return [path.absolute() for path in paths if path]


def _list_rule_files(suite: Suite, options: Options) -> list[Path]:
    config, _ = read_suite_file(suite.path)
    names = [config.rubric, config.judge and config.judge.prompt, *config.plugins]
    paths = [FileResolver((suite.directory,), "suite").find_file(name) for name in names if isinstance(name, str)]
    if options.judge_prompt:
        paths.append(FileResolver.for_option("judge-prompt", suite.directory).find_file(options.judge_prompt))
    return [path.absolute() for path in (suite.path, *suite.case_files, *paths) if path]


def _hash_file(path: Path) -> bytes | None:
    return sha256(path.read_bytes()).digest() if path.is_file() else None

"""Creates a suite's files. All input is validated before the first write, and no file is overwritten."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from string import Template

from promptreg_nb.curation.importers.importer import ImportSettings, run_import
from promptreg_nb.curation.importers.raw_rows import read_raw_rows
from promptreg_nb.curation.importers.reader import detect_format, read_external_cases
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.rows import RowSource, format_source_name, resolve_row_source
from promptreg_nb.formats.text import read_bytes, read_text
from promptreg_nb.formats.yaml import format_yaml
from promptreg_nb.gate.reason_text import format_reason
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.ineffective_runs import explain_missing_rules
from promptreg_nb.scaffold.models import requires_judge, resolve_models
from promptreg_nb.scaffold.prompt_copy import copy_prompt
from promptreg_nb.scaffold.result import InitResult
from promptreg_nb.scaffold.schema import render_suite_schema
from promptreg_nb.scaffold.workflow import TEMPLATE_DIRECTORY, get_install_source, render_workflow
from promptreg_nb.suite.cases.parser import load_cases
from promptreg_nb.suite.git import run_git
from promptreg_nb.suite.loader import load_suite
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.schema import SuiteFile, read_config
from promptreg_nb.utils.paths import format_path, get_project_root, get_shipped_path
lazy from promptreg_nb.scaffold.promptfoo_suite import write_promptfoo_suite

TEMPLATE_NAMES = ("rules", "judged")
_GIT_LINES = {".gitignore": ("outputs/", ".ipynb_checkpoints/"), ".gitattributes": ("*labels.jsonl merge=union",)}


def create_project(
    directory: str | Path,
    options: Options,
    *,
    template: str,
    prompt: str | Path | None,
    cases: str | RowSource | None,
    from_config: str | Path | None = None,
) -> InitResult:
    """Write a suite and its support files to `directory`. For an existing suite, write only the missing ones."""
    result = InitResult((get_project_root() / Path(directory).expanduser()).resolve())
    suite_path = result.directory / "suite.yaml"
    if template not in TEMPLATE_NAMES:
        raise InputError(f'--template is "{template}". Use {" or ".join(TEMPLATE_NAMES)}.')
    if result.directory.is_file():
        raise InputError(f"{format_path(result.directory)} is a file. Name a directory for the suite.")
    if from_config is not None and (prompt is not None or cases is not None or template != "rules"):
        raise InputError("--from supplies the prompts, cases and rules. Drop --prompt, --cases and --template.")
    if (prompt is None) != (cases is None):
        raise InputError("--prompt and --cases require each other. Pass both, or neither to use the example.")
    root = _find_git_root(result.directory)
    if from_config is not None and not os.path.lexists(suite_path):
        config_path = (get_project_root() / Path(from_config).expanduser()).resolve()
        write_promptfoo_suite(result, config_path, _find_git_root(config_path) or config_path.parent, options)
    elif from_config is None and not suite_path.exists():
        user_files = None
        if prompt is not None and cases is not None:
            user_files = (get_project_root() / Path(prompt).expanduser(), resolve_row_source(cases))
        _write_suite(result, root or result.directory, template, user_files, options)
    elif prompt or from_config or options.get_model_overrides() or options.get_model_overrides("judge_"):
        raise InputError(f"{format_path(suite_path)} already exists. Edit it, or name another directory.")
    else:
        result.unchanged.append(suite_path)
    _write_support_files(result, root, read_config(SuiteFile, suite_path))
    try:
        suite = load_suite(suite_path, Options())
        reasons = explain_missing_rules(suite, Grader.from_suite(suite), suite.cases)
    except InputError as error:
        result.notes.append(f"Before it can run: {error}")
    else:
        result.notes += [f"Before it can pass: {format_reason(reason)}" for reason in reasons]
    return result


def _write_suite(
    result: InitResult, root: Path, template: str, user_files: tuple[Path, RowSource] | None, options: Options
) -> None:
    """Write suite.yaml, with the example's prompts and cases or with `user_files`: a prompt and cases."""
    generator, judge = resolve_models(options.get_model_overrides(), options.get_model_overrides("judge_"))
    has_judge = template == "judged" or bool(options.get_model_overrides("judge_"))
    if user_files:
        file_names, cases = _adopt_user_files(result, root, *user_files)
        has_judge = has_judge or requires_judge(cases)
    else:
        file_names = {"cases": "cases.csv", "old": "prompts/v1.md", "new": "prompts/v2.md"}
        for name in file_names.values():
            result.write_file(result.directory / name, read_text(TEMPLATE_DIRECTORY / name))
    if template == "judged":
        result.write_file(result.directory / "rubric.yaml", read_text(TEMPLATE_DIRECTORY / "rubric.yaml"))
    judge_yaml = format_yaml({"judge": judge} | ({"rubric": "rubric.yaml"} if template == "judged" else {}))
    text = Template(read_text(TEMPLATE_DIRECTORY / "suite.yaml")).substitute(
        {key: format_yaml([name]).removeprefix("- ").strip() for key, name in file_names.items()},
        generator=format_yaml({"generator": generator}),
        judge=judge_yaml if has_judge else re.sub(r"(?m)^(?=.)", "# ", judge_yaml),
        checks="checks: []\n" if user_files else "checks:\n  - max_words: 60\n",
    )
    result.write_file(result.directory / "suite.yaml", text)
    if user_files and not options.model:
        result.notes.append(
            "The suite uses a small embedded model that needs no key. Name your real one in suite.yaml."
        )


def _adopt_user_files(
    result: InitResult, root: Path, prompt: Path, cases: RowSource
) -> tuple[dict[str, str], Sequence[Case]]:
    """Return the `cases`, `old` and `new` paths for suite.yaml, and the loaded cases.

    Files under `root` are referenced, so that the gate sees their edits. Other files are copied.
    """
    copy = copy_prompt(prompt)
    case_file = cases if isinstance(cases, Path) and detect_format(read_raw_rows(cases)) == "table" else None
    loaded_cases = load_cases([case_file]) if case_file else read_external_cases(cases)[1].cases
    if not loaded_cases:
        raise InputError(f"{format_source_name(cases)}: contains no cases.")
    copies: dict[Path, bytes] = {}

    def resolve_destination(source: Path | None, name: str, content: bytes) -> Path:
        if source and source.resolve().is_relative_to(root):
            return source.resolve()
        path = result.directory / name
        # The default name may belong to one of the user's files.
        while os.path.lexists(path):
            path = path.with_stem(f"{path.stem}-copy")
        copies[path] = content
        return path

    paths = {
        "cases": resolve_destination(case_file, f"cases{case_file.suffix}", read_bytes(case_file))
        if case_file
        else resolve_destination(None, "cases.jsonl", b""),
        "old": resolve_destination(None, f"prompts/v1{copy.suffix}", copy.content),
        "new": resolve_destination(copy.source_path, f"prompts/v2{copy.suffix}", copy.content),
    }
    if paths["new"] not in copies:
        paths["new"] = paths["new"].with_name(paths["new"].name + copy.selector)
    for path, content in copies.items():
        result.write_file(path, content)
    if not case_file:
        result.notes.append(repr(run_import(cases, ImportSettings(), output_path=paths["cases"])))
    old_path, new_path = format_path(paths["old"]), format_path(paths["new"])
    result.notes.append(f"Edit {new_path}; runs compare it with {old_path}, a copy of it as it is now.")
    return {key: Path(os.path.relpath(path, result.directory)).as_posix() for key, path in paths.items()}, loaded_cases


def _write_support_files(result: InitResult, root: Path | None, config: SuiteFile) -> None:
    """Write the schema, the notebooks, the git settings and the CI workflow. `root` is the repository's root."""
    result.write_file(result.directory / "suite.schema.json", render_suite_schema())
    for notebook in sorted(get_shipped_path("notebooks").glob("*.ipynb")):
        result.write_file(result.directory / "notebooks" / notebook.name, _render_notebook(notebook))
    for name, lines in _GIT_LINES.items():
        result.append_missing_lines(result.directory / name, lines)
    # Runs write to `outputs` in the working directory, which may be an ancestor of the suite's.
    outputs_directory = get_project_root().resolve() / "outputs"
    if (
        root
        and outputs_directory.is_relative_to(root)
        and outputs_directory.parent != result.directory
        and not outputs_directory.exists()
    ):
        result.write_file(outputs_directory / ".gitignore", "*\n")
    source = get_install_source(root or result.directory)
    result.write_file(*render_workflow(root or result.directory, result.directory / "suite.yaml", config, source))
    if not source:
        result.notes.append("For CI, set the repository variable PROMPTREG_SOURCE to where pip can get promptreg.")


def _render_notebook(path: Path) -> str:
    """Return the notebook at `path` with its `suite` parameter set to the adjacent suite.yaml."""
    notebook = json.loads(path.read_text(encoding="utf-8"))
    for cell in notebook["cells"]:
        if "parameters" in cell["metadata"].get("tags", ()):
            source = re.sub(r'(?m)^suite = (None|"[^"]*")', 'suite = "suite.yaml"', "".join(cell["source"]))
            cell["source"] = source.splitlines(keepends=True)
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def _find_git_root(directory: Path) -> Path | None:
    existing = next(path for path in (directory, *directory.parents) if path.is_dir())
    output = run_git(existing, "rev-parse", "--show-toplevel") if shutil.which("git") else None
    return Path(output.decode().strip()).resolve() if output else None

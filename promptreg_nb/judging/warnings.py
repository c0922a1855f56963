"""Stores and looks up the calibration check of a suite's judge, and warns about a judge that is at chance."""

from dataclasses import replace
from pathlib import Path

from promptreg_nb.domain.calibration import JudgeCheck, describe_ranks
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.run import Run
from promptreg_nb.judging.prompt import JudgePrompt
from promptreg_nb.judging.prompt_version import add_faithful_wording, add_negated_wording
from promptreg_nb.storage.judge_checks import JudgeConditions, read_judge_checks, write_judge_checks
from promptreg_nb.storage.sidecars import JUDGE_CHECKS_FILE, get_sidecar_path
from promptreg_nb.suite.locator import read_suite_file
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import join_texts, translate_lazy


def get_judge_conditions(suite: Suite) -> JudgeConditions:
    rubric = suite.rubric
    prompt = JudgePrompt(suite.judge, suite.judge_prompt, rubric) if suite.judge else None
    model = suite.judge.model_name if suite.judge else None
    return JudgeConditions(model, prompt.version if prompt else None, rubric.wording_version if rubric else None)


def get_judge_checks_path(suite: Suite) -> Path:
    return get_sidecar_path(suite.path, JUDGE_CHECKS_FILE, is_bare=suite.is_bare)


def load_judge_check(suite: Suite) -> JudgeCheck | None:
    return read_judge_checks(get_judge_checks_path(suite)).get(get_judge_conditions(suite))


def save_judge_check(suite: Suite, check: JudgeCheck) -> None:
    """Store `check` for the suite's current judge, preserving the checks of other judges."""
    path = get_judge_checks_path(suite)
    write_judge_checks(read_judge_checks(path) | {get_judge_conditions(suite): check}, path)


def list_chance_warnings(suite: Suite) -> list[str]:
    """Return one warning if calibration found the suite's judge to be at chance, otherwise an empty list."""
    return _build_warnings(get_judge_checks_path(suite), get_judge_conditions(suite)) if suite.judge else []


def list_run_chance_warnings(run: Run) -> list[str]:
    """Return `list_chance_warnings` for the judge of `run`, which may have been calibrated after the run."""
    report, path = run.report, run.suite_path
    is_bare = path.is_file() and read_suite_file(path)[1]
    file = path / JUDGE_CHECKS_FILE if path.is_dir() else get_sidecar_path(path, JUDGE_CHECKS_FILE, is_bare=is_bare)
    versions, wording = report.versions.new, report.rubric.wording_version if report.rubric else None
    warnings = _build_warnings(file, JudgeConditions(versions.judge_model, versions.judge_prompt_version, wording))
    # A report that was downloaded from CI has no suite beside it.
    return warnings or _read_version_1_chance_warnings(report)


def _read_version_1_chance_warnings(report: Report) -> list[str]:
    """Return the chance warnings in `report`. Format 1 stores warnings only as text, so they are matched by prefix."""
    prefix = _format_warning_prefix(report.versions.new.judge_model)
    return [warning for warning in report.warnings if warning.startswith(prefix)]


def _format_warning_prefix(model: str | None) -> str:
    return translate_lazy(t"The judge, {model}, is at chance.")


def _build_warnings(path: Path, conditions: JudgeConditions) -> list[str]:
    checks = read_judge_checks(path)
    # A report's version may cover the wording of some checks. A stored check's does not, as it excludes cases.
    for add_wording in (add_negated_wording, add_faithful_wording):
        checks |= {
            replace(stored, judge_prompt_version=add_wording(stored.judge_prompt_version or "")): check
            for stored, check in checks.items()
        }
    check = checks.get(conditions)
    if not check or check.standing != "at chance":
        return []
    advice = translate_lazy("Don't rely on what it decided; try another with promptreg calibrate.")
    # The file has the explanation only as English text, so it is rebuilt from the counts.
    ranks = describe_ranks(*(sum(getattr(row, name) for row in check.spoiled) for name in ("above", "level", "below")))
    explanation = ranks if ranks == check.why else check.why
    return [join_texts([_format_warning_prefix(conditions.judge_model), explanation, advice], "sentences")]

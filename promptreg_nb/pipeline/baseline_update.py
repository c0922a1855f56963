"""Saves a run's new side as the baseline."""

import os
from dataclasses import replace
from pathlib import Path

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.prompt_format import DEFAULT_FORMAT
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.gate.acceptance import get_pending_removals
from promptreg_nb.gate.rule_failures import has_error
from promptreg_nb.pipeline.restore.code import read_rule_files
from promptreg_nb.storage.baseline import (
    BASELINE_FORMAT,
    Baseline,
    BaselineCase,
    ReplyProducer,
    read_baseline,
    write_baseline,
)
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.baseline import compute_request_hash
from promptreg_nb.utils.hashing import compute_version
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import pluralize


def get_baseline_refusal(suite: Suite, report: Report, *, force: bool) -> str | None:
    """Return the reason why `report` must not be saved as the baseline, or None."""
    if error_count := sum(has_error(case.new) for case in report.cases):
        return translate_lazy(
            t"{error_count:,} of new's cases ended in an error. Run again; successful calls are cached."
        )
    if report.new_alone and report.gate.verdict != "pass":
        # A first baseline's replies are valid without rules, since every later run grades them again.
        return None if report.gate.reason_data[0].code == "no_rules" else report.gate.reasons[0]
    # `force` overrides errors on old, since saving again is the fix for a baseline whose model was retired.
    if force:
        return None
    if report.gate.verdict == "fail":
        return translate_lazy("the gate failed. If the change is intended, add --force.")
    if any(removal.error for removal in get_pending_removals(report)):
        return translate_lazy(
            "the suite has changes that could not be tested. Accept them and run again, or add --force."
        )
    # A baseline of recorded or app replies can't generate a reply for a new case, so only saving adds one.
    must_save_new_cases = suite.old and suite.old.kind == "baseline" and not suite.old.can_generate
    if report.summary.error and not must_save_new_cases:
        return translate_lazy(
            t"an error left {pluralize(report.summary.error, 'case')} uncompared. Run again, or add --force."
        )
    has_unconfirmed = any(change.status == "unconfirmed" and change.accepted is None for change in report.regressions)
    if report.gate.verdict == "inconclusive" and (has_unconfirmed or not report.summary.error):
        return translate_lazy("the verdict is inconclusive. If the change is intended, add --force.")
    return None


def save_baseline(suite: Suite, report: Report) -> None:
    """Write new's replies and the working tree's definition. Restored cases and rules are not saved."""
    played_cases = {case.case_id: case for case in suite.all_cases}
    suite, previous = suite.working_tree or suite, read_baseline(suite.baseline_path)
    new, cases_by_id = suite.new, {case.case_id: case for case in suite.all_cases}
    report = replace(report, cases=[result for result in report.cases if result.case_id in cases_by_id])
    producer = ReplyProducer(
        prompt=None if new.prompt is None else new.prompt.split("\n"),
        generator=_make_generator_portable(suite),
        prompt_format=new.prompt_format,
    )
    saved_cases, previous_producers = _carry_over_cases(suite, previous, producer, report)
    for result in report.cases:
        case = cases_by_id[result.case_id]
        # A conversation that was played in a restored environment is not valid for the working tree's.
        request_hash = compute_request_hash(new, replace(case, environment=played_cases[case.case_id].environment))
        saved_cases[case.case_id] = _build_entry(suite, case, request_hash, result.new)
    baseline = Baseline(
        format=BASELINE_FORMAT,
        suite=suite.name,
        saved=report.created,
        label=new.label,
        note=new.note,
        made_by=producer,
        versions=report.versions.new,
        cases_measured=len(report.cases),
        pass_rate=_compute_mean_of_means(
            [[100.0 * (sample.state == "passed") for sample in result.new] for result in report.cases]
        ),
        mean_score=_compute_mean_of_means(
            [[sample.total for sample in result.new if sample.total is not None] for result in report.cases]
        ),
        failures=sorted(
            result.case_id for result in report.cases if any(sample.state != "passed" for sample in result.new)
        ),
        spend=report.sides.new.spend,
        earlier=previous_producers,
        cases=dict(sorted(saved_cases.items())),
        definition=_build_definition(suite, previous, report),
    )
    write_baseline(baseline, suite.baseline_path)


def _build_definition(suite: Suite, previous: Baseline | None, report: Report) -> SuiteDefinition:
    assert suite.definition
    cases = suite.definition.cases
    # With --cases the suite's case files were not read, so the saved cases are unchanged.
    if "cases" in report.options:
        cases = previous.definition.cases if previous and previous.definition else ()
    # Without source locations, inserting a row does not rewrite the rows after it.
    definition = replace(suite.definition, cases=tuple(replace(case, source_location="") for case in cases))
    return replace(definition, files=read_rule_files(suite, definition))


def _build_entry(suite: Suite, case: Case, request_hash: str, samples: list[Sample]) -> BaselineCase:
    entry = BaselineCase(asked=request_hash, samples=samples)
    if not suite.is_bare:
        return entry
    return replace(entry, input=case.input, context=case.context, turns=tuple(turn.user for turn in case.turns))


def _carry_over_cases(
    suite: Suite, previous: Baseline | None, producer: ReplyProducer, report: Report
) -> tuple[dict[str, BaselineCase], dict[str, ReplyProducer]]:
    """Return the entries of the cases that a partial run skipped, and their producers that differ from `producer`.

    A skipped case with no saved reply gets an entry without samples, so that its old side stays the previous version.
    """
    if previous is None:
        return {}, {}
    cases = {case.case_id: case for case in suite.all_cases}
    previous_cases = {case.case_id: case for case in previous.definition.cases} if previous.definition else {}
    entries = {case_id: _build_entry(suite, case, "", []) for case_id, case in (cases | previous_cases).items()}
    entries |= previous.cases
    saved_cases, previous_producers = {}, {}
    skipped_ids = entries.keys() - {result.case_id for result in report.cases}
    # With --cases the suite's case files were not read, so no case is known to have been deleted.
    if "cases" not in report.options:
        skipped_ids &= cases.keys()
    for case_id in sorted(skipped_ids):
        entry = entries[case_id]
        case_producer = previous.earlier.get(entry.made_by or "", previous.made_by)
        key = _compute_producer_key(case_producer)
        if key != _compute_producer_key(producer):
            saved_cases[case_id] = replace(entry, made_by=key)
            previous_producers[key] = case_producer
        elif entry.samples or suite.is_bare:
            saved_cases[case_id] = replace(entry, made_by=None)
    return saved_cases, previous_producers


def _compute_producer_key(producer: ReplyProducer) -> str:
    prompt_format = [] if producer.prompt_format in (None, DEFAULT_FORMAT) else [repr(producer.prompt_format)]
    return compute_version([producer.prompt, producer.generator and producer.generator.identity, *prompt_format])


def _make_generator_portable(suite: Suite) -> ModelSettings | None:
    """Return new's generator with a local model's path relative to the suite, since the baseline is committed."""
    generator = suite.new.generator
    if not generator or generator.model == generator.model_name:
        return generator
    file = Path((generator.model or "").removeprefix("local:"))
    path = Path(os.path.relpath(file, suite.directory)) if file.anchor == suite.directory.anchor else file
    return generator.model_copy(update={"model": f"local:{path.as_posix()}"})


def _compute_mean_of_means(values_by_case: list[list[float]]) -> float | None:
    means = [sum(values) / len(values) for values in values_by_case if values]
    return round(sum(means) / len(means), 2) if means else None

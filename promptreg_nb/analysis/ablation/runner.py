"""Runs ablation: the suite without each section of the prompt, compared with the full prompt."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.analysis.ablation.result import AblationResult
from promptreg_nb.analysis.ablation.schema import AblationReport, AblationTrial, ShorterPrompt
from promptreg_nb.analysis.ablation.sections import Section, remove_sections, split_sections
from promptreg_nb.analysis.ablation.verdict import build_trial, has_significant_loss
from promptreg_nb.analysis.output import get_analysis_directory, write_analysis_reports, write_suggested_prompt
from promptreg_nb.analysis.preparation import prepare_analysis
from promptreg_nb.analysis.variants import compare_variants, format_cost_estimate, require_prompt
from promptreg_nb.domain.run import Run
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import InputError
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.warnings import list_chance_warnings
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.suite.commands import format_command
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy


def run_ablation(source: str | Path | Run, options: Mapping[str, Any]) -> AblationResult:
    """Measure the contribution of the new prompt of `source`, and of each of its sections. Write the reports."""
    with prepare_analysis("ablate", source, options) as prepared:
        report = _build_report(prepared)
    if options.get("old") is not None:
        report = replace(
            report,
            warnings=[*report.warnings, translate_lazy("--old was not used: ablate studies the new side alone.")],
        )
    directory = get_analysis_directory(prepared.options.out, prepared.suite.name, "ablate", prepared.run_id)
    if shorter := report.shorter:
        new = prepared.suite.new
        file_name = write_suggested_prompt(directory, "shorter", shorter.prompt, new.prompt_format, new.path)
        report = replace(report, shorter=replace(shorter, file=file_name))
    result = AblationResult(report, directory, prepared.suite.language)
    write_analysis_reports(directory, "ablate", report, result.build_document())
    return result


def _build_report(prepared: PreparedRun) -> AblationReport:
    suite, new = prepared.suite, prepared.suite.new
    require_prompt("ablate", "new", new)
    if not new.prompt:
        raise InputError(f'ablate needs a prompt to split, but "{new.source}" has none. Name a prompt file with --new.')
    warnings = list_chance_warnings(suite)
    prepared = _disable_pairwise_judging(prepared)
    sections = split_sections(new.prompt, new.prompt_format)
    runner = _TrialRunner(prepared, sections)
    _log_call_estimate(prepared.context, prepared.grader, suite, runner.full_variant, len(sections))
    full_summary = compare_variants(prepared, runner.full_variant, runner.full_variant, confirm=0).summary
    if full_summary.pass_rate.new == 0 and not full_summary.error and not full_summary.mean_score.new:
        raise InputError(
            f'No case passes with the full prompt "{new.source}", so removing a section can cause no measurable loss. '
            f"See why with: {format_command('run', suite.path, options=prepared.options.to_report_options())}"
        )
    no_prompt = runner.run_trial([section.number for section in sections], "no prompt")
    trials = [runner.run_trial([section.number], f"section {section.number} left out") for section in sections]
    shorter = runner.find_shorter_prompt([trial for trial in trials if trial.verdict == "removable"])
    return AblationReport(
        suite=suite.name,
        run_id=prepared.run_id,
        source=new.source,
        prompt_version=new.prompt_version,
        cases=len(suite.cases),
        max_drop=suite.gate.max_drop,
        pass_rate=full_summary.pass_rate.new,
        mean_score=full_summary.mean_score.new,
        no_prompt=no_prompt,
        sections=sections,
        omissions=trials,
        shorter=shorter,
        usage=prepared.context.client.usage,
        warnings=warnings,
        notes=list(prepared.context.client.notes),
    )


def _disable_pairwise_judging(prepared: PreparedRun) -> PreparedRun:
    """Turn off pairwise calls. Ablation reads only pass rates and totals, so a preference would be wasted cost."""
    if not prepared.suite.judge:
        return prepared
    judge = prepared.suite.judge.model_copy(update={"pairwise": False})
    return replace(prepared, suite=replace(prepared.suite, judge=judge), grader=replace(prepared.grader, judge=judge))


def _log_call_estimate(context: RunContext, grader: Grader, suite: Suite, variant: Variant, section_count: int) -> None:
    # The full prompt, one prompt per section, and no prompt, which is a duplicate if there is only one section.
    prompt_count = 1 + section_count + (section_count > 1)
    requests = [
        (
            SampleRequest(variant, case, purpose="estimate"),
            Sample(case.case_id, reply=case.input) if suite.judge else None,
        )
        for case in suite.cases
    ]
    cost = format_cost_estimate(context, grader, requests, prompt_count * suite.repeats)
    context.progress.log_message(
        f"Sections: {section_count:,}. Expect {prompt_count * len(suite.cases) * suite.repeats:,} generator calls"
        f"{' and as many judge calls' if suite.judge else ''}{cost}, less any that are stored, "
        "and more to confirm flipped cases and to check a shorter prompt."
    )


class _TrialRunner:
    """Compares reduced prompts with the full prompt, once for each set of removed sections."""

    def __init__(self, prepared: PreparedRun, sections: list[Section]) -> None:
        self._prepared, self._sections = prepared, sections
        self._trials: dict[frozenset[int], AblationTrial] = {}
        self.full_variant = self._build_variant(())

    def run_trial(self, removed_numbers: Collection[int], description: str) -> AblationTrial:
        """Return the trial without the sections in `removed_numbers`. `description` labels the progress output."""
        key = frozenset(removed_numbers)
        if key not in self._trials:
            prepared, variant = self._prepared, self._build_variant(key)
            prepared.context.progress.log_message(f"Running with {description}.")
            run = compare_variants(prepared, self.full_variant, variant, confirm=0, accept=())
            if run.regressions and not has_significant_loss(run.summary, prepared.suite.gate.max_drop):
                # A section may matter to a few cases, too few to change the suite's metrics significantly.
                run = compare_variants(prepared, self.full_variant, variant, accept=(), fail_on=("regression",))
            saved_characters = len(self.full_variant.prompt or "") - len(variant.prompt or "")
            self._trials[key] = build_trial(run, sorted(key), saved_characters)
        return self._trials[key]

    def find_shorter_prompt(self, removable_trials: list[AblationTrial]) -> ShorterPrompt | None:
        """Remove as many sections of `removable_trials` as possible, the longest first.

        Two redundant sections are each removable, but not together, so every combination has its own trial.
        """
        if not removable_trials:
            return None
        removed = [trial.sections[0] for trial in sorted(removable_trials, key=lambda trial: -trial.characters)]
        if self.run_trial(removed, "every removable section left out").verdict != "removable":
            removed, candidates = removed[:1], removed[1:]
            for number in candidates:
                if self.run_trial([*removed, number], f"section {number} left out as well").verdict == "removable":
                    removed.append(number)
        return ShorterPrompt(prompt=remove_sections(self._sections, removed), check=self._trials[frozenset(removed)])

    def _build_variant(self, removed_numbers: Collection[int]) -> Variant:
        new = self._prepared.suite.new
        prompt = remove_sections(self._sections, removed_numbers, is_chat=new.prompt_format.is_chat)
        return new.with_prompt(prompt, new.prompt_format, new.source)

"""Compares two variants on a list of cases. It changes none of its arguments and writes no report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Comparison, Pair
from promptreg_nb.domain.failing_turns import add_failing_turns
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.gate.decision import run_gate
from promptreg_nb.gate.sampler import ConfirmationRequest
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.pairwise import judge_pairs
from promptreg_nb.pipeline.checking import check_samples
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.initial_samples import (
    find_vetoed_on_both_sides,
    generate_rows,
    group_by_side,
    judge_rows,
    list_reply_pairs,
)
from promptreg_nb.pipeline.requests import SampleRequest, SampleRow
from promptreg_nb.pipeline.retired_model import is_old_model_retired
from promptreg_nb.pipeline.sampling import sample_variants
from promptreg_nb.suite.suite import get_accepted_drops
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`."""

    comparison: Comparison
    # Notes for the report on anything that limited confirmation.
    notes: list[str]


def evaluate(
    context: RunContext,
    grader: Grader,
    cases: Sequence[Case],
    variants: Pair[Variant],
    gate: GateSettings,
    *,
    repeats: int = 1,
    chance_warnings: Sequence[str] = (),
    graded_rows: Sequence[SampleRow] | None = None,
    baseline_path: Path | None = None,
    fail_fast: bool = False,
) -> Evaluation:
    """Sample both variants `repeats` times on each case, confirm what changed, and decide the verdict.

    `chance_warnings` is not empty if calibration found the judge at chance. `graded_rows` are first samples that the
    caller has already generated and graded. `baseline_path` supplies old's replies if its model was retired.
    With `fail_fast`, confirmation stops once the verdict is "fail".
    """
    notes: list[str] = []

    def sample_and_compare(rows: Sequence[SampleRow] | None = None) -> Comparison:
        if rows is None:
            rows = generate_rows(context, grader, cases, variants, repeats=repeats, baseline_path=baseline_path)
            check_samples(grader, ((row.case, row.sample) for row in rows))
            judge_rows(context, grader, rows)
        cases_by_id = {case.case_id: case for case in cases}
        resampler = _Resampler(context, grader, cases_by_id, variants, find_vetoed_on_both_sides(rows))
        comparison = _compare_rows(resampler, rows, gate, chance_warnings, fail_fast=fail_fast)
        notes.extend(resampler.notes)
        return comparison

    comparison = context.client.retry_on_model_change(partial(sample_and_compare, graded_rows), sample_and_compare)
    return Evaluation(add_failing_turns(comparison), list(dict.fromkeys(notes)))


def get_resampleable_sides(variants: Pair[Variant], cases: Sequence[Case]) -> Pair[bool]:
    """Return, for each side, whether the gate may request confirmation samples of it."""
    old, new = variants.old, variants.new
    equivalences = (old.can_share_reply(new, case) for case in cases)
    if old.series != new.series:
        is_drift_check = any(equivalences)
        return Pair(old.can_generate and not is_drift_check, new.can_generate)
    return Pair(False, False) if old is new or all(equivalences) else Pair(old.can_generate, new.can_generate)


class _OldModelUnavailable(Exception):
    """New samples of old would not come from the model that produced its stored replies."""


@dataclass(frozen=True)
class _Resampler:
    """Supplies the confirming samples that the pure gate requests."""

    context: RunContext
    grader: Grader
    cases: dict[str, Case]
    variants: Pair[Variant]
    vetoed_case_ids: set[str]
    notes: list[str] = field(default_factory=list)

    def sample_confirmations(self, confirmations: Sequence[ConfirmationRequest]) -> list[Sample]:
        requests = [
            SampleRequest(
                self.variants[confirmation.side], self.cases[confirmation.case_id], confirmation.sample_index, "confirm"
            )
            for confirmation in confirmations
        ]
        try:
            samples = sample_variants(
                self.context, self.grader, requests, task="Confirming", vetoed_case_ids=self.vetoed_case_ids
            )
        except (EndpointError, InputError) as error:
            if any(map(_is_for_baseline, requests)):
                raise _OldModelUnavailable(f"The baseline's model could not be asked again: {error}") from None
            if is_old_model_retired(error, self.variants) and any(entry.side == "old" for entry in confirmations):
                raise _OldModelUnavailable(
                    f"Old's model is no longer served, so its stored replies were used: {error}"
                ) from None
            self.notes.append(translate_lazy(t"Resampling stopped early: {error}"))
            return [
                Sample(confirmation.case_id, confirmation.sample_index, state="error", error=str(error))
                for confirmation in confirmations
            ]
        for request, sample in zip(requests, samples, strict=True):
            saved_models = request.variant.recorded_models if _is_for_baseline(request) else ()
            if saved_models and sample.model and sample.model not in saved_models:
                raise _OldModelUnavailable("The baseline's model no longer answers under its name.")
        return samples


def _is_for_baseline(request: SampleRequest) -> bool:
    return request.variant.kind == "baseline" and bool(request.variant.recorded_samples)


def _compare_rows(
    resampler: _Resampler,
    rows: Sequence[SampleRow],
    gate: GateSettings,
    chance_warnings: Sequence[str],
    *,
    fail_fast: bool,
) -> Comparison:
    context, grader, variants = resampler.context, resampler.grader, resampler.variants
    cases, samples = list(resampler.cases.values()), group_by_side(rows)
    preferences = None
    if grader.is_pairwise:
        pairs = list_reply_pairs(cases, variants, samples)
        preferences = judge_pairs(context.client, grader, pairs, use_batch=context.use_batch)

    def decide_verdict(can_resample: Pair[bool]) -> Comparison:
        return run_gate(
            cases,
            Pair(samples.old, samples.new),
            gate,
            old_version=variants.old.prompt_version,
            sample_fn=resampler.sample_confirmations,
            can_sample=can_resample,
            preferences=preferences,
            scale=grader.rubric.scale if grader.rubric else (1, 5),
            accepted_drops=get_accepted_drops(gate, variants),
            generator=variants.new.generator,
            chance_warnings=chance_warnings,
            fail_fast=fail_fast,
        )

    can_resample = get_resampleable_sides(variants, cases)
    try:
        return decide_verdict(can_resample)
    except _OldModelUnavailable as error:
        resampler.notes.append(translate_lazy(t"{error} Regressions were confirmed by resampling new alone."))
        return decide_verdict(Pair(False, can_resample.new))

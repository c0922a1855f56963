"""Runs the gate's tests in order, so that they share confirmation samples and stop once the verdict is decided."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.gate.category_drops import find_category_drops
from promptreg_nb.gate.confirmation import RegressionCandidate, confirm_candidates
from promptreg_nb.gate.critical_cases import CriticalFindings, examine_critical_cases
from promptreg_nb.gate.fixes import confirm_fixes
from promptreg_nb.gate.sampler import ConfirmationSampler
from promptreg_nb.gate.suite_drops import SuiteDrop, WaivedRules, confirm_drops, find_drops
from promptreg_nb.gate.veto_attribution import BackgroundVeto, find_background_vetoes


@dataclass(frozen=True)
class ResamplingResults:
    critical: CriticalFindings
    # Those of categories first, then the suite's.
    drops: list[SuiteDrop]
    background_vetoes: list[BackgroundVeto]


def run_tests(
    results: Sequence[CaseResult],
    candidates: Sequence[RegressionCandidate],
    fixes: Sequence[RegressionCandidate],
    *,
    waived: WaivedRules,
    accepted_categories: Collection[str | None],
    settings: GateSettings,
    sampler: ConfirmationSampler,
    fail_fast: bool = False,
) -> ResamplingResults:
    """Test critical cases, drops, `candidates`, `fixes` and vetoes. Sets the status of `candidates` and `fixes`."""
    fail_on = set(settings.fail_on) - ({"drop"} if None in accepted_categories else set())
    resampled = fail_on if sampler.max_samples else set()
    measured = [result for result in results if result.outcome != "error"]
    critical = examine_critical_cases(results, sampler, can_resample="critical" in resampled)
    suite_drops = find_drops(measured, waived, settings.max_drop, can_confirm=sampler.max_samples > 0)
    drops = find_category_drops(
        measured,
        waived,
        settings.max_drop,
        sampler,
        can_resample="drop" in resampled and not any(drop.status == "confirmed" for drop in suite_drops),
        accepted_categories=accepted_categories,
    )
    drops += suite_drops
    if not sampler.max_samples:
        return ResamplingResults(critical, drops, [])
    has_failed = ("critical" in fail_on and bool(critical.failed)) or (
        "drop" in fail_on
        and any(drop.status == "confirmed" and drop.category not in accepted_categories for drop in drops)
    )

    def is_failing(tested: Sequence[RegressionCandidate]) -> bool:
        return has_failed or any(
            candidate.status == "confirmed"
            and ("regression" in fail_on or ("veto" in fail_on and candidate.delta.is_veto))
            for candidate in tested
        )

    confirm_candidates(
        candidates,
        sampler,
        settings.max_case_drop,
        lambda batch: "regression" not in fail_on or is_failing(batch),
        fail_fast=fail_fast and ("regression" in fail_on or has_failed),
    )
    if fail_fast and is_failing(candidates):
        return ResamplingResults(critical, drops, [])
    if "drop" in fail_on and not is_failing(candidates):
        confirm_drops(suite_drops, measured, waived, settings.max_drop, sampler)
    confirmed = [candidate for candidate in candidates if candidate.status == "confirmed"]
    if confirmed and "regression" in fail_on:
        confirm_fixes(fixes, sampler, settings.max_case_drop)
    # Last, since the samples of every other test may hit a veto.
    confirmed_rules = {candidate.delta.rule for candidate in confirmed}
    is_attributed = "veto" in fail_on and "any_veto" not in fail_on
    background = find_background_vetoes(results, waived, sampler, confirmed_rules) if is_attributed else []
    return ResamplingResults(critical, drops, background)

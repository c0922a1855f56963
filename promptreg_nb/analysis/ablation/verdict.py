"""Decides from a comparison with the full prompt whether the removed sections are needed. Calls no model."""

from statistics import fmean

from promptreg_nb.analysis.ablation.schema import AblationTrial, AblationVerdict
from promptreg_nb.domain.comparison import Difference, Metrics
from promptreg_nb.domain.report import Report
from promptreg_nb.gate.metrics import compute_metrics
from promptreg_nb.gate.rule_failures import get_violated_vetoes
from promptreg_nb.utils.i18n import translate_lazy

_MAX_SUGGESTED_CASE_COUNT = 20_000


def build_trial(run: Report, removed_numbers: list[int], saved_characters: int) -> AblationTrial:
    """Summarize `run`, whose old side is the full prompt and whose new side lacks the sections `removed_numbers`."""
    verdict, explanation = _decide_verdict(run)
    return AblationTrial(
        sections=removed_numbers,
        verdict=verdict,
        why=explanation,
        tokens=_compute_saved_tokens(run),
        characters=saved_characters,
        pass_rate=run.summary.pass_rate.new,
        pass_rate_change=run.summary.pass_rate_change,
        score_change=run.summary.score_change,
        worse_cases=list(dict.fromkeys(change.case_id for change in run.regressions if change.status != "flaky")),
        cases_needed=_estimate_required_case_count(run) if verdict == "too small to tell" else None,
    )


def has_significant_loss(metrics: Metrics, max_drop: float) -> bool:
    """Return whether an interval is entirely negative and extends below `-max_drop`."""
    return any(difference.high < 0 and difference.low < -max_drop for difference in _list_differences(metrics))


def has_significant_gain(metrics: Metrics | AblationTrial) -> bool:
    return any(difference.low > 0 for difference in _list_differences(metrics))


def _is_non_inferior(metrics: Metrics, max_drop: float) -> bool:
    return all(difference.low >= -max_drop for difference in _list_differences(metrics))


def _list_differences(metrics: Metrics | AblationTrial) -> list[Difference]:
    return [difference for difference in (metrics.pass_rate_change, metrics.score_change) if difference]


def _decide_verdict(run: Report) -> tuple[AblationVerdict, str]:
    summary, max_drop = run.summary, run.gate_settings.max_drop
    if has_significant_loss(summary, max_drop):
        return "needed", translate_lazy("the suite does significantly worse without it")
    if confirmed := {change.case_id for change in run.regressions if change.status == "confirmed"}:
        return "needed", translate_lazy(
            t"without it, resampling confirms a regression in {len(confirmed):,} of the cases"
        )
    if error := next((case.error for case in run.cases if case.error), None):
        return "not measured", translate_lazy(t"{summary.error:,} of the cases had an error, such as {error.message}")
    for case in run.cases:
        old_vetoes = get_violated_vetoes(case.old + case.confirm_old)
        if added := get_violated_vetoes(case.new + case.confirm_new).keys() - old_vetoes.keys():
            return "too small to tell", translate_lazy(
                t"without it, {case.case_id} hit the veto {min(added)}, too seldom to confirm"
            )
    if not _is_non_inferior(summary, max_drop):
        max_loss = -min(difference.low for difference in _list_differences(summary))
        return "too small to tell", translate_lazy(t"a loss of {max_loss:.1f} points is possible")
    if any(change.status == "unconfirmed" for change in run.regressions):
        return "too small to tell", translate_lazy(
            "some cases did worse, with too few samples to confirm or dismiss that"
        )
    if has_significant_gain(summary):
        return "removable", translate_lazy("the suite does better without it")
    return "removable", translate_lazy(t"any loss is within {max_drop:g} points")


def _compute_saved_tokens(run: Report) -> int | None:
    token_counts = [(case.old[0].input_tokens, case.new[0].input_tokens) for case in run.cases]
    savings = [old - new for old, new in token_counts if old is not None and new is not None]
    return round(fmean(savings)) if savings else None


def _estimate_required_case_count(run: Report) -> int | None:
    """Replicate the results of `run` until their interval rules out a loss. Return None if no size would."""
    max_drop = run.gate_settings.max_drop
    if _is_non_inferior(run.summary, max_drop):
        return None
    multiplier = 2
    while multiplier * len(run.cases) <= _MAX_SUGGESTED_CASE_COUNT:
        if _is_non_inferior(compute_metrics(run.cases * multiplier), max_drop):
            return multiplier * len(run.cases)
        multiplier += max(1, multiplier // 3)
    return None

"""Derives the verdict and its reasons from the gate's findings."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeGuard

from promptreg_nb.domain.comparison import CaseResult, Change, ConfirmationStatus, GateResult, Summary, Verdict
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.gate.critical_cases import CriticalFindings
from promptreg_nb.gate.reason_text import build_gate_result
from promptreg_nb.gate.rule_failures import get_failed_rules, has_error
from promptreg_nb.gate.sign_tests import CaseBalance
from promptreg_nb.gate.suite_drops import SuiteDrop
from promptreg_nb.gate.trade import explain_trade
from promptreg_nb.gate.veto_attribution import BackgroundVeto


@dataclass(kw_only=True)
class GateFindings:
    results: Sequence[CaseResult]
    summary: Summary
    # `regressions` and `new_vetoes` exclude accepted regressions.
    regressions: list[Change]
    fixes: list[Change]
    # The hits that are attributed to the change.
    new_vetoes: list[Change]
    # Every hit that old's first samples lack. Empty unless `fail_on` has `any_veto`.
    new_only_vetoes: list[Change]
    background_vetoes: list[BackgroundVeto]
    critical: CriticalFindings
    accepted: list[Change]
    # Regressions whose `gate.accept` entry is for another old version.
    expired: list[Change]
    shared_vetoes: list[str]
    drops: list[SuiteDrop]
    # The pairwise judge's counts, if old leads by more than `max_drop`.
    preference: CaseBalance | None
    # The categories of the `gate.accept_drops` entries that apply. None covers every drop, and `preference`.
    accepted_categories: Collection[str | None]
    # The counts of worse and better cases if new can't be resampled; otherwise None.
    balance: CaseBalance | None
    # Reasons why some cases measured nothing, although they have no error.
    unmeasured: list[Reason]


def decide_verdict(findings: GateFindings, settings: GateSettings) -> GateResult:
    """Return "fail" for a finding that `settings.fail_on` covers, else "inconclusive" for an open one, else "pass"."""
    suite_drops = [drop for drop in findings.drops if drop.category is None]
    accepted_drops = [drop for drop in findings.drops if drop.category in set(findings.accepted_categories) - {None}]
    category_drops = [drop for drop in findings.drops if drop not in suite_drops and drop not in accepted_drops]
    failures = {
        "veto": _explain_vetoes("new_vetoes", findings.new_vetoes),
        "any_veto": _explain_vetoes("new_only_vetoes", findings.new_only_vetoes),
        "critical": _explain_critical_failures(findings),
        "category_drop": _explain_drops(category_drops, "confirmed"),
        "regression": _explain_confirmed_regressions(findings),
        "drop": _explain_drops(suite_drops, "confirmed"),
        "preference": [_explain_preference(findings.preference)] if _is_significant(findings.preference) else [],
    }
    # An unconfirmed finding counts only if its confirmed form would.
    unconfirmed = {
        "critical": _explain_cases("unsampled_critical_cases", findings.critical.unsampled),
        "category_drop": _explain_drops(category_drops, "unconfirmed"),
        "regression": _explain_unconfirmed_regressions(findings),
        "drop": _explain_drops(suite_drops, "unconfirmed"),
    }
    waivers = {kind: waiver for kind in failures if (waiver := _find_waiver(kind, findings, settings))}
    failed_on = [kind for kind in failures if failures[kind] and kind not in waivers]
    if "regression" in failed_on:
        # A drop is then not resampled, and "it could be noise" would read as doubt about the regression.
        unconfirmed |= {"drop": [], "category_drop": []}
    failing = [reason for kind in failed_on for reason in failures[kind]]
    inconclusive = [
        *findings.unmeasured,
        *_explain_errors(findings),
        *(reason for kind in unconfirmed if kind not in waivers for reason in unconfirmed[kind]),
        *_explain_no_passing_case(findings),
    ]
    waived = [
        reason.with_addendum(waiver)
        for kind, waiver in waivers.items()
        for reason in failures[kind] + unconfirmed.get(kind, [])
    ]
    waived += [reason.with_addendum(Reason("drop_accepted")) for reason in _explain_drops(accepted_drops, "confirmed")]
    reasons = failing + inconclusive or [_explain_pass(findings, bool(waived))]
    reasons += [Reason("background_veto", asdict(veto)) for veto in findings.background_vetoes]
    reasons += waived + _list_notes(findings)
    if findings.shared_vetoes:
        reasons[0] = reasons[0].with_addendum(Reason("shared_vetoes", {"rules": findings.shared_vetoes}))
    verdict: Verdict = "fail" if failing else "inconclusive" if inconclusive else "pass"
    failed_ids = {result.case_id for result in findings.critical.failed}
    cleared_ids = [
        result.case_id
        for result in findings.results
        if result.critical and result.case_id not in failed_ids and get_failed_rules(result.new + result.confirm_new)
    ]
    gate = build_gate_result(verdict, reasons, failed_on, findings.shared_vetoes)
    return replace(gate, cleared_critical_ids=sorted(cleared_ids))


def _find_waiver(kind: str, findings: GateFindings, settings: GateSettings) -> Reason | None:
    """Return why a finding of this `kind` does not affect the verdict, or None if it does."""
    setting = "drop" if kind in ("preference", "category_drop") else kind
    if setting not in settings.fail_on:
        return Reason("not_in_fail_on", {"setting": setting})
    return Reason("drop_accepted") if setting == "drop" and None in findings.accepted_categories else None


def _is_significant(balance: CaseBalance | None) -> TypeGuard[CaseBalance]:
    return balance is not None and balance.is_significant


def _get_counts(balance: CaseBalance) -> dict[str, int]:
    return {"worse_count": balance.worse_count, "better_count": balance.better_count}


def _filter_by_status(changes: Sequence[Change], status: ConfirmationStatus) -> list[Change]:
    return [change for change in changes if change.status == status]


def _explain_changes(code: str, changes: Sequence[Change], **parameters: object) -> Reason:
    # Sorted, so that the parameters do not depend on the order of input rows.
    keys = sorted((change.case_id, change.rule) for change in changes)
    return Reason(code, parameters | {"changes": [{"case_id": case_id, "rule": rule} for case_id, rule in keys]})


def _explain_preference(balance: CaseBalance) -> Reason:
    return Reason("preference_for_old", _get_counts(balance) | {"is_significant": balance.is_significant})


def _explain_vetoes(code: str, changes: Sequence[Change]) -> list[Reason]:
    case_count = len({change.case_id for change in changes})
    return [_explain_changes(code, changes, case_count=case_count)] if case_count else []


def _explain_cases(code: str, results: Sequence[CaseResult]) -> list[Reason]:
    return [Reason(code, {"case_ids": sorted(result.case_id for result in results)})] if results else []


def _explain_critical_failures(findings: GateFindings) -> list[Reason]:
    failures = sorted(findings.critical.failed, key=lambda result: result.case_id)
    if not failures:
        return []
    cases = [
        {
            "case_id": result.case_id,
            "new_rules": sorted(get_failed_rules(result.new)),
            "resampled_rules": sorted(get_failed_rules(result.confirm_new)),
            "old_rules": sorted(get_failed_rules(result.old)),
            "has_old_error": has_error(result.old),
        }
        for result in failures
    ]
    reason = Reason("critical_failures", {"cases": cases})
    if {result.case_id for result in failures} & {change.case_id for change in findings.accepted}:
        reason = reason.with_addendum(Reason("critical_not_acceptable"))
    return [reason]


def _explain_confirmed_regressions(findings: GateFindings) -> list[Reason]:
    if _is_significant(findings.balance):
        reason = _explain_changes("significant_balance", findings.regressions, **_get_counts(findings.balance))
        return [*explain_trade(findings.results, findings.summary, findings.regressions, findings.fixes), reason]
    confirmed, fixes = (_filter_by_status(changes, "confirmed") for changes in (findings.regressions, findings.fixes))
    if not confirmed:
        return []
    return [
        *explain_trade(findings.results, findings.summary, confirmed, fixes),
        _explain_changes("confirmed_regressions", confirmed),
    ]


def _explain_unconfirmed_regressions(findings: GateFindings) -> list[Reason]:
    unconfirmed = _filter_by_status(findings.regressions, "unconfirmed")
    if not unconfirmed or _is_significant(findings.balance):
        return []
    reason = _explain_changes("unconfirmed_regressions", unconfirmed)
    if findings.balance:
        reason = reason.with_addendum(Reason("insignificant_balance", _get_counts(findings.balance)))
    return [reason]


def _explain_drops(drops: Sequence[SuiteDrop], status: ConfirmationStatus) -> list[Reason]:
    """Return a reason for each of the suite's drops, and one for the first category that names the other categories."""
    selected = [drop for drop in drops if drop.status == status]
    category_drops = [drop for drop in selected if drop.category is not None]
    reasons = [Reason("suite_drop", asdict(drop)) for drop in category_drops[:1]]
    if other_categories := list(dict.fromkeys(drop.category for drop in category_drops))[1:]:
        reasons[0] = reasons[0].with_addendum(Reason("other_category_drops", {"categories": other_categories}))
    return reasons + [Reason("suite_drop", asdict(drop)) for drop in selected if drop.category is None]


def _explain_errors(findings: GateFindings) -> list[Reason]:
    errors = [(result.case_id, error) for result in findings.results if (error := result.error)]
    if not errors:
        return []
    [((side, message), _)] = Counter(sorted((error.side, error.message) for _, error in errors)).most_common(1)
    case_ids = sorted(case_id for case_id, _ in errors)
    parameters = {"case_count": len(findings.results), "case_ids": case_ids, "side": side, "error": message}
    return [Reason("case_errors", parameters)]


def _explain_no_passing_case(findings: GateFindings) -> list[Reason]:
    results, summary = findings.results, findings.summary
    # If every case has an error, `_explain_errors` gives the reason.
    if summary.pass_rate.new or (results and summary.error == len(results)):
        return []
    # A case whose only failures are accepted regressions counts as passing here, so that `accept --all` is enough.
    accepted = {(change.case_id, change.rule) for change in findings.accepted}
    for result in results:
        if (rules := get_failed_rules(result.new)) and all((result.case_id, rule) in accepted for rule in rules):
            return []
    rule_counts = Counter(sorted(rule for result in results for rule in get_failed_rules(result.new)))
    addenda = tuple(
        Reason("most_failed_rule", {"rule": rule, "case_count": count}) for rule, count in rule_counts.most_common(1)
    )
    return [Reason("no_passing_case", addenda=addenda)]


def _explain_pass(findings: GateFindings, has_waived_findings: bool) -> Reason:
    rate, score = findings.summary.pass_rate, findings.summary.mean_score
    parameters = {
        "case_count": findings.summary.cases,
        "has_waived_findings": has_waived_findings or bool(findings.accepted),
        "measures": [
            {"measure": measure, "old": old, "new": new}
            for measure, old, new in (("pass rate", rate.old, rate.new), ("mean total", score.old, score.new))
            if old is not None and new is not None
        ],
    }
    return Reason("pass", parameters)


def _list_notes(findings: GateFindings) -> list[Reason]:
    """Return the reasons that do not affect the verdict."""
    notes = _explain_cases("cleared_critical_cases", findings.critical.cleared) + _explain_drops(
        findings.drops, "flaky"
    )
    if findings.preference and not findings.preference.is_significant:
        notes.append(_explain_preference(findings.preference))
    vetoes = {*findings.new_vetoes, *findings.new_only_vetoes}
    changes_by_code = {
        "flaky_regressions": [
            change for change in _filter_by_status(findings.regressions, "flaky") if change not in vetoes
        ],
        "accepted_regressions": findings.accepted,
        "expired_acceptances": findings.expired,
    }
    return notes + [_explain_changes(code, changes) for code, changes in changes_by_code.items() if changes]

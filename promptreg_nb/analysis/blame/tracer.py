"""Runs the search for culprits on real samples, and collects the evidence for each culprit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from promptreg_nb.analysis.blame.edits import VariantDiff
from promptreg_nb.analysis.blame.posterior import Cause, EditSet, is_triggered
from promptreg_nb.analysis.blame.schema import Culprit, Effect, Example, PassCount, UnexplainedChange
from promptreg_nb.analysis.blame.search import CulpritSearch, Probe, SearchTarget
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import CaseResult, Change
from promptreg_nb.domain.failing_turns import find_usual_failing_turn
from promptreg_nb.domain.sample import TOTAL_RULE, Sample
from promptreg_nb.gate.rule_failures import GateRuleKind, count_failures, get_failed_rules
from promptreg_nb.gate.totals import list_comparable_totals
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.sampling import sample_variants


@dataclass(frozen=True, slots=True)
class _Trial:
    applied: EditSet
    is_met: bool
    sample: Sample


@dataclass
class TracedChange:
    """A regression or a fix, with the trials recorded for it."""

    case: Case
    result: CaseResult
    rule: str
    kind: GateRuleKind
    is_fix: bool
    needs_judge: bool
    # The items of `rule` that changed, if both sides fail some. Empty means the entire rule.
    items: tuple[str, ...] = ()
    trials: list[_Trial] = field(default_factory=list)
    error: str | None = None

    @property
    def target(self) -> SearchTarget:
        return SearchTarget(self.case.case_id, self.rule)

    def is_rule_met(self, sample: Sample) -> bool | None:
        """Return whether `sample` meets the rule, or None if undecided. A total must be nearer the better side's."""
        if self.kind == "total":
            midpoint = sum(fmean(list_comparable_totals(side)) for side in (self.result.old, self.result.new)) / 2
            return next((total > midpoint for total in list_comparable_totals([sample])), None)
        failure_count, decided_count = count_failures([sample], self.rule, self.kind, self.items)
        return not failure_count if decided_count else None


def build_traced_changes(
    grader: Grader,
    suite_cases: Sequence[Case],
    results: Sequence[CaseResult],
    changes: Iterable[Change],
    *,
    is_fix: bool,
) -> list[TracedChange]:
    """Return a TracedChange for each of `changes`, in order, but code rules first because they are cheapest."""
    cases = {case.case_id: case for case in suite_cases}
    results_by_id = {result.case_id: result for result in results}
    traced_changes = []
    for change in changes:
        case, result = cases[change.case_id], results_by_id[change.case_id]
        kinds = get_failed_rules([*result.old, *result.new, *result.confirm_new])
        kinds[TOTAL_RULE] = "total"
        is_code_rule = any(
            rule.id == change.rule and rule.decided_by == "code" for rule in grader.rules.list_rules(case)
        )
        traced_changes.append(
            TracedChange(case, result, change.rule, kinds[change.rule], is_fix, not is_code_rule, tuple(change.items))
        )
    return sorted(traced_changes, key=lambda change: change.needs_judge)


class Tracer:
    """One search over `candidate_edits`. All other edits stay applied."""

    def __init__(
        self,
        context: RunContext,
        grader: Grader,
        diff: VariantDiff,
        changes: Sequence[TracedChange],
        candidate_edits: EditSet,
    ) -> None:
        self._context, self._grader, self._diff, self._candidate_edits = context, grader, diff, candidate_edits
        self._changes = {change.target: change for change in changes}
        self._search = CulpritSearch(candidate_edits, list(self._changes))
        # A reply is evidence for every rule of its case that is graded the same way.
        self._changes_by_series: dict[tuple[str, bool], list[TracedChange]] = defaultdict(list)
        for change in changes:
            self._changes_by_series[change.case.case_id, change.needs_judge].append(change)
        self._sample_counts: Counter[tuple[str, bool, EditSet]] = Counter()

    @property
    def sample_count(self) -> int:
        return self._sample_counts.total()

    def record_sample(self, change: TracedChange, applied: EditSet, sample: Sample) -> None:
        change.error = sample.error or change.error
        if (is_met := change.is_rule_met(sample)) is not None:
            change.trials.append(_Trial(applied, is_met, sample))
            self._search.record_trial(change.target, applied, is_met == change.is_fix)

    def run_search(self, task: str) -> None:
        """Sample rounds of probes until the search is finished. `task` labels the progress output."""
        round_number = 0
        while probes := self._search.get_next_probes():
            round_number += 1
            samples = [
                sample
                for use_judge in (False, True)
                for sample in self._sample_probes(
                    [probe for probe in probes if self._changes[probe.target].needs_judge == use_judge],
                    use_judge,
                    f"{task}, round {round_number}",
                )
            ]
            # The budget is exhausted, or the endpoint is unavailable.
            if len(samples) > 4 and all(sample.error for sample in samples):
                for change in self._changes.values():
                    change.error = change.error or samples[-1].error
                return

    def _sample_probes(self, probes: Sequence[Probe], use_judge: bool, task: str) -> list[Sample]:
        fixed_edits = self._diff.numbers - self._candidate_edits
        variants = {
            applied: self._diff.build_variant(applied | fixed_edits) for applied in {probe.applied for probe in probes}
        }
        # Group the calls by prompt, for servers that cache prefixes.
        probes = sorted(probes, key=lambda probe: sorted(probe.applied))
        requests = []
        for probe in probes:
            case = self._changes[probe.target].case
            series = (case.case_id, use_judge, probe.applied)
            requests.append(SampleRequest(variants[probe.applied], case, self._sample_counts[series], "blame"))
            self._sample_counts[series] += 1
        vetoed_case_ids = {
            change.case.case_id for change in self._changes.values() if change.result.outcome == "both_vetoed"
        }
        samples = (
            sample_variants(
                self._context, self._grader, requests, use_judge=use_judge, vetoed_case_ids=vetoed_case_ids, task=task
            )
            if requests
            else []
        )
        for probe, sample in zip(probes, samples, strict=True):
            for change in self._changes_by_series[sample.case_id, use_judge]:
                self.record_sample(change, probe.applied, sample)
        return samples

    def collect_results(self) -> tuple[list[Culprit], list[UnexplainedChange]]:
        """Return the culprits, by descending case count, and the changes that have no culprit."""
        explained: dict[EditSet, list[tuple[TracedChange, Cause]]] = defaultdict(list)
        unexplained = []
        for target, finding in self._search.get_findings().items():
            change = self._changes[target]
            for culprit in sorted(finding.cause, key=sorted):
                explained[culprit].append((change, finding.cause))
            if not finding.cause:
                old = _count_passes(trial for trial in change.trials if not trial.applied)
                new = _count_passes(trial for trial in change.trials if trial.applied == self._candidate_edits)
                error = change.error if finding.conclusion == "undecided" else None
                unexplained.append(UnexplainedChange(target.case_id, target.rule, finding.conclusion, old, new, error))
        culprits = [self._build_culprit(culprit, explained_changes) for culprit, explained_changes in explained.items()]
        return sorted(culprits, key=lambda culprit: (-len(culprit.cases), culprit.edits)), unexplained

    def _build_culprit(self, culprit: EditSet, explained_changes: list[tuple[TracedChange, Cause]]) -> Culprit:
        edits = [edit for edit in self._diff.edits if edit.number in culprit]
        effects, examples = [], []
        for change, cause in explained_changes:
            trials_with = [trial for trial in change.trials if culprit <= trial.applied]
            trials_without = [trial for trial in change.trials if not is_triggered(cause, trial.applied)]
            worse_trials = trials_without if change.is_fix else trials_with
            turn = find_usual_failing_turn((trial.sample for trial in worse_trials if not trial.is_met), change.rule)
            pass_counts = _count_passes(trials_with), _count_passes(trials_without)
            effects.append(Effect(change.case.case_id, change.rule, *pass_counts, turn))
            examples += _find_closest_example(change, trials_with, trials_without)
        return Culprit(
            edits=sorted(culprit),
            removed="\n".join(edit.removed for edit in edits if edit.removed),
            added="\n".join(edit.added for edit in edits if edit.added),
            cases=list(dict.fromkeys(effect.case_id for effect in effects)),
            effects=effects,
            example=min(examples, key=lambda example: example[0])[1] if examples else None,
        )


def _count_passes(trials: Iterable[_Trial]) -> PassCount:
    outcomes = [trial.is_met for trial in trials]
    return PassCount(sum(outcomes), len(outcomes))


def _find_closest_example(
    change: TracedChange, trials_with: list[_Trial], trials_without: list[_Trial]
) -> list[tuple[int, Example]]:
    """Return at most one example, with the number of edits in which its two prompts differ."""
    pairs = [
        (len(observed.applied ^ absent.applied), observed.sample, absent.sample)
        for observed in trials_with
        if observed.is_met == change.is_fix
        for absent in trials_without
        if absent.is_met != change.is_fix
    ]
    if not pairs:
        return []
    distance, *samples = min(pairs, key=lambda pair: pair[0])
    return [(distance, Example(change.case.case_id, change.rule, change.case.input, *samples))]

"""Combines repeated judgements of one reply. A violation that can fail the gate alone needs two votes of three."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import SCORE_RULE, CheckResult, Sample, VetoFinding
from promptreg_nb.domain.settings import Rubric
from promptreg_nb.judging.response_parser import Judgement
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import format_decimal, intern_text

MAX_VOTES = 3
_MAJORITY = 2


@dataclass(slots=True)
class JudgeVotes:
    """The judgements of one reply so far."""

    case: Case
    sample: Sample
    rubric: Rubric | None
    # Annotators' rulings on this exact reply, by veto id. They replace the judge's.
    rulings: dict[str, bool]
    votes: list[Judgement] = field(default_factory=list)
    error: str | None = None

    @property
    def needs_vote(self) -> bool:
        if self.error or len(self.votes) >= MAX_VOTES:
            return False
        return not self.votes or not all(map(self._has_majority, self._get_violated_rule_ids(self.votes[0])))

    def apply_to_sample(self) -> None:
        """Add the judged vetoes to the sample and, if it has no veto, the judged checks and scores."""
        sample = self.sample
        if self.error:
            sample.error = translate_lazy(t"no valid judgement: {self.error}")
            return
        if self.rulings:
            sample.unruled = self._grade_without_rulings()
        first_vote = self.votes[0]
        sample.judge_model = intern_text(first_vote.model)
        for rule_id in [*first_vote.violated, *first_vote.cleared]:
            is_violated, finding = self._decide_veto(rule_id)
            (sample.vetoes if is_violated else sample.cleared).append(finding)
        if not sample.vetoes:
            self.apply_grades()

    def apply_grades(self) -> None:
        """Add the judged checks and the scores to the sample."""
        sample, first_vote = self.sample, self.votes[0]
        overturned = {rule_id for rule_id in self._get_violated_rule_ids(first_vote) if not self._has_majority(rule_id)}
        for rule_id in first_vote.checks:
            results = (vote.checks[rule_id] for vote in self.votes)
            sample.checks.append(next(result for result in results if result.met or rule_id not in overturned))
        if self.rubric:
            # The median of three totals is on the same side of pass_score as the majority.
            vote = sorted(self.votes, key=self._compute_total)[1] if SCORE_RULE in overturned else first_vote
            total = self._compute_total(vote)
            sample.total, sample.vetoed_total = (None, total) if sample.vetoes else (total, None)
            sample.scores = dict(vote.scores)
            sample.checks.append(_build_score_result(total, self.rubric.pass_score))

    def _grade_without_rulings(self) -> Sample:
        # A ruled veto gets no further votes, so the first vote is repeated instead.
        votes = (self.votes + self.votes[:1] * MAX_VOTES)[:MAX_VOTES]
        unruled = replace(self, sample=deepcopy(self.sample), rulings={}, votes=votes)
        unruled.apply_to_sample()
        unruled.sample.update_state()
        return unruled.sample

    def _compute_total(self, vote: Judgement) -> float:
        assert self.rubric
        return self.rubric.compute_total({dimension_id: score.score for dimension_id, score in vote.scores.items()})

    def _get_violated_rule_ids(self, vote: Judgement) -> set[str]:
        """Return the rules that `vote` finds violated and that could fail the gate alone."""
        rule_ids = vote.violated.keys() - self.rulings.keys()
        if self.case.critical and not self.sample.vetoes:
            rule_ids |= {rule_id for rule_id, result in vote.checks.items() if not result.met}
            if self.rubric and self._compute_total(vote) < self.rubric.pass_score:
                rule_ids.add(SCORE_RULE)
        return rule_ids

    def _has_majority(self, rule_id: str) -> bool:
        return sum(rule_id in self._get_violated_rule_ids(vote) for vote in self.votes) >= _MAJORITY

    def _decide_veto(self, rule_id: str) -> tuple[bool, VetoFinding]:
        if rule_id in self.rulings:
            finding = (self.votes[0].violated | self.votes[0].cleared)[rule_id]
            is_violated = self.rulings[rule_id]
            ruling = translate_lazy(
                "A person ruled that it holds." if is_violated else "A person ruled that it does not hold."
            )
            reason = translate_lazy(t"{ruling} The judge said: {finding.reason}")
            return is_violated, replace(finding, by="person", reason=reason, evidence_found=True)
        if self._has_majority(rule_id):
            findings = [vote.violated[rule_id] for vote in self.votes if rule_id in vote.violated]
            return True, max(findings, key=lambda finding: finding.evidence_found)
        return False, next(vote.cleared[rule_id] for vote in self.votes if rule_id in vote.cleared)


# The cache lets the samples that have equal totals share one result.
@lru_cache(maxsize=1024)
def _build_score_result(total: float, pass_score: float) -> CheckResult:
    evidence = translate_lazy(t"total {format_decimal(total)}, and pass_score is {pass_score:g}")
    return CheckResult(SCORE_RULE, total >= pass_score, evidence, "judge")

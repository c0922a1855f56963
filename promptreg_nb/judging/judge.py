"""Sends replies to the judge, and repeats the request until each vote is decided."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, islice

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import Sample
from promptreg_nb.judging.faithfulness import flag_missing_contexts
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.response_parser import Judgement
from promptreg_nb.judging.voting import MAX_VOTES, JudgeVotes
from promptreg_nb.llm.client import LlmClient
from promptreg_nb.llm.types import ModelRequest

type CaseSample = tuple[Case, Sample]


def build_judge_requests(
    grader: Grader,
    replies: Sequence[CaseSample],
    *,
    purposes: Sequence[str] | None = None,
    vetoed_case_ids: Collection[str] = (),
) -> list[ModelRequest]:
    """Return the requests of the first vote on each reply.

    A vetoed reply is judged only if its case is in `vetoed_case_ids`. Each purpose has its own cache entries.
    """
    return list(chain.from_iterable(_iter_request_groups(grader, replies, purposes, vetoed_case_ids)))


def _iter_request_groups(
    grader: Grader, replies: Sequence[CaseSample], purposes: Sequence[str] | None, vetoed_case_ids: Collection[str]
) -> Iterator[list[ModelRequest]]:
    for (case, sample), purpose in zip(replies, purposes or [""] * len(replies), strict=True):
        if not grader.prompt or sample.error or (sample.vetoes and case.case_id not in vetoed_case_ids):
            yield []
        else:
            questions = grader.rules.get_judge_questions(case, sample)
            yield grader.prompt.build_requests(case, sample, questions, f"{purpose}{sample.sample}")


def judge_samples(
    client: LlmClient,
    grader: Grader,
    replies: Sequence[CaseSample],
    *,
    purposes: Sequence[str] | None = None,
    vetoed_case_ids: Collection[str] = (),
    task: str = "Judging",
    use_batch: bool = False,
) -> list[JudgeVotes]:
    """Add the judge's findings to each sample, and return the votes.

    A vetoed sample gets no judged checks or scores until `grade_vetoed_samples` is called with the votes.
    """
    flag_missing_contexts(grader.rules, replies)
    groups = _iter_request_groups(grader, replies, purposes, vetoed_case_ids)
    pending = [
        (JudgeVotes(case, sample, grader.rubric, grader.get_rulings(case, sample)), group)
        for (case, sample), group in zip(replies, groups, strict=True)
        if group
    ]
    all_votes = [votes for votes, _ in pending]
    for vote_index in range(MAX_VOTES):
        if not pending:
            break
        requests = [request for _, group in pending for request in group]
        if vote_index:
            requests = [replace(request, sample_key=f"{request.sample_key}/vote{vote_index}") for request in requests]
            task, use_batch = "Asking for a second opinion", False
        responses = iter(client.send_requests(requests, task, use_batch=use_batch))
        for votes, group in pending:
            parts = list(islice(responses, len(group)))
            votes.error = next((part.error for part in parts if part.error), None)
            if not votes.error:
                votes.votes.append(reduce(Judgement.merge_findings, (part.parsed for part in parts)))
        pending = [(votes, group) for votes, group in pending if votes.needs_vote]
    for votes in all_votes:
        votes.apply_to_sample()
    return all_votes


def grade_vetoed_samples(all_votes: Iterable[JudgeVotes], case_ids: Collection[str]) -> None:
    """Add checks and scores to the vetoed samples of `case_ids`, so that a shared veto can't hide a worse reply."""
    for votes in all_votes:
        if not votes.error and votes.sample.vetoes and votes.case.case_id in case_ids:
            votes.apply_grades()

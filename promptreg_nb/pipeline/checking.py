"""Applies the vetoes and checks that code decides."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import CheckResult, Sample, VetoFinding
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.cleaning import map_reply
from promptreg_nb.suite.user_output import redact_output
from promptreg_nb.utils.i18n import map_values
from promptreg_nb.utils.redaction import Redactor


def check_samples(grader: Grader, replies: Iterable[tuple[Case, Sample]]) -> None:
    """Fill in each sample's vetoes, checks and leads, with secrets redacted from their evidence."""
    redactor = Redactor()
    with redact_output():
        for case, sample in replies:
            if sample.reply is None:
                continue
            if not redactor.secrets:
                grader.rules.check_sample(case, sample)
                continue
            # Rules read the reply as it was produced, or redaction would hide a leaked key from a veto on keys.
            original = map_reply(sample, redactor.restore_value)
            grader.rules.check_sample(case, original)
            has_secret = _get_checked_content(original) != _get_checked_content(sample)
            redact = redactor.redact_excerpt if has_secret else redactor.redact_value
            sample.vetoes = [_redact_finding(finding, redact) for finding in original.vetoes]
            sample.leads = [_redact_finding(finding, redact) for finding in original.leads]
            sample.checks = [_redact_finding(finding, redact) for finding in original.checks]
            sample.error = original.error and map_values(original.error, redact)


def _get_checked_content(sample: Sample) -> tuple[object, ...]:
    return sample.reply, sample.tool_calls, sample.messages, sample.final_state


def _redact_finding[Finding: (VetoFinding, CheckResult)](finding: Finding, redact: Callable[[str], str]) -> Finding:
    texts: dict[str, Any] = {"reason": map_values(finding.reason, redact)} if isinstance(finding, VetoFinding) else {}
    failed_items = tuple(map(redact, finding.failed_items))
    redacted = replace(finding, evidence=map_values(finding.evidence, redact), failed_items=failed_items, **texts)
    # Many samples may share `finding`.
    return finding if redacted == finding else redacted

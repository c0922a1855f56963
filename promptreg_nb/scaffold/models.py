"""Selects the generator and the judge of a new suite."""

import re
from collections.abc import Sequence
from typing import Any

from promptreg_nb.curation.importers.reader import has_reference_answer
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.utils.urls import redact_url

EMBEDDED_GENERATOR = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
EMBEDDED_JUDGE = "local:ibm-granite/granite-3.3-2b-instruct"


def resolve_models(generator: dict[str, Any], judge: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return `generator` and `judge`, completed for suite.yaml. Both default to embedded models."""
    for flag_prefix, settings in (("--", generator), ("--judge-", judge)):
        if (url := settings.get("base_url")) and "model" not in settings:
            raise InputError(
                f"{flag_prefix}base-url needs {flag_prefix}model, the endpoint's name for the model. Add it."
            )
        if url and redact_url(url) != url:
            raise InputError(f"{flag_prefix}base-url contains a credential, and suite.yaml is committed. Use env:NAME.")
    # The judge inherits the generator's model and endpoint, unless it has a base_url or is an embedded model.
    has_separate_endpoint = "base_url" in judge or judge.get("model", "").startswith("local:")
    inherited = {} if has_separate_endpoint else {key: value for key, value in generator.items() if key != "params"}
    judge = {"model": EMBEDDED_JUDGE} | inherited | judge
    # Hosted reasoning models reject `temperature`.
    if judge["model"].startswith("local:"):
        judge.setdefault("params", {"temperature": 0})
    if "model" not in generator:
        generator = {"model": EMBEDDED_GENERATOR, "params": {"temperature": 0, "max_tokens": 400}} | generator
    return generator, judge


def requires_judge(cases: Sequence[Case]) -> bool:
    """Return whether one of `cases` has a rule that only a judge can decide."""
    return any(
        case.expected_behavior
        or case.veto_rules
        or has_reference_answer(case)
        or any(check.kind in ("judge", "faithful") for check in case.checks)
        or any(re.match(r"(?i)judge\s*[:：]", item) for item in (*case.must_include, *case.must_not_include))
        for case in cases
    )

"""Converts a stored baseline to a variant."""

from collections.abc import Sequence
from dataclasses import replace

from promptreg_nb.domain.case import Case, Turn
from promptreg_nb.errors import InputError
from promptreg_nb.storage.baseline import Baseline, ReplyProducer
from promptreg_nb.suite.prompts.rendering import get_stored_format
from promptreg_nb.suite.variants.variant import BaselineReplies, ModelPrompt, Variant
from promptreg_nb.utils.hashing import compute_digest, strip_version_label


def compute_request_hash(variant: Variant, case: Case) -> str:
    """Return a hash of what `variant` receives for `case`. A saved reply is valid while this is unchanged."""
    producer, resolved = variant.get_producer(case), variant.resolve_case(case)
    if producer.generator:
        # Only the messages are hashed, so editing a column that the prompt doesn't use preserves the reply.
        return compute_digest([*variant.build_messages(case), *resolved.conversation_conditions])[:16]
    if conditions := resolved.conversation_conditions:
        return compute_digest([resolved.question_hash, *conditions])[:16]
    return resolved.question_hash


def build_baseline_variant(baseline: Baseline, cases: Sequence[Case]) -> Variant:
    """Return `baseline` as a variant, with the saved samples of those `cases` whose request hash is unchanged."""
    producers = {key: _build_producer_variant(producer) for key, producer in baseline.earlier.items()}
    saved_cases = baseline.cases
    previous_producers = {
        case_id: producers[saved.made_by] for case_id, saved in saved_cases.items() if saved.made_by in producers
    }
    variant = replace(
        _build_producer_variant(baseline.made_by).replace_baseline(previous_producers=previous_producers),
        label=baseline.label,
        note=baseline.note,
        content_hash=strip_version_label(baseline.versions.prompt_version),
        case_overrides={
            case_id: Case(case_id, saved.input, context=saved.context, turns=tuple(map(Turn, saved.turns)))
            for case_id, saved in saved_cases.items()
            if saved.input is not None
        },
    )
    samples = {
        case.case_id: saved.samples
        for case in cases
        if (saved := saved_cases.get(case.case_id)) and _is_request_unchanged(variant, case, saved.asked)
    }
    return variant.replace_baseline(samples=samples)


def _is_request_unchanged(variant: Variant, case: Case, saved_hash: str) -> bool:
    try:
        return saved_hash == compute_request_hash(variant, case)
    except InputError:
        # The case has lost a variable of the saved prompt. Validating the suite reports that, with the fix.
        return False


def _build_producer_variant(producer: ReplyProducer) -> Variant:
    prompt = None if producer.prompt is None else "\n".join(producer.prompt)
    prompt_format = get_stored_format(prompt, producer.prompt_format)
    if producer.generator:
        content = BaselineReplies(ModelPrompt(prompt, producer.generator, format=prompt_format))
    else:
        content = BaselineReplies(None, app_prompt=prompt, app_prompt_format=prompt_format)
    return Variant("baseline", "baseline", content)

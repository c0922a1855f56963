"""Encloses a case and its replies in tags, for the judge. The text is part of the cache key."""

from collections.abc import Mapping

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import Sample
from promptreg_nb.judging import transcript
from promptreg_nb.judging.faithfulness import FAITHFUL_QUESTION
from promptreg_nb.judging.response_parser import format_judged_reply
from promptreg_nb.suite.prompt_template import format_as_text

_RETRIEVED_TAG = "retrieved_context"
_NO_PASSAGES = "(nothing was retrieved)"


def format_material(case: Case, replies: Mapping[str, Sample]) -> tuple[list[str], str]:
    """Return the case's fields and `replies`, each enclosed in tags, and the suffix that every tag has.

    A reply's key in `replies` is appended to the tags of its text and its context.
    """
    parts = {
        "case_data": format_as_text(dict(sorted(case.vars.items()))) if case.vars else None,
        _get_case_context_tag(case): case.context and format_as_text(case.context),
        # A transcript holds the user's messages.
        "user_message": None if all(sample.messages for sample in replies.values()) else case.input,
    }
    texts = {name: text for name, text in parts.items() if text}
    transcripts = {}
    for key, sample in replies.items():
        if _has_retrieved_context(case, sample):
            texts[_RETRIEVED_TAG + key] = "\n\n".join(sample.context or [_NO_PASSAGES])
        if sample.messages:
            name = f"reply{key}" if key else transcript.TRANSCRIPT_TAG
            transcripts[name] = transcript.list_judged_messages(sample.messages)
            texts[name] = "\n".join(message.text for message in transcripts[name])
        else:
            texts[f"reply{key}"] = format_judged_reply(sample)
    # The tags must not occur in the material, or a reply could close its tag and inject instructions.
    names, suffix = [*texts, *(transcript.MESSAGE_TAGS if transcripts else ())], ""
    while any(f"</{name}{suffix}>" in text for name in names for text in texts.values()):
        suffix += "_"
    texts |= {name: transcript.format_transcript(messages, suffix) for name, messages in transcripts.items()}
    return [f"<{name}{suffix}>\n{text}\n</{name}{suffix}>" for name, text in texts.items()], suffix


def format_faithful_question(case: Case, sample: Sample, tag_suffix: str) -> str:
    """Return the question of the `faithful` check, which names the tag of the context."""
    is_retrieved = _has_retrieved_context(case, sample)
    tag = (_RETRIEVED_TAG if is_retrieved else _get_case_context_tag(case)) + tag_suffix
    if not sample.messages:
        return FAITHFUL_QUESTION.format(tag=tag)
    context_source = f"<{tag}>, " if is_retrieved or case.context else ""
    return transcript.FAITHFUL_QUESTION.format(sources=context_source + transcript.FAITHFUL_SOURCES)


def _get_case_context_tag(case: Case) -> str:
    return "background" if isinstance(case.context, str) else "earlier_turns"


def _has_retrieved_context(case: Case, sample: Sample) -> bool:
    """Return whether `sample` has a context that is not a copy of the case's, which the judge already sees."""
    return sample.context is not None and "\n\n".join(sample.context) != case.context

"""The part of `judge_prompt_version` that covers built-in text. It hashes requests rendered from fixed inputs."""

from collections.abc import Mapping, Sequence

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import Sample, ToolCall, VetoFinding
from promptreg_nb.domain.settings import Dimension, Rubric
from promptreg_nb.judging import chinese_reasons, transcript, yes_no
from promptreg_nb.judging.faithfulness import FAITHFUL_QUESTION
from promptreg_nb.llm.types import ModelRequest
from promptreg_nb.rules.compiler import CONVERSATION_TEMPLATES, QUESTION_TEMPLATES
from promptreg_nb.rules.rule_set import JudgeQuestions
from promptreg_nb.utils.hashing import compute_version

# Together, these inputs reach every heading, tag and template. Editing them changes every version.
PROBE_RUBRIC = Rubric(dimensions=(Dimension(id="d", description="text", anchors={1: "text"}),))
PROBE_CASES = (
    Case("c", "text", context="text", expected_behavior="text", vars={"name": "text"}),
    Case("c", "text", context=({"role": "user", "content": "text"},)),
)
PROBE_SAMPLE = Sample("c", reply="text", tool_calls=(ToolCall("tool", {}),), leads=[VetoFinding("veto:v", "text")])
PROBE_QUESTIONS = JudgeQuestions(
    {"veto:v": QUESTION_TEMPLATES["veto_rules"]},
    {"check:c": QUESTION_TEMPLATES["must_include"], "expected_behavior": QUESTION_TEMPLATES["expected_behavior"]},
)

# The hashes of release 0.1.0's text. Stored judge checks are keyed on versions that leave these out.
_ORIGINAL_HASHES = {"grading": "6199dea1", "pairwise": "a0670da4"}


def hash_changed_text(requests: Mapping[str, Sequence[ModelRequest | None]]) -> dict[str, str]:
    """Return a hash for each kind of probe request whose text differs from release 0.1.0's."""
    hashes = {
        kind: compute_version([[request.messages, request.schema] for request in rendered if request])
        for kind, rendered in requests.items()
    }
    return {kind: text_hash for kind, text_hash in hashes.items() if text_hash != _ORIGINAL_HASHES[kind]}


def add_faithful_wording(prompt_version: str) -> str:
    """Return the version for a suite that also asks the judge whether replies are faithful."""
    return compute_version([prompt_version, FAITHFUL_QUESTION])


def add_conversation_wording(prompt_version: str) -> str:
    """Return the version for a suite whose judge also reads conversations."""
    return compute_version([prompt_version, transcript.WORDING, CONVERSATION_TEMPLATES])


def add_embedded_wording(prompt_version: str) -> str:
    """Return the version for a suite whose embedded judge is asked yes-or-no questions, or for Chinese reasons."""
    return compute_version([prompt_version, yes_no.WORDING, chinese_reasons.INSTRUCTION, chinese_reasons.REASON_LIMITS])


def add_negated_wording(prompt_version: str) -> str:
    """Return the version for a suite that also asks the judge about `must_not_include` items."""
    return compute_version([prompt_version, QUESTION_TEMPLATES["must_not_include"]])

"""Makes an embedded judge write its reasons in Chinese. Left to the English instructions, it answers in English."""

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.settings import JudgeSettings
from promptreg_nb.llm.endpoint_config import is_local_model
from promptreg_nb.rules.checks.language import get_user_language_codes

INSTRUCTION = "每条 reason 用一句中文写，不超过 30 个字，只说这条回复的具体表现，不要照抄评分标准。"
# A model continues in the script that it starts in. A Han character takes up to three tokens, so the limit is low.
REASON_LIMITS = {"pattern": '^[一-龥][^"\\\\\\n]{5,79}$'}


def needs_chinese_reasons(settings: JudgeSettings, case: Case) -> bool:
    """Return whether `settings` names an embedded judge, and the user of `case` writes Chinese."""
    return is_local_model(settings) and "zh" in get_user_language_codes(case)

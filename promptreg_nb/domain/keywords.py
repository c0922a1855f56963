"""The values of stored enumerations that reports show as words. Each is its own English text."""

from promptreg_nb.domain.case import DEFAULT_CATEGORY
from promptreg_nb.utils.i18n import build_message_id, get_language, render_message

KEYWORD_CONTEXT = "keyword"
KEYWORDS = (
    *("old", "new", "both"),
    *("PASS", "FAIL", "INCONCLUSIVE"),
    *("passed", "failed", "vetoed", "error"),
    *("confirmed", "unconfirmed", "flaky", "accepted"),
    *("code", "judge", "person", "code, then judge"),
    *("veto", "check", "rubric", "dev", "holdout", DEFAULT_CATEGORY),
    *("user", "assistant", "tool"),
    *("pass", "fail", "inconclusive"),
    # Blame and ablation.
    *("insertion", "deletion", "rewrite", "move", "layout", "setting"),
    *("needed", "removable", "too small to tell", "not measured"),
    # Calibration.
    *("better than chance", "at chance", "undecided", "another case's reply", "cut short", "padded"),
    *("winner", "tie", "yes", "no"),
    *("Generator", "Judge", "Simulator"),
)


def translate_keyword(keyword: str | None) -> str:
    """Return `keyword`, which is one of `KEYWORDS`, in the current language."""
    return render_message(build_message_id((keyword or "",), KEYWORD_CONTEXT), (), get_language())


def translate_category(category: str) -> str:
    """Return `DEFAULT_CATEGORY` in the current language, and a category that the user named unchanged."""
    return translate_keyword(category) if category == DEFAULT_CATEGORY else category

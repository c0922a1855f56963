"""An app that replies with its rendered Jinja prompt, like promptfoo's `echo` provider."""

import json
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.suite.case_view import CaseView
from promptreg_nb.suite.prompts.jinja_template import render_jinja


def render_prompt(case: CaseView, prompt: str | list[dict[str, Any]]) -> str:
    """Return `prompt` rendered for `case`. A message list is returned as JSON."""
    values = Case(case["case_id"], case["input"], case["category"], case["context"], vars=case["vars"])
    if isinstance(prompt, str):
        return render_jinja(prompt, values)
    messages = [message | {"content": render_jinja(message["content"] or "", values)} for message in prompt]
    return json.dumps(messages, ensure_ascii=False, indent=2)

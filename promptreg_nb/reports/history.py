"""The text of `promptreg history`."""

import pandas as pd

from promptreg_nb.reports.formatting import format_number, format_rate
from promptreg_nb.utils.hashing import strip_version_label
from promptreg_nb.utils.text import escape_control_characters, format_single_line


def format_history(history: pd.DataFrame) -> str:
    """Return a line of metrics for each run in `history`, then each prompt's full text."""
    lines, conditions = [], 1
    rows = history.astype(object).where(history.notna(), None).to_dict("records")
    for row in rows:
        if row["conditions"] != conditions:
            conditions = row["conditions"]
            lines.append("-- measuring conditions changed: figures above and below do not compare --")
        metrics = f"pass rate {format_rate(row['pass_rate']):>6}  score {format_number(row['mean_score']):>5}"
        description = "  ".join(
            filter(None, (row["prompt_version"], row["model"], format_single_line(row["note"] or "", 200)))
        )
        lines.append(f"{row['run_id']}  {row['verdict'] or '(as old)':12}  {metrics}  {description}")
    prompts = {strip_version_label(row["prompt_version"]): row for row in rows if row["prompt"]}
    for row in prompts.values():
        lines += ["", f"== {row['prompt_version']}, {row['source']} ==", row["prompt"]]
    return escape_control_characters("\n".join(lines))

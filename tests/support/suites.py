"""Writes small suites for tests, and runs the command line on them."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

RUBRIC = {"dimensions": [{"id": "help", "weight": 3}, {"id": "tone", "weight": 1}]}
# Every reply meets it. A suite with no rule is inconclusive.
DEFAULT_CHECK = {"max_chars": 1_000_000}
_RULE_KEYS = {"checks", "vetoes", "rubric", "must_include", "must_not_include", "veto_rules", "forbid", "expected"}


def build_numbered_cases(count, **fields):
    return [{"case_id": f"c{number}", "input": f"question {number}", **fields} for number in range(count)]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")


def write_suite(url, *, cases=3, old_prompt="Be old.", new_prompt="Be new.", judged=False, directory="s", **settings):
    """Write a suite in `directory`, overwriting any existing one, and return its path.

    `judged` adds a judge and a rubric. A setting of None is omitted. Unless a setting or a case names a rule, the
    suite has `DEFAULT_CHECK`; pass `checks=None` for a suite with no rule.
    """
    suite = Path(directory)
    suite.mkdir(parents=True, exist_ok=True)
    rows = build_numbered_cases(cases) if isinstance(cases, int) else list(cases)
    write_jsonl(suite / "cases.jsonl", rows)
    (suite / "old.md").write_text(old_prompt, encoding="utf-8")
    (suite / "new.md").write_text(new_prompt, encoding="utf-8")
    config = {"cases": "cases.jsonl", "old": "old.md", "new": "new.md", "generator": {"model": "gen", "base_url": url}}
    if judged:
        config |= {"judge": {"model": "judge", "base_url": url}, "rubric": RUBRIC}
    elif not settings.get("judge") and all(map(_RULE_KEYS.isdisjoint, [settings, *rows])):
        settings["checks"] = [DEFAULT_CHECK]
    config = {key: value for key, value in (config | settings).items() if value is not None}
    (suite / "suite.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), encoding="utf-8")
    return suite


def run_cli(*arguments, **options):
    """Run `promptreg` with `arguments` in a subprocess. `options` are passed to `subprocess.run`."""
    argv = [sys.executable, "-m", "promptreg_nb", *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", check=False, **options)

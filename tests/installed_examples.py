"""Runs every keyless example on the real embedded models: `python -m tests.installed_examples VENV [VENV ...]`."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from promptreg_nb.scaffold.models import EMBEDDED_GENERATOR
from tests import ROOT
from tests.installed import get_bin_directory

HOSTED_EXAMPLES = {"relationship"}
# The arguments of `promptreg run`, the exit code, and a rule that must regress.
RUNS = [
    (["cases/support"], 0, None),
    (["cases/support", "--new", "prompts/v3.md"], 1, "must_include:30"),
    (["cases/extraction"], 1, "expected:quantity"),
    (["cases/agent"], 1, "not_calls_tool"),
    (["cases/golden/golden.json", "--model", EMBEDDED_GENERATOR, "--save-baseline"], 0, None),
]


def run_examples(bin_directory, directory, support_store):
    shutil.copytree(ROOT / "cases", directory / "cases", ignore=shutil.ignore_patterns("*baseline.json", "*labels*"))
    for arguments, expected_code, regressed_rule in RUNS:
        store = ["--store", support_store] if arguments[0] == "cases/support" else []
        started_at = time.monotonic()
        command = [bin_directory / "promptreg", "run", *arguments, "--out", "out", *store]
        completed = subprocess.run(command, cwd=directory, check=False, capture_output=True, encoding="utf-8")
        print(
            f"{' '.join(arguments)}: exit {completed.returncode} in {time.monotonic() - started_at:.0f} s", flush=True
        )
        assert completed.returncode == expected_code, completed.stderr + completed.stdout
        report = json.loads((directory / "out/report.json").read_bytes())
        assert report["summary"]["error"] == 0
        if regressed_rule:
            assert any(regressed_rule in change["rule"] for change in report["regressions"]), report["regressions"]


if __name__ == "__main__":
    covered = {Path(arguments[0]).parts[1] for arguments, _, _ in RUNS}
    assert covered | HOSTED_EXAMPLES == {path.name for path in (ROOT / "cases").iterdir()}
    with tempfile.TemporaryDirectory() as temp_directory:
        for index, environment in enumerate(sys.argv[1:]):
            print(f"Examples in {environment}", flush=True)
            # The support example's judge takes minutes, so the environments share that example's cache.
            shared_store = Path(temp_directory, "support.sqlite")
            run_examples(get_bin_directory(environment), Path(temp_directory, str(index)), shared_store)

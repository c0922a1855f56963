import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests import ROOT

pytest_plugins = ["tests.support.browser"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    """Run each test in an empty directory, without the developer's keys and endpoints."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GITHUB_", "PROMPTREG_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def public_data() -> Path:
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public data sets are not beside this checkout, in ../shared/data")
    return directory

"""Every stored file gives the same advice for a newer format."""

from pathlib import Path

import pytest

from promptreg_nb.errors import InputError
from promptreg_nb.storage.baseline import read_baseline
from promptreg_nb.storage.judge_checks import read_judge_checks
from promptreg_nb.storage.labels import read_labels
from promptreg_nb.storage.runs import load_run

PATH = Path("stored.json")
JSON_READERS = [read_baseline, read_judge_checks, load_run]


@pytest.mark.parametrize("read_file", [*JSON_READERS, read_labels])
def test_newer_format_error_advises_upgrading(read_file):
    PATH.write_text('{"id": "a", "created": "b", "format": 99}\n', encoding="utf-8")
    with pytest.raises(InputError, match=r"stored\.json.* has format 99, from a newer .* Upgrade promptreg\.$"):
        read_file(PATH)


@pytest.mark.parametrize("read_file", JSON_READERS)
@pytest.mark.parametrize("content", ['{"format": 1, "sui', '{"format": 1}', "[]"])
def test_invalid_file_is_reported_as_damaged(read_file, content):
    PATH.write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=r"^stored\.json is damaged"):
        read_file(PATH)

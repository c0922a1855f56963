"""The translation mechanism, and the consistency of the catalog with the sources."""

import pickle
import re
import subprocess
import sys

import pytest

from promptreg_nb.errors import InputError
from promptreg_nb.utils.i18n import (
    JOIN_MESSAGE_IDS,
    join_texts,
    load_catalog,
    localize,
    translate,
    translate_lazy,
    use_language,
)
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.utils.text import format_decimal, join_truncated, pluralize
from tests.support.message_catalog import PACKAGE_DIRECTORY, extract_messages

PLACEHOLDER = re.compile(r"\{\d+\}")


@pytest.fixture(scope="module")
def messages():
    return extract_messages()


def test_catalog_has_every_message(messages):
    assert {message_id: path for message_id, path in messages.items() if message_id not in load_catalog("zh")} == {}


def test_catalog_has_no_unused_entry(messages):
    assert load_catalog("zh").keys() - messages.keys() == set()


def test_translations_have_the_placeholders_of_their_messages():
    mismatches = {
        message_id: text
        for message_id, text in load_catalog("zh").items()
        if sorted(PLACEHOLDER.findall(text))
        != (["{0}", "{1}"] if message_id in JOIN_MESSAGE_IDS.values() else PLACEHOLDER.findall(message_id))
    }
    assert mismatches == {}


def test_scripts_pass_only_literals_and_contain_no_translation():
    for path in PACKAGE_DIRECTORY.glob("widgets/static/*.js"):
        source = path.read_text(encoding="utf-8").replace("function t(", "")
        assert re.findall(r'\bt\(\s*[^"\s].*', source) == [], path.name
        assert re.findall(r"[一-鿿]+", source) in ([], ["中文"]), path.name


def test_lazy_text_is_english_until_localized():
    with use_language("zh"):
        text = translate_lazy(t"New fails {pluralize(1, 'critical case')}: {join_truncated(['a', 'b', 'c'], 2)}.")
        assert text == "New fails 1 critical case: a, b and 1 more."
        assert localize(pickle.loads(pickle.dumps(text))) == "新版有 1 个关键用例未通过：a、b 及另外 1 项。"
    assert localize(text) == text


def test_values_are_neither_translated_nor_formatted():
    with use_language("zh"):
        assert translate(t"Warning: {'Pass rate {0} {1}'}") == "警告：Pass rate {0} {1}"
        assert localize("Pass rate") == "Pass rate"
        assert join_texts(["Old", "New"], "or") == "Old 或 New"


def test_message_without_an_entry_stays_english():
    with use_language("zh"):
        assert translate(t"{3} unknown {{things}}") == "3 unknown {things}"


def test_redacted_text_stays_translatable(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", secret := "sk-0123456789abcdef")
    text = redact_secrets(translate_lazy(t"found {secret}"))
    with use_language("zh"):
        assert localize(text) == "出现了[redacted:OPENAI_API_KEY]"


def test_equal_evidence_shares_one_string():
    first, second = (translate_lazy(t"words: {count}, at most {50} allowed") for count in (7, 7))
    assert first is second


def test_unknown_language_is_refused():
    with pytest.raises(InputError, match='found "fr"'), use_language("fr"):
        pass


@pytest.mark.parametrize(
    ("value", "expected"), [(6.25, "+6.3"), (-6.25, "-6.3"), (1.25 - 1e-13, "+1.3"), (-0.01, "+0.0")]
)
def test_ties_round_away_from_zero(value, expected):
    assert format_decimal(value, is_signed=True) == expected


def test_english_does_not_import_babel():
    code = (
        "import sys; from promptreg_nb.utils.text import pluralize; pluralize(2, 'case'); print('babel' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"

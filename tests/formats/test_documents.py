"""Reading text, JSON and YAML."""

import json
import random
from base64 import b64encode
from pathlib import Path

import pytest

from promptreg_nb.errors import InputError
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.limits import MAX_FILE_BYTES, MAX_NESTING
from promptreg_nb.formats.text import read_text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *((encoding, "我的订单还没到") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gbk")),
        ("gbk", "Where is my kettle?,是"),
        ("big5", "我的訂單還沒到"),
        ("cp932", "注文はどこですか"),
        ("cp1252", "Où est ma commande ? Elle était prévue à Noël"),
        ("cp1252", "It’s £5"),
        ("cp1251", "Где мой заказ?"),
        ("ascii", "a +AGE- b ~{ab~}"),
        ("utf-8", '<meta charset="gbk"> 你好'),
        ("utf-8", "a\n" * 200_000 + "é"),
    ],
    ids=lambda value: value[:10],
)
@pytest.mark.parametrize("english_row_count", [0, 300])
def test_read_text_detects_encoding(encoding, text, english_row_count):
    expected = "id,input\n" + "1,Where is my order?\n" * english_row_count + f"2,{text}\n"
    Path("f").write_bytes(expected.replace("\n", "\r\n").encode(encoding))
    assert read_text(Path("f")) == expected


def test_iso_2022_is_not_read_as_ascii():
    Path("f").write_bytes("id,input\n1,注文はどこですか\n".encode("iso2022_jp"))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(Path("f"))


@pytest.mark.parametrize("word", ["bell\x07", "1–5", "café", "“ok”", "€5", "don’t", "Müller", "año", "50°"])
def test_ids_in_neighbouring_cells_do_not_affect_encoding_detection(word):
    rng = random.Random(0)
    for _ in range(20):
        expected = f"{rng.randbytes(6).hex()};{word};{b64encode(rng.randbytes(300)).decode()}\n"
        Path("f").write_bytes(expected.encode("cp1252"))
        assert read_text(Path("f")) == expected


def test_read_text_refuses_binary_file():
    Path("f").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    with pytest.raises(InputError, match="f: is not text"):
        read_text(Path("f"))


def test_read_text_suggests_similar_name_for_missing_file():
    Path("cases.csv").touch()
    with pytest.raises(InputError, match=r'Did you mean "cases\.csv"'):
        read_text(Path("case.csv"))


def test_read_text_refuses_file_over_size_limit():
    with Path("big.jsonl").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 256 MB"):
        read_text(Path("big.jsonl"))


def test_yaml_preserves_ambiguous_scalars_as_text():
    document = parse_document("[no, 007, 12:30, 2024-01-02, 1_000, 0x1F, None, 1.10, 7, true, ~, 1e-3]", "f.yaml")
    assert document == ["no", "007", "12:30", "2024-01-02", "1_000", "0x1F", "None", 1.1, 7, True, None, 0.001]
    assert str(document[7]) == "1.10"


def test_yaml_alias_is_copied_and_explicit_keys_override_merged_keys():
    document = parse_document("a: &base {x: [1], y: 2}\nb: {y: 3, <<: *base}", "f.yaml")
    assert document["b"] == {"x": [1], "y": 3}
    assert document["b"]["x"] is not document["a"]["x"]


def test_parse_document_accepts_max_nesting():
    text = "[" * MAX_NESTING + "]" * MAX_NESTING
    assert parse_document(text, "f.yaml") == parse_document(text, "f.json") == json.loads(text)


ALIAS_EXPANSION_DOCUMENT = f"a0: &a0 {'x' * 100_000}\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20)
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.yaml", "a: 1\na: 2", 'line 2: the key "a" is duplicated'),
        ("f.json", '{"a": 1, "a": 2}', 'the key "a" is duplicated'),
        ("f.yaml", "a:\n\tb: 1", "line 2: .*Indent with spaces"),
        ("f.yaml", 'regex: "\\d+"', "backslashes in 'single quotes'"),
        ("f.yaml", "input: {{name}}", "single quotes"),
        ("f.yaml", "a: !!python/name:os.getcwd", "is not supported"),
        ("f.yaml", "a: &a [*a]", "names no anchor"),
        ("f.yaml", "a: 1\n---\nb: 2", "expected 1 YAML document, found 2"),
        ("f.json", "[1,\n2\n3]", "line 3: is not valid JSON"),
        *((name, "[" * n + "]" * n, "nested more than 64") for name in ("f.json", "f.yaml") for n in (65, 100_000)),
        ("f.yaml", ALIAS_EXPANSION_DOCUMENT, "aliases repeat more than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_parse_document_reports_cause_of_invalid_input(name, text, message):
    with pytest.raises(InputError, match=message):
        parse_document(text, name)

"""The in-process llama.cpp server."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import gguf
import httpx2
import psutil
import pytest

from promptreg_nb.errors import InputError
from promptreg_nb.llm.local import server as server_module
from promptreg_nb.llm.local.download import ModelWeights
from promptreg_nb.llm.local.server import LocalModelServer
from promptreg_nb.utils.progress import NullProgress
from tests.support import tiny_model as tiny
from tests.support.llm_requests import build_generator_requests, send_requests
from tests.support.suites import build_numbered_cases, run_cli, write_suite
from tests.support.tiny_model import hub_cache  # noqa: F401

SMALLEST_MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def model_path(tmp_path, hub_cache, monkeypatch):  # noqa: F811
    monkeypatch.setenv("HF_ASSETS_CACHE", str(hub_cache / "assets"))
    monkeypatch.setenv("PROMPTREG_LOCAL_THREADS", "1")
    return tiny.write_gguf(tmp_path)


def post_chat(model, key, text="hi"):
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": 1, "grammar": 'root ::= "a"'}
    headers = {"Authorization": f"Bearer {key}"}
    return httpx2.post(f"{model.base_url}/chat/completions", json=body, headers=headers, timeout=120, trust_env=False)


def test_server_requires_api_key_and_listens_only_on_loopback(model_path):
    with closing(LocalModelServer(f"local:{model_path}", NullProgress())) as model:
        listening = [
            connection.laddr for connection in psutil.Process().net_connections() if connection.status == "LISTEN"
        ]
        assert [address.ip for address in listening if f":{address.port}/" in model.base_url] == ["127.0.0.1"]
        assert post_chat(model, "wrong").status_code == 401
        response = post_chat(model, model.api_key)
        assert response.json()["choices"][0]["message"]["content"] == "a"
        assert model_path.parent.name not in response.text
        assert httpx2.get(model.base_url.removesuffix("v1"), trust_env=False).status_code == 404
    with pytest.raises(httpx2.ConnectError):
        post_chat(model, model.api_key)


def test_split_model_is_served(model_path, tmp_path):
    reader = gguf.GGUFReader(model_path)
    writer = gguf.GGUFWriter(tmp_path / "split.gguf", "llama", split_max_tensors=12)
    for name, field in reader.fields.items():
        if name.startswith(("llama.", "tokenizer.")):
            writer.add_key_value(name, field.contents(), field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()
    with closing(LocalModelServer(f"local:{tmp_path / 'split-00002-of-00002.gguf'}", NullProgress())) as model:
        assert post_chat(model, model.api_key).status_code == 200


@pytest.mark.parametrize(
    ("byte_range", "message"), [(slice(9, None), "is not a GGUF file"), (slice(-999), "complete GGUF")]
)
def test_corrupt_model_file_raises_input_error(model_path, byte_range, message):
    model_path.write_bytes(model_path.read_bytes()[byte_range])
    with pytest.raises(InputError, match=message):
        LocalModelServer(f"local:{model_path}", NullProgress())


def test_prompt_exceeding_context_is_rejected_not_truncated(model_path, monkeypatch):
    monkeypatch.setenv("PROMPTREG_LOCAL_CONTEXT", "256")
    with closing(LocalModelServer(f"local:{model_path}", NullProgress())) as model:
        assert [post_chat(model, model.api_key, "a" * size).status_code for size in (200, 300)] == [200, 400]


@pytest.mark.parametrize("value", ["0", "8k", "-1"])
def test_invalid_context_size_raises_input_error(model_path, monkeypatch, value):
    monkeypatch.setenv("PROMPTREG_LOCAL_CONTEXT", value)
    with pytest.raises(InputError, match=f'PROMPTREG_LOCAL_CONTEXT is "{value}"'):
        LocalModelServer(f"local:{model_path}", NullProgress())


def test_responses_of_previous_weights_are_refreshed(model_path, monkeypatch):
    requests = build_generator_requests(
        None, 3, model="local:acme/chat", params={"max_tokens": 1, "grammar": 'root ::= "a"'}
    )
    for count, label in [(2, "chat@may"), (3, "chat@june")]:
        monkeypatch.setattr(server_module, "resolve_weights", lambda *_, label=label: ModelWeights(model_path, label))
        assert {response.model for response in send_requests(requests[:count])[0]} == {label}


INTERRUPT_SCRIPT = """
import _thread, threading
import promptreg_nb as pr
from promptreg_nb.utils.progress import NullProgress

class InterruptingProgress(NullProgress):
    def report_step(self, task, done, total):
        if done == 1:
            threading.Timer(0.05, _thread.interrupt_main).start()

try:
    pr.run("s", progress=InterruptingProgress())
except KeyboardInterrupt:
    print(*pr.run("s", category="few", param={"max_tokens": 2}).replies["reply"])
"""


def test_process_can_run_again_after_interrupt_during_request(model_path):
    params = {"grammar": 'root ::= "a"+', "ignore_eos": True, "max_tokens": 400}
    cases = [*build_numbered_cases(500), {"input": "hi", "category": "few"}]
    write_suite(None, cases=cases, generator={"model": f"local:{model_path}", "params": params})
    # In a subprocess, because the failure mode is a hang.
    process = subprocess.run(
        [sys.executable, "-c", INTERRUPT_SCRIPT], capture_output=True, encoding="utf-8", timeout=300
    )
    assert (process.returncode, process.stdout.strip()) == (0, "aa aa"), process.stderr


@pytest.mark.real_model
def test_real_model_detects_regression_and_cached_run_does_not_load_it():
    model = {"model": SMALLEST_MODEL, "params": {"temperature": 0, "max_tokens": 200}}
    write_suite(
        None,
        cases=[{"input": "What is the name of my cat?", "must_include": ["Biscuit"]}],
        old_prompt="The user's cat is named Biscuit. Answer in one short sentence.",
        new_prompt="The user's cat is named Pepper. Answer in one short sentence.",
        generator=model,
        judge=model | {"weighted_scores": True},
        rubric={"pass_score": 0, "dimensions": [{"id": "polite"}]},
        gate={"max_case_drop": 100, "confirm": 4},
    )
    first, second = (run_cli("run", "s", "--out", out) for out in ("first", "again"))
    assert (first.returncode, second.returncode) == (1, 1), first.stderr
    report, second_report = (json.loads(Path(out, "report.json").read_bytes()) for out in ("first", "again"))
    assert [change["status"] for change in report["regressions"]] == ["confirmed"]
    old, new = (report["cases"][0][side][0] for side in ("old", "new"))
    assert "Biscuit" in old["reply"] and "Pepper" in new["reply"]
    assert 1 < old["scores"]["polite"]["score"] < 5
    assert ["Loading SmolLM2" in process.stdout + process.stderr for process in (first, second)] == [True, False]
    assert [second_report["usage"][role]["calls"] for role in ("generator", "judge")] == [0, 0]

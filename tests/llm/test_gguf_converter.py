"""Conversion of safetensors models to GGUF."""

from contextlib import closing

import httpx2
import pytest

from promptreg_nb.llm.local.gguf_converter import UnconvertibleModelError, check_convertible, convert_to_gguf
from promptreg_nb.llm.local.server import LocalModelServer
from promptreg_nb.utils.progress import NullProgress
from tests.support import tiny_model as tiny
from tests.support.tiny_model import hub_cache  # noqa: F401

pytestmark = pytest.mark.usefixtures("hub_cache")


@pytest.mark.parametrize(("config", "dtype"), [(tiny.LLAMA, "BF16"), (tiny.LLAMA, "F32"), (tiny.GRANITE, "F16")])
def test_converted_model_matches_original_logprobs(tmp_path, config, dtype):
    text = "Tea for two, please"
    with closing(
        LocalModelServer(f"local:{tiny.write_gguf(tmp_path, config=config, dtype=dtype)}", NullProgress())
    ) as model:
        response = httpx2.post(
            f"{model.base_url}/completions",
            json={"prompt": text, "max_tokens": 1, "logprobs": 20, "grammar": 'root ::= "a"'},
            headers={"Authorization": f"Bearer {model.api_key}"},
            timeout=120,
            trust_env=False,
        ).json()
    logprobs = {top["id"]: top["logprob"] for top in response["choices"][0]["logprobs"]["content"][0]["top_logprobs"]}
    expected = tiny.compute_next_token_logprobs(config, list(text.encode()))
    assert len(logprobs) == 20
    assert list(logprobs.values()) == pytest.approx(expected[list(logprobs)], abs=0.12)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"config": tiny.LLAMA | {"architectures": ["Qwen3ForCausalLM"]}}, "architecture is Qwen3ForCausalLM"),
        ({"config": tiny.LLAMA | {"rope_scaling": {"rope_type": "llama3"}}}, '"llama3"'),
        ({"config": tiny.LLAMA | {"rope_parameters": {"rope_type": "yarn"}}}, '"yarn"'),
        ({"config": tiny.LLAMA | {"hidden_act": "gelu"}}, '"gelu"'),
        ({"config": tiny.LLAMA | {"quantization_config": {}}}, "already quantised"),
        ({"tokenizer": tiny.TOKENIZER | {"pre_tokenizer": {"type": "Metaspace"}}}, "tokenizer"),
        ({"tokenizer": tiny.TOKENIZER | {"pre_tokenizer": {"type": "ByteLevel", "use_regex": False}}}, "tokenizer"),
        ({"tokenizer": tiny.TOKENIZER | {"normalizer": {"type": "NFC"}}}, "tokenizer"),
        ({"chat": {"eos_token": "<|end|>"}}, "no chat template"),
    ],
)
def test_unsupported_model_is_rejected(tmp_path, options, reason):
    with pytest.raises(UnconvertibleModelError, match=reason):
        check_convertible(tiny.write_repository(tmp_path, tiny.build_repository_files(**options)))


def test_truncated_weights_leave_no_output_file(tmp_path):
    files = tiny.build_repository_files()
    source = tiny.write_repository(tmp_path / "source", files | {"model.safetensors": files["model.safetensors"][:-99]})
    with pytest.raises(UnconvertibleModelError, match="incomplete"):
        convert_to_gguf(source, [source / "model.safetensors"], tmp_path / "tiny.gguf", NullProgress(), "Converting")
    assert not list(tmp_path.glob("tiny.*"))


def test_interrupted_conversion_leaves_no_output_file(tmp_path):
    class InterruptingProgress(NullProgress):
        def report_step(self, task, done, total):
            if done == 3:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tiny.write_gguf(tmp_path, InterruptingProgress())
    assert not list(tmp_path.glob("tiny.*"))

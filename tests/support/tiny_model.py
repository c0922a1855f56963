"""A random two-layer model in the layout of a hub repository, and its forward pass in numpy."""

import json

import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode
from huggingface_hub import constants

from promptreg_nb.llm.local.gguf_converter import convert_to_gguf
from promptreg_nb.utils.progress import NullProgress

LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500,
    "vocab_size": 260,
}
GRANITE = LLAMA | {
    "architectures": ["GraniteForCausalLM"],
    "attention_multiplier": 0.15,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}
TOKENIZER = {
    "added_tokens": [{"id": 257, "content": "<|end|>", "special": True}],
    "pre_tokenizer": {"type": "ByteLevel"},
    "model": {
        "type": "BPE",
        "vocab": {text: byte for byte, text in bytes_to_unicode().items()} | {"zz": 256},
        "merges": ["z z"],
    },
}
CHAT = {"eos_token": "<|end|>", "chat_template": "{% for m in messages %}{{ m['content'] }}{% endfor %}"}


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache" / "hub"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "cache" / "assets"))
    return tmp_path / "cache"


def build_weights():
    shapes = {"model.embed_tokens": (260, 64), "model.norm": (64,)}
    layer = {
        "input_layernorm": (64,),
        "post_attention_layernorm": (64,),
        "self_attn.q_proj": (64, 64),
        "self_attn.k_proj": (32, 64),
        "self_attn.v_proj": (32, 64),
        "self_attn.o_proj": (64, 64),
        "mlp.gate_proj": (96, 64),
        "mlp.up_proj": (96, 64),
        "mlp.down_proj": (64, 96),
    }
    shapes |= {f"model.layers.{n}.{name}": shape for n in range(2) for name, shape in layer.items()}
    rng = np.random.default_rng(0)
    return {f"{name}.weight": rng.normal(len(s) == 1, 0.15, s).astype(np.float32) for name, s in shapes.items()}


def build_repository_files(config=LLAMA, dtype="BF16", tokenizer=TOKENIZER, chat=CHAT):
    """Return the content of each file of the repository, by name."""
    header, data = {}, b""
    for name, values in build_weights().items():
        stored = {"F32": values, "F16": values.astype("<f2"), "BF16": (values.view("<u4") >> 16).astype("<u2")}[dtype]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + stored.nbytes]}
        data += stored.tobytes()
    head = json.dumps(header).encode()
    texts = {"config.json": config, "tokenizer.json": tokenizer, "tokenizer_config.json": chat}
    return {name: json.dumps(text).encode() for name, text in texts.items()} | {
        "model.safetensors": len(head).to_bytes(8, "little") + head + data
    }


def write_repository(directory, files):
    directory.mkdir(exist_ok=True)
    for name, content in files.items():
        (directory / name).write_bytes(content)
    return directory


def write_gguf(directory, progress=None, **options):
    source = write_repository(directory / "source", build_repository_files(**options))
    convert_to_gguf(
        source, [source / "model.safetensors"], directory / "tiny.gguf", progress or NullProgress(), "Converting"
    )
    return directory / "tiny.gguf"


def compute_next_token_logprobs(config, tokens):
    """Return the logprobs of the token after `tokens`, computed as Transformers does from the unconverted weights."""
    weights, token_count = build_weights(), len(tokens)
    angles = np.tile(np.arange(token_count)[:, None] / config["rope_theta"] ** (np.arange(8) / 8), 2)

    def apply_rms_norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"]

    def apply_projection(x, name):
        return x @ weights[f"{name}.weight"].T

    def apply_rope(x):
        return x * np.cos(angles) + np.concatenate([-x[..., 8:], x[..., :8]], -1) * np.sin(angles)

    x, residual = weights["model.embed_tokens.weight"][tokens], config.get("residual_multiplier", 1)
    x = x * config.get("embedding_multiplier", 1)
    for layer in ("model.layers.0", "model.layers.1"):
        h = apply_rms_norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            apply_projection(h, f"{layer}.self_attn.{p}_proj").reshape(token_count, -1, 16).swapaxes(0, 1)
            for p in "qkv"
        )
        attention = np.tril(
            np.exp(apply_rope(q) @ apply_rope(k).repeat(2, 0).mT * config.get("attention_multiplier", 0.25))
        )
        mixed = (attention / attention.sum(-1, keepdims=True) @ v.repeat(2, 0)).swapaxes(0, 1).reshape(token_count, 64)
        x = x + residual * apply_projection(mixed, f"{layer}.self_attn.o_proj")
        h = apply_rms_norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (apply_projection(h, f"{layer}.mlp.{p}_proj") for p in ("gate", "up"))
        x = x + residual * apply_projection(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    logits = apply_projection(apply_rms_norm(x[-1], "model.norm"), "model.embed_tokens") / config.get(
        "logits_scaling", 1
    )
    return logits - np.log(np.exp(logits).sum())

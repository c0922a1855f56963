"""Conversion of safetensors to GGUF, for models whose publisher offers no GGUF. It requires numpy, not torch."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal

from promptreg_nb.utils.progress import Progress

type _JsonObject = dict[str, Any]
_Quantization = gguf.GGMLQuantizationType

_ARCHITECTURES = {"LlamaForCausalLM": gguf.MODEL_ARCH.LLAMA, "GraniteForCausalLM": gguf.MODEL_ARCH.GRANITE}
# llama.cpp identifies pre-tokenizers by name. Each key is the sequence of steps that the name denotes.
_PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}
_FLOAT_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
# Small models lose the most accuracy at 4 bits, and are fast enough at 8.
_FOUR_BITS_FROM_PARAMETERS = 1_000_000_000


class UnconvertibleModelError(Exception):
    """The model is not supported. The message is a lowercase clause that gives the reason."""


def check_convertible(directory: Path) -> None:
    """Raise UnconvertibleModelError based on the configuration files in `directory`, before weights are downloaded."""
    config = _read_json(directory, "config.json")
    _get_architecture(config)
    rope = _get_rope_settings(config)
    if (scaling := rope.get("rope_type", rope.get("type", "default"))) != "default":
        raise UnconvertibleModelError(f'it scales positions by the method "{scaling}"')
    if config.get("hidden_act", "silu") != "silu":
        raise UnconvertibleModelError(f'its activation is "{config["hidden_act"]}"')
    if "quantization_config" in config:
        raise UnconvertibleModelError("its weights are already quantised for another runtime")
    _get_pre_tokenizer_name(_read_json(directory, "tokenizer.json"))
    if not gguf.SpecialVocab(directory).chat_template:
        raise UnconvertibleModelError("it has no chat template, so it is not a chat model")


def convert_to_gguf(directory: Path, weight_paths: list[Path], target: Path, progress: Progress, task: str) -> None:
    """Convert the model in `directory` and `weight_paths`, writing `target` atomically. The caller must lock it."""
    config = _read_json(directory, "config.json")
    architecture = _get_architecture(config)
    temporary_path = target.with_suffix(".draft")
    writer = gguf.GGUFWriter(temporary_path, gguf.MODEL_ARCH_NAMES[architecture])
    try:
        tensors = dict(_iter_named_tensors(weight_paths, architecture, config["num_hidden_layers"]))
        parameter_count = sum(math.prod(tensor.shape) for tensor in tensors.values())
        default_quantization = (
            _Quantization.Q4_0 if parameter_count >= _FOUR_BITS_FROM_PARAMETERS else _Quantization.Q8_0
        )
        quantizations = {
            name: _select_quantization(name, tensor.shape, default_quantization) for name, tensor in tensors.items()
        }
        _write_model_metadata(writer, config)
        _write_tokenizer_metadata(writer, directory, config["vocab_size"])
        for name, tensor in tensors.items():
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, quantizations[name])
            writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), quantizations[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, (name, tensor) in enumerate(tensors.items(), 1):
            writer.write_tensor_data(gguf.quantize(_load_tensor_values(name, tensor, config), quantizations[name]))
            progress.report_step(task, done, len(tensors))
        writer.close()
        temporary_path.replace(target)
    except (KeyError, ValueError) as error:
        raise UnconvertibleModelError(f"its files are incomplete or damaged ({error})") from error
    finally:
        writer.close()
        temporary_path.unlink(missing_ok=True)


def _read_json(directory: Path, name: str) -> _JsonObject:
    try:
        return dict(json.loads((directory / name).read_bytes()))
    except (OSError, ValueError) as error:
        raise UnconvertibleModelError(f"it has no readable {name}") from error


def _get_architecture(config: _JsonObject) -> gguf.MODEL_ARCH:
    name = (config.get("architectures") or ["not named"])[0]
    if name not in _ARCHITECTURES:
        raise UnconvertibleModelError(
            f"its architecture is {name}, and only {' and '.join(_ARCHITECTURES)} are supported"
        )
    return _ARCHITECTURES[name]


def _get_rope_settings(config: _JsonObject) -> _JsonObject:
    """Return the RoPE settings of `config`. Transformers 5 moved them into `rope_parameters`."""
    legacy_settings = config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10_000), **legacy_settings, **(config.get("rope_parameters") or {})}


def _get_pre_tokenizer_name(tokenizer: _JsonObject) -> str:
    pre_tokenizer = tokenizer.get("pre_tokenizer") or {}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    name = _PRE_TOKENIZERS.get(tuple(step.get("type") for step in steps))
    is_standard = all(
        step.get("use_regex", True) and step.get("individual_digits", True) and not step.get("add_prefix_space")
        for step in steps
    )
    if not name or not is_standard or tokenizer.get("normalizer") or tokenizer["model"].get("type", "BPE") != "BPE":
        raise UnconvertibleModelError("its tokenizer is not a plain byte-level BPE")
    return name


def _write_model_metadata(writer: gguf.GGUFWriter, config: _JsonObject) -> None:
    head_count = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // head_count
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(head_count)
    writer.add_head_count_kv(config.get("num_key_value_heads") or head_count)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(_get_rope_settings(config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    if _get_architecture(config) == gguf.MODEL_ARCH.GRANITE:
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _write_tokenizer_metadata(writer: gguf.GGUFWriter, directory: Path, vocab_size: int) -> None:
    tokenizer = _read_json(directory, "tokenizer.json")
    tokens_by_id = {token_id: (text, gguf.TokenType.NORMAL) for text, token_id in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        token_type = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens_by_id[added["id"]] = (added["content"], token_type)
    tokens = [tokens_by_id.get(token_id, (f"[PAD{token_id}]", gguf.TokenType.UNUSED)) for token_id in range(vocab_size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_get_pre_tokenizer_name(tokenizer))
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([token_type for _, token_type in tokens])
    gguf.SpecialVocab(directory, load_merges=True, n_vocab=vocab_size).add_to_gguf(writer, quiet=True)


def _iter_named_tensors(
    weight_paths: list[Path], architecture: gguf.MODEL_ARCH, layer_count: int
) -> Iterator[tuple[str, LocalTensor]]:
    names = gguf.get_tensor_name_map(architecture, layer_count)
    for path in weight_paths:
        for source, tensor in SafetensorsLocal(path).tensors.items():
            # llama.cpp computes this table itself.
            if source.endswith("rotary_emb.inv_freq"):
                continue
            name = names.get_name(source, try_suffixes=(".weight", ".bias"))
            if name is None or tensor.dtype not in _FLOAT_DTYPES:
                raise UnconvertibleModelError(f'its tensor "{source}" ({tensor.dtype}) has an unknown name or dtype')
            yield name, tensor


def _select_quantization(name: str, shape: tuple[int, ...], default_quantization: _Quantization) -> _Quantization:
    if len(shape) == 1 or shape[-1] % gguf.GGML_QUANT_SIZES[default_quantization][0]:
        return _Quantization.F32
    # Rounding errors in the token embeddings affect the output probabilities directly.
    return default_quantization if name.startswith("blk.") else _Quantization.Q8_0


def _load_tensor_values(name: str, tensor: LocalTensor, config: _JsonObject) -> np.ndarray:
    values: np.ndarray = np.asarray(tensor.mmap_bytes()).view(_FLOAT_DTYPES[tensor.dtype]).reshape(tensor.shape)
    if tensor.dtype == "BF16":
        # A bfloat16 is the upper half of a float32.
        values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
    if ".attn_q." in name or ".attn_k." in name:
        head_count = (".attn_k." in name and config.get("num_key_value_heads")) or config["num_attention_heads"]
        # Transformers rotates each head's first half against its second; llama.cpp rotates neighbours.
        values = values.reshape(head_count, 2, -1, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)
    return values.astype(np.float32, copy=False)

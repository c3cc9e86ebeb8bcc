"""GGUF files written by the `gguf` package, from models in Hugging Face's layout."""

import io
import json
import math
import re
from functools import cache

import gguf
import numpy as np
import safetensors.torch
import sentencepiece
import torch
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType, TokenType
from support.tiny_models import SIZES, TEMPLATE, reference_model

# Where each block's float16 scales lie. The package cannot round to these types, so their codes are random.
K_SCALES = {"Q4_K": (0, 2), "Q5_K": (0, 2), "Q6_K": (208,)}
K_SCALES |= {"Q2_K": (80, 82), "Q3_K": (108,), "IQ4_NL": (0,), "IQ4_XS": (0,)}
CORPUS = [
    "The quick brown fox jumps over the lazy dog, and it's 12345 o'clock.",
    "Then the other dogs thought that there's nothing in the theatre (they're wrong).",
    "def main():\n    return 100 + 2000  # HTML and CamelCase\n\n\n",
    "héllo wörld, HE'LL see   three  spaces",
]


def write_gguf(path, metadata, tensors, alignment=None, **options):
    """A value may be a pair, with its `GGUFValueType`; so may a tensor's bytes, with its type."""
    writer = gguf.GGUFWriter(path, metadata.get("general.architecture", "llama"), **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in metadata.items():
        if key != "general.architecture" and value is not None:
            writer.add_key_value(key, *value if isinstance(value, tuple) else (value, _value_type(value)))
    for name, tensor in tensors.items():
        array, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _value_type(value):
    return GGUFValueType.UINT32 if type(value) is int else GGUFValueType.get_type(value)


def packed(values, kind):
    if kind not in K_SCALES:
        return gguf.quantize(values, Type[kind]), Type[kind]
    weights, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    random = np.random.default_rng(abs(values.ravel()[:1].view(np.int32).item()))
    blocks = random.integers(256, size=(values.size // weights, size), dtype=np.uint8)
    for at, scale in zip(K_SCALES[kind], (4e-5, 3e-4), strict=False):
        blocks[:, at : at + 2] = np.array([scale], np.float16).view(np.uint8)
    return blocks.reshape(*values.shape[:-1], -1), Type[kind]


def _family(config):
    renamed = {"mistral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}
    return renamed.get(config["model_type"], config["model_type"])


def _names(config):
    family = gguf.MODEL_ARCH[_family(config).upper()]
    names = gguf.get_tensor_name_map(family, config["num_hidden_layers"])
    return lambda name: names.get_name(name, try_suffixes=(".weight", ".bias"))


def _file_order(config, name, rows):
    """llama.cpp wants the two channels of each of Llama's rotations side by side."""
    heads = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}.get(name.split(".")[-2])
    if _family(config) != "llama" or heads is None:
        return np.arange(rows)
    return np.arange(rows).reshape(config[heads], 2, -1).swapaxes(1, 2).ravel()


def save_gguf(folder, path, kind="F32", metadata=None, tensors=None, **options):
    """`metadata` and `tensors` are changes, in which None removes."""
    config = json.loads((folder / "config.json").read_text())
    stored = _rope_divisors(config)
    for name, tensor in _stacked(safetensors.torch.load_file(folder / "model.safetensors")).items():
        values = tensor.float().numpy()[_file_order(config, name, len(tensor))]
        if _family(config) == "gemma3" and name.endswith("norm.weight"):
            values = values + 1
        is_packed = values.ndim > 1 and not name.endswith("mlp.gate.weight")
        stored[_names(config)(name)] = packed(values, kind) if is_packed else values
    stored = {name: each for name, each in (stored | (tensors or {})).items() if each is not None}
    settings = _settings(config) | _vocabulary(folder, config) | (metadata or {})
    return write_gguf(path, settings, stored, **options)


def _stacked(tensors):
    """With one tensor for a matrix of all experts."""
    stacks = {}
    for name in sorted(tensors, key=lambda name: (len(name), name)):
        stacks.setdefault(re.sub(r"experts\.\d+\.", "experts.", name), []).append(tensors[name])
    return {name: torch.stack(each) if "experts" in name else each[0] for name, each in stacks.items()}


def _rope(config):
    rope = config.get("rope_parameters", config)
    return rope.get("full_attention", rope)


def _rope_divisors(config):
    rope = _rope(config)
    lengths = ("long", "short") if "long_factor" in rope else ()
    return {f"rope_factors_{each}.weight": np.float32(rope[f"{each}_factor"]) for each in lengths}


def _family_settings(config):
    rope, settings = _rope(config), {}
    if rope.get("rope_type") in ("linear", "yarn"):
        settings |= {"rope.scaling.type": rope["rope_type"], "rope.scaling.factor": rope["factor"]}
    if rope.get("rope_type") in ("longrope", "yarn"):
        settings["rope.scaling.original_context_length"] = original = rope["original_max_position_embeddings"]
    if rope.get("rope_type") == "longrope":
        factor = config["max_position_embeddings"] / original
        settings["rope.scaling.attn_factor"] = math.sqrt(1 + math.log(factor, original))
    if _family(config) in ("gemma3", "phi3"):
        settings["attention.sliding_window"] = config["sliding_window"] or 0
    if _family(config) == "gemma3":
        settings["rope.freq_base_swa"] = config["rope_parameters"]["sliding_attention"]["rope_theta"]
        settings["final_logit_softcapping"] = config["final_logit_softcapping"]
    if _family(config) == "qwen3moe":
        settings["expert_count"] = config.get("num_local_experts") or config["num_experts"]
        settings["expert_used_count"] = config["num_experts_per_tok"]
        settings["expert_feed_forward_length"] = config["moe_intermediate_size"]
    return settings


def _settings(config):
    family = _family(config)
    head_dim = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    settings = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "vocab_size": config["vocab_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": head_dim,
        "attention.value_length": head_dim,
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.dimension_count": int(head_dim * _rope(config).get("partial_rotary_factor", 1)),
        "rope.freq_base": float(_rope(config)["rope_theta"]),
    } | _family_settings(config)
    return {"general.architecture": family} | {f"{family}.{key}": value for key, value in settings.items()}


def byte_level_metadata(definition, size=0):
    ids = definition["model"]["vocab"] | {each["content"]: each["id"] for each in definition["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    kinds = [TokenType.NORMAL] * len(tokens)
    for added in definition["added_tokens"]:
        kinds[added["id"]] = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
    padding = range(len(tokens), size)
    merges = [each if isinstance(each, str) else " ".join(each) for each in definition["model"]["merges"]]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens + [f"[PAD{index}]" for index in padding],
        "tokenizer.ggml.token_type": [*map(int, kinds + [TokenType.UNUSED] * len(padding))],
        "tokenizer.ggml.merges": merges or None,
    }


def _vocabulary(folder, config):
    definition, settings = (
        json.loads((folder / name).read_bytes()) for name in ("tokenizer.json", "tokenizer_config.json")
    )
    return byte_level_metadata(definition, config["vocab_size"]) | {
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.chat_template": settings["chat_template"],
    }


@cache
def sentence_piece(size=SIZES["vocab_size"], add_space_prefix=True):
    """Trained with the settings of Llama 2's tokenizer."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS if size > 320 else ["the other toe hero"]),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        add_dummy_prefix=add_space_prefix,
        minloglevel=2,
        num_threads=1,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def sentence_piece_metadata(size=SIZES["vocab_size"], add_space_prefix=True):
    pieces = sentence_piece(size, add_space_prefix)
    kinds = [TokenType.UNKNOWN, *[TokenType.CONTROL] * 2, *[TokenType.BYTE] * 256]
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.pre": "default",
        "tokenizer.ggml.tokens": [pieces.id_to_piece(index) for index in range(size)],
        "tokenizer.ggml.scores": [pieces.get_score(index) for index in range(size)],
        "tokenizer.ggml.token_type": [*map(int, kinds + [TokenType.NORMAL] * (size - len(kinds)))],
        "tokenizer.ggml.add_space_prefix": add_space_prefix,
        "tokenizer.ggml.bos_token_id": pieces.bos_id(),
        "tokenizer.ggml.eos_token_id": pieces.eos_id(),
        "tokenizer.chat_template": TEMPLATE,
    }


def reference_with_weights_of(path, folder):
    """The folder's model in transformers, with the file's weights as the `gguf` package unpacks them."""
    config, model = json.loads((folder / "config.json").read_text()), reference_model(folder)
    stored = {each.name: each for each in gguf.GGUFReader(path).tensors}

    def unpacked(name):
        if name.endswith("experts.gate_up_proj"):
            return torch.cat([unpacked(name.replace("gate_up", each)) for each in ("gate", "up")], 1)
        tensor = stored[_names(config)(name + ".weight" * name.endswith("_proj"))]
        return torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))

    for name, parameter in model.named_parameters():
        values = unpacked(name) - (_family(config) == "gemma3" and name.endswith("norm.weight")) * 1
        parameter.data[_file_order(config, name, len(values))] = values
    return model

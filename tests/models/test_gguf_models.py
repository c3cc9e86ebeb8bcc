"""Models, tokenizers and LoRA from one GGUF file, against transformers, tokenizers and SentencePiece."""

import json
import os
import re
import runpy
import subprocess
import tracemalloc
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from gguf import GGUFValueType
from support.oracle import Counted
from support.paths import ROOT
from support.tiny_gguf import (
    CORPUS,
    byte_level_metadata,
    packed,
    reference_with_weights_of,
    save_gguf,
    sentence_piece,
    sentence_piece_metadata,
)
from support.tiny_models import (
    END,
    SMOLLM2,
    START,
    reference_model,
    reference_reply,
    reference_tokens,
    save_model,
)
from tokenizers import pre_tokenizers
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

import wgpu_tensor
from wgpu_tensor import webgpu
from wgpu_tensor._cli import main
from wgpu_tensor._executors import registry
from wgpu_tensor.formats.gguf import load_file
from wgpu_tensor.models import Chat, Llama, load
from wgpu_tensor.quantized import QuantizedLinear

pytestmark = pytest.mark.filterwarnings("error:.*compile")  # a step that is not replayed only warns

IDS = torch.randint(256, (2, 19), generator=torch.Generator().manual_seed(0))
TEXTS = [*CORPUS, "", " ", " leading and trailing ", "DON'T\r\n\tpay $1,000,000!!", "cafe\u0301 東京 🙂 ٣٤"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("llama"), intermediate_size=64)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def assert_same_logits(model, reference):
    logits = model(wgpu_tensor.tensor(IDS.tolist(), device=model.device))
    torch.testing.assert_close(torch.tensor(logits.numpy()), reference(IDS).logits)


WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
MODELS = {
    "F32": {"head_dim": 12},
    "F16": {"family": "qwen2", "tie_word_embeddings": True},
    "BF16": {"attention_bias": True, "mlp_bias": True},
    "Q4_0": {"attention_bias": True, "head_dim": 16},
    "Q4_1": {"family": "qwen2"},
    "Q5_0": {"num_key_value_heads": 4},
    "Q5_1": {"num_key_value_heads": 1},
    "Q8_0": {"tie_word_embeddings": True},
    "Q4_K": WIDE,
    "Q5_K": WIDE,
    "Q6_K": WIDE | {"family": "qwen2", "tie_word_embeddings": True},
}


@pytest.mark.parametrize(
    ("kind", "where"),
    [
        *((kind, "cpu") for kind in MODELS),
        ("Q8_0", "webgpu"),
        *(pytest.param(kind, "webgpu", marks=pytest.mark.long) for kind in ("BF16", "Q4_0", "Q6_K")),
    ],
)
def test_logits_match(kind, where, tmp_path, path):
    save_gguf(save_model(tmp_path, **{"intermediate_size": 64} | MODELS[kind]), path, kind)
    model = Llama.from_pretrained(path, device=where)
    assert isinstance(model.lm_head, QuantizedLinear) == kind.startswith("Q")
    assert_same_logits(model, reference_with_weights_of(path, tmp_path))


def test_the_command_needs_only_the_file(gpu, folder, path, capsys):
    save_gguf(folder, path, "Q8_0")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    messages = [{"role": "user", "content": "héllo"}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    tokens = reference_tokens(reference_with_weights_of(path, folder), prompt, 12)
    arguments = ["generate", "--model", str(path), "--prompt", "héllo", "--max-new-tokens", "12", "--json"]
    assert main(arguments) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["tokens"], result["text"]) == (tokens, tokenizer.decode(tokens, skip_special_tokens=True))

    os.truncate(path, path.stat().st_size // 2)
    assert main(arguments) == 1 and capsys.readouterr().err.startswith(f"error: {path} is truncated")


@pytest.mark.parametrize("width", ["UINT8", "INT8", "UINT16", "INT16", "INT32", "UINT64", "INT64"])
def test_integers_of_any_width_in_a_file_of_any_name(width, folder, tmp_path):
    values = {"block_count": 2, "embedding_length": 32, "context_length": 100, "attention.head_count": 4}
    metadata = {f"llama.{key}": (value, GGUFValueType[width]) for key, value in values.items()} | {
        "llama.attention.head_count_kv": ([2, 2], GGUFValueType.ARRAY, GGUFValueType[width]),
        "llama.rope.freq_base": (10_000, GGUFValueType.UINT64),
        "tokenizer.ggml.eos_token_id": (END, GGUFValueType.INT16),
        "tokenizer.ggml.add_bos_token": (1, GGUFValueType[width]),
    }
    chat = Chat.from_pretrained(
        save_gguf(folder, tmp_path / "sha256-0", "F32", metadata, alignment=64), device="cpu"
    )
    reply = chat.reply("Hi", max_new_tokens=4)
    assert ("".join(reply), reply.tokens)[::-1] == reference_reply(folder, "Hi", 4)
    assert chat.encode("") == [START]


LLAMA3_ROPE = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.mark.parametrize(
    ("rope", "metadata"),
    [
        ({"rope_type": "linear", "factor": 4.0}, {"scaling.type": "linear", "scaling.factor": 4.0}),
        ({"rope_type": "linear", "factor": 4.0}, {"scale_linear": 4.0}),
        ({"rope_type": "default"}, {"scaling.type": "none", "scaling.factor": 4.0}),
        ({"rope_type": "llama3", **LLAMA3_ROPE}, {}),
    ],
)
def test_rope_scaling(rope, metadata, tmp_path, path):
    reference = reference_model(save_model(tmp_path, rope_parameters=rope | {"rope_theta": 500.0}))
    divisors = (500.0 ** -(torch.arange(4) / 4) / reference.model.rotary_emb.inv_freq).numpy()
    tensors = {"rope_freqs.weight": divisors if rope["rope_type"] == "llama3" else None}
    metadata = dict.fromkeys(["scaling.type", "scaling.factor"]) | metadata
    save_gguf(tmp_path, path, "F32", {f"llama.rope.{key}": value for key, value in metadata.items()}, tensors)
    assert_same_logits(Llama.from_pretrained(path, device="cpu"), reference)


@pytest.mark.parametrize(
    "metadata",
    [{"attention.sliding_window": 8}, {"rope.scaling.yarn_beta_fast": 4.0, "rope.scaling.type": "yarn"}],
)
def test_what_llama_cpp_does_not_read_is_named(metadata, folder, path):
    save_gguf(folder, path, metadata={f"llama.{key}": value for key, value in metadata.items()})
    with pytest.warns(UserWarning, match=next(iter(metadata))):
        assert_same_logits(load(path, device="cpu"), reference_model(folder))


def test_split_files(folder, tmp_path, path):
    save_gguf(folder, path, split_max_tensors=10, small_first_shard=True)
    parts = sorted(tmp_path.iterdir())
    assert parts[0].name == "model-00001-of-00004.gguf" and len(load_file(parts[0], "cpu")) == 21
    for given in (parts[0], parts[2], tmp_path):
        assert_same_logits(load(given, device="cpu"), reference_model(folder))

    parts[1].rename(path)
    with pytest.raises(ValueError, match="its name does not say so"):
        load(path)
    with pytest.raises(FileNotFoundError, match=f"{parts[1].name}, a part of a split model, is missing"):
        load(parts[0])
    parts[1].write_bytes(parts[2].read_bytes())
    with pytest.raises(ValueError, match=f"{parts[1].name} is not part 2"):
        load(parts[0])


def test_a_folder_with_one_model(folder, tmp_path, path):
    save_gguf(folder, path)
    for name in ("mmproj-F16.gguf", "._model.gguf", "config.json"):
        (tmp_path / name).write_text("{}")
    assert_same_logits(load(tmp_path, device="cpu"), reference_model(folder))
    (tmp_path / "other.GGUF").touch()
    with pytest.raises(ValueError, match=r"has 2 GGUF models.*model.gguf, other.GGUF"):
        load(tmp_path)


def test_a_matrix_larger_than_a_buffer_is_kept_in_parts(tmp_path, path, monkeypatch):
    save_gguf(save_model(tmp_path, intermediate_size=64, attention_bias=True), path, "Q8_0")
    monkeypatch.setattr(registry.CPU, "buffer_bytes", 700)
    model = Llama.from_pretrained(path, device="cpu")
    monkeypatch.undo()
    assert {"lm_head.parts.2.weight_q8_0", "model.layers.0.self_attn.q_proj.parts.1.weight_q8_0"} < {
        *model.state_dict()
    }
    assert_same_logits(model, reference_with_weights_of(path, tmp_path))


def test_an_embedding_larger_than_a_binding(small_bindings, folder, path):
    model = Llama.from_pretrained(save_gguf(folder, path, "Q4_0"))
    assert model.model.embed_tokens.blocks.numel() > small_bindings
    rows = model.model.embed_tokens._look_up(wgpu_tensor.tensor([0, 271, 140]))
    assert (
        rows.tolist()
        == reference_with_weights_of(path, folder).model.embed_tokens.weight[[0, 271, 140]].tolist()
    )


def peak_beyond_the_cache(path, prompt, count):
    """The GPU memory that loading and answering took, the reply, and its chat."""
    webgpu.synchronize()
    webgpu.reset_peak_memory_stats()
    held = webgpu.memory_allocated()
    chat = Chat.from_pretrained(path)
    reply = chat.reply(prompt, max_new_tokens=count)
    list(reply)
    config = chat.model._config
    cache = 2 * config.num_hidden_layers * config.num_key_value_heads * 256 * config.head_dim * 4
    return webgpu.max_memory_allocated() - held - cache, reply


def test_weights_are_held_once_and_stay_packed(gpu, tmp_path, path):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 6, "num_key_value_heads": 4}
    save_gguf(save_model(tmp_path, **sizes), path, "Q8_0")
    assert peak_beyond_the_cache(path, "Hi", 5)[0] < 1.25 * path.stat().st_size

    before = webgpu.stats()["bytes_downloaded"]
    tracemalloc.start()
    try:
        Llama.from_pretrained(path)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()
    assert webgpu.stats()["bytes_downloaded"] == before


def cut_by(pattern):
    split = pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    return [split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]


@pytest.mark.parametrize("pre", ["gpt-2", "smollm", "llama-bpe", "qwen2"])
def test_byte_level_tokenizers(pre, folder, path):
    gpt2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
    steps = {
        "gpt-2": [gpt2],
        "smollm": [pre_tokenizers.Digits(individual_digits=True), gpt2],
        "llama-bpe": cut_by(TikTokenConverter().pattern),
        "qwen2": cut_by(PRETOKENIZE_REGEX),
    }
    # Merges are learned across the cuts, so that a cut in the wrong place changes the tokens.
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=pre == "llama-bpe"))
    theirs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=450, initial_alphabet=gpt2.alphabet(), show_progress=False
    )
    theirs.train_from_iterator(TEXTS, trainer)
    theirs.pre_tokenizer, theirs.decoder = (
        pre_tokenizers.Sequence(steps[pre]),
        tokenizers.decoders.ByteLevel(),
    )
    theirs.normalizer = tokenizers.normalizers.Sequence([tokenizers.normalizers.NFC()] * (pre == "qwen2"))
    theirs.add_special_tokens(["<start>", "<｜end▁of▁turn｜>"])  # noqa: RUF001
    theirs.add_tokens(["<think>"])
    start, end = theirs.get_vocab_size() - 3, theirs.get_vocab_size() - 2

    metadata = byte_level_metadata(json.loads(theirs.to_str()), 480) | {
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.bos_token_id": start,
        "tokenizer.ggml.eos_token_id": end,
    }
    chat = Chat.from_pretrained(save_gguf(folder, path, metadata=metadata), device="cpu")
    for text in [*TEXTS, f"<start>a <think> b{theirs.id_to_token(end)}[PAD470]"]:
        ids = theirs.encode(text).ids
        assert chat.encode(text) == [start] * (pre == "llama-bpe") + ids
        assert chat.decode([*ids, 470]) == theirs.decode(ids)


@pytest.mark.parametrize("add_space_prefix", [True, False])
def test_sentence_piece(add_space_prefix, folder, path):
    theirs, metadata = sentence_piece(400, add_space_prefix), sentence_piece_metadata(400, add_space_prefix)
    chat = Chat.from_pretrained(save_gguf(folder, path, metadata=metadata), device="cpu")
    for text in TEXTS:
        assert chat.encode(text) == theirs.encode(text, add_bos=True)
        assert chat.decode(chat.encode(text)) == text
    assert chat.encode("the</s>other") == [1, *theirs.encode("the"), 2, *theirs.encode("other")]


def test_a_turn_also_ends_at_the_end_of_turn_token(folder, path):
    tokens, _ = reference_reply(folder, "Hi", 12)
    last = next(at for at in range(3, 12) if tokens[at] not in tokens[:at])
    save_gguf(folder, path, metadata={"tokenizer.ggml.eot_token_id": tokens[last]})
    assert Chat.from_pretrained(path, device="cpu").reply_batch(["Hi"])[0].tokens == tokens[: last + 1]


def test_a_file_that_names_no_pre_tokenizer_warns(folder, path):
    with pytest.warns(UserWarning, match="lacks tokenizer.ggml.pre"):
        Chat.from_pretrained(save_gguf(folder, path, metadata={"tokenizer.ggml.pre": None}), device="cpu")


REFUSED = [
    ({"general.architecture": "gemma2"}, {}, "general.architecture = 'gemma2'"),
    ({"llama.block_count": None}, {}, "a missing llama.block_count"),
    ({"llama.block_count": 10**9}, {}, "lack 'blk.2.attn_q.weight'"),
    ({"llama.block_count": 1}, {}, "holds 'blk.1"),
    ({"llama.feed_forward_length": 96}, {}, r"ffn_gate.weight' has shape \(64, 32\)"),
    ({"llama.attention.head_count_kv": [2, 4]}, {}, r"head_count_kv = \[2, 4\]"),
    ({"llama.attention.value_length": 16}, {}, "value_length"),
    ({"llama.logit_scale": 8.0}, {}, "logit_scale"),
    ({"llama.final_logit_softcapping": 30.0}, {}, "final_logit_softcapping"),
    ({"llama.expert_count": 8}, {}, "expert_count"),
    ({"llama.rope.dimension_count": 4}, {}, "dimension_count"),
    ({"llama.rope.scaling.type": "cubic"}, {}, "cubic"),
    ({}, {"rope_freqs.weight": np.ones(3, np.float32)}, "rope_freqs"),
    ({}, {"token_embd.weight": None}, "token_embd.weight"),
    ({}, {"output.bias": np.ones(272, np.float32)}, "holds 'output.bias'"),
    ({}, {"output.weight": packed(np.ones((272, 64), np.float32), "Q8_0")}, r"has shape \(272, 64\)"),
    ({"tokenizer.ggml.model": "bert"}, {}, "tokenizer.ggml.model = 'bert'"),
    ({"tokenizer.ggml.pre": "viking"}, {}, "tokenizer.ggml.pre = 'viking'"),
    ({"tokenizer.ggml.tokens": None}, {}, "a missing tokenizer.ggml.tokens"),
    ({"tokenizer.ggml.token_type": [1, 1]}, {}, "each of the 272 tokens"),
    ({"tokenizer.ggml.token_type": None}, {}, "a missing tokenizer.ggml.merges"),
    ({"tokenizer.ggml.merges": ["a b"]}, {}, "the merge 'a b'"),
    ({"tokenizer.ggml.eos_token_id": 272}, {}, "eos_token_id = 272"),
    ({"tokenizer.chat_template": 3}, {}, "chat_template"),
]


@pytest.mark.parametrize(("metadata", "tensors", "cause"), REFUSED, ids=[cause for *_, cause in REFUSED])
def test_what_would_change_results_is_refused(metadata, tensors, cause, folder, path):
    with pytest.raises(ValueError, match=cause) as caught:
        Chat.from_pretrained(save_gguf(folder, path, "Q8_0", metadata, tensors), device="cpu")
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("device", ["cpu", pytest.param("webgpu", marks=pytest.mark.long)], indirect=True)
def test_lora_learns_and_leaves_the_model_alone(device, folder, path, tmp_path, capsys):
    fine_tune = runpy.run_path(ROOT / "demos" / "lora.py")["main"]
    (tmp_path / "text").write_text("one two three. " * 4, encoding="utf-8-sig")
    arguments = [save_gguf(folder, path, "Q4_0"), tmp_path / "text", "--output", tmp_path / "adapters"]

    def run(*options):
        chat = fine_tune([*map(str, arguments), "--length", "15", "--learning-rate", "0.02", *options])
        return chat.model.state_dict(), [*map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))]

    state, losses = run("--steps", "30")
    assert losses[-1] < 0.6 * losses[0]
    base = {name.replace(".base.", "."): each.tolist() for name, each in state.items()}
    assert all(base[name] == each.tolist() for name, each in Llama.from_pretrained(path).state_dict().items())
    assert run("--steps", "1", "--resume")[1][0] < 0.7 * losses[0]


@pytest.mark.long
@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_smollm2_from_llama_quantize_gives_the_tokens_of_transformers(kind, gpu, tmp_path, path):
    """Needs llama.cpp's `llama-quantize` on PATH, and `accelerate` for transformers to read the file."""
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        folder = Path(huggingface_hub.hf_hub_download(SMOLLM2, name)).parent
    whole = save_gguf(folder, tmp_path / "whole.gguf", "F16")
    subprocess.run(["llama-quantize", whole, path, kind, "1"], check=True, capture_output=True)
    whole.unlink()

    question = "Why is the sky blue? Answer in 12345 words or fewer."
    peak, reply = peak_beyond_the_cache(path, question, 24)
    print(f"{kind}: {peak / path.stat().st_size:.3f} times the file, beside the cache")
    assert peak < 1.25 * path.stat().st_size
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    reference = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, gguf_file=path.name, dtype=torch.float32
    )
    assert reply.tokens == reference_tokens(reference, prompt, 24)
    assert reply.text == tokenizer.decode(reply.tokens, skip_special_tokens=True)


def test_loading_runs_no_kernel(gpu, folder, path):
    save_gguf(folder, path, "Q8_0")
    with Counted() as counted:
        Llama.from_pretrained(path)
        gpu.flush()
    assert counted.dispatches == 0

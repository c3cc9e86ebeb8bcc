"""The model's logits against transformers in float32, and the checkpoints that it refuses."""

import json
import os
import shutil

import pytest
import safetensors.torch
import torch
from support.tiny_models import SIZES, edit_json, reference_model, save_model

import wgpu_tensor
from wgpu_tensor import webgpu
from wgpu_tensor._runtime.sources import MemorySource
from wgpu_tensor.models import Llama
from wgpu_tensor.models._pickled_weights import list_pickle

IDS = torch.randint(SIZES["vocab_size"], (2, 19), generator=torch.Generator().manual_seed(0))
LLAMA3_ROPE = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
MODELS = {
    "llama": {},
    "qwen2": {"family": "qwen2", "tie_word_embeddings": True},
    "biases": {"attention_bias": True, "mlp_bias": True, "dtype": torch.float16},
    "own head size": {"head_dim": 12, "num_key_value_heads": 4, "dtype": torch.float32},
    "sharded": {"max_shard_size": "20KB"},
}
ROPES = {
    "old theta": {"rope_theta": 50},
    "old linear": {"rope_scaling": {"type": "linear", "factor": 4.0}},
    "old llama3": {"rope_theta": 500.0, "rope_scaling": {"rope_type": "llama3", **LLAMA3_ROPE}},
    "llama3 with its context outside": {
        "original_max_position_embeddings": 16,
        "rope_scaling": {"rope_type": "llama3", **LLAMA3_ROPE},
    },
    "new theta": {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}},
    "new linear": {"rope_parameters": {"rope_type": "linear", "rope_theta": 50.0, "factor": 4.0}},
    "new llama3": {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3_ROPE}},
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def assert_same_logits(model, folder):
    logits = model(wgpu_tensor.tensor(IDS.tolist(), device=model.device))
    expected = reference_model(folder)(IDS).logits
    torch.testing.assert_close(torch.tensor(logits.detach().numpy()), expected)


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_state_match(name, device, tmp_path):
    save_model(tmp_path, **MODELS[name])
    model = Llama.from_pretrained(tmp_path)
    assert_same_logits(model, tmp_path)
    reference = reference_model(tmp_path)
    assert list(model.state_dict()) == list(reference.state_dict())
    assert len(list(model.parameters())) == len(list(reference.parameters()))
    assert {str(each.dtype) for each in model.parameters()} == {
        str(MODELS[name].get("dtype", torch.bfloat16))
    }


@pytest.mark.parametrize("name", ROPES)
def test_rope_scaling_in_both_spellings(name, gpu, folder):
    edit_json(folder / "config.json", **{"rope_parameters": None} | ROPES[name])
    assert_same_logits(Llama.from_pretrained(folder), folder)


def test_a_window_that_is_switched_off_is_accepted(gpu, tmp_path):
    save_model(tmp_path, "qwen2", tie_word_embeddings=True)
    edit_json(tmp_path / "config.json", sliding_window=4, use_sliding_window=False)
    assert_same_logits(Llama.from_pretrained(tmp_path), tmp_path)


def test_gradients_match_once_asked_for(gpu, tmp_path):
    save_model(tmp_path, "qwen2", torch.float32, tie_word_embeddings=True)
    model, reference = Llama.from_pretrained(tmp_path), reference_model(tmp_path)
    ids = wgpu_tensor.tensor(IDS.tolist())
    assert not model(ids).requires_grad
    model.requires_grad_()(ids).square().mean().backward()
    reference(IDS).logits.square().mean().backward()
    ours = {name: torch.tensor(each.grad.numpy()) for name, each in model.named_parameters()}
    torch.testing.assert_close(ours, {name: each.grad for name, each in reference.named_parameters()})


def test_loading_only_uploads_the_weights(gpu, original):
    webgpu.synchronize()
    webgpu.reset_peak_memory_stats()
    before, held = webgpu.stats(), webgpu.memory_allocated()
    model = Llama.from_pretrained(original)
    webgpu.synchronize()
    size = sum(each.numel() * 2 for each in model.parameters())
    assert webgpu.stats()["dispatches"] == before["dispatches"]
    assert webgpu.stats()["bytes_uploaded"] - before["bytes_uploaded"] == size
    assert webgpu.max_memory_allocated() - held < 1.5 * size


def test_matrices_too_large_for_the_device_are_sharded(small_bindings, tmp_path):
    save_model(tmp_path, "qwen2", tie_word_embeddings=True)
    model = Llama.from_pretrained(tmp_path)
    assert "model.embed_tokens.weight_2" in model.state_dict()
    assert_same_logits(model, tmp_path)
    for outside in (-1, SIZES["vocab_size"]):
        with pytest.raises(IndexError):
            model(wgpu_tensor.tensor([[outside]])).tolist()


REFUSED_SETTINGS = [
    ({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}, "unknown architecture .*GPT2LMHeadModel"),
    ({"model_type": None}, "unknown architecture"),
    ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
    ({"model_type": "mistral", "architectures": None, "sliding_window": 0}, "sliding_window"),
    ({"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
    ({"use_bidirectional_attention": True}, "use_bidirectional_attention"),
    ({"per_layer_config": {"1": {"rms_norm_eps": 1.0}}}, "per_layer_config"),
    ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
    ({"rope_scaling": {"type": "mrope"}}, "mrope"),
    ({"rope_parameters": {"rope_type": "longrope", "long_factor": [1, 2]}}, "long_factor"),
    ({"rope_parameters": {"rope_type": "yarn", "factor": -2.0}}, "factor = -2"),
    ({"rope_parameters": {"rope_type": "linear"}}, "factor"),
    ({"rope_parameters": {"full_attention": {"rope_type": "default"}}}, "rope_parameters"),
    ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ({"rope_interleaved": True}, "rope_interleaved"),
    ({"hidden_act": "gelu"}, "hidden_act = 'gelu'"),
    ({"quantization_config": {"bits": 4}}, "quantization_config"),
    ({"hidden_size": None}, "hidden_size"),
    ({"vocab_size": "272"}, "vocab_size"),
    ({"num_attention_heads": 0}, "num_attention_heads"),
    ({"num_key_value_heads": 3}, "num_key_value_heads"),
    ({"head_dim": 7}, "head_dim"),
    ({"rms_norm_eps": float("nan")}, "rms_norm_eps"),
    ({"tie_word_embeddings": "false"}, "tie_word_embeddings"),
    ({"intermediate_size": 64}, r"gate_proj.weight' has shape \(48, 32\)"),
    ({"num_hidden_layers": 10**9}, "lack 'model.layers.2.self_attn.q_proj.weight'"),
    ({"num_hidden_layers": 1}, "holds 'model.layers.1"),
]


@pytest.mark.parametrize(("changes", "cause"), REFUSED_SETTINGS, ids=[cause for _, cause in REFUSED_SETTINGS])
def test_settings_that_would_change_results_are_refused(changes, cause, folder):
    edit_json(folder / "config.json", **changes)
    with pytest.raises(ValueError, match=cause):
        Llama.from_pretrained(folder)


def test_unusual_tensors(gpu, folder):
    path = folder / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    safetensors.torch.save_file(
        tensors | {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)}, path
    )
    edit_json(folder / "config.json", tie_word_embeddings=True)
    assert_same_logits(Llama.from_pretrained(folder), folder)  # a head that is stored is used

    safetensors.torch.save_file(tensors | {"lm_head.weight": tensors["lm_head.weight"].to(torch.int8)}, path)
    with pytest.raises(ValueError, match="Quantized"):
        Llama.from_pretrained(folder)


def test_a_models_own_code_never_runs(gpu, folder):
    (folder / "custom.py").write_text("raise SystemExit('the code ran')")
    edit_json(folder / "config.json", auto_map={"AutoModelForCausalLM": "custom.Model"})
    assert type(Llama.from_pretrained(folder)) is Llama

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    (folder / "model.safetensors").unlink()
    torch.save({"lm_head.weight": Payload()}, folder / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"pytorch_model.bin was not loaded.*mkdir"):
        Llama.from_pretrained(folder)
    assert not (folder / "ran").exists()


def test_a_stray_window_has_no_effect(folder):
    edit_json(folder / "config.json", sliding_window=4, use_sliding_window=True)
    assert_same_logits(Llama.from_pretrained(folder, device="cpu"), folder)


def test_tied_weights_may_be_stored_as_the_head(folder):
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    del tensors["model.embed_tokens.weight"]
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    edit_json(folder / "config.json", tie_word_embeddings=True)
    model = Llama.from_pretrained(folder, device="cpu")
    assert model.lm_head is model.model.embed_tokens
    assert_same_logits(model, folder)


@pytest.mark.parametrize(("layout", "where"), [("zip", "webgpu"), ("legacy", "cpu"), ("sharded", "cpu")])
def test_pickled_weights(layout, where, tmp_path):
    state = reference_model(save_model(tmp_path, tie_word_embeddings=True)).bfloat16().state_dict()
    state["model.layers.0.mlp.up_proj.weight"] = state["model.layers.0.mlp.up_proj.weight"].T.contiguous().T
    (tmp_path / "model.safetensors").unlink()
    if layout == "sharded":
        shard_of = {name: f"pytorch_model-0000{1 + ('mlp' in name)}-of-00002.bin" for name in state}
        (tmp_path / "pytorch_model.bin.index.json").write_text(
            json.dumps({"metadata": {}, "weight_map": shard_of})
        )
    else:
        shard_of = dict.fromkeys(state, "pytorch_model.bin")
    for shard in set(shard_of.values()):
        part = {name: each for name, each in state.items() if shard_of[name] == shard}
        torch.save(part, tmp_path / shard, _use_new_zipfile_serialization=layout != "legacy")
    model = Llama.from_pretrained(tmp_path, device=where)
    assert model.lm_head is model.model.embed_tokens
    assert_same_logits(model, tmp_path)

    downloaded = list_pickle(MemorySource((tmp_path / shard).read_bytes(), shard))  # as in a browser
    assert all(downloaded[name].load("cpu").tolist() == each.tolist() for name, each in part.items())


def test_pickles_that_are_not_weights_are_refused(folder):
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin.index.json").write_text('{"weight_map": {"x": "../other.bin"}}')
    with pytest.raises(ValueError, match="in its own folder"):
        Llama.from_pretrained(folder)
    torch.save({"epoch": 3}, folder / "pytorch_model.bin")
    with pytest.raises(ValueError, match="not a dict of named tensors"):
        Llama.from_pretrained(folder)
    os.truncate(folder / "pytorch_model.bin", 100)
    with pytest.raises(ValueError, match=r"pytorch_model\.bin is damaged"):
        Llama.from_pretrained(folder)

"""The model's logits against transformers in float32, and the checkpoints that it refuses."""

import shutil

import pytest
import safetensors.torch
import torch
from support.tiny_models import SIZES, edit_json, reference_model, save_model

import wgpu_tensor
from wgpu_tensor import webgpu
from wgpu_tensor.models import Llama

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
    logits = model(wgpu_tensor.tensor(IDS.tolist()))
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
    ({"sliding_window": 8}, "sliding_window"),
    ({"model_type": "qwen2", "architectures": None, "use_sliding_window": True}, "use_sliding_window"),
    ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
    ({"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "dynamic"),
    ({"rope_parameters": {"rope_type": "yarn", "factor": 2.0}}, "yarn"),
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
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match="Only safetensors"):
        Llama.from_pretrained(folder)

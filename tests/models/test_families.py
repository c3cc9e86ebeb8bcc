"""Each family of models against transformers, past its window and its original context."""

import json
import pickle
from copy import deepcopy

import gguf
import pytest
import safetensors.torch
import torch
import transformers
from fixtures.pickled import language_model
from fixtures.writers import FOLDER
from support.replays import python_calls
from support.tiny_gguf import packed, reference_with_weights_of, save_gguf
from support.tiny_models import (
    END,
    FAMILIES,
    LONGROPE,
    SIZES,
    YARN,
    edit_json,
    randomized,
    reference_model,
    reference_tokens,
    save_model,
)

import wgpu_tensor
from wgpu_tensor import webgpu
from wgpu_tensor._executors import registry
from wgpu_tensor.models import _batch, load
from wgpu_tensor.models._generation import TokenStream
from wgpu_tensor.models._request import Request
from wgpu_tensor.models._sampling import Sampling

pytestmark = pytest.mark.filterwarnings("error:.*compile")  # a step that is not replayed only warns

IDS = torch.randint(256, (2, 40), generator=torch.Generator().manual_seed(0))
PROMPT = IDS[0].tolist()
WINDOW = {"use_sliding_window": True, "sliding_window": 7}
VARIANTS = {
    "dynamic": {"max_position_embeddings": 24, "rope_parameters": {"rope_type": "dynamic", "factor": 4.0}},
    "longrope": {"rope_parameters": LONGROPE | {"original_max_position_embeddings": 24, "factor": 3.0}},
    "yarn's options": {
        "rope_parameters": YARN
        | {"beta_fast": 2, "beta_slow": 0.2, "truncate": False, "attention_factor": 1.5}
    },
    "yarn's mscale": {"rope_parameters": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
    "qwen2's window": {"family": "qwen2", "max_window_layers": 1, **WINDOW},
    "qwen3's biases": {"family": "qwen3", "attention_bias": True, "tie_word_embeddings": True, "head_dim": 8},
    "some experts": FAMILIES["qwen3_moe"]
    | {"norm_topk_prob": False, "num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]}
    | WINDOW,
    "gemma's options": FAMILIES["gemma3"]
    | {"query_pre_attn_scalar": 5, "final_logit_softcapping": 3.0, "tie_word_embeddings": False}
    | {"num_hidden_layers": 2, "layer_types": ["full_attention", "sliding_attention"]},
}
MODELS = FAMILIES | VARIANTS
LENGTH_DEPENDENT = ["phi4", "dynamic", "longrope"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    class Folders(dict):
        def __missing__(self, name):
            return self.setdefault(name, save_model(tmp_path_factory.mktemp("model"), **MODELS[name]))

    return Folders()


def assert_same_logits(model, reference, ids=IDS):
    logits = model(wgpu_tensor.tensor(ids.tolist(), device=model.device))
    torch.testing.assert_close(torch.tensor(logits.numpy()), reference(ids).logits, rtol=1e-5, atol=2e-5)


def generated(model, prompt, count):
    return list(model.generate(prompt, max_new_tokens=count, stop_tokens=[END]))


@pytest.mark.parametrize(
    ("name", "where"), [*((name, "cpu") for name in MODELS), *((name, "webgpu") for name in FAMILIES)]
)
def test_logits_tokens_and_state_match(name, where, folders):
    model, reference = load(folders[name], device=where), reference_model(folders[name])
    assert generated(model, PROMPT[:12], 28) == reference_tokens(reference, PROMPT[:12], 28)
    assert_same_logits(model, reference)
    state = {key: torch.tensor(each.tolist()) for key, each in model.state_dict().items()}
    torch.testing.assert_close(state, dict(reference.state_dict()))


@pytest.mark.parametrize("name", ["gemma3", "qwen3_moe", "phi4"])
def test_a_pickle_and_a_state_dict_restore_the_model(name, folders):
    reference = reference_model(folders[name])
    stored = pickle.dumps(load(folders[name], device="cpu"))
    assert b"models._" not in stored
    model = pickle.loads(stored)
    for each in model.parameters():
        each.zero_()
    model.load_state_dict(
        {key: wgpu_tensor.tensor(each.numpy()) for key, each in reference.state_dict().items()}
    )
    assert_same_logits(model, reference)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_pickle_of_the_first_release_generates(device):
    old = pickle.loads(pickle.loads((FOLDER / "instances-0.1.pkl").read_bytes())["language model"])
    assert generated(old, [1, 2], 5) == generated(language_model(), [1, 2], 5)


OLD_SPELLINGS = {
    "gemma3": {
        "rope_theta": 300,
        "rope_local_base_freq": 30,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        "sliding_window_pattern": 3,
    },
    "phi4": {
        "partial_rotary_factor": 0.5,
        "rope_scaling": {"type": "yarn", "short_factor": [1, 2, 3, 4], "long_factor": [5, 6, 7, 8]},
    },
    "qwen3": {"rope_scaling": {"type": "yarn", "factor": 4.0}, "max_window_layers": 1, **WINDOW},
    "mistral": {"layer_types": ["sliding_attention", "full_attention"]},
    "qwen3_moe": {"num_local_experts": None, "num_experts": 6},
}


@pytest.mark.parametrize("name", OLD_SPELLINGS)
def test_configurations_as_published(name, tmp_path):
    save_model(tmp_path, **MODELS[name])
    edit_json(
        tmp_path / "config.json", **{"rope_parameters": None, "layer_types": None} | OLD_SPELLINGS[name]
    )
    assert_same_logits(load(tmp_path, device="cpu"), reference_model(tmp_path))


def test_the_text_part_of_a_multimodal_gemma(tmp_path):
    text = SIZES | {"model_type": "gemma3_text", "num_attention_heads": 8, "sliding_window": 7}
    vision = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(text_config=deepcopy(text), vision_config=vision)
    reference = randomized(transformers.Gemma3ForConditionalGeneration(config)).eval()
    reference.save_pretrained(tmp_path)
    del text["num_attention_heads"]  # published files leave out what has its default
    edit_json(tmp_path / "config.json", text_config=text)
    assert_same_logits(load(tmp_path, device="cpu"), reference)

    for prefix in ("model.language_model.", "language_model.model."):
        tensors = {
            key.replace("model.language_model.", prefix): each for key, each in reference.named_parameters()
        }
        safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
        assert_same_logits(load(tmp_path, device="cpu"), reference)


@pytest.mark.long
def test_a_window_far_behind_the_start_with_each_kind_of_kernel(kernel_variants, tmp_path):
    reference = reference_model(save_model(tmp_path, dtype=torch.float32, **FAMILIES["mistral"]))
    assert generated(load(tmp_path), PROMPT * 15, 8) == reference_tokens(reference, PROMPT * 15, 8)


def test_gemma_never_gets_a_half_cache(folders, monkeypatch):
    monkeypatch.setattr(type(registry.CPU), "plans_for_hardware", True)
    dtypes = [
        load(folders[name], device="cpu")._empty_cache(1, 8)[0][0].dtype for name in ("gemma3", "qwen3")
    ]
    assert dtypes == [wgpu_tensor.float32, wgpu_tensor.float16]


@pytest.mark.parametrize("name", LENGTH_DEPENDENT)
def test_frequencies_follow_each_rows_own_whole_length(name, folders, monkeypatch):
    monkeypatch.setattr(_batch, "_PREFILL_TOKENS", 16)
    prompts = [PROMPT[:length] for length in (5, 20, 24, 25, 40)]
    # Dynamic scaling in transformers remembers the longest sequence, so each prompt gets a fresh model.
    expected = [reference_tokens(reference_model(folders[name]), each, 14) for each in prompts]
    model = load(folders[name], device="cpu")
    assert model.generate_batch(prompts, max_new_tokens=14, stop_tokens=[END]) == expected
    assert_same_logits(model, reference_model(folders[name]), IDS[:, :24])


@pytest.mark.parametrize("name", LENGTH_DEPENDENT)
def test_a_reused_prefix_gives_what_a_fresh_read_does(name, folders):
    model, fresh, reused = load(folders[name], device="cpu"), load(folders[name], device="cpu"), []
    for length in (10, 16, 22, 30, 38, 12):
        request = Request(model._config, PROMPT[:length], 6, Sampling(), reuses_cache=True)
        assert list(TokenStream(model, request)) == list(fresh.generate(PROMPT[:length], max_new_tokens=6))
        reused.append(request.cached_tokens)
    assert (
        reused[1:]
        == {"phi4": [10, 0, 22, 30, 0], "longrope": [10, 16, 0, 30, 0], "dynamic": [10, 16, 0, 0, 0]}[name]
    )


@pytest.mark.parametrize("name", ["qwen3_moe", "dynamic"])
def test_a_step_is_replayed_with_no_read_back_but_its_token(name, gpu, folders):
    model = load(folders[name])
    stream = model.generate(PROMPT[:12], max_new_tokens=28)
    tokens = [next(stream) for _ in range(8)]
    before = webgpu.stats()
    with python_calls() as codes:
        tokens += stream
    assert type(model.model).forward.__code__ not in codes
    assert webgpu.stats()["submits"] - before["submits"] <= 20
    assert tokens == list(load(folders[name], device="cpu").generate(PROMPT[:12], max_new_tokens=28))


def test_experts_that_are_stored_stacked_and_exceed_a_buffer(folders, tmp_path, monkeypatch):
    reference = reference_model(folders["qwen3_moe"])
    reference.save_pretrained(tmp_path)
    safetensors.torch.save_file(reference.state_dict(), tmp_path / "model.safetensors")
    for limit in ("buffer_bytes", "binding_bytes"):
        monkeypatch.setattr(registry.CPU, limit, 10_000)
    models = [load(folder, device="cpu") for folder in (tmp_path, folders["qwen3_moe"])]
    monkeypatch.undo()
    for model in models:
        assert "model.layers.0.mlp.experts.down_proj_2" in model.state_dict()
        assert_same_logits(model, reference)


@pytest.mark.parametrize(
    ("name", "where"),
    [*((name, "cpu") for name in FAMILIES), pytest.param("qwen3_moe", "webgpu", marks=pytest.mark.long)],
)
def test_gguf_files_match(name, where, tmp_path):
    without_window = {"sliding_window": None} if name in ("mistral", "phi3") else {}  # as in llama.cpp
    save_model(tmp_path, **MODELS[name] | without_window, intermediate_size=64)
    path = save_gguf(tmp_path, tmp_path / "model.gguf", "Q8_0")
    model, reference = load(path, device=where), reference_with_weights_of(path, tmp_path)
    assert_same_logits(model, reference)
    assert generated(model, PROMPT[:12], 20) == reference_tokens(reference, PROMPT[:12], 20)


def test_an_experts_matrices_may_differ_in_type(tmp_path):
    path, name = tmp_path / "model.gguf", "blk.1.ffn_up_exps.weight"
    values = torch.randn(6, 64, 32, generator=torch.Generator().manual_seed(0)).numpy() / 5
    save_model(tmp_path, **MODELS["qwen3_moe"])
    model = load(save_gguf(tmp_path, path, "Q8_0", tensors={name: packed(values, "Q4_0")}), device="cpu")
    assert "model.layers.1.mlp.experts.gate_up_proj_1_q4_0" in model.state_dict()
    assert_same_logits(model, reference_with_weights_of(path, tmp_path))


def with_generation_config(folder, **settings):
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return load(folder, device="cpu")


def test_the_models_sampling_defaults(tmp_path):
    model = with_generation_config(
        save_model(tmp_path),
        do_sample=True,
        temperature=0.6,
        repetition_penalty=1.8,
        top_k=5,
        top_p=0.9,
        min_p=0.1,
    )
    assert generated(model, PROMPT, 20) == reference_tokens(reference_model(tmp_path), PROMPT, 20)
    assert model._sampling() == Sampling(repetition_penalty=1.8)
    assert model._sampling(0.7) == Sampling(0.7, 5, 0.9, 0.1, 1.8)
    assert model._sampling(0.7, 0, 1.0, 0.0, 1.0) == Sampling(0.7)

    (tmp_path / "generation_config.json").unlink()
    edit_json(tmp_path / "config.json", repetition_penalty=1.5)
    assert load(tmp_path, device="cpu")._sampling().repetition_penalty == 1.5


def test_other_generation_settings_are_refused_where_they_would_matter(tmp_path):
    save_model(tmp_path)
    for setting in ({"num_beams": 4}, {"suppress_tokens": [3]}, {"no_repeat_ngram_size": 2}):
        with pytest.raises(ValueError, match=f"generation_config.json: {next(iter(setting))}"):
            with_generation_config(tmp_path, **setting).generate(PROMPT)
    for setting in ({"typical_p": 0.5}, {"top_p": 7}, {"top_k": "many"}):
        model = with_generation_config(tmp_path, num_beams=1, suppress_tokens=None, **setting)
        assert model._sampling() == Sampling()
        with pytest.raises(ValueError, match=next(iter(setting))):
            model.generate(PROMPT, temperature=1.0)
    assert model._sampling(1.0, top_k=3).top_k == 3


def test_the_sampling_defaults_of_a_gguf_file(tmp_path):
    def with_metadata(**settings):
        metadata = {f"general.sampling.{key}": value for key, value in settings.items()}
        return load(save_gguf(tmp_path, tmp_path / "model.gguf", metadata=metadata), device="cpu")

    save_model(tmp_path)
    whole = -1, gguf.GGUFValueType.INT32
    model = with_metadata(
        top_k=20, top_p=0.75, min_p=0.25, temp=0.6, penalty_repeat=1.5, penalty_last_n=whole
    )
    assert model._sampling(1.0) == Sampling(1.0, 20, 0.75, 0.25, 1.5)
    model = with_metadata(penalty_repeat=1.5, mirostat=2)
    assert model._sampling(repetition_penalty=1.0) == Sampling()
    with pytest.raises(ValueError, match="penalty_last_n"):
        model._sampling()
    with pytest.raises(ValueError, match="mirostat"):
        model._sampling(1.0, repetition_penalty=1.0)

"""demos/translate.py against transformers."""

import io
import sys
import warnings

import numpy as np
import pytest
import torch
import transformers
from support.replays import python_calls
from support.tiny_models import edit_json
from system.demos.demo_helpers import (
    END_OF_TEXT,
    host_peak,
    import_demo,
    randomized,
    run_main,
    save_tokenizer,
)

import wgpu_tensor
from wgpu_tensor.quantized import quantize

translate = import_demo("translate")

on_numpy = pytest.mark.parametrize("device", ["cpu"], indirect=True)
SIZES = {"vocab_size": 55, "d_model": 32, "d_kv": 8, "num_heads": 4, "d_ff": 64, "num_layers": 2}
LIKE_FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1}
PROMPT = [7, 20, 3, 41, 9, 33, END_OF_TEXT]


def save_model(folder, **settings):
    config = transformers.T5Config(**SIZES | settings, decoder_start_token_id=0)
    reference = transformers.T5ForConditionalGeneration(config)
    if settings.get("tie_word_embeddings") is False:
        reference.lm_head.weight = torch.nn.Parameter(torch.empty_like(reference.shared.weight))
    randomized(reference, 0.25).save_pretrained(folder)
    return reference


def reference_tokens(reference, prompt, count):
    return reference.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)[0, 1:].tolist()


@torch.no_grad()
def assert_same_logits(model, reference, prompts, replies):
    """The replies' last two tokens go in one at a time, and see the others through the cache."""
    expected = reference(torch.tensor(prompts), decoder_input_ids=torch.tensor(replies)).logits
    length = len(replies[0])
    caches = model.encode(wgpu_tensor.tensor(prompts), slots=length + 3)
    ids = wgpu_tensor.tensor(replies)
    logits = [
        model.decode(ids[:, at], at, caches) for at in wgpu_tensor.arange(length).split([length - 2, 1, 1])
    ]
    np.testing.assert_allclose(wgpu_tensor.cat(logits, dim=1).numpy(), expected, rtol=1e-4, atol=1e-4)


@on_numpy
@pytest.mark.parametrize("settings", [{}, LIKE_FLAN], ids=["T5", "Flan-T5"])
def test_logits_match_transformers_at_every_distance(device, tmp_path, settings):
    reference = save_model(tmp_path, **settings)
    prompts, replies = np.random.default_rng(0).integers(55, size=(2, 2, 140)).tolist()
    assert_same_logits(translate.T5(str(tmp_path)), reference, prompts, replies)


def test_the_replayed_step_gives_the_greedy_tokens(gpu, tmp_path, monkeypatch):
    expected = reference_tokens(save_model(tmp_path, **LIKE_FLAN), PROMPT, 12)
    model = translate.T5(str(tmp_path))
    model.head.register_forward_hook(hook := lambda *_: None)
    with warnings.catch_warnings(action="error"), python_calls() as codes:
        assert list(model.generate(PROMPT, 12)) == expected
    assert 0 < codes.count(hook.__code__) <= 3 < len(expected)


@on_numpy
def test_quantized_logits_are_those_of_the_rounded_weights(device, tmp_path):
    reference = save_model(tmp_path, **LIKE_FLAN)
    for layer in reference.modules():
        if isinstance(layer, torch.nn.Linear):
            alone = wgpu_tensor.nn.Linear(layer.in_features, layer.out_features, bias=False)
            alone.weight.data = wgpu_tensor.tensor(layer.weight.detach().numpy())
            layer.weight.data = torch.tensor(quantize(alone, bits=8).weight.numpy())
    assert_same_logits(quantize(translate.T5(str(tmp_path)), bits=8), reference, [PROMPT], [PROMPT])


@on_numpy
def test_the_command_translates_arguments_and_lines(device, tmp_path, capsys, monkeypatch):
    reference, tokenizer = save_model(tmp_path, **LIKE_FLAN), save_tokenizer(tmp_path)
    tokens = reference_tokens(reference, tokenizer.encode("translate English to French: a cat").ids, 6)
    expected = tokenizer.decode(tokens)
    arguments = ["--model", tmp_path, "--to", "French", "--max-new-tokens", 6, "--bits", 32]
    status, printed, warned = run_main(translate, capsys, "a cat", *arguments)
    assert (status, printed) == (0, f"{expected}\n") and "cut short" in warned

    monkeypatch.setattr(sys, "stdin", io.StringIO("a cat\r\n\r\n a cat"))
    assert run_main(translate, capsys, *arguments)[1] == f"{expected}\n\n{expected}\n"

    edit_json(tmp_path / "config.json", eos_token_id=tokens[0])
    assert run_main(translate, capsys, "a cat", *arguments) == (0, f"{tokenizer.decode(tokens[:1])}\n", "")


@on_numpy
def test_bad_arguments_and_other_models_are_refused(device, tmp_path, capsys):
    def error(*arguments):
        status, _, printed = run_main(translate, capsys, "--model", tmp_path, *arguments)
        assert status
        return printed

    save_model(tmp_path)
    assert "tokenizer.json is missing" in error("a")
    (tmp_path / "tokenizer.json").write_text("{}")
    assert "does not define a tokenizer" in error("a")
    save_tokenizer(tmp_path)
    assert "the model takes 512" in error("word " * 200)
    assert "--max-new-tokens must be" in error("a", "--max-new-tokens", 0)
    edit_json(tmp_path / "config.json", feed_forward_proj="gated-silu")
    assert "sets feed_forward_proj to 'gated-silu'" in error("a")
    edit_json(tmp_path / "config.json", model_type="bart")
    assert "sets model_type to 'bart'" in error("a")


def test_loading_holds_no_copy_of_the_weights_on_the_host(gpu, tmp_path):
    save_model(tmp_path, d_model=256, d_kv=64, d_ff=256)
    size = (tmp_path / "model.safetensors").stat().st_size
    assert host_peak(lambda: translate.T5(str(tmp_path))) < size / 4


@pytest.mark.long
def test_flan_t5_matches_transformers_and_translates_when_quantized(gpu):
    reference = transformers.T5ForConditionalGeneration.from_pretrained(translate.DEFAULT_MODEL)
    tokenizer = translate.read_tokenizer(translate.find(translate.DEFAULT_MODEL, "tokenizer.json"))
    prompt = tokenizer.encode("translate English to German: The house is wonderful.").ids
    expected = reference_tokens(reference, prompt, 16)
    assert tokenizer.decode(expected).startswith("Das Haus ist")

    model = translate.T5(translate.DEFAULT_MODEL)
    assert_same_logits(model, reference, [prompt], [[0, *expected]])
    assert list(model.generate(prompt, 16)) == expected
    assert list(quantize(model, bits=8).generate(prompt, 16)) == expected

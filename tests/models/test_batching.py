"""Requests that share decoding steps, and what a model keeps from one reply to the next."""

import pytest
import torch
from support.replays import python_calls
from support.tiny_models import edit_json, reference_model, save_model

import wgpu_tensor
from wgpu_tensor import webgpu
from wgpu_tensor.models import Llama
from wgpu_tensor.models._batch import Batch
from wgpu_tensor.models._generation import TokenStream
from wgpu_tensor.models._request import Request
from wgpu_tensor.models._sampling import Sampling

PROMPT = [5, 17, 99, 3, 250, 41, 8]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = save_model(tmp_path_factory.mktemp("batching"), dtype=torch.float32)
    edit_json(folder / "config.json", max_position_embeddings=4096)
    return folder


@pytest.fixture
def model(device, folder):
    return Llama.from_pretrained(folder)


def turn(model, prompt, count=5):
    request = Request(model._config, prompt, count, Sampling(), reuses_cache=True)
    assert list(TokenStream(model, request)) == request.tokens
    return request


def test_requests_that_come_and_go_get_what_they_would_alone(model):
    def requests():
        return [
            Request(model._config, PROMPT, 20, Sampling(1.5, top_k=9), seed=1),
            Request(model._config, [7], 3, Sampling()),
            Request(model._config, list(range(250)), 12, Sampling(repetition_penalty=1.5)),
            Request(model._config, PROMPT[::-1], 9, Sampling(2.0, top_p=0.8, min_p=0.1), seed=2),
            Request(model._config, PROMPT[:3], 30, Sampling()),
            Request(model._config, PROMPT[:2], 6, Sampling(1.0), seed=3),
        ]

    alone = [list(TokenStream(model, each)) for each in requests()]
    batch, together = Batch(model, is_plain=True, most_rows=4), requests()
    leaver = together[4]
    for request in together:
        batch.add(request)
        batch.advance()
        batch.advance()
    while not batch.is_idle:
        batch.advance()
        if len(leaver.tokens) == 15:
            batch.remove(leaver)
    alone[4] = alone[4][:15]
    assert [each.tokens for each in together] == alone


def test_a_prefix_that_a_running_request_has_is_not_read_again(model):
    prompts = [[*range(40), *PROMPT], [*range(40), 9, 9], [*range(25), 3]]
    alone = [list(model.generate(each, max_new_tokens=6)) for each in prompts]
    requests = [Request(model._config, each, 6, Sampling(), reuses_cache=True) for each in prompts]
    batch = Batch(model, is_plain=True, most_rows=4)
    for request in requests:
        batch.add(request)
    while not batch.is_idle:
        batch.advance()
    assert [each.cached_tokens for each in requests] == [0, 40, 25]
    assert [each.tokens for each in requests] == alone


def test_a_request_that_fails_to_start_costs_the_others_nothing(model, monkeypatch):
    expected = list(model.generate(PROMPT, max_new_tokens=10, temperature=1.0, seed=4))
    good = Request(model._config, PROMPT, 10, Sampling(1.0), seed=4)
    bad = Request(model._config, list(range(200)) * 10, 4, Sampling())
    empty_cache = Llama._empty_cache

    def scarce(self, rows, slots):
        if slots > 1000:
            raise webgpu.OutOfMemoryError("full")
        return empty_cache(self, rows, slots)

    monkeypatch.setattr(Llama, "_empty_cache", scarce)
    batch = Batch(model, is_plain=True, most_rows=2)
    batch.add(good)
    while len(good.tokens) < 4:
        batch.advance()
    batch.add(bad)
    while not batch.is_idle:
        batch.advance()
    assert good.tokens == expected and isinstance(bad.error, webgpu.OutOfMemoryError)


def test_a_later_turn_reads_only_its_own_tokens(model, folder):
    conversation = []
    for index in range(4):
        conversation += [index + 1] * 90
        request = turn(model, conversation)
        assert len(conversation) - request.cached_tokens <= 91
        conversation += request.tokens
    reference = reference_model(folder)(torch.tensor([conversation[:-1]])).logits[0, -5:]
    assert reference.argmax(-1).tolist() == request.tokens
    assert turn(model, [*conversation[:50], 0, 0]).cached_tokens == 50


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.model.norm.weight.mul_(-1),
        lambda model: setattr(model.model.norm.weight, "data", -model.model.norm.weight),
        lambda model: setattr(model.model.layers[0].input_layernorm, "eps", 10.0),
        lambda model: model.model.layers[0].mlp.register_forward_hook(lambda _, inputs, output: -output),
    ],
)
def test_a_changed_model_keeps_nothing(change, model, folder):
    turn(model, PROMPT)
    fresh = Llama.from_pretrained(folder)
    change(model), change(fresh)
    request = turn(model, PROMPT)
    assert (request.cached_tokens, request.tokens) == (0, turn(fresh, PROMPT).tokens)


def test_a_hook_sees_every_step_and_no_more(model):
    lengths = []
    model.model.norm.register_forward_hook(lambda _, inputs, output: lengths.append(output.shape[1]))
    with pytest.warns() if model.device.type != "cpu" else wgpu_tensor.no_grad():
        list(model.generate(PROMPT, max_new_tokens=7))
    assert lengths == [len(PROMPT)] + [1] * 6


def test_a_second_reply_replays_at_once_with_one_submit_a_token(gpu, folder):
    model = Llama.from_pretrained(folder)
    list(model.generate(PROMPT, max_new_tokens=5, temperature=0.5, seed=1))
    stream = model.generate(PROMPT[:4], max_new_tokens=7, temperature=0.9, seed=2)
    next(stream)
    before = webgpu.stats()
    with python_calls() as codes:
        assert len(list(stream)) == 6
    assert type(model.model).forward.__code__ not in codes
    assert webgpu.stats()["submits"] - before["submits"] == 6


def test_the_cache_grows_with_the_reply_and_not_with_its_limit(gpu, folder):
    model = Llama.from_pretrained(folder)
    stream = model.generate(PROMPT, max_new_tokens=4000)
    next(stream)
    assert stream._batch._slots <= 512


@pytest.mark.parametrize("penalty", [0.5, 1.8])
def test_the_repetition_penalty_is_transformers(penalty, model, folder):
    expected = reference_model(folder).generate(
        torch.tensor([PROMPT]),
        max_new_tokens=12,
        repetition_penalty=penalty,
        do_sample=False,
        eos_token_id=None,
    )
    tokens = list(model.generate(PROMPT, max_new_tokens=12, repetition_penalty=penalty))
    assert tokens == expected[0, len(PROMPT) :].tolist()

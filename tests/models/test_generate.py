"""Decoding, sampling and chat, against transformers in float32."""

import asyncio
import gc
import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from support.replays import python_calls
from support.tiny_models import (
    END,
    SIZES,
    SMOLLM2,
    START,
    TEMPLATE,
    edit_json,
    reference_model,
    reference_reply,
    reference_tokens,
    save_model,
)

import wgpu_tensor
from wgpu_tensor import webgpu
from wgpu_tensor.models import Chat, Llama
from wgpu_tensor.models._batch import Batch
from wgpu_tensor.models._request import Request
from wgpu_tensor.models._sampling import Sampler, Sampling

pytestmark = pytest.mark.filterwarnings("error:.*compile")  # a step that is not replayed only warns

PROMPT = list(range(40, 51))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture
def model(gpu, original):
    return Llama.from_pretrained(original)


@pytest.mark.long
def test_smollm2_gives_the_greedy_tokens_of_transformers(gpu):
    chat = Chat.from_pretrained(SMOLLM2)
    reference, tokenizer = reference_model(SMOLLM2), transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    for text in (
        "Why is the sky blue?",
        "Write a Python function that reverses a list.",
        "Describe a café in 東京.",
    ):
        messages = [{"role": "user", "content": text}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        expected = reference_tokens(reference, prompt, 32)
        reply = chat.reply(text, max_new_tokens=32)
        assert "".join(reply) == tokenizer.decode(expected)
        assert reply.tokens == expected and len(expected) == 32


@pytest.mark.parametrize("length", [1, 11, 600])
def test_greedy_tokens_match(length, device, original):
    prompt = [index * 7 % 256 for index in range(length)]
    tokens = Llama.from_pretrained(original).generate(prompt, max_new_tokens=12, stop_tokens=[END])
    assert list(tokens) == reference_tokens(reference_model(original), prompt, 12)


def test_qwen2_decodes_with_either_kind_of_kernel(kernel_variants, tmp_path):
    save_model(tmp_path, "qwen2", tie_word_embeddings=True)
    tokens = Llama.from_pretrained(tmp_path).generate(PROMPT, max_new_tokens=12, stop_tokens=[END])
    assert list(tokens) == reference_tokens(reference_model(tmp_path), PROMPT, 12)


@pytest.mark.parametrize("options", [{}, {"temperature": 0.8}, {"temperature": 0.8, "top_p": 0.9}])
def test_a_warm_step_is_replayed_and_reads_back_once(model, options):
    tokens = model.generate(PROMPT, **options)
    for _ in range(5):
        next(tokens)
    before, held = webgpu.stats(), webgpu.memory_allocated()
    with python_calls() as codes:
        next(tokens)
    assert type(model.model).forward.__code__ not in codes
    cost = {name: total - before[name] for name, total in webgpu.stats().items()}
    assert (cost["shaders_compiled"], cost["read_backs"]) == (0, 1)
    assert cost["bytes_downloaded"] <= 8
    assert cost["dispatches"] <= 10 * SIZES["num_hidden_layers"] + (22 if "top_p" in options else 10)
    assert webgpu.memory_allocated() <= held


def test_the_cache_goes_with_the_model_without_the_collector(gpu, original):
    gc.collect()
    held = webgpu.memory_allocated()
    gc.disable()
    try:
        model = Llama.from_pretrained(original)
        assert len(list(model.generate(PROMPT, max_new_tokens=8))) == 8
        del model
        assert webgpu.memory_allocated() == held
    finally:
        gc.enable()


def test_streams_are_independent_and_leave_grad_mode_alone(model):
    other = PROMPT[::-1]
    expected = [list(model.generate(prompt, max_new_tokens=8)) for prompt in (PROMPT, other)]
    pairs = []
    for pair in zip(model.generate(PROMPT, max_new_tokens=8), model.generate(other), strict=False):
        assert wgpu_tensor.is_grad_enabled()
        pairs.append(pair)
    assert pairs == list(zip(*expected, strict=True))


def drawn_by(sampling, logits, draws, generator):
    logits = wgpu_tensor.tensor(logits).expand(1, draws, -1)
    return Sampler.of([sampling], [generator], [[]], logits.shape[-1], logits.device).choose(logits)[0]


@pytest.mark.parametrize("temperature", [0.5, 2.0])
def test_sampling_follows_the_softmax(temperature, gpu):
    logits, draws = np.array([0.0, 1.0, 2.0, -1.0, -np.inf], np.float32), 20_000
    generator = wgpu_tensor.Generator("webgpu").manual_seed(0)
    drawn = drawn_by(Sampling(temperature), logits, draws, generator)
    chances = np.exp(logits / temperature) / np.exp(logits / temperature).sum()
    deviations = np.sqrt(draws * chances * (1 - chances))
    assert (abs(np.bincount(drawn.numpy(), minlength=5) - draws * chances) <= 4 * deviations).all()


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(1.0, 3, 1.0), (2.0, 0, 0.7), (0.5, 0, 0.9), (2.0, 4, 0.7), (1.0, 99, 1.0)],
)
def test_top_k_and_top_p_cut_as_in_transformers(temperature, top_k, top_p, device):
    logits, draws = [0.5, 2.0, -1.0, 1.25, 0.0, 1.0, -0.5], 10_000
    scores = transformers.TopKLogitsWarper(top_k or len(logits))(None, torch.tensor([logits]) / temperature)
    chances = transformers.TopPLogitsWarper(top_p)(None, scores).softmax(-1)[0].numpy()
    generator = wgpu_tensor.Generator(device).manual_seed(0)
    drawn = drawn_by(Sampling(temperature, top_k, top_p), logits, draws, generator)
    deviations = np.sqrt(draws * chances * (1 - chances))
    assert (abs(np.bincount(drawn.numpy(), minlength=7) - draws * chances) <= 4 * deviations).all()


@pytest.mark.parametrize("options", [{}, {"temperature": 1.5, "top_k": 20, "top_p": 0.9, "seed": 5}])
def test_each_prompt_of_a_batch_gets_what_it_would_alone(options, device, folder):
    edit_json(folder / "config.json", max_position_embeddings=604)
    model = Llama.from_pretrained(folder)
    prompts = [PROMPT, [7], [index * 7 % 256 for index in range(600)], PROMPT[::-1][:5]]
    early = list(model.generate(PROMPT, max_new_tokens=3, **options))[-1]
    options = options | {"max_new_tokens": 8, "stop_tokens": [early]}
    alone = [list(model.generate(prompt, **options)) for prompt in prompts]
    assert model.generate_batch(prompts, **options) == alone
    assert len(alone[0]) <= 3 and (len(alone[1]), len(alone[2])) == (8, 4)  # each way that a reply ends


def test_a_batch_draws_for_each_prompt_apart(original):
    model = Llama.from_pretrained(original, device="cpu")
    options = {"max_new_tokens": 6, "temperature": 2.0}
    first, second = model.generate_batch([PROMPT] * 2, **options)
    assert first != second
    alone = [list(model.generate(PROMPT, seed=seed, **options)) for seed in (1, 2)]
    assert model.generate_batch([PROMPT] * 2, seed=[1, 2], **options) == alone
    assert model.generate_batch([]) == []
    with pytest.raises(ValueError, match="2 prompts, but 1 seeds"):
        model.generate_batch([PROMPT] * 2, seed=[1])


def test_a_seed_repeats_and_each_step_draws_afresh(model):
    def run(temperature, seed=None, **cut):
        return list(model.generate(PROMPT, max_new_tokens=16, temperature=temperature, seed=seed, **cut))

    assert run(1.0, 1) == run(1.0, 1) != run(1.0, 2)
    assert run(1e-320) == run(0) == run(1e-320, top_p=0.5) == run(1e300, top_k=1)
    assert len(set(run(1e300, 1))) > 12


def test_generation_ends_with_the_context(gpu, folder):
    edit_json(folder / "config.json", max_position_embeddings=len(PROMPT) + 3)
    model = Llama.from_pretrained(folder)
    assert len(list(model.generate(PROMPT, max_new_tokens=10**12))) == 3
    with pytest.raises(ValueError, match="it has 14 tokens, and the model's context holds 14"):
        model.generate([*PROMPT, 1, 2, 3])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prompt": []}, "empty"),
        ({"prompt": [1, 272]}, "token 272"),
        ({"max_new_tokens": 0}, "at least 1"),
        ({"temperature": -1.0}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_k": -1}, "top-k"),
        ({"top_p": 1.5}, "top-p"),
        ({"top_p": float("nan")}, "top-p"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments_fail_at_the_call(model, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        model.generate(**{"prompt": PROMPT} | arguments)


def test_a_conversation_streams_with_or_without_blocking(gpu, original):
    messages = [
        {"role": "user", "content": "héllo"},
        {"role": "assistant", "content": "你好"},
        {"role": "user", "content": "{{ 6 * 7 }}"},
    ]
    tokens, text = reference_reply(original, messages, 40)

    async def awaited():
        reply = (await Chat.from_pretrained_async(original)).reply(messages, max_new_tokens=40)
        return [piece async for piece in reply]

    reply = Chat.from_pretrained(original).reply(messages, max_new_tokens=40)
    pieces = list(reply)
    assert (reply.tokens, reply.text, "".join(pieces)) == (tokens, text, text)
    assert len(pieces) > 5 and pieces == asyncio.run(awaited())


def test_a_character_is_held_back_until_it_is_whole(original, monkeypatch):
    chat, accept = Chat.from_pretrained(original, device="cpu"), Request.accept
    ids = chat._prompting.tokenizer.encode("aé東🙂b🙂", add_special_tokens=False)[:-1]
    monkeypatch.setattr(Request, "accept", lambda request, _: accept(request, ids[len(request.tokens)]))
    pieces = list(chat.reply("", max_new_tokens=len(ids)))
    assert pieces == ["a", "é", "東", "🙂", "b", "\N{REPLACEMENT CHARACTER}"]


def test_the_tenth_turn_reads_only_its_own_tokens(device, original, monkeypatch):
    chat, messages, read = Chat.from_pretrained(original), [], []
    ids, accept, tensor = chat.encode("Yes.")[1:], Request.accept, Batch._tensor
    # A random model's bytes are not text, so they would come back as other tokens.
    monkeypatch.setattr(Request, "accept", lambda request, _: accept(request, ids[len(request.tokens)]))
    monkeypatch.setattr(Batch, "_tensor", lambda self, rows: read.append(len(rows[0])) or tensor(self, rows))
    for turn in range(10):
        messages.append({"role": "user", "content": f"Turn {turn}"})
        reply = chat.reply(messages, max_new_tokens=4)
        if turn % 3 == 1:  # dropped or closed early, a reply leaves its cache too
            next(iter(reply))
            reply.close() if turn == 1 else None
            assert reply.finish_reason is None
        else:
            read.clear()
            "".join(reply)
        messages.append({"role": "assistant", "content": reply.text})
    own = len(chat._prompting.encode(messages[-2:-1])) + len([ids[-1], END, "\n"])
    assert max(read) == reply.prompt_tokens - reply.cached_tokens == own < reply.prompt_tokens / 8


def test_a_reply_from_the_cache_is_the_same_and_says_why_it_ended(folder):
    edit_json(folder / "config.json", max_position_embeddings=70)
    chat, messages = Chat.from_pretrained(folder, device="cpu"), [{"role": "user", "content": "Hi"}]
    first = chat.reply(messages, max_new_tokens=3)
    messages += [{"role": "assistant", "content": "".join(first)}, {"role": "user", "content": "b"}]
    second = chat.reply(messages)
    assert ("".join(second), second.tokens)[::-1] == reference_reply(folder, messages, len(second.tokens))
    assert second.cached_tokens >= first.prompt_tokens
    assert (first.finish_reason, second.finish_reason) == ("length", "context")


def test_a_long_context_takes_memory_in_proportion(gpu, folder):
    edit_json(folder / "config.json", max_position_embeddings=131_072)
    peaks = []
    for length in (1000, 4000):
        chat = Chat.from_pretrained(folder)
        gc.collect()
        webgpu.synchronize()
        webgpu.reset_peak_memory_stats()
        held = webgpu.memory_allocated()
        next(iter(chat.reply("a" * length, max_new_tokens=100_000)))
        peaks.append(webgpu.max_memory_allocated() - held)
    assert peaks[1] < 4.5 * peaks[0] and peaks[1] < 4000 * 4000  # a byte for each pair of tokens


@pytest.mark.parametrize("file", ["config.json", "generation_config.json", "tokenizer_config.json"])
def test_any_end_token_stops_the_reply(file, gpu, folder):
    tokens, _ = reference_reply(folder, "Hi", 12)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    last = next(at for at in range(3, 12) if tokens[at] < START and tokens[at] not in tokens[:at])
    (folder / "chat_template.jinja").write_text(TEMPLATE.replace("{{ eos_token }}", "<end>"))
    if file == "tokenizer_config.json":
        edit_json(folder / file, eos_token={"content": tokenizer.convert_ids_to_tokens(tokens[last])})
    else:
        edit_json(folder / file, eos_token_id=[END, tokens[last]])
    if file == "config.json":
        (folder / "generation_config.json").unlink()
    reply = Chat.from_pretrained(folder).reply("Hi")
    assert "".join(reply) == tokenizer.decode(tokens[:last], skip_special_tokens=True)
    assert (reply.tokens, reply.finish_reason) == (tokens[: last + 1], "stop")


def prompt_of(folder):
    return Chat.from_pretrained(folder)._prompting.encode([{"role": "user", "content": "é<b>"}])


def test_templates_are_found_where_transformers_finds_them(folder):
    def assert_same_prompt():
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        messages = [{"role": "user", "content": "é<b>"}]
        assert prompt_of(folder) == tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )

    assert_same_prompt()
    named = [{"name": "tools", "template": "no"}, {"name": "default", "template": "{{ messages | tojson }}"}]
    edit_json(folder / "tokenizer_config.json", chat_template=named)
    assert_same_prompt()
    looping = (
        "{% for m in messages %}\n  {% if tools is none %}{{ m.content }}{% endif %}{% break %}{% endfor %}\n"
    )
    (folder / "chat_template.jinja").write_text(looping, newline="\r\n")
    assert_same_prompt()


def test_a_model_without_a_template_continues_the_text(folder):
    edit_json(folder / "tokenizer_config.json", chat_template=None)
    assert prompt_of(folder) == transformers.PreTrainedTokenizerFast.from_pretrained(folder).encode("é<b>")


def test_files_saved_on_windows_read_the_same(folder, original):
    for file in folder.glob("*.json"):
        text = json.dumps(json.loads(file.read_bytes()), indent=1, ensure_ascii=False)
        file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert prompt_of(folder) == prompt_of(original)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% for %}", "Expected an expression"),
    ],
)
def test_a_template_runs_in_a_sandbox(template, cause, folder):
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(ValueError, match=f"chat template .* failed: .*{cause}"):
        prompt_of(folder)


def test_messages_and_stop_tokens_may_come_in_any_collection(original):
    chat, messages = Chat.from_pretrained(original, device="cpu"), [{"role": "user", "content": "Hi"}]
    reply = chat.reply(iter(messages), max_new_tokens=4)
    assert ("".join(reply), reply.tokens)[::-1] == reference_reply(original, messages, 4)

    tokens = list(chat.model.generate(PROMPT, max_new_tokens=4))
    expected = tokens[: tokens.index(tokens[1]) + 1]
    for collect in (iter, wgpu_tensor.tensor, np.array):
        assert list(chat.model.generate(PROMPT, stop_tokens=collect([tokens[1]]))) == expected
        assert chat.model.generate_batch([PROMPT], stop_tokens=collect([tokens[1]])) == [expected]


def test_a_call_of_the_wrong_form_says_what_it_takes(original):
    chat = Chat.from_pretrained(original, device="cpu")
    for call, error, cause in [
        (lambda: Llama(original), TypeError, "use Llama.from_pretrained"),
        (lambda: chat.reply({"role": "user", "content": "Hi"}), TypeError, "a list of messages, not dict"),
        (lambda: chat.encode("caf\udce9"), ValueError, "not valid Unicode"),
        (lambda: chat.model.generate("Hi"), TypeError, "flat list of token ids, not 'Hi'"),
        (lambda: chat.model.generate([PROMPT]), TypeError, "flat list of token ids"),
        (lambda: chat.model.generate(PROMPT, stop_tokens=END), TypeError, "stop_tokens must be"),
        (lambda: chat.model.generate_batch([PROMPT, []]), ValueError, "(?s)is empty.*In prompt 2 of"),
    ]:
        with pytest.raises(error, match=cause):
            call()

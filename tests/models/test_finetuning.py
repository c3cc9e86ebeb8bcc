"""LoRA adapters and their training, against peft."""

import asyncio
import json
import re
import shutil
import signal

import peft
import pytest
import safetensors.torch
import torch
import transformers
from support.paths import ROOT
from support.tiny_gguf import reference_with_weights_of, save_gguf
from support.tiny_models import SMOLLM2, edit_json, reference_model, reference_tokens, save_model

import wgpu_tensor
from wgpu_tensor._cli import main
from wgpu_tensor.models import Chat, FineTuning, _chat_loss, load_adapter, read_chats, remove_adapter

IDS = [[index * 7 % 256 for index in range(19)]]
STATE, WEIGHTS = "training_state.safetensors", "adapter_model.safetensors"
SMALL = {"rank": 1, "targets": ["v_proj"], "batch_size": 2, "learning_rate": 0.01}


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


CHATS = [turns("a" * count, "yes é", *["b", "no"] * (count % 2)) for count in range(1, 6)]


def write_chats(path, chats):
    path.write_text("".join(json.dumps({"messages": each}) + "\n" for each in chats))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("llama"), intermediate_size=64)


@pytest.fixture
def data(tmp_path):
    return write_chats(tmp_path / "chats.jsonl", CHATS)


def start(model, data, device="cpu", **settings):
    chat = Chat.from_pretrained(model, device=device)
    return chat, FineTuning(chat, read_chats(chat, data), **settings)


def logits_of(model):
    return torch.tensor(model(wgpu_tensor.tensor(IDS, device=model.device)).detach().numpy())


def peft_adapter(folder, path, **settings):
    torch.manual_seed(0)
    config = peft.LoraConfig(**{"init_lora_weights": False, "task_type": "CAUSAL_LM"} | settings)
    model = peft.get_peft_model(reference_model(folder), config).eval()
    model.save_pretrained(path)
    return model


@pytest.mark.parametrize(
    "settings",
    [
        {"lora_dropout": 0.5},
        {"target_modules": "all-linear", "use_rslora": True, "r": 4, "exclude_modules": ["up_proj"]},
        {"rank_pattern": {"1.self_attn.q_proj": 2}, "alpha_pattern": {"v_.*": 3}},
        {"target_modules": ["down_proj"], "layers_to_transform": 1, "layers_pattern": "layers"},
        {"target_modules": r".*\.0\..*[ko]_proj"},
    ],
    ids=str,
)
def test_an_adapter_of_peft_gives_its_logits_and_tokens(settings, folder, tmp_path):
    reference = peft_adapter(folder, tmp_path, **settings)
    model = Chat.from_pretrained(folder, device="cpu").model
    plain = list(model.generate(IDS[0], max_new_tokens=6))
    load_adapter(model, tmp_path)
    torch.testing.assert_close(logits_of(model), reference(torch.tensor(IDS)).logits)
    expected = reference_tokens(reference.base_model.model, IDS[0], 6)
    assert list(model.generate(IDS[0], max_new_tokens=6)) == expected
    with pytest.raises(ValueError, match="has an adapter already"):
        load_adapter(model, tmp_path)
    remove_adapter(model)
    assert list(model.generate(IDS[0], max_new_tokens=6)) == plain


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
def test_what_would_change_an_adapters_results_is_refused(folder, tmp_path):
    model = Chat.from_pretrained(folder, device="cpu").model
    before = logits_of(model)
    peft_adapter(folder, tmp_path / "plain")
    for key, value in {
        "use_dora": True,
        "lora_bias": True,
        "bias": "all",
        "modules_to_save": ["lm_head"],
        "layer_replication": [[0, 2]],
        "init_lora_weights": "pissa",
        "peft_type": "IA3",
        "target_modules": ["q_proj"],
        "a_later_variant": {"on": 1},
        "r": 4,
    }.items():
        changed = shutil.copytree(tmp_path / "plain", tmp_path / key)
        edit_json(changed / "adapter_config.json", **{key: value})
        with pytest.raises(ValueError, match="shape" if key == "r" else f"{key} = "):
            load_adapter(model, changed)
    peft_adapter(folder, tmp_path / "embedding", target_modules=["embed_tokens", "q_proj"])
    with pytest.raises(ValueError, match="embed_tokens"):
        load_adapter(model, tmp_path / "embedding")
    assert torch.equal(logits_of(model), before)


def batch_of(folder, chats):
    """With labels for the text and the end token of each reply."""
    tokenizer, rows = transformers.PreTrainedTokenizerFast.from_pretrained(folder), []
    for messages in chats:
        row = []
        for each in messages:
            parts = {
                f"<start>{each['role']}: ": 0,
                each["content"] + "<end>": each["role"] != "user",
                "\n": 0,
            }
            for text, has_loss in parts.items():
                row += [
                    (id, id if has_loss else -100) for id in tokenizer.encode(text, add_special_tokens=False)
                ]
        rows.append(row + [(0, -100)] * (96 - len(row)))
    return dict(zip(("input_ids", "labels"), torch.tensor(rows).permute(2, 0, 1).contiguous(), strict=True))


@pytest.mark.parametrize(("kind", "where"), [("floats", "cpu"), ("Q8_0", "cpu"), ("Q8_0", "webgpu")])
def test_training_follows_peft(kind, where, folder, data, tmp_path, monkeypatch):
    if where == "cpu":  # several passes, and several parts of logits in each
        monkeypatch.setattr(_chat_loss, "_PASS_TOKENS", 128)
        monkeypatch.setattr(_chat_loss, "_MOST_LOGITS", 272 * 8)
    model = folder if kind == "floats" else save_gguf(folder, tmp_path / "model.gguf", kind)

    def reference():
        base = reference_model(folder) if kind == "floats" else reference_with_weights_of(model, folder)
        return peft.PeftModel.from_pretrained(base, tmp_path / "adapter", is_trainable=True)

    chat, tuning = start(model, data, where, batch_size=5, learning_rate=0.01)
    tuning.save(tmp_path / "adapter")
    theirs, batch = reference(), batch_of(folder, CHATS)
    optimizer = torch.optim.AdamW(theirs.parameters(), lr=0.01, weight_decay=0)
    for step in (tuning.step, lambda: asyncio.run(tuning.step_async()), tuning.step):
        loss = theirs(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        assert step() == pytest.approx(loss.item(), rel=1e-4)
    assert tuning.loss(read_chats(chat, data)) == pytest.approx(theirs(**batch).loss.item(), rel=1e-4)
    asyncio.run(tuning.save_async(tmp_path / "adapter"))
    torch.testing.assert_close(logits_of(chat.model), reference()(torch.tensor(IDS)).logits)


def test_resuming_is_exact(folder, data, tmp_path):
    _, whole = start(folder, data, **SMALL)
    losses = [whole.step() for _ in range(2)]
    whole.save(tmp_path / "part")
    losses += [whole.step() for _ in range(3)]
    whole.save(tmp_path / "whole")
    _, resumed = start(folder, data, **SMALL)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        resumed.save(tmp_path / "part")
    resumed.resume(tmp_path / "part")
    assert [resumed.step() for _ in range(3)] == losses[2:]
    resumed.save(tmp_path / "part")
    for name in (STATE, WEIGHTS):
        assert (tmp_path / "part" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()

    with pytest.raises(ValueError, match="batch_size = 2, not 3"):
        start(folder, data, **SMALL | {"batch_size": 3})[1].resume(tmp_path / "part")
    with pytest.raises(ValueError, match="other chats"):
        start(folder, write_chats(data, CHATS[1:]), **SMALL)[1].resume(tmp_path / "part")


def test_the_state_of_version_1_resumes(folder, data, tmp_path):
    path = shutil.copy(ROOT / "tests" / "fixtures" / "training_state_v1.safetensors", tmp_path / STATE)
    _, tuning = start(folder, data, **SMALL)
    tuning.resume(tmp_path)
    tuning.save(tmp_path / "again")
    stored, again = map(safetensors.torch.load_file, (path, tmp_path / "again" / STATE))
    assert tuning.steps == 2 and len(stored) == 13
    assert all(torch.equal(each, again[name]) for name, each in stored.items() if name != "record")
    assert tuning.step() > 0


def test_a_step_that_is_not_finite_is_not_taken(folder, data):
    chat, tuning = start(folder, data, **SMALL)
    chat.model.model.norm.weight.fill_(float("nan"))
    with pytest.raises(RuntimeError, match="not finite at step 1"):
        tuning.step()
    assert tuning.steps == 0
    assert all(each.isfinite().all() for each in chat.model.parameters() if each.requires_grad)


def test_each_reply_follows_the_prompt_that_it_would_get(folder, tmp_path):
    def examples(messages):
        (found,) = read_chats(chat, write_chats(tmp_path / "chats", [messages]))
        return [(chat.decode(ids), chat.decode([ids[at] for at in learned])) for ids, learned in found]

    chat = Chat.from_pretrained(folder, device="cpu")
    messages = turns("a", "b", "c", "d", "e", "f")
    messages[3]["weight"] = 0
    assert [learned for _, learned in examples(messages)] == ["bf"]
    # Like Mistral's, it has the system message only in a last message of the user.
    chat._prompting.template = (
        "{% for m in messages[1:] %}{% if m.role != 'user' %}{{ m.content }}<end>"
        "{% else %}[{{ messages[0].content if loop.last }}{{ m.content }}]{% endif %}{% endfor %}"
    )
    system = {"role": "system", "content": "S"}
    assert examples([system, *turns("a", "b", "c", "d")]) == [("[Sa]b", "b"), ("[a]b[Sc]d", "d")]


def test_a_bad_line_is_named_and_other_ways_to_save_read_the_same(folder, data):
    chat, good = Chat.from_pretrained(folder, device="cpu"), data.read_text()
    expected = read_chats(chat, data)
    data.write_text(good.replace("\\u00e9", "é").replace("\n", "\n\n"), encoding="utf-8-sig", newline="\r\n")
    assert read_chats(chat, data) == expected
    tool = {"type": "function", "function": {"name": "add"}}
    for line, cause in {
        '{"messages": [': "not valid JSON",
        "[" * 100_000: "nested",
        '{"text": "a"}': "must be an object like",
        '{"messages": [{"role": "bot", "content": "a"}]}': "role is one of",
        '{"messages": [{"role": "user", "content": 1}]}': r"messages\[0\].content",
        json.dumps({"messages": turns("a")}): "no reply",
        json.dumps({"messages": CHATS[0], "tools": [tool]}): "leaves out the tools",
        json.dumps({"messages": turns("a", "\ud800")}): "not valid Unicode",
        json.dumps({"messages": turns("a" * 2000, "b")}): "the limit is 1024",
    }.items():
        data.write_text(f"{good}\n{line}\n")
        with pytest.raises(ValueError, match=f"chats.jsonl, line 7: .*{cause}"):
            read_chats(chat, data)


def validation_losses(output):
    return [*map(float, re.findall(r"validation loss (\S+)", output))]


def test_the_command_trains_resumes_and_overwrites_nothing(folder, data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        Chat, "from_pretrained", lambda model, load=Chat.from_pretrained: load(model, device="cpu")
    )
    out = tmp_path / "a" / "b"

    def run(*options):
        options = "--model", folder, "--data", data, "--learning-rate", 0.01, "--output", out, *options
        return main(["finetune", *map(str, options)]), "".join(capsys.readouterr())

    assert "no training_state" in run("--resume")[1]
    status, output = run("--epochs", 4)
    before, after = validation_losses(output)
    assert status == 0 and after < before
    whole = (out / WEIGHTS).read_bytes()
    assert "holds an adapter already" in run()[1] and (out / WEIGHTS).read_bytes() == whole

    with monkeypatch.context() as patch:
        step, interrupt = FineTuning.step, lambda: signal.raise_signal(signal.SIGINT)
        patch.setattr(FineTuning, "step", lambda self: interrupt() or step(self))
        assert run("--steps", 4, "--overwrite")[0] == 130 and (out / WEIGHTS).read_bytes() != whole
    status, output = run("--steps", 4, "--resume")
    assert status == 0 and "step 1/4: loss" not in output and (out / WEIGHTS).read_bytes() == whole

    chat = Chat.from_pretrained(folder)
    plain = chat.reply_batch(["a"], max_new_tokens=4)[0].tokens
    load_adapter(chat.model, out)
    options = "--model", folder, "--adapter", out, "--prompt", "a", "--max-new-tokens", 4, "--json"
    assert main(["generate", *map(str, options)]) == 0
    tokens = json.loads(capsys.readouterr().out)["tokens"]
    assert tokens == chat.reply_batch(["a"], max_new_tokens=4)[0].tokens != plain


@pytest.mark.long
def test_smollm2_learns_and_peft_gives_the_same_logits(gpu, tmp_path):
    def chats(*names):
        system = {"role": "system", "content": "Be brief."}
        examples = [[system, *turns(f"Greet {name}.", f"Arr, ahoy {name}!")] for name in names]
        return read_chats(chat, write_chats(tmp_path / "chats.jsonl", examples))

    chat = Chat.from_pretrained(SMOLLM2)
    tuning, held_out = (
        FineTuning(chat, chats("Ann", "Bob", "Tom"), batch_size=1, learning_rate=1e-3),
        chats("Sam"),
    )
    before = tuning.loss(held_out)
    for _ in range(3):
        tuning.step()
    after = tuning.loss(held_out)
    print(f"validation loss {before:.3f} to {after:.3f}")
    assert after < 0.8 * before
    tuning.save(tmp_path)
    reference = peft.PeftModel.from_pretrained(reference_model(SMOLLM2), tmp_path)
    with wgpu_tensor.no_grad():
        ours, theirs = logits_of(chat.model), reference(torch.tensor(IDS)).logits
    print(f"largest difference {(ours - theirs).abs().max():.2g}")
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)

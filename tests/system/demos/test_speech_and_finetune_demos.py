"""The scripts behind the speech and fine-tuning pages, as commands."""

import json
import zipfile

import pytest
from support.tiny_models import edit_json, save_model
from system.demos.demo_helpers import import_demo, run_main
from system.demos.tiny_voice import VOICE_FILE, assert_sounds_like_piper, save_voice

from wgpu_tensor.models import Chat, load_adapter

speech, finetune = import_demo("speech"), import_demo("finetune")
on_numpy = pytest.mark.parametrize("device", ["cpu"], indirect=True)


@on_numpy
@pytest.mark.parametrize(
    "text",
    ["Hello, world! Is it 3.5 or 1,000? Yes: e.g. this; no more", 'She said "go." He\nwent\n\nThe end'],
)
def test_speech_sounds_like_piper(device, tmp_path, capsys, text):
    voice, output = save_voice(tmp_path / "voice.onnx"), tmp_path / "out.wav"
    options = "--voice", voice, "--variation", 0, "--speed", 2, "--output", output
    status, printed, _ = run_main(speech, capsys, text, *options)
    assert status == 0 and "real-time factor" in printed
    assert_sounds_like_piper(output.read_bytes(), voice, text, speed=2)


@on_numpy
def test_speech_refuses_what_it_cannot_say(device, tmp_path, capsys):
    def error(text, voice):
        status, _, printed = run_main(
            speech, capsys, text, "--voice", voice, "--output", tmp_path / "out.wav"
        )
        assert status and not (tmp_path / "out.wav").exists()
        return printed

    assert speech.voice_path(speech.DEFAULT_VOICE) == VOICE_FILE
    voice = save_voice(tmp_path / "voice.onnx")
    assert "no words" in error(" ... ", voice)
    assert "neither the name of a voice" in error("Hi", "nobody")
    assert "other.onnx.json is missing" in error("Hi", tmp_path / "other.onnx")
    edit_json(tmp_path / "voice.onnx.json", phoneme_type="text")
    assert "sets phoneme_type to 'text'" in error("Hi", voice)


@on_numpy
def test_finetuning_saves_an_adapter_and_replaces_none(device, tmp_path, capsys):
    folder, output = save_model(tmp_path / "model", num_hidden_layers=1), tmp_path / "adapter.zip"
    options = "--model", folder, "--steps", 3, "--learning-rate", 0.05, "--output", output
    status, printed, _ = run_main(finetune, capsys, *options, "--question", "Hi", "--max-new-tokens", 8)
    assert status == 0 and printed.count("loss ") == 3
    with zipfile.ZipFile(output) as archive:
        archive.extractall(tmp_path)
    assert json.loads((tmp_path / "adapter" / finetune.CONFIG).read_text())["r"] == 8

    chat = Chat.from_pretrained(folder)
    before = "".join(chat.reply("Hi", max_new_tokens=8))
    load_adapter(chat.model, tmp_path / "adapter")
    after = "".join(chat.reply("Hi", max_new_tokens=8))
    assert before != after and printed.endswith(f"Before: {before}\nAfter: {after}\n")
    assert "must be a new file" in run_main(finetune, capsys, *options)[2]

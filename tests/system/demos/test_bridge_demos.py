"""The demos that run other libraries' models."""

import subprocess

import numpy as np
import pytest
import soundfile
import soxr
import torch
from PIL import Image
from support.bridged import cost_of
from system.demos.demo_helpers import import_demo, run_main

pytestmark = pytest.mark.long  # importing either library takes longer than most tests

SENTENCE = "Hello, how are you?"  # one that the tiny model gets right in PyTorch too, in this voice


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize(
    ("rate", "channels", "width"), [(8000, 1, "PCM_U8"), (44100, 2, "PCM_24"), (48000, 6, "FLOAT")]
)
def test_any_wav_file_becomes_one_channel_at_one_rate(tmp_path, rate, channels, width):
    def tone(rate):
        return np.sin(np.arange(rate) / rate * 2 * np.pi * 200) / 2

    soundfile.write(tmp_path / "tone.wav", np.tile(tone(rate), (channels, 1)).T, rate, width)
    sound = import_demo("transcribe").read_sound(tmp_path / "tone.wav", 16000)
    np.testing.assert_allclose(sound[200:-200], tone(16000)[200:-200], atol=0.02)


def test_a_file_that_is_no_sound_is_named(tmp_path):
    (tmp_path / "notes.wav").write_text("notes")
    with pytest.raises(ValueError, match=r"cannot read .*notes\.wav"):
        import_demo("transcribe").read_sound(tmp_path / "notes.wav", 16000)


@pytest.mark.filterwarnings("error:wgpu_tensor cannot run")
def test_whisper_hears_a_sentence(tmp_path, capsys):
    """Needs espeak-ng."""
    path = tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, SENTENCE], check=True)
    mono, rate = soundfile.read(path)
    soundfile.write(path, np.stack([soxr.resample(mono, rate, 44100)] * 2, 1), 44100, "PCM_24")
    outcome = []
    cost = cost_of(lambda: outcome.extend(run_main(import_demo("transcribe"), capsys, path)))
    assert outcome[:2] == [0, f"{SENTENCE}\n"]
    weight_bytes = 151e6
    assert 0.95 * weight_bytes < cost["bytes_uploaded"] < 1.1 * weight_bytes


@pytest.mark.filterwarnings("error:wgpu_tensor cannot run")
def test_a_pipeline_draws_what_pytorch_draws(tmp_path, capsys):
    demo, name = import_demo("pipeline"), "google/ddpm-cifar10-32"
    cost = cost_of(lambda: run_main(demo, capsys, name, "--steps", 3, "--output", tmp_path / "drawn"))
    assert cost["dispatches"] > 300
    plain = demo.DiffusionPipeline.from_pretrained(name, use_safetensors=True)
    expected = demo.run(plain, {"num_inference_steps": 3}, seed=0).images[0]
    drawn = np.asarray(Image.open(tmp_path / "drawn.png"), int)
    assert drawn.std() > 5
    np.testing.assert_allclose(drawn, np.asarray(expected, int), atol=1)
    with pytest.raises(ValueError, match="unexpected keyword argument 'prompt'"):
        demo.run(plain, {"prompt": "a cat"}, seed=0)


@pytest.mark.filterwarnings("error:wgpu_tensor cannot run")
@torch.no_grad()
def test_the_halves_of_an_autoencoder_reach_the_gpu(tmp_path):
    from diffusers import DDIMScheduler, LDMPipeline, UNet2DModel, VQModel

    small = {"block_out_channels": (4,), "norm_num_groups": 2, "layers_per_block": 1}
    autoencoder = VQModel(mid_block_add_attention=False, **small).eval()
    unet = UNet2DModel(down_block_types=["DownBlock2D"], up_block_types=["UpBlock2D"], **small)
    LDMPipeline(autoencoder, unet, DDIMScheduler()).save_pretrained(tmp_path)
    loaded, latents = import_demo("pipeline").load(str(tmp_path)).vqvae, torch.randn(1, 3, 4, 4)
    expected = autoencoder.decode(latents).sample
    cost = cost_of(
        lambda: torch.testing.assert_close(loaded.decode(latents).sample, expected, rtol=1e-4, atol=1e-4)
    )
    assert cost["dispatches"] > 10


def test_films_and_sounds_are_saved(tmp_path):
    from diffusers import AudioPipelineOutput
    from diffusers.pipelines.animatediff.pipeline_output import AnimateDiffPipelineOutput

    demo = import_demo("pipeline")
    film = AnimateDiffPipelineOutput(frames=[[Image.new("RGB", (4, 4), each) for each in ("red", "blue")]])
    assert Image.open(demo.save(film, tmp_path / "film", 8000)).n_frames == 2
    sound = soundfile.info(
        demo.save(AudioPipelineOutput(audios=np.zeros((1, 2, 50))), tmp_path / "sound", 8000)
    )
    assert (sound.frames, sound.channels, sound.samplerate) == (50, 2, 8000)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["film.gif", "sound.wav"]

"""demos/diffusion.py against diffusers."""

import asyncio
import re
import sys

import diffusers
import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from support.tiny_models import edit_json
from system.demos.demo_helpers import host_peak, import_demo, run_main
from system.demos.tiny_diffusion import reference_steps, save_pipeline

import wgpu_tensor

diffusion = import_demo("diffusion")

on_numpy = pytest.mark.parametrize("device", ["cpu"], indirect=True)
LIKE_CIFAR = {
    "attention_head_dim": None,
    "downsample_padding": 0,
    "flip_sin_to_cos": False,
    "freq_shift": 1,
    "layers_per_block": 2,
    "norm_eps": 1e-6,
}
OLD_NAMES = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}


def noise_of(seed, *shape):
    return wgpu_tensor.randn(*shape, generator=wgpu_tensor.Generator().manual_seed(seed))


@torch.no_grad()
def assert_same_noise(unet, reference, x, step):
    expected = reference(torch.tensor(x.numpy()), step).sample
    np.testing.assert_allclose(
        unet(x, wgpu_tensor.tensor(float(step))).numpy(), expected, rtol=1e-4, atol=1e-4
    )


def assert_same_frames(sampler, reference, scheduler, steps, size):
    async def collect():
        return [frame async for frame in sampler.frames(1, steps, seed=5)]

    expected = reference_steps(reference, scheduler, noise_of(5, 1, 3, size, size).numpy(), steps)
    for frame, pictures in zip(asyncio.run(collect()), expected, strict=True):
        np.testing.assert_allclose(frame[..., :3], pictures[0], atol=1)


@on_numpy
@pytest.mark.parametrize("settings", [{}, LIKE_CIFAR], ids=["today's defaults", "like CIFAR's"])
def test_the_unet_matches_diffusers(device, tmp_path, settings):
    reference, _ = save_pipeline(tmp_path, **settings)
    if settings:
        file = tmp_path / "unet" / "diffusion_pytorch_model.safetensors"
        renamed = {
            re.sub("|".join(OLD_NAMES), lambda match: OLD_NAMES[match[0]], name): tensor
            for name, tensor in reference.state_dict().items()
        }
        safetensors.torch.save_file(renamed, file)
    assert_same_noise(diffusion.load(str(tmp_path)).unet, reference, noise_of(0, 2, 3, 8, 12), 731)


@on_numpy
@pytest.mark.parametrize("clip_sample, steps", [(True, 7), (False, 7), (True, 1)])
def test_each_step_matches_diffusers(device, tmp_path, clip_sample, steps):
    reference, scheduler = save_pipeline(tmp_path, clip_sample)
    assert_same_frames(diffusion.load(str(tmp_path)), reference, scheduler, steps, size=8)


@on_numpy
def test_the_command_draws_saves_and_times_each_batch(device, tmp_path, capsys, monkeypatch):
    reference, scheduler = save_pipeline(tmp_path / "model")
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)
    output = tmp_path / "pictures.png"
    arguments = ["--model", tmp_path / "model", "--steps", 2, "--batch", 1, 3, "--output", output]
    status, printed, _ = run_main(diffusion, capsys, *arguments)
    assert status == 0 and sorted(each.name for each in tmp_path.iterdir()) == ["model", "pictures.png"]
    assert re.findall(r"batch of (\d): [\d.]+ s per picture", printed) == ["1", "3"]

    *_, expected = reference_steps(reference, scheduler, noise_of(0, 3, 3, 8, 8).numpy(), 2)
    sheet = np.asarray(Image.open(output))
    np.testing.assert_allclose([sheet[:8, :8, :3], sheet[:8, 8:, :3], sheet[8:, :8, :3]], expected, atol=1)
    assert not sheet[8:, 8:].any()
    last_drawn = np.array(re.findall(r"38;2;(\d+);(\d+);(\d+)m", printed)[-8 * 16 :], int)
    np.testing.assert_array_equal(last_drawn.reshape(8, 16, 3), sheet[::2, :, :3])


@on_numpy
def test_bad_arguments_and_other_models_are_refused(device, tmp_path, capsys):
    def error(*arguments):
        status, _, printed = run_main(
            diffusion, capsys, "--model", tmp_path, "--output", tmp_path / "out.png", *arguments
        )
        assert status
        return printed

    assert "config.json or unet/config.json is missing" in error()
    save_pipeline(tmp_path)
    assert "at least 1" in error("--batch", 2, 0)
    assert "from 1 to 1000, not 1001" in error("--steps", 1001)
    assert "a folder that exists" in error("--output", tmp_path / "absent" / "out.png")
    edit_json(tmp_path / "scheduler" / "scheduler_config.json", prediction_type="v_prediction")
    assert "sets prediction_type to 'v_prediction'" in error()
    edit_json(tmp_path / "unet" / "config.json", down_block_types=["SkipDownBlock2D"] * 2)
    assert "calls for a SkipDownBlock2D" in error()


def test_loading_holds_no_copy_of_the_weights_on_the_host(gpu, tmp_path):
    save_pipeline(tmp_path, block_out_channels=(64, 64), layers_per_block=2)
    size = (tmp_path / "unet" / "diffusion_pytorch_model.safetensors").stat().st_size
    assert host_peak(lambda: diffusion.load(str(tmp_path))) < size / 4


@pytest.mark.long
def test_the_cifar_model_matches_diffusers(gpu):
    reference = diffusers.UNet2DModel.from_pretrained(diffusion.DEFAULT_MODEL)
    scheduler = diffusers.DDIMScheduler.from_pretrained(diffusion.DEFAULT_MODEL)
    sampler = diffusion.load(diffusion.DEFAULT_MODEL)
    assert_same_noise(sampler.unet, reference, noise_of(0, 1, 3, 32, 32), 500)
    assert_same_frames(sampler, reference, scheduler, steps=4, size=32)  # the later steps are replayed

    picture = asyncio.run(anext(sampler.frames(1, 1, seed=0)))[..., :3].astype(int)
    assert np.abs(np.diff(picture, axis=0)).mean() < 15  # the neighbours in noise differ by about 100

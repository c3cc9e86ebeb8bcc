"""A small random DDPM, and the pictures that diffusers makes with one."""

import diffusers
import numpy as np
import torch
from system.demos.demo_helpers import randomized

SETTINGS = {
    "sample_size": 8,
    "block_out_channels": (8, 16),
    "down_block_types": ("DownBlock2D", "AttnDownBlock2D"),
    "up_block_types": ("AttnUpBlock2D", "UpBlock2D"),
    "layers_per_block": 1,
    "norm_num_groups": 4,
    "attention_head_dim": 8,
}


def save_pipeline(folder, clip_sample=True, **settings):
    unet = randomized(diffusers.UNet2DModel(**SETTINGS | settings), 0.1)
    scheduler = diffusers.DDIMScheduler(clip_sample=clip_sample)
    diffusers.DDIMPipeline(unet, scheduler).save_pretrained(folder)
    return unet, scheduler


@torch.no_grad()
def reference_steps(unet, scheduler, noise, steps):
    """The pictures after each step, as bytes of shape (batch, height, width, 3)."""
    scheduler.set_timesteps(steps)
    x = torch.tensor(noise)
    for step in scheduler.timesteps if steps > 1 else [500]:  # diffusers' own lone step leaves the noise
        x = scheduler.step(unet(x, step).sample, step, x).prev_sample
        yield ((x / 2 + 0.5).clamp(0, 1) * 255).round().permute(0, 2, 3, 1).numpy().astype(np.int64)

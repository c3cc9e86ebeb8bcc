"""Turns noise into pictures with a U-Net and DDIM steps. The site's diffusion page runs this same file.

pip install ".[generate]"
python demos/diffusion.py --batch 1 4 --output pictures.png
"""

from __future__ import annotations

import argparse
import asyncio
import math
import shutil
import statistics
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pictures import Image
from pretrained import Config, Weights, find

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

DEFAULT_MODEL = "google/ddpm-cifar10-32"
# diffusers now saves each part of a model in a folder of its own.
CONFIG_NAMES = ("config.json", "unet/config.json")
SCHEDULE_NAMES = ("scheduler_config.json", "scheduler/scheduler_config.json")
WEIGHTS_NAMES = ("diffusion_pytorch_model.safetensors", "unet/diffusion_pytorch_model.safetensors")


def linear(x: Tensor, weights: Weights) -> Tensor:
    return F.linear(x, weights["weight"], weights["bias"])


def conv(x: Tensor, weights: Weights, stride: int = 1, padding: int = 1) -> Tensor:
    return F.conv2d(x, weights["weight"], weights["bias"], stride, padding)


class UNet:
    """diffusers' `UNet2DModel`. Given noisy pictures and their step in the schedule, it finds the noise."""

    def __init__(self, config: Config, weights: Weights) -> None:
        self.config, self.weights = config, weights

    @staticmethod
    def check(config: Config) -> Config:
        config.expect(_class_name="UNet2DModel", in_channels=3, out_channels=3, center_input_sample=False)
        config.expect(act_fn="silu", time_embedding_type="positional", resnet_time_scale_shift="default")
        config.expect(downsample_type="conv", upsample_type="conv", attn_norm_num_groups=None)
        config.expect(mid_block_type="UNetMidBlock2D", mid_block_scale_factor=1, add_attention=True)
        config.expect(class_embed_type=None, num_class_embeds=None)
        for kind in config["down_block_types"] + config["up_block_types"]:
            if kind.removeprefix("Attn") not in ("DownBlock2D", "UpBlock2D"):
                raise ValueError(f"{config.name} calls for a {kind}, which this demo does not have.")
        return config

    def norm(self, x: Tensor, weights: Weights) -> Tensor:
        groups, eps = self.config["norm_num_groups"], self.config["norm_eps"]
        return F.group_norm(x, groups, weights["weight"], weights["bias"], eps)

    def embed(self, step: Tensor) -> Tensor:
        half = self.config["block_out_channels"][0] // 2
        angles = step * torch.exp(-math.log(10_000) * torch.arange(half) / (half - self.config["freq_shift"]))
        waves = (
            [angles.cos(), angles.sin()] if self.config["flip_sin_to_cos"] else [angles.sin(), angles.cos()]
        )
        hidden = F.silu(linear(torch.cat(waves), self.weights / "time_embedding.linear_1"))
        return F.silu(linear(hidden, self.weights / "time_embedding.linear_2"))

    def residual(self, x: Tensor, when: Tensor, weights: Weights) -> Tensor:
        y = conv(F.silu(self.norm(x, weights / "norm1")), weights / "conv1")
        y = y + linear(when, weights / "time_emb_proj")[:, None, None]
        y = conv(F.silu(self.norm(y, weights / "norm2")), weights / "conv2")
        return y + (x if x.shape == y.shape else conv(x, weights / "conv_shortcut", padding=0))

    def attention(self, x: Tensor, weights: Weights) -> Tensor:
        is_old = "query.weight" in weights
        *inward, outward = (
            ("query", "key", "value", "proj_attn") if is_old else ("to_q", "to_k", "to_v", "to_out.0")
        )
        head_size = self.config["attention_head_dim"] or x.shape[1]
        places = self.norm(x, weights / "group_norm").flatten(2).mT  # (batch, height * width, channels)
        heads = [
            linear(places, weights / name).unflatten(2, (-1, head_size)).transpose(1, 2) for name in inward
        ]
        mixed = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return x + linear(mixed, weights / outward).mT.reshape(x.shape)

    def layer(self, x: Tensor, when: Tensor, block: Weights, index: int, attends: bool) -> Tensor:
        x = self.residual(x, when, block / "resnets" / index)
        return self.attention(x, block / "attentions" / index) if attends else x

    def __call__(self, x: Tensor, step: Tensor) -> Tensor:
        config, weights, when = self.config, self.weights, self.embed(step)
        last_level = len(config["down_block_types"]) - 1

        x = conv(x, weights / "conv_in")
        skipped = [x]
        for level, kind in enumerate(config["down_block_types"]):
            block = weights / "down_blocks" / level
            for index in range(config["layers_per_block"]):
                x = self.layer(x, when, block, index, attends="Attn" in kind)
                skipped.append(x)
            if level < last_level:
                padding = config["downsample_padding"]
                x = conv(x if padding else F.pad(x, (0, 1, 0, 1)), block / "downsamplers.0.conv", 2, padding)
                skipped.append(x)

        x = self.layer(x, when, weights / "mid_block", 0, attends=True)
        x = self.layer(x, when, weights / "mid_block", 1, attends=False)

        for level, kind in enumerate(config["up_block_types"]):
            block = weights / "up_blocks" / level
            for index in range(config["layers_per_block"] + 1):
                x = self.layer(
                    torch.cat([x, skipped.pop()], dim=1), when, block, index, attends="Attn" in kind
                )
            if level < last_level:
                x = conv(F.interpolate(x, scale_factor=2), block / "upsamplers.0.conv")
        return conv(F.silu(self.norm(x, weights / "conv_norm_out")), weights / "conv_out")


class Sampler:
    """DDIM (Song, Meng and Ermon, 2021): crosses the schedule of noise in a few strides, adding none."""

    def __init__(self, unet: UNet, schedule: Config) -> None:
        schedule.expect(beta_schedule="linear", trained_betas=None, rescale_betas_zero_snr=False)
        schedule.expect(prediction_type="epsilon", thresholding=False, clip_sample_range=1)
        schedule.expect(timestep_spacing="leading", steps_offset=0, set_alpha_to_one=True)
        betas = np.linspace(schedule["beta_start"], schedule["beta_end"], schedule["num_train_timesteps"])
        self.signal_left = np.cumprod(1 - betas).tolist()  # the picture's share of the variance, by step
        self.clips = schedule["clip_sample"]
        self.unet = unet
        self.compiled_stride = torch.compile(self.stride)
        self.step_seconds: list[float] = []

    def strides(self, steps: int) -> list[list[float]]:
        """For each stride: the step that it starts from, and the picture's share before and after it."""
        total = len(self.signal_left)
        if not 1 <= steps <= total:
            raise ValueError(f"The number of steps must be from 1 to {total}, not {steps}.")
        # From step 0, a lone stride would take the noise for a finished picture, and hand it back.
        starts = [index * (total // steps) for index in reversed(range(steps))] if steps > 1 else [total // 2]
        shares = [self.signal_left[start] for start in starts] + [1.0]
        return [[start, *shares[index : index + 2]] for index, start in enumerate(starts)]

    def stride(self, x: Tensor, where: Tensor) -> Tensor:
        """`where` is one tensor, because each new Python number would be another trace."""
        step, before, after = where
        noise = self.unet(x, step)
        clean = (x - (1 - before).sqrt() * noise) / before.sqrt()
        if self.clips:
            clean = clean.clamp(-1, 1)
        return after.sqrt() * clean + (1 - after).sqrt() * noise

    async def frames(self, batch: int, steps: int, seed: int) -> AsyncIterator[NDArray[np.uint8]]:
        """Yields the pictures after each step. It awaits them, so it also runs where Python cannot block."""
        size = np.broadcast_to(self.unet.config["sample_size"], 2).tolist()
        x = torch.randn(batch, 3, *size, generator=torch.Generator().manual_seed(seed))
        self.step_seconds = []
        for where in self.strides(steps):
            started = time.perf_counter()
            x = self.compiled_stride(x, torch.tensor(where))
            pixels = await contact_sheet(x).numpy_async()
            self.step_seconds.append(time.perf_counter() - started)
            yield pixels

    def timing(self, batch: int) -> tuple[float, float]:
        """The last run's seconds per picture, which include compiling shaders, and its median step."""
        return sum(self.step_seconds) / batch, statistics.median(self.step_seconds)


def contact_sheet(pictures: Tensor) -> Tensor:
    """Lays (batch, 3, height, width), from -1 to 1, out in a grid of RGBA bytes."""
    batch, _, height, width = pictures.shape
    columns = math.ceil(math.sqrt(batch))
    colors = ((pictures.clamp(-1, 1) + 1) * 127.5).round()
    opaque = F.pad(colors, (0, 0, 0, 0, 0, 1), value=255)
    cells = F.pad(opaque, (0, 0, 0, 0, 0, 0, 0, -batch % columns)).reshape(-1, columns, 4, height, width)
    return cells.permute(0, 3, 1, 4, 2).reshape(-1, columns * width, 4).to(torch.uint8).contiguous()


def load(model: str) -> Sampler:
    config = UNet.check(Config.read(find(model, *CONFIG_NAMES)))
    schedule = Config.read(find(model, *SCHEDULE_NAMES))
    return Sampler(UNet(config, Weights.load(find(model, *WEIGHTS_NAMES))), schedule)


def terminal_lines(pixels: NDArray[Any]) -> list[str]:
    """Draws as much as fits the terminal, with two pixels to a character."""
    columns, lines = shutil.get_terminal_size()
    visible = pixels[: 2 * (lines - 2), :columns, :3]
    cell = "\033[38;2;{};{};{}m\033[48;2;{};{};{}m▀"
    return [
        "".join(cell.format(*upper, *lower) for upper, lower in zip(*rows, strict=True)) + "\033[0m"
        for rows in zip(visible[::2], visible[1::2], strict=False)
    ]


async def draw(sampler: Sampler, batch: int, args: argparse.Namespace) -> None:
    """Shows each step in the output file, and in the terminal if there is one."""
    draft = args.output.with_name(f".{args.output.name}.tmp")
    lines: list[str] = []
    async for pixels in sampler.frames(batch, args.steps, args.seed):
        Image(pixels).save(draft)
        draft.replace(args.output)
        if sys.stdout.isatty():
            back_up = "\033[F" * len(lines)
            lines = [*terminal_lines(pixels), f"step {len(sampler.step_seconds)} of {args.steps}"]
            print(back_up + "\n".join(lines))
    per_picture, per_step = sampler.timing(batch)
    print(f"batch of {batch}: {per_picture:.2f} s per picture, median step {per_step:.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description="Generates pictures, and shows them as they form.")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a folder or a Hub name (default: %(default)s)"
    )
    parser.add_argument("--steps", type=int, default=25, help="default: %(default)s")
    parser.add_argument(
        "--batch",
        type=int,
        nargs="+",
        default=[4],
        help="pictures at a time; each size is timed (default: 4)",
    )
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--output", type=Path, default=Path("pictures.png"), help="default: %(default)s")
    args = parser.parse_args()
    if min(args.steps, *args.batch) < 1 or not 0 <= args.seed < 2**64:
        parser.error("--steps and --batch must be at least 1, and --seed from 0 to 2**64 - 1")
    if args.output.suffix.lower() != ".png" or args.output.is_dir() or not args.output.parent.is_dir():
        parser.error(f"--output must be a .png file in a folder that exists, not {args.output}")

    try:
        sampler = load(args.model)
        for batch in args.batch:
            asyncio.run(draw(sampler, batch, args))
    except (OSError, ValueError, ImportError) as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped.\n")
    print(f"Saved the last batch as {args.output}")


if __name__ == "__main__":
    main()

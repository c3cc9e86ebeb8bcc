"""Runs any pipeline of `diffusers`, with real PyTorch handing its networks to the GPU.

pip install ".[demos,torch]" diffusers transformers
python demos/pipeline.py google/ddpm-cifar10-32 --steps 50
"""

from __future__ import annotations

import argparse
import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from diffusers import DiffusionPipeline
from PIL import Image

from wgpu_tensor.bridge import backend  # "wgpu_tensor" names it too, once the package is installed


def load(name: str) -> DiffusionPipeline:
    pipeline = DiffusionPipeline.from_pretrained(name, use_safetensors=True)
    for network in pipeline.components.values():
        for method in ("forward", "encode", "decode"):  # a pipeline calls an autoencoder's halves by name
            if isinstance(network, torch.nn.Module) and hasattr(network, method):
                setattr(network, method, torch.compile(getattr(network, method), backend=backend))
    return pipeline


def run(pipeline: DiffusionPipeline, arguments: dict[str, Any], seed: int) -> Any:
    signature = inspect.signature(pipeline.__call__)
    if "output_type" in signature.parameters:  # films are arrays by default
        arguments = {"output_type": "pil"} | arguments
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ValueError(
            f"{type(pipeline).__name__} {error}. It takes {list(signature.parameters)}."
        ) from None
    torch.manual_seed(seed)
    return pipeline(**arguments)


def save(result: Any, stem: Path, sample_rate: int) -> Path:
    """Writes the first picture, film or sound, and gives the file's name."""
    draft = stem.with_name(f".{stem.name}.tmp")
    if "images" in result:
        result.images[0].save(draft, "PNG")
        return draft.replace(f"{stem}.png")
    if "frames" in result:
        first, *rest = result.frames[0]
        first.save(draft, "GIF", save_all=True, append_images=rest, loop=0)
        return draft.replace(f"{stem}.gif")
    if "audios" in result:
        soundfile.write(draft, np.asarray(result.audios[0]).T, sample_rate, format="WAV")
        return draft.replace(f"{stem}.wav")
    raise ValueError(f"the pipeline gives {list(result)}, which is no picture, film or sound")


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a diffusers pipeline, and saves its first result.")
    parser.add_argument("model", help="a folder or a Hub name, with safetensors weights")
    parser.add_argument("--prompt", help="for a pipeline that takes text")
    parser.add_argument("--image", type=Path, help="for a pipeline that takes a picture")
    parser.add_argument("--steps", type=int, help="denoising steps (default: the pipeline's)")
    parser.add_argument("--arguments", type=json.loads, default={}, help='any others, as in {"height": 256}')
    parser.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")
    parser.add_argument("--sample-rate", type=int, default=16000, help="of a sound (default: %(default)s)")
    parser.add_argument("--output", type=Path, default="result", help="with no suffix (default: %(default)s)")
    args = parser.parse_args()
    if args.steps is not None and args.steps < 1:
        parser.error("--steps must be at least 1")
    if not isinstance(args.arguments, dict):
        parser.error("--arguments must be a JSON object")
    if not args.output.parent.is_dir():
        parser.error(f"there is no folder {args.output.parent}")

    try:
        image = args.image and Image.open(args.image).convert("RGB")
        named = {"prompt": args.prompt, "image": image, "num_inference_steps": args.steps}
        arguments = {name: value for name, value in named.items() if value is not None} | args.arguments
        print(save(run(load(args.model), arguments, args.seed), args.output, args.sample_rate))
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()

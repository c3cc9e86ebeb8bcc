"""Says what is in a picture, with one of timm's ResNets.

pip install ".[demos,generate]"
python demos/resnet.py photo.jpg
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pretrained import Config, Weights, find

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
# timm's ImageNet models do not name their classes. This model's config.json does, in the same order.
DEFAULT_LABELS = "microsoft/resnet-50"
BLOCKS_PER_STAGE = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}


def conv_norm(x: Tensor, conv: Weights, norm: Weights, stride: int = 1) -> Tensor:
    x = F.conv2d(x, conv["weight"], stride=stride, padding=conv["weight"].shape[-1] // 2)
    return F.batch_norm(x, norm["running_mean"], norm["running_var"], norm["weight"], norm["bias"])


def residual_block(x: Tensor, weights: Weights, stride: int) -> Tensor:
    y = conv_norm(x, weights / "conv1", weights / "bn1", stride).relu()
    y = conv_norm(y, weights / "conv2", weights / "bn2")
    if stride > 1:
        x = conv_norm(x, weights / "downsample.0", weights / "downsample.1", stride)
    return (x + y).relu()


class ResNet:
    def __init__(self, model: str) -> None:
        self.config = config = Config.read(find(model, "config.json"))
        if config["architecture"] not in BLOCKS_PER_STAGE:
            raise ValueError(f"{model} is a {config['architecture']}, not a {' or '.join(BLOCKS_PER_STAGE)}.")
        config.expect(global_pool="avg", model_args={})
        self.weights = Weights.load(find(model, "model.safetensors"))

    def prepare(self, picture: Image.Image) -> Tensor:
        """The picture's central square, (3, size, size), scaled as the model's were in training."""
        settings = self.config["pretrained_cfg"]
        size = settings["input_size"][-1]
        side = min(picture.size) * settings["crop_pct"]
        left, top = (picture.width - side) / 2, (picture.height - side) / 2
        resampling = Image.Resampling[settings["interpolation"].upper()]
        square = picture.resize((size, size), resampling, box=(left, top, left + side, top + side))
        pixels = torch.tensor(np.asarray(square)) / 255
        return ((pixels - torch.tensor(settings["mean"])) / torch.tensor(settings["std"])).permute(2, 0, 1)

    def __call__(self, x: Tensor) -> Tensor:
        """From (batch, 3, height, width) to the logits, (batch, classes)."""
        weights = self.weights
        x = conv_norm(x, weights / "conv1", weights / "bn1", stride=2).relu()
        x = F.max_pool2d(x, 3, stride=2, padding=1)
        for stage, blocks in enumerate(BLOCKS_PER_STAGE[self.config["architecture"]], 1):
            for index in range(blocks):
                stride = 2 if stage > 1 and index == 0 else 1
                x = residual_block(x, weights / f"layer{stage}" / index, stride)
        return F.linear(x.mean(dim=(2, 3)), weights["fc.weight"], weights["fc.bias"])


def read_picture(path: Path) -> Image.Image:
    """The picture as a viewer shows it: upright, in RGB, and white where it is transparent."""
    try:
        with Image.open(path) as stored:
            picture = ImageOps.exif_transpose(stored)
    except (OSError, Image.DecompressionBombError) as error:
        raise OSError(f"Cannot read the picture {path}: {error}") from None
    if picture.mode == "F":
        raise ValueError(f"{path} holds floating-point numbers of unknown range. Save it as PNG or JPEG.")
    if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        picture = Image.fromarray(np.asarray(picture) / 257)
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def class_names(config: Config, labels: str) -> list[str]:
    """The model's own if it has any, or else those in the config.json of the model `labels`."""
    if "label_names" in config:
        names = config["label_names"]
    else:
        by_number = Config.read(find(labels, "config.json"))["id2label"]
        names = [by_number[str(number)] for number in range(len(by_number))]
    if len(names) != config["num_classes"]:
        raise ValueError(f"The model has {config['num_classes']} classes, but there are {len(names)} names.")
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the likeliest classes of each picture.")
    parser.add_argument("pictures", nargs="+", type=Path, help="in any format that Pillow reads")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a folder or a Hub name (default: %(default)s)"
    )
    parser.add_argument(
        "--labels",
        default=DEFAULT_LABELS,
        help="a model whose config.json names the classes, if the first does not (default: %(default)s)",
    )
    parser.add_argument("--top", type=int, default=5, help="classes to print (default: %(default)s)")
    args = parser.parse_args()
    if args.top < 1:
        parser.error("--top must be at least 1")
    for path in args.pictures:
        if not path.is_file():
            parser.error(f"there is no file {path}")

    try:
        model = ResNet(args.model)
        names = class_names(model.config, args.labels)
        for path in args.pictures:
            logits = model(model.prepare(read_picture(path))[None])[0]
            chances, classes = logits.softmax(0).topk(min(args.top, len(names)))
            print(path)
            for chance, number in zip(chances.tolist(), classes.tolist(), strict=True):
                print(f"{chance:8.1%}  {names[number]}")
    except (OSError, ValueError, ImportError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()

"""LoRA layers, and adapter folders in peft's layout."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F

from .._runtime.sources import is_url, open_source
from .._support.files import atomic_write
from ..formats._safetensors_header import list_file
from ..formats._stored import StoredTensor
from ..formats._text import read_json
from ..formats.safetensors import save_file
from ._config import Settings
from .llama import Llama

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_PREFIX = "base_model.model."
_TENSOR = re.compile(rf"{re.escape(_PREFIX)}(.+)\.lora_[AB]\.weight")
_PROJECTION = re.compile(r"model\.layers\.\d+\.(self_attn|mlp)\.\w+_proj")
# Any other setting that is switched on is refused, since peft keeps adding variants.
_KNOWN_SETTINGS = re.compile(
    # Read here.
    "peft_type|task_type|r|lora_alpha|use_rslora|rank_pattern|alpha_pattern|bias|init_lora_weights"
    "|target_modules|exclude_modules|layers_to_transform"
    # These do not change what a trained adapter computes.
    "|auto_mapping|base_model_name_or_path|revision|peft_version|inference_mode|lora_dropout|fan_in_fan_out"
    "|layers_pattern|eva_config|megatron_core|qalora_group_size|runtime_config|ensure_weight_tying"
)


class _LoraLinear(nn.Module):
    """Adds `scale * B @ A` to the matrix of `base_layer`, which may be packed and is left as it is."""

    def __init__(self, base_layer: nn.Module, down: Tensor, up: Tensor, scale: float, trains: bool) -> None:
        super().__init__()
        self.in_features, self.out_features = base_layer.in_features, base_layer.out_features
        self.base_layer = base_layer
        self.lora_A, self.lora_B = nn.Parameter(down, trains), nn.Parameter(up, trains)
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        narrow = F.linear(x, self.lora_A.to(x.dtype)) * self.scale
        return self.base_layer(x) + F.linear(narrow, self.lora_B.to(x.dtype))


class Update(NamedTuple):
    down: Tensor  # (rank, inputs)
    up: Tensor  # (outputs, rank)
    scale: float


def projections(model: Llama) -> dict[str, nn.Module]:
    """The layers that can take an adapter."""
    if not isinstance(model, Llama):
        raise TypeError(f"Expected a language model, such as `chat.model`, not {type(model).__name__}.")
    if any(isinstance(each, _LoraLinear) for each in model.modules()):
        raise ValueError("The model has an adapter already. Call remove_adapter first.")
    return {name: layer for name, layer in model.named_modules() if _PROJECTION.fullmatch(name)}


def attach(model: Llama, updates: Mapping[str, Update], trains: bool) -> dict[str, nn.Parameter]:
    """Gives the new parameters, by their names in peft's file."""
    parameters: dict[str, nn.Parameter] = {}
    for name, update in updates.items():
        layer = _LoraLinear(model.get_submodule(name), *update, trains).train(model.training)
        model.set_submodule(name, layer)
        parameters |= dict(zip(_tensor_names(name), (layer.lora_A, layer.lora_B), strict=True))
    return parameters


def _tensor_names(layer: str) -> list[str]:
    return [f"{_PREFIX}{layer}.lora_{half}.weight" for half in "AB"]


def remove_adapter(model: Llama) -> None:
    """Takes a model's adapter off, if it has one, which leaves it as it was loaded."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, _LoraLinear):
            model.set_submodule(name, layer.base_layer)


def load_adapter(model: Llama, folder: str | os.PathLike[str]) -> None:
    """Adds a LoRA adapter that peft or `FineTuning` saved. After an error, the model is unchanged."""
    StoredAdapter(folder).attach_to(model)


class StoredAdapter:
    """Checks all that it can before there is a model."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        where = os.path.expanduser(folder)
        if not (os.path.isdir(where) or is_url(where)):
            raise FileNotFoundError(f"There is no folder {where!r}. Name the one with {ADAPTER_CONFIG}.")
        config = open_source(os.path.join(where, ADAPTER_CONFIG))
        self._settings = settings = Settings(read_json(config), config.name)
        _refuse_variants(settings)
        self._source = open_source(os.path.join(where, ADAPTER_WEIGHTS))
        self._tensors = list_file(self._source)
        if not self._tensors:
            raise ValueError(f"{self._source.name} holds no tensors.")

    def attach_to(self, model: Llama) -> None:
        layers, updates = projections(model), {}
        for key in self._tensors:
            name = found[1] if (found := _TENSOR.fullmatch(key)) else ""
            if name not in layers:
                raise ValueError(
                    f"{self._source.name} holds {key!r}, which is not supported: only the model's attention "
                    "and feed-forward projections take an adapter."
                )
            if name not in updates:
                rank, scale = _rank_and_scale(self._settings, name)
                shapes = (rank, layers[name].in_features), (layers[name].out_features, rank)
                down, up = map(self._stored, _tensor_names(name), shapes)
                updates[name] = Update(down.load(model.device), up.load(model.device), scale)
        attach(model, updates, trains=False)

    def _stored(self, key: str, shape: tuple[int, int]) -> StoredTensor:
        if (stored := self._tensors.get(key)) is None:
            raise ValueError(f"{self._source.name} lacks {key!r}.")
        if stored.shape != shape or not stored.dtype.is_floating_point or stored.dtype.itemsize not in (2, 4):
            raise ValueError(
                f"{self._source.name}: {key!r} is {stored.dtype} of shape {stored.shape}, but the model and "
                f"the rank call for 16- or 32-bit floats of shape {shape}. Is it for another model?"
            )
        return stored


def _refuse_variants(settings: Settings) -> None:
    if settings.values.get("peft_type") != "LORA":
        settings.refuse("peft_type", "it must be 'LORA'")
    settings.allow_only("task_type", "CAUSAL_LM")
    settings.allow_only("bias", "none")
    # The other ways to start, such as PiSSA, change the model's own weights as well.
    settings.allow_only("init_lora_weights", True, False, "gaussian", "eva", "orthogonal")
    for key, value in settings.values.items():
        if value and not _KNOWN_SETTINGS.fullmatch(key):
            settings.refuse(key, "only plain and rank-stabilized LoRA are")


def _rank_and_scale(settings: Settings, layer: str) -> tuple[int, float]:
    try:
        _check_targeted(settings, layer)
        own = Settings(settings.values, settings.file)
        for key, name in (("r", "rank_pattern"), ("lora_alpha", "alpha_pattern")):
            patterns = settings.values.get(name, {})
            matches = (each for each in patterns if re.fullmatch(rf"(.*\.)?({each})", layer))
            if (pattern := next(matches, None)) is not None:
                own.values[key] = patterns[pattern]
    except (re.error, TypeError) as error:
        raise ValueError(f"{settings.file} has a pattern of modules that is not valid: {error}.") from None
    rank = own.size("r", 8)
    return rank, own.number("lora_alpha", 8) / (math.sqrt(rank) if own.flag("use_rslora") else rank)


def _check_targeted(settings: Settings, layer: str) -> None:
    """peft would pass over the weights of a layer that the settings leave out."""

    def names(given: Any) -> bool:
        if isinstance(given, str):
            return given == "all-linear" or bool(re.fullmatch(given, layer))
        return any(f".{layer}".endswith(f".{each}") for each in given)

    values = settings.values
    indices = values.get("layers_to_transform", [])
    indices = indices if isinstance(indices, list) else [indices]
    for key, is_left_out in {
        "target_modules": not names(values.get("target_modules", "all-linear")),
        "exclude_modules": names(values.get("exclude_modules", ())),
        "layers_to_transform": indices and int(layer.split(".")[2]) not in indices,
    }.items():
        if is_left_out:
            settings.refuse(key, f"it leaves out {layer}, for which there are weights")


def save_adapter(
    folder: Path, tensors: Mapping[str, Tensor], rank: int, alpha: float, targets: Collection[str], model: str
) -> None:
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": model,
        "r": rank,
        "lora_alpha": int(alpha) if alpha == int(alpha) else alpha,
        "lora_dropout": 0.0,
        "bias": "none",
        "target_modules": sorted(targets),
        "inference_mode": True,
    }
    # The settings are drafted first and renamed last, so that a full disk cannot leave a mixed pair.
    with atomic_write(folder / ADAPTER_CONFIG) as file:
        file.write(json.dumps(config, indent=2).encode() + b"\n")
        file.flush()
        save_file(tensors, folder / ADAPTER_WEIGHTS, {"format": "pt"})

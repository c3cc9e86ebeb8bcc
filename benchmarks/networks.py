"""The demos' networks, built on wgpu_tensor or on PyTorch, and the ONNX files of those that only infer."""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from workloads import CHARACTERS, Workload

from wgpu_tensor._support.files import atomic_write

# A network's function, and the parameters that training changes.
Network: TypeAlias = tuple[Callable[[Any], Any], list[Any]]

ONNX_MODELS = ("minilm", "resnet", "unet")
_DEMOS = Path(__file__).resolve().parent.parent / "demos"
_EXPORTS = Path.home() / ".cache" / "wgpu_tensor-benchmarks"

sys.path.append(str(_DEMOS))  # the demos import each other
pretrained = importlib.import_module("pretrained")


def _demo(name: str, torch: ModuleType) -> Any:
    """A new copy of a demo's module, which imports `torch` where its source says wgpu_tensor."""
    path, module = _DEMOS / f"{name}.py", ModuleType(name)
    source = path.read_text(encoding="utf-8").replace("wgpu_tensor", torch.__name__)
    if torch.__name__ == "torch":
        source = source.replace(".mT", ".transpose(-2, -1)")  # its ONNX exporter lacks the short form
    exec(compile(source, path, "exec"), vars(module))
    return module


def _weights(torch: ModuleType, path: Path) -> Any:
    from safetensors.numpy import load_file

    arrays = {name: array for name, array in sorted(load_file(path).items()) if array.dtype.kind == "f"}
    return pretrained.Weights({name: torch.tensor(array) for name, array in arrays.items()}, str(path))


def _resnet(torch: ModuleType, workload: Workload) -> Network:
    demo, functional = _demo("resnet", torch), torch.nn.functional
    weights = _weights(torch, pretrained.find(demo.DEFAULT_MODEL, "model.safetensors"))
    model = SimpleNamespace(config={"architecture": "resnet18"}, weights=weights)
    parameters = []
    if workload.operation == "resnet_training":
        # The demo only infers. Training normalizes by the batch's own statistics.
        demo.F = SimpleNamespace(**vars(functional))
        demo.F.batch_norm = lambda *operands: functional.batch_norm(*operands, training=True)
        parameters = [
            each.requires_grad_() for name, each in weights.tensors.items() if "running" not in name
        ]
    return lambda pictures: demo.ResNet.__call__(model, pictures), parameters


def _unet(torch: ModuleType, workload: Workload) -> Network:
    demo = _demo("diffusion", torch)
    config = pretrained.Config.read(pretrained.find(demo.DEFAULT_MODEL, *demo.CONFIG_NAMES))
    unet = demo.UNet(config, _weights(torch, pretrained.find(demo.DEFAULT_MODEL, *demo.WEIGHTS_NAMES)))
    step = torch.tensor(500.0)
    return lambda pictures: unet(pictures, step), []


def _gpt(torch: ModuleType, workload: Workload) -> Network:
    """With NumPy's random weights and no dropout, so that every library computes the same."""
    context, rng = workload.shapes[0][1], np.random.default_rng(1)
    model = _demo("gpt", torch).GPT(CHARACTERS, context, width=128, heads=4, layers=2).eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim > 1 or name.endswith("bias"):
                parameter.copy_(torch.tensor(0.02 * rng.standard_normal(tuple(parameter.shape), np.float32)))
    return lambda tokens: model(tokens).flatten(0, 1), list(model.parameters())


BUILDERS = {"resnet": _resnet, "resnet_training": _resnet, "unet": _unet, "gpt_training": _gpt}


def mlp(torch: ModuleType, start: list[Any]) -> Network:
    linear, parameters = torch.nn.functional.linear, [each.requires_grad_() for each in start]

    def model(batch: Any) -> Any:
        hidden = linear(batch, *parameters[:2]).relu()
        return linear(linear(hidden, *parameters[2:4]).relu(), *parameters[4:])

    return model, parameters


def onnx_file(workload: Workload) -> Path:
    """MiniLM's own file, or a demo's network as PyTorch exports it for the workload's shape."""
    if workload.operation == "minilm":
        return pretrained.find("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    path = _EXPORTS / f"{workload.operation}-{'x'.join(map(str, workload.shapes[0]))}.onnx"
    if not path.exists():
        import torch

        module = torch.nn.Module()
        module.forward, _ = BUILDERS[workload.operation](torch, workload)
        _EXPORTS.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file, warnings.catch_warnings(action="ignore"):
            torch.onnx.export(module, (torch.zeros(workload.shapes[0]),), file, dynamo=False)
    return path

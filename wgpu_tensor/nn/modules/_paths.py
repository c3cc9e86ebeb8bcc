"""Makes each class reachable at PyTorch's path too, where that is not the file that defines it."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from ._state import IncompatibleKeys
from .batchnorm import _InstanceNorm

# PyTorch's file, and those of its classes that are in another here.
_ELSEWHERE = {
    "activation": "MultiheadAttention",
    "batchnorm": "LazyBatchNorm1d LazyBatchNorm2d LazyBatchNorm3d",
    "channelshuffle": "ChannelShuffle",
    "conv": "LazyConv1d LazyConv2d LazyConv3d LazyConvTranspose1d LazyConvTranspose2d LazyConvTranspose3d",
    "flatten": "Flatten Unflatten",
    "fold": "Fold Unfold",
    "instancenorm": """
        InstanceNorm1d InstanceNorm2d InstanceNorm3d LazyInstanceNorm1d LazyInstanceNorm2d LazyInstanceNorm3d
        _InstanceNorm
    """,
    "linear": "LazyLinear",
    "linear_cross_entropy_options": "LinearCrossEntropyOptions",
    "module": "_IncompatibleKeys",
    "pixelshuffle": "PixelShuffle PixelUnshuffle",
    "rnn": "GRUCell LSTMCell RNNCell RNNCellBase",
    "upsampling": "Upsample UpsamplingBilinear2d UpsamplingNearest2d",
}


def pytorch_file(layer: type) -> str:
    """The module of `torch.nn.modules` that defines a layer's twin."""
    moved = (file for file, names in _ELSEWHERE.items() if layer.__name__ in names.split())
    return next(moved, layer.__module__.rpartition(".")[2])


def add_pytorch_paths(nn: dict[str, Any]) -> None:
    """Takes the finished namespace of `nn`. As in PyTorch, `nn.modules` gets every layer too."""
    package = nn["modules"]
    classes = {name: nn[name] for name in nn["__all__"] if isinstance(nn[name], type)}
    vars(package).update(classes)
    classes |= {"_InstanceNorm": _InstanceNorm, "_IncompatibleKeys": IncompatibleKeys}
    for file, names in _ELSEWHERE.items():
        path = f"{package.__name__}.{file}"
        module = sys.modules.setdefault(path, module_from_spec(ModuleSpec(path, None)))
        vars(module).update({name: classes[name] for name in names.split()})
        setattr(package, file, module)

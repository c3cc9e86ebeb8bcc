"""Translates between our classes and functions, and the paths by which PyTorch's pickles name its own."""

from __future__ import annotations

import sys
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from .. import nn, optim
from .._api.export import PACKAGE
from .._core.autograd.hooks import RemovableHandle
from .._tensor import Tensor
from ..nn.modules._paths import pytorch_file

_OPTIMIZER_MODULES = {"Muon": "torch.optim"}
# Where PyTorch keeps the functions that it writes in C++, and the prefix that their names have there.
_NATIVE_MODULES = {
    "torch._C._nn": ("torch.nn.functional", ""),
    "torch._C._special": ("torch.special", "special_"),
    "torch._C._linalg": ("torch.linalg", "linalg_"),
    "torch._C._fft": ("torch.fft", "fft_"),
}
_ALIASES = {
    "torch._C._VariableFunctionsClass": sys.modules[PACKAGE],
    "torch._C.TensorBase": Tensor,
    "torch._C._TensorBase": Tensor,
    "torch._C._nn.log_sigmoid": nn.functional.logsigmoid,
    "torch.nn.modules.linear.NonDynamicallyQuantizableLinear": nn.Linear,
    "torch.nn.modules.linear._LinearWithBias": nn.Linear,
    "torch.utils.hooks.RemovableHandle": RemovableHandle,
}


def is_in_either_library(module: str) -> bool:
    return module.partition(".")[0] in ("torch", PACKAGE)


def pytorch_name(value: Any) -> tuple[str, str] | None:
    """The module and name of PyTorch's twin, for the kinds whose saved state both libraries understand."""
    if not isinstance(value, type | FunctionType) or (value.__module__ or "").partition(".")[0] != PACKAGE:
        return None
    name = value.__qualname__
    if isinstance(value, FunctionType):
        if vars(nn.functional).get(name) is value:
            return "torch.nn.functional", name
        return (
            ("torch", name) if value.__module__ == PACKAGE and name in sys.modules[PACKAGE].__all__ else None
        )
    if value is Tensor:
        return "torch", name
    is_in_nn = getattr(nn, name, None) == value
    if is_in_nn and issubclass(value, Tensor):
        return "torch.nn.parameter", name
    if value is nn.DataParallel:
        return "torch.nn.parallel.data_parallel", name
    if is_in_nn and issubclass(value, nn.Module):
        return f"torch.nn.modules.{pytorch_file(value)}", name
    if vars(optim).get(name) is value:
        return _OPTIMIZER_MODULES.get(name, f"torch.optim.{name.lower()}"), name
    if vars(optim.lr_scheduler).get(name) is value:
        return "torch.optim.lr_scheduler", name
    return None


def find_ours(module: str, name: str, may_import: bool) -> Any:
    """What stands here for a global of PyTorch's or of ours, or None.

    PyTorch names a class by the file that defines it. The package around that file exports it too, so it
    is found there whatever our files are called.
    """
    path = f"{module}.{name}"
    if module in _NATIVE_MODULES:
        module, prefix = _NATIVE_MODULES[module]
        name = name.removeprefix(prefix)
    package = module.rpartition(".")[0]
    # Not `torch` itself, where a name may well mean something else.
    homes = [module, package] if "." in package else [module]
    for home in [*homes, "torch.nn"] if package == "torch.nn.modules" else homes:
        found: Any = _our_module(home, may_import)
        for part in name.split("."):
            found = getattr(found, part, None) if found is not None else None
        if found is not None and not isinstance(found, ModuleType):
            return found
    return _ALIASES.get(path)


def _our_module(module: str, may_import: bool) -> ModuleType | None:
    path = ".".join([PACKAGE, *module.split(".")[1:]])
    try:
        return import_module(path) if may_import else sys.modules.get(path)
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith(PACKAGE):
            raise
        return None

"""PyTorch's public names that wgpu_tensor lacks."""

import importlib
import importlib.util
import pkgutil
import warnings

import torch

import wgpu_tensor

NAMESPACES = """
    amp autograd autograd.functional cuda distributed distributions fft func linalg nn nn.functional nn.init
    nn.utils nn.utils.rnn optim optim.lr_scheduler signal.windows special testing utils.data
""".split()  # noqa: SIM905
# `torch.__all__` also has the classes of its compiler, and the kernels of particular vendors.
_VENDORS = ("cudnn_", "fbgemm_", "miopen_", "mkldnn_")


def _public_names(module):
    """Without an `__all__`, what the module defines, as opposed to what it imports."""
    if hasattr(module, "__all__"):
        return module.__all__
    with warnings.catch_warnings(action="ignore"):  # some deprecated objects warn at a glance
        homes = {name: str(getattr(each, "__module__", "")) for name, each in vars(module).items()}
    return [name for name, home in homes.items() if home.startswith((module.__name__, "torch._C._"))]


def _missing(path):
    ours, theirs = (importlib.import_module(f"{lib}.{path}") for lib in ("wgpu_tensor", "torch"))
    return [name for name in _public_names(theirs) if not name.startswith("_") and not hasattr(ours, name)]


def missing_from_tensor():
    return [name for name in dir(torch.Tensor) if name[0] != "_" and not hasattr(wgpu_tensor.Tensor, name)]


def missing_names():
    """By namespace."""
    modules = [each.name for each in pkgutil.iter_modules(torch.__path__) if each.name[0] != "_"]
    functions = [name for name in torch.__all__ if name[0].islower() and not name.startswith(_VENDORS)]
    found = {
        "modules": [name for name in modules if not importlib.util.find_spec(f"wgpu_tensor.{name}")],
        "torch": [name for name in functions if not hasattr(wgpu_tensor, name)],
        "torch.Tensor": missing_from_tensor(),
        **{f"torch.{path}": _missing(path) for path in NAMESPACES},
    }
    return {namespace: sorted(set(names)) for namespace, names in found.items() if names}

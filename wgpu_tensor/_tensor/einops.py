"""Teaches einops our tensors, if and when the user imports it."""

from __future__ import annotations

import sys
from typing import Any

# einops finds its backends through `__subclasses__`, which does not keep them alive.
_backends: list[type] = []


def register() -> None:
    if "einops._backends" in sys.modules:
        _define_backend()
    else:
        sys.meta_path.insert(0, _Watcher())


class _Watcher:
    """Finds nothing. It notices einops asking for its last module, by when the backends' base exists."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        if fullname == "einops.packing" and "einops._backends" in sys.modules:
            _define_backend()


def _define_backend() -> None:
    """einops's own backend for PyTorch, calling this package instead."""

    def __init__(self: Any) -> None:
        self.torch = sys.modules[self.framework_name]

    base = sys.modules["einops._backends"].TorchBackend
    _backends.append(
        type("WgpuTensorBackend", (base,), {"framework_name": "wgpu_tensor", "__init__": __init__})
    )

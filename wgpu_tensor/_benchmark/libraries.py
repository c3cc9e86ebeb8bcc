"""Where a problem runs: on this library's adapter, or on a device of PyTorch's."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import wgpu_tensor

from .._graph.host import Array


class Library:
    module: Any = wgpu_tensor
    device = "webgpu"

    def upload(self, array: Array) -> Any:
        return self.module.tensor(array, device=self.device)

    async def download(self, tensor: Any) -> Array:
        return await tensor.numpy_async()

    @contextmanager
    def launcher(self, run: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
        """Gives `run` in a form that starts its work at each call, and does not wait for it."""
        compiled: Callable[..., Any] = wgpu_tensor.compile(lambda *operands: run(wgpu_tensor, *operands))

        def launch(*operands: Any) -> Any:
            result = compiled(*operands)
            wgpu_tensor.webgpu.memory_allocated()  # starts what is pending, which would be dropped unread
            return result

        try:
            yield launch
        finally:
            wgpu_tensor.webgpu.empty_cache()


class PyTorch(Library):
    def __init__(self, device: str) -> None:
        import torch

        self.module, self.device = torch, device

    def describe(self) -> dict[str, str]:
        name = self.module.cuda.get_device_name() if self.device == "cuda" else self.device
        return {"version": str(self.module.__version__), "device": self.device, "name": name}

    async def download(self, tensor: Any) -> Array:
        return tensor.cpu().numpy()

    @contextmanager
    def launcher(self, run: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
        """With TF32 off, which would keep 10 bits of each float32 factor."""
        matmul, cudnn = self.module.backends.cuda.matmul, self.module.backends.cudnn
        before, matmul.allow_tf32 = matmul.allow_tf32, False
        try:
            with cudnn.flags(enabled=True, allow_tf32=False):  # works even if cuDNN's flags are frozen
                yield lambda *operands: run(self.module, *operands)
        finally:
            matmul.allow_tf32 = before
            if self.device != "cpu":  # the adapter may need the same memory next
                getattr(self.module, self.device).empty_cache()


def find_pytorch() -> PyTorch | None:
    """PyTorch on CUDA or MPS, if it is installed and has either."""
    if find_spec("torch") is None:
        return None
    try:
        import torch
    except (ImportError, OSError) as error:
        warnings.warn(f"PyTorch gets no column, since it does not import: {error}", stacklevel=2)
        return None
    if torch.cuda.is_available():
        return PyTorch("cuda")
    return PyTorch("mps") if torch.backends.mps.is_available() else None

"""A backend for real PyTorch: `torch.compile(model, backend="wgpu_tensor")`. Importing this needs PyTorch."""

from ._backend import Options, backend

__all__ = ["Options", "backend"]

"""A backend for real PyTorch: `torch.compile(model, backend="wgpu_tensor")`. Importing this needs PyTorch."""

from .._api.namespaces import publish
from ._backend import Options, backend

__all__ = ["Options", "backend"]


publish(globals())

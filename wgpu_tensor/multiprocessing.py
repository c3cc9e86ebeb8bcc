"""Python's `multiprocessing`, under PyTorch's name for it. Tensors pass between processes as copies."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NoReturn

__all__ = ["spawn"]


def spawn(*args: Any, **kwargs: Any) -> NoReturn:
    """Raises NotImplementedError, with the way to start a job's processes through MPI."""
    raise NotImplementedError(
        "multiprocessing.spawn is not implemented, because MPI starts the processes of a job. Call the "
        "function once, with rank=int(os.environ['RANK']), under `mpiexec -n 2 wgpu-tensor run SCRIPT`."
    )


def __getattr__(name: str) -> Any:
    standard = import_module("multiprocessing")
    if name not in standard.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(standard, name)

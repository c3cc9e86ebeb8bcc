"""Loads the package's JavaScript under Pyodide, and waits for promises from ordinary Python."""

from __future__ import annotations

from collections.abc import Awaitable
from functools import cache
from typing import Any, TypeVar

from pyodide.code import run_js
from pyodide.ffi import can_run_sync, run_sync

from .._support.assets import asset_folder

T = TypeVar("T")


@cache
def load_script(name: str) -> Any:
    """The value of a script in `web/`. A module would need an await, which an import cannot do."""
    return run_js((asset_folder("web") / name).read_text(encoding="utf-8"))


def require_blocking(action: str) -> None:
    # This depends on how Python was entered, so the answer cannot be remembered.
    if not can_run_sync():
        raise RuntimeError(
            f"{action} has to wait, and Python cannot block here: this browser lacks JSPI, or the code "
            "was not started by `runPythonAsync` or an asyncio task. Run "
            "`await wgpu_tensor.webgpu.start()` before the first tensor is made, and read results with "
            "`await tensor.numpy_async()`."
        )


def block_on(awaitable: Awaitable[T]) -> T:
    """Other asyncio tasks run meanwhile. Call `require_blocking` first."""
    return run_sync(awaitable)

"""Finds kernels with which a driver passes the self-test, and remembers that it did."""

from __future__ import annotations

import contextvars
import hashlib
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from ..._graph.device import device
from ..._runtime.backend import ShaderError, UnusableAdapterError
from ..._runtime.call_sites import callers_depth
from ..._runtime.gpu import Stats
from ..._support.files import cache_folder
from .executor import GpuExecutor
from .kernels.variants import VARIANTS

SelfTest: TypeAlias = Callable[[device], Iterable[str]]  # gives the names of the checks that fail

_PASSES = "self-test-1"  # a folder with one empty file for each pass. Count it up when the checks change.
# First with no optional feature, then with few barriers and little workgroup memory too.
_SAFE_VARIANTS = ("gpu", "swiftshader")


def vet(executor: GpuExecutor, self_test: SelfTest) -> None:
    """Leaves the executor with kernels that pass, or raises."""
    if not _is_wanted() or not (failed := _failures(executor, self_test)):
        return
    complaint = f"{executor.gpu.adapter} fails the self-test for {', '.join(failed)}"
    own = executor.tuning
    for name in () if os.environ.get("WGPU_TENSOR_KERNELS") else _SAFE_VARIANTS:
        executor.configure(replace(VARIANTS[name], dispatch_work=own.dispatch_work, rolled=own.rolled))
        if not _failures(executor, self_test):
            message = f"{complaint} with its usual kernels, so it uses the slower variant {name!r}."
            warnings.warn(message, RuntimeWarning, stacklevel=callers_depth())
            return
    raise UnusableAdapterError(
        f"{complaint}, so it would give wrong numbers. Update its driver, or see `wgpu-tensor conformance`."
    )


def _is_wanted() -> bool:
    # A browser may be unable to wait, and with no receipts there may be no GPU behind the driver.
    switches = (os.environ.get(f"WGPU_TENSOR_{name}") for name in ("SELF_TEST", "RECEIPTS"))
    return sys.platform != "emscripten" and "0" not in switches


def _failures(executor: GpuExecutor, self_test: SelfTest) -> list[str]:
    with suppress(OSError, RuntimeError):  # with no cache, the test runs each time
        if _record_of_pass(executor).exists():
            return []
    try:
        # In a context of its own, so that the program's autocast, transforms and traces do not apply.
        failed = contextvars.Context().run(lambda: list(self_test(executor.device)))
    except ShaderError as error:
        failed = [f"compiling its shaders ({error})"]
    # The counters show the program's own work, the same on a first run as on a later one.
    executor.gpu.stats = Stats()
    pool = executor.gpu.pool
    pool.collect()
    pool.trim(0)
    pool.peak_bytes, pool.peak_reserved_bytes = pool.allocated_bytes, pool.reserved_bytes
    if not failed:
        with suppress(OSError, RuntimeError):
            _record_of_pass(executor).touch()
    return failed


def _record_of_pass(executor: GpuExecutor) -> Path:
    gpu = executor.gpu
    setup = str(gpu.adapter), gpu.adapter.driver, sorted(gpu.limits.features), executor.tuning
    return cache_folder(_PASSES) / hashlib.sha256(repr(setup).encode()).hexdigest()[:32]

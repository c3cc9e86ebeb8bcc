"""Fixtures that choose where a test runs. Browsers load this file too, so it imports no PyTorch."""

import os
from contextlib import contextmanager
from dataclasses import replace

import pytest

from wgpu_tensor._api import overrides
from wgpu_tensor._conformance.variants import SMALL_BINDING_BYTES, reconfigured
from wgpu_tensor._executors import registry
from wgpu_tensor._executors.webgpu.kernels import variants

pytest.register_assert_rewrite("support.oracle")
# PyTorch's threads spin while they wait, which starves a software driver and other workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# It runs only if the cache is new, so tests that watch a process from its start would vary.
os.environ.setdefault("WGPU_TENSOR_SELF_TEST", "0")


@contextmanager
def default_device(name):
    before = registry.get_default_device()
    registry.set_default_device(name)
    try:
        yield name
    finally:
        registry.set_default_device(before)


@pytest.fixture(autouse=True, scope="module")
def _no_dispatch_left_on():
    """One subclass makes every op check for `__torch_function__`, and most programs run without that."""
    yield
    for function, plain in overrides._PLAIN.items():
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            setattr(function, name, getattr(plain, name))
        vars(function).clear()
        vars(function).update(vars(plain))
    overrides._PLAIN.clear()


@pytest.fixture
def gpu():
    """The GPU's executor, as the default device. With no adapter this is an error, never a skip."""
    with default_device("webgpu"):
        yield registry.gpu_executor()


@pytest.fixture(params=["webgpu", "cpu"])
def device(request):
    """Runs a test with each device as the default."""
    with default_device(request.param):
        yield request.param


@pytest.fixture(params=["software", "hardware"])
def kernel_variants(request, gpu):
    """Runs a test with the kernels meant for software drivers and with those meant for GPUs."""
    software = replace(variants.LAVAPIPE if gpu.tuning.cooperative else gpu.tuning, large_product=0)
    with reconfigured(gpu, variants.GPU if request.param == "hardware" else software):
        yield request.param


@pytest.fixture
def small_bindings(gpu):
    """Shrinks the binding limit, so that tensors of a few KiB have to run in chunks."""
    with reconfigured(gpu, binding_bytes=SMALL_BINDING_BYTES):
        yield SMALL_BINDING_BYTES

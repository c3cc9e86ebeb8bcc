"""The workloads on tinygrad's WebGPU backend, which runs on Dawn. The networks are not written for it."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Any

from workloads import EPSILON, LEARNING_RATE, Prepared, Workload

OPERATIONS: dict[str, Callable[..., Any]] = {
    "matmul": lambda a, b: a @ b,
    "convolution": lambda x, filters: x.conv2d(filters, padding=1),
    "depthwise": lambda x, filters: x.conv2d(filters, padding=1, groups=x.shape[1]),
    "pointwise": lambda x, filters: x.conv2d(filters),
    "attention": lambda q, k, v: q.scaled_dot_product_attention(k, v),
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x, weight, bias: x.layernorm(eps=EPSILON) * weight + bias,
    "elementwise": lambda a, b, c: ((a * b + c).relu() * a - b).tanh(),
    "row_sum": lambda x: x.sum(1),
    "sort": lambda x: x.sort()[0],
    "scan": lambda x: x.cumsum(1),
}


def _choose_dawn() -> None:
    """tinygrad reads these as it is imported. On Windows it finds Dawn by itself."""
    os.environ["DEV"] = "WEBGPU"
    if sys.platform != "win32":
        name = f"libwebgpu_dawn_{platform.machine()}.{'dylib' if sys.platform == 'darwin' else 'so'}"
        library = metadata.distribution("dawn-python").locate_file(f"pydawn/lib/{name}")
        os.environ.setdefault("WEBGPU_PATH", str(library))
    if sys.platform == "linux":
        os.environ.setdefault("WEBGPU_BACKEND", "WGPUBackendType_Vulkan")


class Library:
    def __init__(self) -> None:
        _choose_dawn()
        import tinygrad

        self.tinygrad = tinygrad
        self.description = f"{metadata.version('tinygrad')} on {tinygrad.Device.DEFAULT}"

    def prepare(self, workload: Workload) -> Prepared | None:
        if workload.operation not in (*OPERATIONS, "adam"):
            return None
        tensors = [self.tinygrad.Tensor(each).realize() for each in workload.inputs()]
        step = self._adam(*tensors) if workload.operation == "adam" else self._kernel(workload, tensors)
        if workload.replayed:
            step = self.tinygrad.TinyJit(step)
        result: Any = None

        def call() -> float:
            nonlocal result
            number, result = step()
            return float(number.item())

        return Prepared(call, lambda: result.numpy())

    def _kernel(self, workload: Workload, tensors: list[Any]) -> Callable[[], Any]:
        def step() -> Any:
            result = OPERATIONS[workload.operation](*tensors).contiguous().realize()
            return result.square().sum().realize(), result

        return step

    def _adam(self, batch: Any, labels: Any, *parameters: Any) -> Callable[[], Any]:
        optimizer = self.tinygrad.nn.optim.Adam(list(parameters), LEARNING_RATE)

        def step() -> Any:
            with self.tinygrad.Context(TRAINING=1):
                optimizer.zero_grad()
                hidden = batch.linear(parameters[0].T, parameters[1]).relu()
                hidden = hidden.linear(parameters[2].T, parameters[3]).relu()
                loss = hidden.linear(parameters[4].T, parameters[5]).sparse_categorical_crossentropy(labels)
                loss.backward()
                return loss.realize(*optimizer.schedule_step()), parameters[0]

        return step

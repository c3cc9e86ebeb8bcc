"""What is timed: each workload's inputs, and its answer from NumPy in float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

# Enough for every library to compile and to start replaying. The answer is checked after these.
WARM_UP_CALLS = 5
LEARNING_RATE = 1e-3
EPSILON = 1e-5  # of layer norm


class Workload(NamedTuple):
    operation: str  # the name under which each library implements it
    description: str
    shapes: tuple[tuple[int, ...], ...]
    replayed: bool = True

    def inputs(self) -> list[Array]:
        rng = np.random.default_rng(0)
        arrays = [rng.standard_normal(shape, np.float32) for shape in self.shapes]
        if self.operation != "adam":
            return arrays
        batch, scores, *parameters = arrays
        return [batch, scores.argmax(1).astype(np.int32), *(each / np.float32(12) for each in parameters)]

    def answer(self) -> tuple[float, Array]:
        """The number that the last warm-up call reads back, and the tensor that it leaves on the device."""
        wide = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in self.inputs()]
        if self.operation == "adam":
            return _adam(*wide)
        result = _OPERATIONS[self.operation](*wide)
        return float(np.square(result).sum()), result


class Prepared(NamedTuple):
    """A workload whose inputs are on a library's device."""

    call: Callable[[], float]  # runs it, and reads one number back
    result: Callable[[], Array]  # fetches what the last call wrote


_MLP = ((64, 128), (64, 10), (128, 128), (128,), (128, 128), (128,), (10, 128), (10,))

WORKLOADS = {
    "matmul": Workload("matmul", "1024 x 1024 x 1024", ((1024, 1024), (1024, 1024))),
    "odd-matmul": Workload("matmul", "333 x 1001 x 517", ((333, 1001), (1001, 517))),
    "gemv": Workload("matmul", "(1, 4096) @ (4096, 4096)", ((1, 4096), (4096, 4096))),
    "convolution": Workload(
        "convolution", "(1, 64, 56, 56), 64 3x3 filters", ((1, 64, 56, 56), (64, 64, 3, 3))
    ),
    "attention": Workload("attention", "(1, 8, 512, 64)", ((1, 8, 512, 64),) * 3),
    "softmax": Workload("softmax", "(4096, 1024)", ((4096, 1024),)),
    "layer-norm": Workload("layer_norm", "(4096, 768)", ((4096, 768), (768,), (768,))),
    "elementwise": Workload("elementwise", "six ops on three of (2048, 2048)", ((2048, 2048),) * 3),
    "row-sum": Workload("row_sum", "(4096, 2048)", ((4096, 2048),)),
    "adam-eager": Workload("adam", "MLP 128-128-128-10, batch 64", _MLP, replayed=False),
    "adam-compiled": Workload("adam", "MLP 128-128-128-10, batch 64", _MLP),
}


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _convolution(x: Array, filters: Array) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,fcij->nfhw", patches, filters, optimize=True)


def _layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPSILON) * weight + bias


_OPERATIONS: dict[str, Callable[..., Array]] = {
    "matmul": np.matmul,
    "convolution": _convolution,
    "attention": lambda q, k, v: _softmax(q @ k.mT / np.sqrt(q.shape[-1])) @ v,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "elementwise": lambda a, b, c: np.tanh(np.maximum(a * b + c, 0) * a - b),
    "row_sum": lambda x: x.sum(1),
}


def _loss_and_gradients(batch: Array, labels: Array, parameters: list[Array]) -> tuple[float, list[Array]]:
    """Cross-entropy of a ReLU network whose parameters are weight, bias, weight, bias..."""
    weights, biases = parameters[::2], parameters[1::2]
    layer_inputs = [batch]
    for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
        layer_inputs.append(np.maximum(layer_inputs[-1] @ weight.T + bias, 0))
    chances = _softmax(layer_inputs[-1] @ weights[-1].T + biases[-1])
    is_label = np.arange(chances.shape[1]) == labels[:, None]

    upstream = (chances - is_label) / len(batch)
    gradients: list[Array] = []
    for weight, layer_input in zip(reversed(weights), reversed(layer_inputs), strict=True):
        gradients[:0] = upstream.T @ layer_input, upstream.sum(0)
        upstream = upstream @ weight * (layer_input > 0)
    return float(-np.log(chances[is_label]).mean()), gradients


def _adam(batch: Array, labels: Array, *start: Array) -> tuple[float, Array]:
    parameters = list(start)
    means, squares = ([np.zeros_like(each) for each in start] for _ in range(2))
    for step in range(1, WARM_UP_CALLS + 1):
        loss, gradients = _loss_and_gradients(batch, labels, parameters)
        for parameter, mean, square, gradient in zip(parameters, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            parameter -= LEARNING_RATE * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return loss, parameters[0]

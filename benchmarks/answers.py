"""What each workload must give: from NumPy in float64, or for a network from PyTorch on the CPU."""

from __future__ import annotations

from collections.abc import Callable

import networks
import numpy as np
import on_torch
from workloads import CHAIN_DECAY, EPSILON, LEARNING_RATE, Array, Outcome, Workload

TOLERANCE = 1e-3


def check(got: Outcome, want: Outcome) -> None:
    for ours, exact in zip(got, want, strict=True):
        if np.shape(ours) != np.shape(exact):
            raise ValueError(f"its result has shape {np.shape(ours)}, not {np.shape(exact)}")
        error = np.linalg.norm(ours - exact) / np.linalg.norm(exact)
        if not error < TOLERANCE:
            raise ValueError(f"its result differs from the CPU's by {error:.1e}")


def answer(workload: Workload) -> Outcome:
    if workload.operation in networks.BUILDERS:
        return on_torch.Library("torch", "cpu").prepare(workload).warmed_up(workload)
    wide = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in workload.inputs()]
    if workload.operation == "adam":
        return _adam(workload.warm_up_calls * workload.repeats, *wide)
    if workload.operation == "minilm":
        result = _minilm(workload)
    elif workload.operation == "chain":
        result = _chain(workload.repeats, *wide)
    else:
        result = _OPERATIONS[workload.operation](*wide)
    return float(np.square(result).sum()), result


def _minilm(workload: Workload) -> Array:
    """The model comes only as an ONNX file, so ONNX's own NumPy evaluator runs it, in float32."""
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(str(networks.onnx_file(workload)))
    return evaluator.run(None, dict(zip(evaluator.input_names, workload.inputs(), strict=True)))[0]


def _chain(links: int, x: Array, shift: Array) -> Array:
    for _ in range(links):
        x = np.maximum(x * CHAIN_DECAY + shift, 0)
    return x


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _patches(x: Array) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))


def _fft(x: Array) -> Array:
    spectrum = np.fft.rfft(x)
    return np.stack([spectrum.real, spectrum.imag], -1)


def _layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPSILON) * weight + bias


_OPERATIONS: dict[str, Callable[..., Array]] = {
    "matmul": np.matmul,
    "convolution": lambda x, filters: np.einsum("nchwij,fcij->nfhw", _patches(x), filters, optimize=True),
    "depthwise": lambda x, filters: np.einsum("nchwij,cij->nchw", _patches(x), filters[:, 0]),
    "pointwise": lambda x, filters: np.einsum("nchw,fc->nfhw", x, filters[..., 0, 0], optimize=True),
    "attention": lambda q, k, v: _softmax(q @ k.mT / np.sqrt(q.shape[-1])) @ v,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "elementwise": lambda a, b, c: np.tanh(np.maximum(a * b + c, 0) * a - b),
    "row_sum": lambda x: x.sum(1),
    "sort": np.sort,
    "scan": lambda x: x.cumsum(1),
    "fft": _fft,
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


def _adam(steps: int, batch: Array, labels: Array, *start: Array) -> Outcome:
    parameters = list(start)
    means, squares = ([np.zeros_like(each) for each in start] for _ in range(2))
    for step in range(1, steps + 1):
        loss, gradients = _loss_and_gradients(batch, labels, parameters)
        for parameter, mean, square, gradient in zip(parameters, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            parameter -= LEARNING_RATE * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return loss, parameters[0]

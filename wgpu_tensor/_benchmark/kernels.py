"""The hot kernels as workloads. Memory-bound work is the least traffic: each input and the result, once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._graph.block_formats import FORMATS
from .._graph.host import Array
from .._ops.products.quantized import quantized_linear
from .operands import Operand
from .problem import Problem, Workload, doublings

_WIDTH = 4096  # of a row
_HEAD = 64
_TOP = 40
_SIDES = doublings(64, 4096)
_ROWS = doublings(16, 1 << 18)


def _matmul(side: int, dtype: str) -> Problem:
    operands = [Operand((side, side), dtype), Operand((side, side), dtype, repeats=False)]
    return Problem(f"{side} x {side} x {side}", 2 * side**3, operands, lambda torch, a, b: a @ b, np.matmul)


def _linear(tokens: int, inputs: int, outputs: int, format: str) -> Problem:
    weight = Operand((outputs, inputs), format)
    x = Operand((tokens, inputs), "float32" if weight.is_packed else format, repeats=False)

    def run(torch: Any, weight: Any, x: Any) -> Any:
        if format in FORMATS:
            return quantized_linear(x, weight, FORMATS[format])
        return torch.nn.functional.linear(x, weight)

    work = weight.size_bytes if tokens == 1 else 2 * tokens * inputs * outputs
    size = f"{tokens} x {inputs} x {outputs}"
    return Problem(size, work, [weight, x], run, lambda weight, x: x @ weight.T, row_dim=1)


def _convolution(images: int, side: int, channels: int = 64) -> Problem:
    def answer(x: Array, filters: Array) -> Array:
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
        return np.einsum("nchwij,fcij->nfhw", patches, filters, optimize=True)

    shape = (images, channels, side, side)
    return Problem(
        f"{shape}, {channels} filters",
        2 * math.prod(shape) * channels * 9,
        [Operand(shape), Operand((channels, channels, 3, 3), repeats=False)],
        lambda torch, x, filters: torch.nn.functional.conv2d(x, filters, padding=1),
        answer,
    )


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _prefill_attention(heads: int, tokens: int) -> Problem:
    def run(torch: Any, *operands: Any) -> Any:
        batched = (each.unsqueeze(0) for each in operands)
        return torch.nn.functional.scaled_dot_product_attention(*batched, is_causal=True).squeeze(0)

    def answer(query: Array, key: Array, value: Array) -> Array:
        return _softmax(np.where(np.tri(tokens), query @ key.mT / math.sqrt(_HEAD), -np.inf)) @ value

    work = 2 * heads * tokens**2 * _HEAD  # two products, each over the visible half
    size = f"{heads} heads of {_HEAD}, {tokens} tokens"
    return Problem(size, work, [Operand((heads, tokens, _HEAD))] * 3, run, answer)


def _decode_attention(sequences: int, tokens: int, heads: int = 8) -> Problem:
    cache = Operand((sequences, heads, tokens, _HEAD))
    return Problem(
        f"{sequences} x {heads} heads of {_HEAD}, {tokens} keys",
        2 * cache.size_bytes,
        [Operand((sequences, heads, 1, _HEAD)), cache, cache],
        lambda torch, *operands: torch.nn.functional.scaled_dot_product_attention(*operands),
        lambda query, key, value: _softmax(query @ key.mT / math.sqrt(_HEAD)) @ value,
    )


def _on_rows(
    name: str,
    run: Callable[..., Any],
    answer: Callable[..., Array],
    *,
    matrices: int = 1,
    vectors: int = 0,
    result_width: int = _WIDTH,
    row_dim: int = 0,
    scratch: int = 0,  # in matrices
) -> Workload:
    def problem(rows: int) -> Problem:
        matrix = Operand((rows, _WIDTH))
        operands = [matrix] * matrices + [Operand((_WIDTH,), repeats=False)] * vectors
        work = matrices * matrix.size_bytes + Operand((rows, result_width)).size_bytes
        return Problem(
            f"{rows} x {_WIDTH}", work, operands, run, answer, row_dim, scratch * matrix.size_bytes
        )

    return Workload(name, "memory", [problem(rows) for rows in _ROWS])


def _layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


KERNELS = [
    Workload("matmul-f32", "arithmetic", [_matmul(side, "float32") for side in _SIDES]),
    Workload("matmul-f16", "arithmetic", [_matmul(side, "float16") for side in _SIDES]),
    Workload(
        "prefill-q4_k",
        "arithmetic",
        [_linear(side // 8, side, side, "Q4_K") for side in doublings(256, 4096)],
    ),
    Workload(
        "convolution-3x3",
        "arithmetic",
        [_convolution(1, side) for side in (14, 28)] + [_convolution(n, 56) for n in doublings(1, 128)],
    ),
    Workload(
        "attention-prefill",
        "arithmetic",
        [_prefill_attention(8, tokens) for tokens in doublings(64, 512)]
        + [_prefill_attention(heads, 1024) for heads in doublings(8, 256)],
    ),
    Workload(
        "attention-decode",
        "memory",
        [_decode_attention(1, tokens) for tokens in doublings(128, 1024)]
        + [_decode_attention(sequences, 2048) for sequences in doublings(1, 256)],
    ),
    *(
        Workload(f"gemv-{name}", "memory", [_linear(1, _WIDTH, rows, format) for rows in _ROWS])
        for name, format in {"f16": "float16", "q8_0": "Q8_0", "q4_0": "Q4_0", "q4_k": "Q4_K"}.items()
    ),
    _on_rows("softmax", lambda torch, x: x.softmax(1), _softmax),
    _on_rows(
        "layer-norm",
        lambda torch, x, weight, bias: torch.nn.functional.layer_norm(x, (_WIDTH,), weight, bias),
        _layer_norm,
        vectors=2,
    ),
    _on_rows("elementwise", lambda torch, a, b: a.addcmul(a, b), lambda a, b: a + a * b, matrices=2),
    _on_rows("row-sum", lambda torch, x: x.sum(1), lambda x: x.sum(1), result_width=1),
    _on_rows("transpose", lambda torch, x: x.T.contiguous(), np.transpose, row_dim=1),
    _on_rows("scan", lambda torch, x: x.cumsum(1), lambda x: x.cumsum(1)),
    _on_rows(
        "top-k",
        lambda torch, x: x.topk(_TOP).values,
        lambda x: -np.sort(-x)[:, :_TOP],
        result_width=_TOP,
        scratch=2,  # an int64 index for each element
    ),
]

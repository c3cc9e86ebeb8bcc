"""Each primitive in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._graph.host import Array
from ..._graph.node import Node
from ..._graph.primitives import Check, Pointwise
from . import factorization
from .blocks import dequantize


def compute(node: Node, operands: list[Any]) -> Any:
    primitive = node.primitive
    if function := FUNCTIONS.get(node.op):
        return function(node, *operands)
    if not isinstance(primitive, Pointwise) or primitive.numpy is None:
        raise NotImplementedError(f"{primitive} runs on the GPU only")
    # Python integers wrap to the dtype of the tensor beside them, as they do in a kernel.
    like = next(each for each in reversed(operands) if isinstance(each, np.ndarray)).dtype
    arrays = [each if isinstance(each, np.ndarray) else _scalar(each, like) for each in operands]
    if primitive.check is Check.DIVISOR and like.kind in "iu" and node.size and not arrays[1].all():
        raise RuntimeError(f"ZeroDivisionError: integer {primitive} by zero")
    return primitive.numpy(*arrays)


def _scalar(value: Any, like: np.dtype[Any]) -> Array:
    return np.array(value, np.int64 if type(value) is int else None).astype(like)


def _check_indices(index: Array, size: int) -> None:
    bad = index[(index < 0) | (index >= size)]
    if bad.size:
        raise IndexError(f"an index is out of bounds for a dimension of size {size}")


def _gather(node: Node, table: Array, index: Array) -> Array:
    _check_indices(index, table.shape[node.attrs])
    return np.take_along_axis(table, index.astype(np.intp), node.attrs)


def scatter(region: Array, index: Array, values: Array, dim: int, add: bool) -> None:
    _check_indices(index, region.shape[dim])
    where: list[Array] = list(np.indices(index.shape, sparse=True))
    where[dim] = index.astype(np.intp)
    if add:
        np.add.at(region, tuple(where), values)
    else:
        region[tuple(where)] = values


def _widened(values: Array) -> np.dtype[Any]:
    # NumPy sums pairwise along the last axis only; a double keeps the others as accurate.
    return np.result_type(values.dtype, np.float64) if values.dtype.kind in "fc" else values.dtype


def _reduction(function: np.ufunc) -> Callable[[Node, Array], Array]:
    def reduce(node: Node, values: Array) -> Array:
        axes = tuple(range(*node.attrs))
        return np.reshape(function.reduce(values, axes, dtype=_widened(values)), node.shape)

    return reduce


def _softmax(node: Node, values: Array) -> Array:
    shifted = values - values.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(shifted)
    total = weights.sum(-1, keepdims=True, dtype=np.float64)
    return shifted - np.log(total) if node.attrs else weights / total


def _normalize(node: Node, values: Array, eps: float) -> Array:
    wide = values.astype(np.float64)
    count = values.shape[-1]
    if node.attrs:
        wide -= wide.sum(-1, keepdims=True) / count
    return wide / np.sqrt(np.square(wide).sum(-1, keepdims=True) / count + eps)


def _attention(node: Node, query: Array, key: Array, value: Array, scale: float, mask: Any = None) -> Array:
    scores = query @ key.swapaxes(-1, -2) * scale
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == np.bool_ else scores + mask
    if node.attrs:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, -np.inf)
    highest = scores.max(-1, keepdims=True, initial=np.finfo(scores.dtype).min)
    weights = np.exp(scores - highest)
    total = weights.sum(-1, keepdims=True)
    return weights @ value / np.where(total == 0, 1, total)


def _order(values: Array, descending: bool) -> Array:
    if not descending:
        return np.argsort(values, kind="stable")
    return values.shape[-1] - 1 - np.argsort(values[..., ::-1], kind="stable")[..., ::-1]


def _patch_matmul(node: Node, left: Array, right: Array) -> Array:
    return (left @ right.reshape(*left.shape[:-2], left.shape[-1], -1)).reshape(node.shape)


def _quantized_matmul(node: Node, left: Array, blocks: Array) -> Array:
    weights = dequantize(blocks, node.attrs.format)
    return left @ (weights.T if node.attrs.transposed else weights)


def _expert_matmul(node: Node, left: Array, matrices: Array, ids: Array) -> Array:
    packing, first, total = node.attrs
    _check_indices(ids, total)
    result = np.zeros(node.shape, np.result_type(left, matrices))
    for expert in np.intersect1d(ids - first, np.arange(len(matrices))):
        right, chosen = matrices[expert], ids == first + expert
        if packing:
            right = dequantize(right, packing.format)
            right = right.T if packing.transposed else right
        result[chosen] = np.tensordot(left[chosen], right, 1)
    return result


FUNCTIONS: dict[str | None, Callable[..., Any]] = {
    "fill": lambda node, value: np.array(value, np.int64 if type(value) is int else None),
    "iota": lambda node: np.arange(node.size, dtype=np.int64).reshape(node.shape),
    "copy": lambda node, values: values,
    "gather": _gather,
    "sum": _reduction(np.add),
    "prod": _reduction(np.multiply),
    "amax": _reduction(np.maximum),
    "amin": _reduction(np.minimum),
    "cumsum": lambda node, values: np.cumsum(values, node.attrs, dtype=_widened(values)),
    "softmax": _softmax,
    "normalize": _normalize,
    "matmul": lambda node, left, right: left @ right,
    "patch_matmul": _patch_matmul,
    "quantized_matmul": _quantized_matmul,
    "expert_matmul": _expert_matmul,
    "dequantize": lambda node, blocks: dequantize(blocks, node.attrs),
    "attention": _attention,
    "order": lambda node, values: _order(values, node.attrs),
    "top_k": lambda node, values: _order(values, node.attrs.descending)[..., : node.attrs.k],
    **factorization.FUNCTIONS,
}

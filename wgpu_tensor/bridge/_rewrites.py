"""Changes to a graph that let it reach our fused kernels."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Graph, Node

from ._metadata import is_supported, tensors_of

aten = torch.ops.aten


def save_less_for_attention(joint: Graph) -> None:
    """Our backward pass works out the output and the log-sum-exp again, so neither need be saved."""
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    for node in joint.find_nodes(op="call_function", target=backward):
        if all(map(is_supported, tensors_of(node))):
            node.args = (*node.args[:4], None, None, *node.args[6:])
    backward = aten._scaled_dot_product_fused_attention_overrideable_backward.default
    for node in joint.find_nodes(op="call_function", target=backward):
        if is_supported(query := node.args[1].meta["val"], query.device):
            node.args = (*node.args[:6], *[None] * 6, *node.args[12:14], None, None)
    joint.eliminate_dead_code()


def fuse_rms_norms(graph: Graph) -> None:
    """Finds `x * rsqrt(mean(x ** 2, -1) + eps)`, which is how models, and `rms_norm` on the CPU, spell it."""
    for product in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        for rows, scale in (product.args, product.args[::-1]):
            eps = _eps_of(scale, rows)
            if eps is not None:
                product.target, product.args = (
                    aten.rms_norm.default,
                    (rows, [rows.meta["val"].shape[-1]], None, eps),
                )
                break
    graph.eliminate_dead_code()


def _arguments(node: Any, count: int, *targets: Any) -> tuple[Any, ...]:
    """The arguments of `node` if it calls one of the targets, and otherwise Nones."""
    matches = (
        isinstance(node, Node) and node.target in targets and len(node.args) == count and not node.kwargs
    )
    return tuple(node.args) if matches else (None,) * count


def _eps_of(scale: Any, rows: Any) -> float | None:
    (total,) = _arguments(scale, 1, aten.rsqrt.default)
    mean, eps = _arguments(total, 2, aten.add.Tensor, aten.add.Scalar)
    squares, dims, keepdim = _arguments(mean, 3, aten.mean.dim)
    if not (
        keepdim and isinstance(eps, float) and _arguments(squares, 2, aten.pow.Tensor_Scalar) == (rows, 2)
    ):
        return None
    value = rows.meta["val"]
    is_last = value.ndim and dims in ([-1], [value.ndim - 1]) and isinstance(value.shape[-1], int)
    return eps if is_last and value.dtype is torch.float32 else None

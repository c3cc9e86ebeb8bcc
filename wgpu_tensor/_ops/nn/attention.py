"""Attention: streaming kernels for both passes, and the plain composite that transforms go through."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import apply, cast, chunks, fits, widened
from ..._core.autograd.tape import is_tracked
from ..._core.mode import MODE, changed_mode
from ..._core.rules import BROADCAST, Rule
from ..._graph import dtypes
from ..._graph.attributes import Sweep
from ..._graph.layout import broadcast_shapes
from ..._graph.primitives import (
    Operands,
    Primitive,
    Signature,
    row_major,
    stacked_matrices,
)
from ..base.promotion import autocasted
from ..elementwise.comparison import where
from ..random.generator import rand_like
from ..shape.join import cat

if TYPE_CHECKING:
    from ..._tensor import Tensor

_LARGEST_HEAD = 256  # a workgroup holds its queries' outputs in registers
_LONGEST_SWEEP = 32768  # rows per backward kernel: some drivers cut long loops short
# With no more keys than this, the scores take about as much memory as the inputs, so backward stores them.
# A GPU gains more from having one set of kernels for all lengths.
_MOST_KEPT_KEYS = 64
# Keys are broadcast over the batch only while that takes at most this many times the operands' size.
_MOST_REPEATED_KEYS = 4


def _weights(query: Tensor, key: Tensor, scale: float, mask: Tensor | None, causal: bool) -> Tensor:
    scores = widened(query) @ widened(key).mT * scale
    if causal:
        scores = where(scores.new_ones(scores.shape[-2:], dtype=dtypes.bool_).tril(), scores, -math.inf)
    if mask is None:
        return scores.softmax(-1)
    scores = where(mask, scores, -math.inf) if mask.dtype is dtypes.bool_ else scores + mask
    sees_nothing = (scores == -math.inf).all(-1, True)
    return where(sees_nothing, 0, where(sees_nothing, 0, scores).softmax(-1))


def _gradient(
    g: Tensor, operands: Sequence[Any], out: Tensor, index: int, attrs: bool, shared: dict[str, Tensor]
) -> Tensor:
    if g._executor.has_kernel("attention_sweep", g.dtype) and index < 3 and not is_tracked(g, out):
        return cast(_streaming_gradient(g, operands, out, index, attrs, shared), g.dtype)
    return _composite_gradient(g, operands, index, attrs)


def _streaming_gradient(
    g: Tensor, operands: Sequence[Any], out: Tensor, index: int, causal: bool, shared: dict[str, Tensor]
) -> Tensor:
    query, key, value, *mask = (
        each.expand(*out.shape[:-2], -1, -1) for each in (*operands[:3], *operands[4:])
    )
    scale = operands[3]

    def sweeps(makes: Any, owns_keys: bool, summary: Tensor) -> Iterator[Tensor]:
        """A backward kernel for each block of the queries, or keys, that it loops over."""
        for first in range(0, (query if owns_keys else key).shape[-2], _LONGEST_SWEEP):
            rows = ..., slice(first, first + _LONGEST_SWEEP), slice(None)
            if owns_keys:
                given = key, query[rows], g[rows], scale, value, summary[rows], *(m[rows].mT for m in mask)
            else:
                given = query, key[rows], value[rows], scale, g, summary, *(m.mT[rows].mT for m in mask)
            yield apply(ATTENTION_SWEEP, *given, attrs=Sweep(makes, owns_keys, causal, first))

    if not shared:
        means = (widened(g) * widened(out)).sum(-1, True)
        totals = reduce(lambda a, b: a.logaddexp(b), sweeps("totals", False, means.expand(*g.shape[:-1], 2)))
        shared["summary"] = cat([totals, means], -1)
    return reduce(operator.add, sweeps("values" if index == 2 else "slopes", index > 0, shared["summary"]))


def _composite_gradient(g: Tensor, operands: Sequence[Any], index: int, attrs: bool) -> Tensor:
    query, key, value, scale, *mask = operands
    weights, wide = _weights(query, key, scale, mask[0] if mask else None, attrs), widened(g)
    if index == 2:
        return cast(weights.mT @ wide, g.dtype)
    by_weight = wide @ widened(value).mT
    by_score = weights * (by_weight - (by_weight * weights).sum(-1, True))
    if index == 4:
        return cast(by_score, mask[0].dtype)
    return cast((by_score @ widened(key) if index == 0 else by_score.mT @ widened(query)) * scale, g.dtype)


def _tangent(operands: Sequence[Any], tangents: Sequence[Any], out: Tensor, causal: bool) -> Tensor:
    query, key, value, scale, *mask = operands
    q, k, v = (
        widened(each.new_zeros(each.shape) if t is None else t)
        for each, t in zip(operands[:3], tangents, strict=False)
    )
    weights = _weights(query, key, scale, mask[0] if mask else None, causal)
    scores = (q @ widened(key).mT + widened(query) @ k.mT) * scale
    scores = scores + tangents[4] if mask and tangents[4] is not None else scores
    return cast(
        weights * (scores - (scores * weights).sum(-1, True)) @ widened(value) + weights @ v, out.dtype
    )


def _attention_in_chunks(out: Tensor, operands: Sequence[Any], causal: bool) -> None:
    """Splits the batch and the heads, and the queries too unless the attention is causal."""
    queries = None if causal else "queries"
    tensors = [out, *operands]
    dims = [queries, queries, None, None, None, queries]
    chunks.fill(ATTENTION, tensors, [*map(chunks.from_the_end, tensors, dims, [None] * 6)], causal)


def _sweep_signature(operands: Operands, sweep: Sweep) -> Signature:
    width = {"totals": 1, "values": operands[2].shape[-1], "slopes": operands[1].shape[-1]}[sweep.makes]
    return row_major((*operands[0].shape[:-1], width), operands, sweep)


# (query, key, value, scale[, mask]). attrs: whether causal.
ATTENTION = Primitive(
    "attention",
    partial(stacked_matrices, columns_from=2),
    vjp=[Rule(_gradient)],
    jvp=_tangent,
    batch=BROADCAST,
    in_chunks=_attention_in_chunks,
)
# (query, key, value, scale, pair, summary[, mask]), all of one batch shape. attrs: a `Sweep`.
ATTENTION_SWEEP = Primitive(
    "attention_sweep",
    _sweep_signature,
    lambda first, last, sweep: dtypes.float32,
    in_chunks=chunks.WHOLE_MATRICES,
)


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool) -> None:
    if not (query.dtype is key.dtype is value.dtype and query.dtype.is_floating_point):
        raise RuntimeError(
            f"attention takes one floating dtype, but got {query.dtype}, {key.dtype} and {value.dtype}"
        )
    shapes = [each._layout.shape for each in (query, key, value)]
    if min(map(len, shapes)) < 2 or shapes[0][-1] != shapes[1][-1] or shapes[1][-2] != shapes[2][-2]:
        raise RuntimeError(
            f"attention takes shapes (..., L, E), (..., S, E) and (..., S, V), but got {shapes}"
        )
    if mask is not None and mask.dtype not in (dtypes.bool_, dtypes.float32, query.dtype):
        raise RuntimeError(
            f"attention takes a mask of bool, float32 or the query's dtype, but got {mask.dtype}"
        )


@export("torch.nn.functional")
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.mT * scale + mask) @ value. A query that sees no key gives zeros.

    A bool mask is true where a key may be seen. With `enable_gqa`, groups of query heads share a key head.
    """
    query, key, value, mask = autocasted(query, key, value, attn_mask)
    _check(query, key, value, mask, is_causal)
    scale = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else float(scale)
    if mask is not None:
        mask = mask.expand(*mask.shape[:-2], query.shape[-2], key.shape[-2])
    if not enable_gqa or query.shape[-3] == key.shape[-3] == value.shape[-3]:
        return _attend(query, key, value, mask, dropout_p, bool(is_causal), scale)

    heads, shared = query.shape[-3], key.shape[-3]
    if heads % shared or value.shape[-3] != shared:
        raise RuntimeError(
            f"attention: {heads} query heads cannot share {shared} key and {value.shape[-3]} value heads"
        )
    if mask is not None:
        mask = mask.expand(*mask.shape[:-3], heads, -1, -1).unflatten(-3, (shared, -1))
    grouped = query.unflatten(-3, (shared, -1)), key.unsqueeze(-3), value.unsqueeze(-3)
    return _attend(*grouped, mask, dropout_p, bool(is_causal), scale).flatten(-4, -3)


def _shared_dims(query: Tensor, key: Tensor, value: Tensor) -> list[int]:
    """The batch dims that only the queries have, if broadcasting the keys over them would be too large."""
    if key.shape[:-2] != value.shape[:-2] or key.ndim > query.ndim:
        return []
    sizes = (1,) * (query.ndim - key.ndim) + key.shape
    dims = [dim for dim in range(-query.ndim, -2) if sizes[dim] == 1 < query.shape[dim]]
    repeats = math.prod(query.shape[dim] for dim in dims)
    return dims if repeats * key.numel() > _MOST_REPEATED_KEYS * (key.numel() + query.numel()) else []


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    causal: bool,
    scale: float,
) -> Tensor:
    operands = [query, key, value] if mask is None else [query, key, value, mask]
    broadcast_shapes(*(each._layout.shape[:-2] for each in operands))
    if mask is None and not causal and is_tracked(key, value) and (shared := _shared_dims(query, key, value)):
        # With those dims folded into the query length, the keys and values also get a single gradient.
        beside = tuple(range(-2 - len(shared), -2))
        rows = query.movedim(shared, beside)
        key, value = (each[(None,) * (query.ndim - each.ndim)].squeeze(shared) for each in (key, value))
        result = _attend(rows.flatten(beside[0], -2), key, value, None, dropout_p, False, scale)
        return result.unflatten(-2, rows.shape[beside[0] : -1]).movedim(beside, shared).contiguous()
    has_kernel = all(0 < each.shape[-1] <= _LARGEST_HEAD for each in (key, value)) and key.shape[-2] > 0
    heads_fit = all(fits(each) or fits(each[(0,) * (each.ndim - 2)]) for each in operands)
    is_short = key.shape[-2] <= _MOST_KEPT_KEYS and not query._executor.plans_for_hardware
    keeps_scores = is_tracked(*operands) and (is_short or MODE.get().level is not None)
    with changed_mode(autocast=None):
        if has_kernel and heads_fit and not dropout_p and not keeps_scores:
            return apply(ATTENTION, *operands[:3], scale, *operands[3:], attrs=causal)
        weights = _weights(query, key, scale, mask, causal)
        if dropout_p:
            weights = where(rand_like(weights) < dropout_p, 0, weights / (1 - dropout_p or 1))
        return cast(weights @ widened(value), query.dtype)

"""The product of a mixture of experts: each row meets the matrix that an index on the device chooses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._core import apply, chunks, widened
from ..._core.rules import Rule, Spec
from ..._graph import dtypes
from ..._graph.attributes import Packing, Routing
from ..._graph.block_formats import BlockFormat
from ..._graph.primitives import Operands, Primitive, Signature, row_major
from ..base.concatenation import CONCAT
from ..base.creation import arange
from ..base.promotion import autocasted, unsupported
from ..indexing.gathering import check_indices
from .quantized import addressable

if TYPE_CHECKING:
    from ..._tensor import Tensor

_TILE_HEIGHTS = (64, 32, 16, 4)  # those that the product kernels fill


def expert_linear(x: Tensor, weight: Tensor, ids: Tensor, format: BlockFormat | None = None) -> Tensor:
    """`out[n, s] = weight[ids[n, s]] @ x[n]`, or `@ x[n, s]`, in the dtype of `x`.

    `x` is (N, K) or (N, S, K), and `ids` is (N, S). `weight` is (E, M, K), or (E, M, bytes) in a block
    `format`. Only the chosen experts are read, in place, and nothing is read back.
    """
    x, weight, ids = autocasted(x, weight, ids)
    fits = ids.ndim == 2 and weight.ndim == 3 and x.shape[:-1] in (ids.shape, ids.shape[:1])
    if not fits or x.shape[-1] != (format.columns(weight.shape[2]) if format else weight.shape[2]):
        raise RuntimeError(
            f"expert_linear: an input of shape {tuple(x.shape)} and ids of shape {tuple(ids.shape)} do not "
            f"fit {format.name if format else weight.dtype} weights of shape {tuple(weight.shape)}"
        )
    for each in (x,) if format else (x, weight):
        if not each.dtype.is_floating_point:
            raise unsupported("expert_linear", each.dtype)
    count, columns = weight.shape[:2]
    check_indices(ids, 0, count)
    rows = (x if x.ndim == 3 else x.unsqueeze(1)).expand(*ids.shape, -1)
    if not rows.numel() or not columns:
        return rows @ rows.new_zeros(rows.shape[-1], columns)
    matrices = addressable(weight, format) if format else weight.mT
    routing = Routing(format and Packing(format, transposed=True), 0, count)
    # Every expert may leave a tile nearly empty, so one is no taller than an expert's share of the rows.
    height = next((each for each in _TILE_HEIGHTS if each * count <= ids.numel()), None)
    if height is None:
        return apply(EXPERT_MATMUL, rows.unsqueeze(2), matrices, ids, attrs=routing).squeeze(2)
    places, owners = _tiles(ids.flatten(), count, height)
    tiles = rows.new_zeros(len(owners) * height, rows.shape[-1]).index_copy(0, places, rows.flatten(0, 1))
    with_spare = routing._replace(total=count + 1)
    products = apply(EXPERT_MATMUL, tiles.unflatten(0, (-1, height)), matrices, owners, attrs=with_spare)
    return products.flatten(0, 1).index_select(0, places).view(*ids.shape, columns)


def _tiles(ids: Tensor, count: int, height: int) -> tuple[Tensor, Tensor]:
    """Packs rows into tiles of one expert each, so that a tile's rows share the reading of its weights.

    Gives each row's place, and each tile's expert. There are tiles for the worst case, since the ids are
    not known on the host. The spare ones get the id `count`, which the kernel skips.
    """
    numbers = arange(len(ids), dtype=dtypes.int32, device=ids.device)  # there are more rows than experts
    ids = numbers[:count].index_select(0, ids)  # checked and clamped
    sizes = ids.new_zeros(count).index_add(0, ids, ids.new_ones(len(ids)))
    padding = -sizes % height
    earlier_padding = padding.cumsum(0, dtype=dtypes.int32) - padding
    ranks = ids.scatter(0, ids.argsort(), numbers)
    places = ranks + earlier_padding.index_select(0, ids)
    spare = ids.new_full(((len(ids) + count * (height - 1)) // height,), count)
    return places, spare.scatter(0, places // height, ids)


def _signature(operands: Operands, routing: Routing) -> Signature:
    left, stored = operands[0].shape, operands[1].shape[1:]
    columns = routing.packing.result_columns(stored) if routing.packing else stored[1]
    return row_major((*left[:-1], columns), operands, routing)


def _left_gradient(g: Tensor, y: Tensor, z: Tensor, attrs: Routing) -> Tensor:
    if attrs.packing is None:
        return apply(EXPERT_MATMUL, g, y.mT, z, attrs=attrs)
    reverse = attrs.packing._replace(transposed=not attrs.packing.transposed)
    return apply(EXPERT_MATMUL, g, y, z, attrs=attrs._replace(packing=reverse))


def _weight_gradient(g: Tensor, x: Tensor, z: Tensor, attrs: Routing, spec: Spec) -> Tensor:
    """Adds up outer products, in pieces that are each no larger than the weights."""
    count, k, n = spec.shape
    g, x = widened(g).flatten(0, -3), widened(x).flatten(0, -3)
    ids = z.flatten().clamp(0, count - 1)  # a spare tile holds zeros
    total = g.new_zeros(count, n, k)
    for own_g, own_x, own_ids in zip(g.split(count), x.split(count), ids.split(count), strict=True):
        total = total.index_add(0, own_ids, (own_g.mT @ own_x).to(total.dtype))
    return total.mT.to(spec.dtype)


def _tangent(operands: Sequence[Any], tangents: Sequence[Any], out: Tensor, routing: Routing) -> Tensor:
    left, matrices, ids = operands
    pairs = (tangents[0], matrices), (left, tangents[1])
    first, *rest = (
        apply(EXPERT_MATMUL, a, b, ids, attrs=routing) for a, b in pairs if a is not None and b is not None
    )
    return sum(rest, first)


def _batch(size: int, operands: Sequence[Tensor], batched: Sequence[bool], routing: Routing) -> Tensor:
    left, matrices, ids = (
        each if has else each.expand(size, *each.shape) for each, has in zip(operands, batched, strict=True)
    )
    if not batched[1]:
        return apply(EXPERT_MATMUL, left, operands[1], ids, attrs=routing)
    samples = zip(left, matrices, ids, strict=True)
    return apply(CONCAT, *(apply(EXPERT_MATMUL, *each, attrs=routing)[None] for each in samples), attrs=0)


def _in_chunks(out: Tensor, operands: Sequence[Any], routing: Routing) -> None:
    """Each chunk of the experts sees every id, and skips those that lie elsewhere."""

    def by_halves(left: Tensor, matrices: Tensor, ids: Tensor) -> Tensor:
        if len(matrices) == 1:  # too large even alone
            pairs = zip(left.chunk(2, -1), matrices.chunk(2, 1), strict=True)
            first, second = (apply(EXPERT_MATMUL, widened(a), b, ids, attrs=routing) for a, b in pairs)
            return first + second
        low, high = matrices.chunk(2)
        middle = routing.first + len(low)
        below = apply(EXPERT_MATMUL, left, low, ids, attrs=routing)
        above = apply(EXPERT_MATMUL, left, high, ids, attrs=routing._replace(first=middle))
        return below.where((ids < middle)[..., None, None], above)

    stored: chunks.Names = [chunks.ACROSS, "n"]
    if routing.packing:  # a row of blocks stays whole
        stored = ["n" if routing.packing.transposed else chunks.ACROSS, None]
    batch = range(out.ndim - 2)
    columns = "n" if "n" in stored else None
    names: list[chunks.Names] = [[*batch, "m", columns], [*batch, "m", None], [chunks.ACROSS, *stored], batch]
    chunks.fill(EXPERT_MATMUL, [out, *operands], names, routing, by_halves)


# `left[i] @ matrices[ids[i]]`, where `i` runs over the dims of `ids`. attrs: a `Routing`.
EXPERT_MATMUL: Primitive = Primitive(
    "expert_matmul",
    _signature,
    vjp=[Rule(_left_gradient), Rule(_weight_gradient), None],
    jvp=_tangent,
    batch=_batch,
    in_chunks=_in_chunks,
    label="expert_linear",
    has_checks=True,
)

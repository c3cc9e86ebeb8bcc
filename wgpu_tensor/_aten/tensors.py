"""Views, copies, indexing and transforms, where ATen's arguments are not those of the public function."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Final

import wgpu_tensor as ours

from .._graph.layout import inverse
from .._tensor import Tensor
from .derivatives import gradient
from .table import implements
from .transfer import storage_of

Indices = Sequence[Tensor | None]

# Our strides may differ from PyTorch's, so its view may be a copy here. No op writes, so none can tell.
implements("view.default _unsafe_view")(ours.reshape)
implements("view.dtype")(lambda input, dtype: input.contiguous().view(dtype))
implements("alias detach lift_fresh_copy")(lambda input: input)
implements("_conj _conj_physical")(ours.conj)
implements("_neg_view")(ours.neg)
implements("_to_copy prims::convert_element_type")(Tensor.to)
implements("fill")(ours.fill)
implements("add.Scalar")(lambda input, other, alpha=1: ours.add(input, other, alpha=alpha))
implements("sub.Scalar")(lambda input, other, alpha=1: ours.sub(input, other, alpha=alpha))
implements("rsub.Scalar")(lambda input, other, alpha=1: ours.rsub(input, other, alpha=alpha))
implements("__lshift__")(operator.lshift)
implements("__rshift__")(operator.rshift)

implements("_efficientzerotensor")(ours.zeros)

implements("sym_size.int")(Tensor.size)
implements("sym_stride.int")(Tensor.stride)
implements("sym_numel")(Tensor.numel)
implements("sym_storage_offset")(Tensor.storage_offset)
implements("_local_scalar_dense")(Tensor.item)
# These inform the tracer, which has checked them.
implements("_assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size")(
    lambda *args, **kwargs: None
)


@implements("_assert_scalar _assert_async")
def _assert(holds: bool | Tensor, message: str = "Expected a nonzero value, but got zero") -> None:
    if not holds:
        raise RuntimeError(message)


@implements("copy.default")
def _copy(input: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return source.to(input.dtype).expand(input.shape)


@implements("masked_fill")
def _masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    if isinstance(value, Tensor) and value.is_complex() and not input.is_complex():
        raise NotImplementedError("of a real tensor with a complex value")  # allowed only if that is real
    return input.masked_fill(mask, value)


@implements("empty_permuted")
def _empty_permuted(size: Sequence[int], order: Sequence[int], **options: Any) -> Tensor:
    return ours.empty([size[dim] for dim in order], **options).permute(inverse(order))


@implements("slice.Tensor")
def _slice(
    input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return input[(slice(None),) * (dim % input.ndim) + (slice(start, end, step),)]


@implements("select_backward")
def _select_backward(grad: Tensor, size: Sequence[int], dim: int, index: int) -> Tensor:
    return grad.new_zeros(size).select_scatter(grad, dim, index)


@implements("slice_backward")
def _slice_backward(grad: Tensor, size: Sequence[int], *where: int) -> Tensor:
    return grad.new_zeros(size).slice_scatter(grad, *where)


@implements("unfold_backward")
def _unfold_backward(grad: Tensor, size: Sequence[int], *window: int) -> Tensor | None:
    if not (grad.is_floating_point() or grad.is_complex()):
        raise NotImplementedError(f"of {grad.dtype}")
    return gradient(Tensor.unfold, grad, grad.new_zeros(size), *window)


@implements("as_strided_scatter")
def _as_strided_scatter(input: Tensor, source: Tensor, *view: Any) -> Tensor:
    flat, geometry = storage_of(input)
    result = geometry.over(flat.clone())
    result.as_strided(*view).copy_(source)
    return result


@implements("repeat_interleave.Tensor")
def _repeated_positions(repeats: Tensor, output_size: int | None = None) -> Tensor:
    positions = ours.arange(len(repeats), dtype=repeats.dtype, device=repeats.device)
    return positions.repeat_interleave(repeats, output_size=output_size)


def index_key(indices: Indices) -> tuple[Any, ...]:
    return tuple(slice(None) if each is None else each for each in indices)


@implements("index.Tensor _unsafe_index.Tensor")
def _index(input: Tensor, indices: Indices) -> Tensor:
    return input[index_key(indices)]


@implements("index_put.default _unsafe_index_put")
def index_put(input: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Tensor:
    if not accumulate:
        result = input.clone()
        result[index_key(indices)] = values
        return result
    # `index_put` indexes the leading dims, so those with an index move to the front.
    positions: list[Tensor | None] = []
    for each in indices:
        is_mask = each is not None and each.dtype in (ours.bool, ours.uint8)
        positions += each.nonzero(as_tuple=True) if each is not None and is_mask else [each]
    picked = {dim: each for dim, each in enumerate(positions) if each is not None}
    dims = list(picked)
    order = dims + [dim for dim in range(input.ndim) if dim not in picked]
    if dims[-1] - dims[0] == len(dims) - 1:  # side by side, the index's dims take their place in `values`
        rank = max(each.ndim for each in picked.values())
        values = values[(None,) * (input.ndim - len(dims) + rank - values.ndim)]
        values = values.movedim(tuple(range(dims[0], dims[0] + rank)), tuple(range(rank)))
    return input.permute(order).index_put(list(picked.values()), values, True).permute(inverse(order))


# ATen numbers a transform's scaling: none, by the square root of the length, or by the length.
_FORWARD_NORMS: Final = "backward", "ortho", "forward"
_INVERSE_NORMS: Final = "forward", "ortho", "backward"


@implements("_fft_c2c")
def _fft_c2c(input: Tensor, dims: Sequence[int], scaling: int, forward: bool) -> Tensor:
    if forward:
        return ours.fft.fftn(input, dim=dims, norm=_FORWARD_NORMS[scaling])
    return ours.fft.ifftn(input, dim=dims, norm=_INVERSE_NORMS[scaling])


@implements("_fft_r2c")
def _fft_r2c(input: Tensor, dims: Sequence[int], scaling: int, onesided: bool) -> Tensor:
    return (ours.fft.rfftn if onesided else ours.fft.fftn)(input, dim=dims, norm=_FORWARD_NORMS[scaling])


@implements("_fft_c2r")
def _fft_c2r(input: Tensor, dims: Sequence[int], scaling: int, last_size: int) -> Tensor:
    sizes = [*(input.shape[dim] for dim in dims[:-1]), last_size]
    return ours.fft.irfftn(input, sizes, dims, _INVERSE_NORMS[scaling])

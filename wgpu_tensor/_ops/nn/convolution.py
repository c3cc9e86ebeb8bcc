"""Convolutions in one to three dims, as matrix products that read their patches straight from the input.

A convolution and its two gradients are one trilinear form in the input, the weight and the output, so
the derivatives of each are the other two.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._api.export import export
from ..._core import apply, cast, fits, widened
from ..._core.rules import Rule
from ..._core.updates import SELECT
from ..._graph import dtypes
from ..._graph.attributes import Patches, Sliding
from ..._graph.layout import Selection, Shape
from ..._graph.primitives import Primitive
from ..base.arguments import integers
from ..base.promotion import autocasted, unsupported
from .patch_products import DEPTHWISE, PADDED_PATCH_MATMUL, PATCH_MATMUL

if TYPE_CHECKING:
    from ..._tensor import Tensor

PerDim = int | Sequence[int]

_LONGEST_DIRECT_SPAN = 20  # input elements that a thread of the depthwise kernel keeps in registers
_MOST_FILTERS_A_CHANNEL = 3  # for the depthwise kernel; with more, a matrix product shares loads better


class _Geometry(NamedTuple):
    """Of the forward convolution. All but `groups` have an item for each spatial dim."""

    input: Shape
    kernel: Shape
    stride: Shape
    dilation: Shape
    before: Shape  # padding
    output: Shape
    groups: int

    def padded(self) -> Shape:
        """How much of the padded input the windows reach."""
        sizes = zip(self.output, self.stride, self.kernel, self.dilation, strict=True)
        return tuple((count - 1) * stride + (taps - 1) * gap + 1 for count, stride, taps, gap in sizes)


def _shifted(source: Tensor, starts: Shape, sizes: Shape) -> Tensor:
    """The last dims, moved to begin at `starts` within `sizes`: padded with zeros, or cropped."""
    first = source.ndim - len(sizes)
    places = []
    for dim, (start, size) in enumerate(zip(starts, sizes, strict=True), first):
        low = min(max(start, 0), size)
        high = max(min(start + source.shape[dim], size), low)
        source = source.narrow(dim, low - start if high > low else 0, high - low)
        places.append(slice(low, high))
    if source.shape[first:] == sizes:
        return source
    result = source.new_zeros(source.shape[:first] + sizes)
    result[(..., *places)] = source
    return result


def _patch_selection(x: Tensor, geometry: _Geometry) -> Selection:
    """Of shape (batch, group, channel, *kernel, *output), from an input that is padded already."""
    channels = x.shape[1] // geometry.groups
    steps = [(0, 1), (1, channels), (1, 1), *enumerate(geometry.dilation, 2), *enumerate(geometry.stride, 2)]
    shape = (x.shape[0], geometry.groups, channels, *geometry.kernel, *geometry.output)
    return Selection(shape, (0,) * x.ndim, tuple((step,) for step in steps))


def _patches(x: Tensor, geometry: _Geometry) -> Tensor:
    padded = _shifted(x, geometry.before, geometry.padded())
    return apply(SELECT, padded, attrs=_patch_selection(x, geometry))


def _times_patches(left: Tensor, x: Tensor, geometry: _Geometry, order: Sequence[int]) -> Tensor:
    """`order` puts the dims of the patches as (*batch, *summed, *columns)."""
    summed_dims = 1 + len(geometry.kernel)
    plain = _patch_selection(x, geometry)
    shape = tuple(plain.shape[dim] for dim in order)
    results = math.prod(shape) // left.shape[-1] * left.shape[-2]
    if _pads_in_kernel(x, geometry) and fits(left) and results * x.itemsize <= x._executor.binding_bytes:
        starts = (0, 0, *(-each for each in geometry.before))
        selection = Selection(shape, starts, tuple(plain.steps[dim] for dim in order))
        return apply(PADDED_PATCH_MATMUL, left, x, attrs=Patches(selection, summed_dims))
    patches = _patches(x, geometry).permute(order)
    if left.dtype.is_floating_point:
        return apply(PATCH_MATMUL, left, patches, attrs=summed_dims)
    # That kernel computes in floats, so for other dtypes the patches are copied into a matrix.
    return left @ patches.reshape(*patches.shape[: left.ndim - 2], left.shape[-1], -1)


def _pads_in_kernel(x: Tensor, geometry: _Geometry) -> bool:
    sides = zip(geometry.before, geometry.padded(), x.shape[2:], strict=True)
    has_padding = any(before > 0 or reach - before > size for before, reach, size in sides)
    return has_padding and x._executor.plans_for_hardware and x.is_floating_point() and fits(x)


def _as_depthwise(x: Tensor, weight: Tensor, attrs: _Geometry) -> Sliding | None:
    """The geometry for the direct kernel, if that applies. One dim is an image of one row."""
    missing = 2 - len(attrs.kernel)
    if missing < 0 or weight.shape[1] != 1 or len(weight) > _MOST_FILTERS_A_CHANNEL * attrs.groups:
        return None
    ones, zeros = (1,) * missing, (0,) * missing
    sliding = Sliding(ones + attrs.stride, ones + attrs.dilation, zeros + attrs.before, ones + attrs.output)
    result_bytes = len(x) * len(weight) * math.prod(attrs.output) * x.itemsize
    can_bind = fits(x) and fits(weight) and result_bytes <= x._executor.binding_bytes
    is_short = max(sliding.span(attrs.kernel[-1]), *attrs.kernel) <= _LONGEST_DIRECT_SPAN
    return sliding if x._executor.has_kernel("depthwise", x.dtype) and can_bind and is_short else None


def _forward(x: Tensor, weight: Tensor, attrs: _Geometry) -> Tensor:
    shape = (x.shape[0], weight.shape[0], *attrs.output)
    if not x.numel() or not weight.numel():
        return x.new_zeros(shape)
    if (sliding := _as_depthwise(x, weight, attrs)) is not None:
        images = x if x.ndim == 4 else x.unsqueeze(2)
        return apply(
            DEPTHWISE, images, weight.reshape(len(weight), -1, attrs.kernel[-1]), attrs=sliding
        ).view(shape)
    filters = weight.reshape(1, attrs.groups, weight.shape[0] // attrs.groups, -1)
    return _times_patches(filters, x, attrs, range(3 + 2 * len(attrs.kernel))).view(shape)


def _weight_gradient(x: Tensor, g: Tensor, attrs: _Geometry) -> Tensor:
    shape = (g.shape[1], x.shape[1] // attrs.groups, *attrs.kernel)
    if not x.numel() or not g.numel():
        return x.new_zeros(shape)
    rank, binding_bytes = len(attrs.kernel), x._executor.binding_bytes
    padded_bytes = math.prod((*x.shape[:2], *attrs.padded())) * x.itemsize
    if len(x) > 1 and not (padded_bytes <= binding_bytes and fits(x) and fits(g)):
        first, second = (_weight_gradient(*half, attrs) for half in zip(x.chunk(2), g.chunk(2), strict=True))
        return first + second
    taps, places = range(3, 3 + rank), range(3 + rank, 3 + 2 * rank)
    if shape[:2] == (attrs.groups, 1) and 8 * math.prod(_patch_selection(x, attrs).shape) <= binding_bytes:
        # Depthwise: each result is a long sum, which a matmul's tiles would leave to a few threads.
        products = widened(_patches(x, attrs)) * widened(g).reshape(
            len(g), -1, *(1,) * (1 + rank), *attrs.output
        )
        return cast(products.sum((0, *places)), x.dtype)
    rows = g.transpose(0, 1).reshape(attrs.groups, shape[0] // attrs.groups, -1)
    return _times_patches(rows, x, attrs, (1, 0, *places, 2, *taps)).view(shape)


def _input_gradient(g: Tensor, weight: Tensor, attrs: _Geometry) -> Tensor:
    """Polyphase form: stride 1, with a channel for each phase of the stride, so no zeros are inserted."""
    groups, rank, channels = attrs.groups, len(attrs.kernel), weight.shape[1] * attrs.groups
    if not g.numel() or not weight.numel():
        return g.new_zeros(len(g), channels, *attrs.input)
    # In a strided dim, the dilation is written into the kernel as zeros.
    written = [gap if stride > 1 else 1 for gap, stride in zip(attrs.dilation, attrs.stride, strict=True)]
    dilation = tuple(gap // done for gap, done in zip(attrs.dilation, written, strict=True))
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(attrs.kernel, written, strict=True)]
    kernel = tuple(-(-span // stride) for span, stride in zip(spans, attrs.stride, strict=True))
    whole = tuple(taps * stride for taps, stride in zip(kernel, attrs.stride, strict=True))
    if whole != attrs.kernel:
        spread = weight.new_zeros(weight.shape[:2] + whole)
        spread[(..., *(slice(0, span, gap) for span, gap in zip(spans, written, strict=True)))] = weight
        weight = spread

    pairs = [size for pair in zip(kernel, attrs.stride, strict=True) for size in pair]
    taps, phases = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    by_phase = weight.reshape(groups, -1, weight.shape[1], *pairs).flip(taps).permute(0, 2, *phases, 1, *taps)
    filters = by_phase.reshape(-1, weight.shape[0] // groups, *kernel)

    # Only the outputs that the cropping below keeps are computed.
    skipped = [before // stride for before, stride in zip(attrs.before, attrs.stride, strict=True)]
    crop = tuple(-(before % stride) for before, stride in zip(attrs.before, attrs.stride, strict=True))
    output = tuple(
        -((lost - size) // s) for size, lost, s in zip(attrs.input, crop, attrs.stride, strict=True)
    )
    before = tuple((size - 1) * gap - skip for size, gap, skip in zip(kernel, dilation, skipped, strict=True))
    result = _forward(
        g, filters, _Geometry(attrs.output, kernel, (1,) * rank, dilation, before, output, groups)
    )

    order = [dim for each in range(2, 2 + rank) for dim in (each + rank, each)]
    sizes = [count * stride for count, stride in zip(output, attrs.stride, strict=True)]
    woven = result.view(len(g), channels, *attrs.stride, *output).permute(0, 1, *order)
    return _shifted(woven.reshape(len(g), channels, *sizes), crop, attrs.input).contiguous()


def _bilinear(name: str, composite: Callable[..., Tensor], weight_at: int, vjp: Sequence[Rule]) -> Primitive:
    """`weight_at` is the weight's place among the two operands and the result."""

    def jvp(operands: Sequence[Tensor], tangents: Sequence[Any], out: Tensor, attrs: _Geometry) -> Tensor:
        pairs = (tangents[0], operands[1]), (operands[0], tangents[1])
        first, *more = (
            apply(primitive, a, b, attrs=attrs) for a, b in pairs if a is not None and b is not None
        )
        return first + more[0] if more else first

    def batch(size: int, operands: Sequence[Tensor], batched: Sequence[bool], attrs: _Geometry) -> Tensor:
        if weight_at == 1 and not batched[1]:  # the vmap dim joins the batch
            result = apply(primitive, operands[0].flatten(0, 1), operands[1], attrs=attrs)
            return result.unflatten(0, operands[0].shape[:2])
        grouped = []  # otherwise each of its entries becomes further groups
        for place, (each, has) in enumerate(zip(operands, batched, strict=True)):
            each = each if has else each.expand(size, *each.shape)
            grouped.append(each.flatten(0, 1) if place == weight_at else each.transpose(0, 1).flatten(1, 2))
        result = apply(primitive, *grouped, attrs=attrs._replace(groups=size * attrs.groups))
        if weight_at == 2:
            return result.unflatten(0, (size, len(result) // size))
        return result.unflatten(1, (size, result.shape[1] // size)).transpose(0, 1)

    primitive = Primitive(name, composite=composite, vjp=vjp, jvp=jvp, batch=batch)
    return primitive


_FORWARD: Primitive = _bilinear(
    "convolution",
    _forward,
    weight_at=1,
    vjp=[
        Rule(lambda g, y, attrs: apply(_BY_INPUT, g, y.conj(), attrs=attrs)),
        Rule(lambda g, x, attrs: apply(_BY_WEIGHT, x.conj(), g, attrs=attrs)),
    ],
)
_BY_INPUT: Primitive = _bilinear(
    "convolution_transpose",
    _input_gradient,
    weight_at=1,
    vjp=[
        Rule(lambda g, y, attrs: apply(_FORWARD, g, y.conj(), attrs=attrs)),
        Rule(lambda g, x, attrs: apply(_BY_WEIGHT, g, x.conj(), attrs=attrs)),
    ],
)
_BY_WEIGHT: Primitive = _bilinear(
    "convolution_weight",
    _weight_gradient,
    weight_at=2,
    vjp=[
        Rule(lambda g, y, attrs: apply(_BY_INPUT, y.conj(), g, attrs=attrs)),
        Rule(lambda g, x, attrs: apply(_FORWARD, x.conj(), g, attrs=attrs)),
    ],
)


def _per_dim(name: str, given: PerDim, rank: int, least: int) -> Shape:
    values = integers([given])
    if len(values) not in (1, rank) or min(values) < least:
        raise RuntimeError(
            f"convolution: {name} must be 1 or {rank} integers of at least {least}, not {given}"
        )
    return values * rank if len(values) == 1 else values


def _operands(rank: int, input: Tensor, weight: Tensor, groups: int, transposed: bool) -> Sequence[Tensor]:
    input, weight = autocasted(input, weight)
    shapes = f"an input of shape {tuple(input.shape)} and a weight of shape {tuple(weight.shape)}"
    if input.ndim not in (rank + 1, rank + 2) or weight.ndim != rank + 2 or 0 in weight.shape[2:]:
        raise RuntimeError(f"a convolution in {rank} dims cannot take {shapes}")
    channels = weight.shape[0] if transposed else weight.shape[1] * groups
    if groups < 1 or weight.shape[0] % groups or input.shape[-rank - 1] != channels:
        raise RuntimeError(f"convolution: with groups={groups}, the channels of {shapes} do not match")
    if input.dtype is not weight.dtype:
        raise RuntimeError(f"Input type ({input.dtype}) and weight type ({weight.dtype}) should be the same")
    if input.dtype is dtypes.bool_:
        raise unsupported("convolution", input.dtype)
    return input, weight


def _convolve(
    primitive: Primitive, input: Tensor, weight: Tensor, bias: Tensor | None, geometry: _Geometry
) -> Tensor:
    if min(*geometry.input, *geometry.output) < 1:
        raise RuntimeError(
            f"convolution: a kernel of size {geometry.kernel} gives no output for an input of shape "
            f"{tuple(input.shape)} with this padding"
        )
    is_batch = input.ndim == weight.ndim
    result = apply(primitive, input if is_batch else input.unsqueeze(0), weight, attrs=geometry)
    result, bias = autocasted(result, bias)
    if bias is not None:
        if bias.shape != result.shape[1:2] or bias.dtype is not result.dtype:
            raise RuntimeError(f"convolution: the bias must be {result.shape[1]} values of {result.dtype}")
        result = result + bias.view(-1, *(1,) * len(geometry.kernel))
    return result if is_batch else result.squeeze(0)


def _convolution(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerDim,
    padding: PerDim | str,
    dilation: PerDim,
    groups: int,
) -> Tensor:
    input, weight = _operands(rank, input, weight, groups, transposed=False)
    strides, gaps = _per_dim("stride", stride, rank, 1), _per_dim("dilation", dilation, rank, 1)
    sizes, kernel = input._layout.shape[-rank:], weight._layout.shape[2:]
    reach = [(taps - 1) * gap for taps, gap in zip(kernel, gaps, strict=True)]
    if not isinstance(padding, str):
        added = [2 * each for each in _per_dim("padding", padding, rank, 0)]
    elif padding == "valid" or (padding == "same" and math.prod(strides) == 1):
        added = reach if padding == "same" else [0] * rank
    else:
        raise RuntimeError(f"padding must be numbers, 'valid', or with a stride of 1 'same', not {padding!r}")
    output = tuple(
        (n + more - far - 1) // s + 1 for n, more, far, s in zip(sizes, added, reach, strides, strict=True)
    )
    before = tuple(each // 2 for each in added)
    return _convolve(
        _FORWARD, input, weight, bias, _Geometry(sizes, kernel, strides, gaps, before, output, groups)
    )


def _transposed(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerDim,
    padding: PerDim,
    output_padding: PerDim,
    groups: int,
    dilation: PerDim,
) -> Tensor:
    input, weight = _operands(rank, input, weight, groups, transposed=True)
    strides, gaps = _per_dim("stride", stride, rank, 1), _per_dim("dilation", dilation, rank, 1)
    before, extra = (
        _per_dim("padding", padding, rank, 0),
        _per_dim("output_padding", output_padding, rank, 0),
    )
    if any(more >= max(step, gap) for more, step, gap in zip(extra, strides, gaps, strict=True)):
        raise RuntimeError(f"output padding {extra} must be smaller than either stride or dilation")
    geometry = _Geometry(
        (), weight._layout.shape[2:], strides, gaps, before, input._layout.shape[-rank:], groups
    )
    sizes = tuple(n - 2 * less + more for n, less, more in zip(geometry.padded(), before, extra, strict=True))
    return _convolve(_BY_INPUT, input, weight, bias, geometry._replace(input=sizes))


@export("torch", "torch.nn.functional")
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerDim = 1,
    padding: PerDim | str = 0,
    dilation: PerDim = 1,
    groups: int = 1,
) -> Tensor:
    """Slides a weight of shape (out, in / groups, *kernel) over an input of ([batch,] in, *sizes)."""
    return _convolution(1, input, weight, bias, stride, padding, dilation, groups)


@export("torch", "torch.nn.functional")
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerDim = 1,
    padding: PerDim | str = 0,
    dilation: PerDim = 1,
    groups: int = 1,
) -> Tensor:
    """Slides a weight of shape (out, in / groups, *kernel) over an input of ([batch,] in, *sizes)."""
    return _convolution(2, input, weight, bias, stride, padding, dilation, groups)


@export("torch", "torch.nn.functional")
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerDim = 1,
    padding: PerDim | str = 0,
    dilation: PerDim = 1,
    groups: int = 1,
) -> Tensor:
    """Slides a weight of shape (out, in / groups, *kernel) over an input of ([batch,] in, *sizes)."""
    return _convolution(3, input, weight, bias, stride, padding, dilation, groups)


@export("torch", "torch.nn.functional")
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerDim = 1,
    padding: PerDim = 0,
    output_padding: PerDim = 0,
    groups: int = 1,
    dilation: PerDim = 1,
) -> Tensor:
    """The gradient of a convolution by its input. The weight has shape (in, out / groups, *kernel)."""
    return _transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


@export("torch", "torch.nn.functional")
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerDim = 1,
    padding: PerDim = 0,
    output_padding: PerDim = 0,
    groups: int = 1,
    dilation: PerDim = 1,
) -> Tensor:
    """The gradient of a convolution by its input. The weight has shape (in, out / groups, *kernel)."""
    return _transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


@export("torch", "torch.nn.functional")
def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerDim = 1,
    padding: PerDim = 0,
    output_padding: PerDim = 0,
    groups: int = 1,
    dilation: PerDim = 1,
) -> Tensor:
    """The gradient of a convolution by its input. The weight has shape (in, out / groups, *kernel)."""
    return _transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)

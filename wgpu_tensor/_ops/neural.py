"""The functions of neural networks that have a kernel, or a derivative, of their own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._autograd.rules import Rule
from .._autograd.tape import is_tracked
from .._core import apply, fits, on_one_device
from .._graph import dtypes
from .._graph.layout import likely_format
from .._graph.primitives import NORMALIZE, SOFTMAX, Primitive
from . import windows
from .arguments import integers, wrap_dim
from .comparison import where
from .conversion import laid_out
from .creation import arange
from .declare import REALS, binary, pointwise
from .gathering import index_select
from .products import matmul
from .promotion import autocasted, cast, in_full_precision, unsupported, widened
from .rules import batch_in_front

if TYPE_CHECKING:
    from .._tensor import Tensor

# One workgroup takes a row, and some drivers end a thread's loops early.
_LONGEST_ROW = 1 << 20

_rectified = binary(
    pointwise("maximum", np.maximum, lambda g, out: where(out <= 0, 0, g), label="relu"), REALS, ""
)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Elementwise: max(input, 0)."""
    if input.dtype is dtypes.bool_:
        raise unsupported("relu", input.dtype)
    result = _rectified(input, 0)
    return input.copy_(result) if inplace else result


def _floats(name: str, input: Tensor) -> Tensor:
    if not input.dtype.is_floating_point:
        raise unsupported(name, input.dtype)
    return widened(input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Elementwise: input * sigmoid(input)."""
    x = input if input.dtype.is_complex else _floats("silu", input)
    result = cast(x * x.sigmoid(), input.dtype)
    return input.copy_(result) if inplace else result


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Elementwise: input * P(N(0, 1) < input), exactly or by the "tanh" approximation."""
    x = _floats("gelu", input)
    if approximate == "none":
        share = (x * -math.sqrt(0.5)).erfc() * 0.5
    elif approximate == "tanh":
        share = (x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)).sigmoid()  # (1 + tanh(u)) / 2
    else:
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return cast(x * share, input.dtype)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    input, weight, bias = autocasted(input, weight, bias)
    product = matmul(input, weight.t())
    if bias is None:
        return product
    if bias.dtype is not product.dtype and bias._executor is product._executor:
        raise RuntimeError(f"linear: the bias is {bias.dtype}, but the weight is {product.dtype}")
    return product + bias


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient.

    The gradient is a dense tensor, also with `sparse`.
    """
    if weight.ndim != 2:
        raise RuntimeError(f"embedding: weight must be 2-D, but has shape {tuple(weight.shape)}")
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise AssertionError("padding_idx must be within num_embeddings")
    ids, table = on_one_device((input.reshape(input.numel()), weight))
    if max_norm is not None:
        chosen = index_select(table.detach(), 0, ids)
        lengths = chosen.norm(norm_type, 1, keepdim=True)
        weight.detach().index_copy_(
            0, ids, where(lengths > max_norm, chosen * (max_norm / (lengths + 1e-7)), chosen)
        )
    rows = index_select(table, 0, ids)
    if is_tracked(rows):
        if scale_grad_by_freq:
            uses = rows.new_zeros(len(weight)).index_add(0, ids, rows.new_ones(len(ids)))
            rows = rows.detach() + (rows - rows.detach()) / uses[ids].unsqueeze(1)
        if padding_idx is not None:
            rows = where((ids == padding_idx % len(weight)).unsqueeze(1), rows.detach(), rows)
    return rows.view(*input.shape, weight.shape[1])


# Row kernels


def _has_kernel(rows: Tensor) -> bool:
    return 0 < rows._layout.shape[-1] <= min(_LONGEST_ROW, rows._executor.window_bytes // 16)


def _bindable(rows: Tensor) -> Tensor:
    return rows if fits(rows) else rows.contiguous()


def _softmax_gradient(g: Tensor, out: Tensor, attrs: bool) -> Tensor:
    return g - out.exp() * g.sum(-1, True) if attrs else out * (g - (g * out).sum(-1, True))


def _softmax_tangent(
    operands: Sequence[Tensor], tangents: Sequence[Tensor], out: Tensor, logarithm: bool
) -> Tensor:
    (tangent,) = tangents
    return (
        tangent - (tangent * out.exp()).sum(-1, True) if logarithm else _softmax_gradient(tangent, out, False)
    )


SOFTMAX.vjp = (Rule(_softmax_gradient),)
SOFTMAX.jvp = _softmax_tangent
SOFTMAX.in_windows = windows.rows(SOFTMAX)
batch_in_front(SOFTMAX, lambda attrs, size: attrs)


def _softmax(input: Tensor, dim: int | None, of: dtypes.dtype | None, logarithm: bool) -> Tensor:
    input = in_full_precision(input) if of is None else cast(input, of)
    rows = _floats("softmax", input)
    dim = wrap_dim(int(input.ndim not in (0, 1, 3)) if dim is None else dim, input.ndim)
    if not input.ndim:
        return _softmax(input.unsqueeze(0), 0, of, logarithm).squeeze(0)
    is_last = dim == input.ndim - 1
    rows = rows if is_last else rows.transpose(dim, -1)
    if _has_kernel(rows):
        result = apply(SOFTMAX, _bindable(rows), attrs=logarithm)
    else:
        shifted = rows - rows.detach().amax(-1, True) if rows.shape[-1] else rows
        total = shifted.exp().sum(-1, True)
        result = shifted - total.log() if logarithm else shifted.exp() / total
    return cast((result if is_last else result.transpose(dim, -1)).contiguous(), input.dtype)


def softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """exp(input) / sum(exp(input)) along a dim."""
    return _softmax(input, dim, dtype, logarithm=False)


def log_softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """input - logsumexp(input) along a dim."""
    return _softmax(input, dim, dtype, logarithm=True)


def _surprise(logits: Tensor, classes: Tensor, attrs: None) -> Tensor:
    highest = logits.amax(-1, True)
    return (logits - highest).exp().sum(-1, True).log() - (logits.gather(-1, classes) - highest)


def _surprise_slope(x: Tensor, y: Tensor) -> Tensor:
    return softmax(x, -1) - cast(arange(x.shape[-1], dtype=dtypes.int32, device=x.device) == y.int(), x.dtype)


_SURPRISE = Primitive("cross_entropy")
_SURPRISE.composite = _surprise
_SURPRISE.vjp = (Rule(lambda g, x, y: _surprise_slope(x, y) * g), None)
_SURPRISE.jvp = lambda operands, tangents, out, attrs: (_surprise_slope(*operands) * tangents[0]).sum(
    -1, True
)
batch_in_front(_SURPRISE, lambda attrs, size: attrs)


def surprise(logits: Tensor, classes: Tensor) -> Tensor:
    """`-log_softmax(logits)` at one class of each row. It stores nothing of the logits' size."""
    return apply(_SURPRISE, _floats("cross_entropy", logits), classes.unsqueeze(-1)).squeeze(-1)


def _standardized(rows: Tensor, eps: float, centred: bool) -> tuple[Tensor, Tensor]:
    """NORMALIZE from other primitives, and the factor by which it scales each row."""
    rows = rows - rows.mean(-1, True) if centred else rows
    scale = ((rows * rows).mean(-1, True) + eps).rsqrt()
    return rows * scale, scale


def _normalize_slope(g: Tensor, x: Tensor, y: float, attrs: bool) -> Tensor:
    """The Jacobian is symmetric, so this serves both modes."""
    unit, scale = _standardized(x, y, attrs)
    across = g - unit * (g * unit).mean(-1, True)
    return (across - g.mean(-1, True) if attrs else across) * scale


NORMALIZE.vjp = (Rule(_normalize_slope), None)
NORMALIZE.jvp = lambda operands, tangents, out, attrs: _normalize_slope(
    tangents[0], operands[0], operands[1], attrs
)
NORMALIZE.in_windows = windows.rows(NORMALIZE)
batch_in_front(NORMALIZE, lambda attrs, size: attrs)


def _normalize(
    input: Tensor, shape: Any, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool
) -> Tensor:
    name, shape = "layer_norm" if centred else "rms_norm", integers([shape])
    shapes = [
        input._layout.shape[-len(shape) :],
        *(each._layout.shape for each in (weight, bias) if each is not None),
    ]
    if not shape or any(each != shape for each in shapes):
        raise RuntimeError(
            f"{name}: the input's last dims, the weight and the bias must be {shape}, but are {shapes}"
        )
    input = in_full_precision(input)
    is_complex = input.dtype.is_complex and not centred
    rows = (input if is_complex else _floats(name, input)).flatten(-len(shape))
    if _has_kernel(rows) and not is_complex:
        result = apply(NORMALIZE, _bindable(rows), float(eps), attrs=centred)
    else:
        result = _standardized(rows, eps, centred)[0]
    result = result if len(shape) == 1 else result.reshape(input.shape)
    if weight is not None:
        result = result * weight
    return cast(result if bias is None else result + bias, input.dtype)


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, over the last dims."""
    return _normalize(input, normalized_shape, weight, bias, eps, centred=True)


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """input / sqrt(mean(input ** 2) + eps) * weight, over the last dims."""
    eps = dtypes.finfo(dtypes.promote_types(input.dtype, dtypes.float32)).eps if eps is None else eps
    result = _normalize(input, normalized_shape, weight, None, eps, centred=False)
    return laid_out(result, likely_format(input._layout).order(input.ndim))

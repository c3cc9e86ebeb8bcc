"""Softmax, cross-entropy and the norms, each of whose results depends on a whole row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import apply, cast, chunks, fits, narrowed
from ..._core.rules import Rule, batch_in_front
from ..._graph import dtypes
from ..._graph.layout import likely_format
from ..._graph.primitives import (
    Primitive,
)
from ..base.arguments import integers, wrap_dim
from ..base.conversion import laid_out
from ..base.creation import arange
from ..base.promotion import in_full_precision
from .activations import floating

if TYPE_CHECKING:
    from ..._tensor import Tensor

# One workgroup takes a row, and some drivers cut long loops short.
_LONGEST_ROW = 1 << 20


def _has_kernel(rows: Tensor) -> bool:
    return 0 < rows._layout.shape[-1] <= min(_LONGEST_ROW, rows._executor.binding_bytes // 16)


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


# Along the last dim. attrs: whether to take the logarithm.
SOFTMAX = Primitive(
    "softmax",
    vjp=[Rule(_softmax_gradient)],
    jvp=_softmax_tangent,
    batch=batch_in_front(),
    in_chunks=chunks.WHOLE_ROWS,
)


def _softmax(input: Tensor, dim: int | None, of: dtypes.dtype | None, logarithm: bool) -> Tensor:
    input = in_full_precision(input) if of is None else cast(input, of)
    rows = floating("softmax", input)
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


@export("torch", "torch.special", out=True)
def softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """exp(input) / sum(exp(input)) along a dim."""
    return _softmax(input, dim, dtype, logarithm=False)


@export("torch", "torch.special", out=True)
def log_softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """input - logsumexp(input) along a dim."""
    return _softmax(input, dim, dtype, logarithm=True)


def _cross_entropy(logits: Tensor, classes: Tensor, attrs: None) -> Tensor:
    highest = logits.amax(-1, True)
    return (logits - highest).exp().sum(-1, True).log() - (logits.gather(-1, classes) - highest)


def _cross_entropy_slope(x: Tensor, y: Tensor) -> Tensor:
    classes = arange(x.shape[-1], dtype=dtypes.int32, device=x.device)
    # A lookup reports a bad class, also where only the gradient is wanted and the loss is never computed.
    chosen = classes.gather(0, y.flatten()).view(y.shape)
    return softmax(x, -1) - cast(classes == chosen, x.dtype)


_CROSS_ENTROPY = Primitive(
    "cross_entropy",
    composite=_cross_entropy,
    vjp=[Rule(lambda g, x, y: _cross_entropy_slope(x, y) * g), None],
    jvp=lambda operands, tangents, out, attrs: (_cross_entropy_slope(*operands) * tangents[0]).sum(-1, True),
    batch=batch_in_front(),
)


def row_cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """`-log_softmax(logits)` at one class of each row. It stores nothing of the logits' size."""
    return apply(_CROSS_ENTROPY, floating("cross_entropy", logits), classes.unsqueeze(-1)).squeeze(-1)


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


# (x, eps) along the last dim. attrs: whether to subtract the mean.
NORMALIZE = Primitive(
    "normalize",
    vjp=[Rule(_normalize_slope), None],
    jvp=lambda operands, tangents, out, attrs: _normalize_slope(tangents[0], operands[0], operands[1], attrs),
    batch=batch_in_front(),
    in_chunks=chunks.WHOLE_ROWS,
)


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
    rows = (input if is_complex else floating(name, input)).flatten(-len(shape))
    if _has_kernel(rows) and not is_complex:
        result = apply(NORMALIZE, _bindable(rows), float(eps), attrs=centred)
    else:
        result = _standardized(rows, eps, centred)[0]
    result = result if len(shape) == 1 else result.reshape(input.shape)
    if weight is not None:
        result = result * weight
    return cast(result if bias is None else result + bias, input.dtype)


@export("torch", "torch.nn.functional")
def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(input - mean) / sqrt(variance + eps) * weight + bias, over the last dims."""
    input, weight, bias = narrowed(input, weight, bias)
    return _normalize(input, normalized_shape, weight, bias, eps, centred=True)


@export("torch", "torch.nn.functional")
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

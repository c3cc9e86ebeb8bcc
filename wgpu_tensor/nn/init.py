"""Fills parameters in place, outside autograd. Each function returns its tensor."""

from __future__ import annotations

import math

from .._core.autograd.grad_mode import no_grad
from .._graph.dtypes import accumulator
from .._ops.base.creation import eye
from .._ops.random.generator import Generator, rand, randn
from .._tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant",
    "constant_",
    "dirac",
    "dirac_",
    "eye_",
    "kaiming_normal",
    "kaiming_normal_",
    "kaiming_uniform",
    "kaiming_uniform_",
    "normal",
    "normal_",
    "ones_",
    "orthogonal",
    "orthogonal_",
    "sparse",
    "sparse_",
    "trunc_normal_",
    "uniform",
    "uniform_",
    "xavier_normal",
    "xavier_normal_",
    "xavier_uniform",
    "xavier_uniform_",
    "zeros_",
]

_GAINS = {
    **{f"{kind}{rank}d": 1.0 for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)},
    "linear": 1.0,
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights' spread that makes up for a nonlinearity. `param` is leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"leaky_relu's slope must be a number, not {param!r}")
        return math.sqrt(2 / (1 + slope * slope))
    if nonlinearity not in _GAINS:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity!r}; choose from {[*_GAINS, 'leaky_relu']}")
    return _GAINS[nonlinearity]


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Sets every element to `val`."""
    return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Sets every element to 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Sets every element to 1."""
    return constant_(tensor, 1)


@no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fills with draws that are uniform in [a, b)."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fills with draws from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draws from the part of a normal distribution that lies in [a, b], by inverting its CDF."""
    scale = std * math.sqrt(2)
    # erfinv is infinite at ±1, which would put a rare draw on a bound however far away that is.
    edge = 1 - 2**-24
    low, high = (min(max(math.erf((bound - mean) / scale), -edge), edge) for bound in (a, b))
    draws = rand(tensor.shape, generator=generator, device=tensor.device, dtype=accumulator(tensor.dtype))
    quantiles = (low + (high - low) * draws).clamp(-edge, edge)
    return tensor.copy_((quantiles.erfinv() * scale + mean).clamp(a, b))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"Fan in and fan out need a tensor of 2 or more dimensions, not {tensor.ndim}")
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fans[mode.lower()], 1))


def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Uniform, with a standard deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with a standard deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with a standard deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with a standard deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _check_matrix(name: str, tensor: Tensor) -> None:
    if tensor.ndim != 2:
        raise ValueError(f"{name} takes a matrix, not a tensor of shape {tuple(tensor.shape)}")


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Makes a linear layer pass its inputs through."""
    _check_matrix("eye_", tensor)
    return tensor.copy_(eye(*tensor.shape, device=tensor.device))


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Makes a convolution pass its input channels through."""
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError(f"{tuple(tensor.shape)} is not the shape of a convolution's weight with {groups=}")
    outputs, inputs, *kernel = tensor.shape
    centres = tensor.zero_()[:, :, *(size // 2 for size in kernel)]
    centres.copy_(eye(outputs // groups, inputs, device=tensor.device).repeat(groups, 1))
    return tensor


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """A random matrix with orthonormal rows or columns, times `gain`. Dims after the first are flattened."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs a tensor of 2 or more dimensions, not {tensor.ndim}")
    if not tensor.numel():
        return tensor
    rows, columns = tensor.flatten(1).shape
    count, length = sorted((rows, columns))
    of = accumulator(tensor.dtype)
    draws = randn(count, length, generator=generator, device=tensor.device, dtype=of)
    # Gram-Schmidt against a basis of fixed size, so that every step reuses one plan on the device.
    basis = draws.new_zeros(count, length)
    for index, vector in enumerate(draws.split(1)):
        for _ in range(2):  # the second pass removes what rounding left
            vector = vector - (vector @ basis.T) @ basis
        basis[index : index + 1] = vector / vector.norm()
    return tensor.copy_(gain * (basis if rows <= columns else basis.T).reshape(tensor.shape))


@no_grad()
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Normal, but for a share `sparsity` of each column, which is zero."""
    _check_matrix("sparse_", tensor)
    shuffled = rand(tensor.shape, generator=generator, device=tensor.device).argsort(dim=0)
    return normal_(tensor, 0.0, std, generator).masked_fill_(shuffled < math.ceil(sparsity * len(tensor)), 0)


# The older names, which many scripts still use.
constant = constant_
dirac = dirac_
kaiming_normal = kaiming_normal_
kaiming_uniform = kaiming_uniform_
normal = normal_
orthogonal = orthogonal_
sparse = sparse_
uniform = uniform_
xavier_normal = xavier_normal_
xavier_uniform = xavier_uniform_

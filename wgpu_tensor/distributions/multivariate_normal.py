"""The multivariate normal distribution."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

from .._core import on_one_device
from .._graph.layout import Size
from .._ops.base.creation import eye
from .._ops.shape.views import broadcast_shapes
from .._tensor import Tensor
from ..linalg import cholesky, solve_triangular
from . import constraints
from .distribution import Distribution
from .utils import lazy_property

__all__ = ["MultivariateNormal"]


def _inverse_of_lower(factor: Tensor) -> Tensor:
    identity = eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    return solve_triangular(factor, identity, upper=False)


def _factor_of_inverse(precision: Tensor) -> Tensor:
    """With rows and columns reversed, Cholesky's factor is upper, and so its inverse transposed is lower."""
    return _inverse_of_lower(cholesky(precision.flip(-2, -1)).flip(-2, -1).mT)


def _times(matrix: Tensor, vectors: Tensor) -> Tensor:
    return (vectors.unsqueeze(-2) @ matrix.mT).squeeze(-2)


_TO_FACTOR: dict[str, Callable[[Tensor], Tensor]] = {
    "covariance_matrix": cholesky,
    "precision_matrix": _factor_of_inverse,
    "scale_tril": lambda factor: factor,
}


class MultivariateNormal(Distribution):
    """`loc + scale_tril @ z` for a standard normal vector z. Give exactly one of the three matrices."""

    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        matrices = zip(_TO_FACTOR, (covariance_matrix, precision_matrix, scale_tril), strict=True)
        given = [(name, matrix) for name, matrix in matrices if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal takes exactly one of {', '.join(_TO_FACTOR)}")
        ((name, matrix),) = given
        if not loc.ndim or matrix.ndim < 2 or matrix.shape[-2:] != (loc.shape[-1],) * 2:
            raise ValueError(
                f"a loc of shape {tuple(loc.shape)} does not fit a {name} of {tuple(matrix.shape)}"
            )
        loc, matrix = on_one_device((loc, matrix))
        batch_shape = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        # A matrix that a batch shares is checked and factored once, before it is broadcast.
        setattr(self, name, matrix)
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        self._factor = _TO_FACTOR[name](matrix)
        setattr(self, name, self._for_each(matrix))

    def _for_each(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower triangular L for which `L @ L.mT` is `covariance_matrix`."""
        return self._for_each(self._factor)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariances between the elements of a draw: (..., n, n)."""
        return self._for_each(self._factor @ self._factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of `covariance_matrix`."""
        return self._for_each(self._whitening.mT @ self._whitening)

    @property
    def _whitening(self) -> Tensor:
        return _inverse_of_lower(self._factor)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self.loc.shape)

    def entropy(self) -> Tensor:
        return (self._log_normalizer() + self.event_shape[0] / 2).expand(self.batch_shape)

    def _log_normalizer(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1) + self.event_shape[0] / 2 * math.log(math.tau)

    def _draw(self, shape: Size) -> Tensor:
        return self.loc + _times(self._factor, self.loc.new_empty(shape).normal_())

    def _log_prob(self, value: Tensor) -> Tensor:
        return _times(self._whitening, value - self.loc).square().sum(-1) / -2 - self._log_normalizer()

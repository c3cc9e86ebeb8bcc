"""The maps from unconstrained matrices to orthogonal ones. A wide matrix goes through its transpose."""

from __future__ import annotations

from ..._core.autograd.grad_mode import no_grad
from ..._graph.dtypes import finfo
from ..._ops.base.creation import eye
from ..._ops.linalg.exponential import matrix_exp
from ..._ops.linalg.qr import geqrf, householder_product, qr
from ..._ops.linalg.solving import solve
from ..._ops.random.generator import randn
from ..._ops.shape.join import cat
from ..._tensor import Tensor
from .. import functional as F
from ..modules.module import Module

_MAPS = "matrix_exp", "cayley", "householder"


class _Orthogonal(Module):
    """With the buffer `base`, the map's result is multiplied by it, and so training starts from `base`."""

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        if orthogonal_map not in _MAPS:
            raise ValueError(f"orthogonal_map must be one of {', '.join(_MAPS)}, not {orthogonal_map!r}")
        if orthogonal_map == "householder" and weight.dtype.is_complex:
            raise ValueError("The householder map takes no complex weight. Use matrix_exp or cayley.")
        self.shape = tuple(weight.shape)
        self.orthogonal_map = orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def _tall(self, matrix: Tensor) -> Tensor:
        """Its own inverse."""
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, free: Tensor) -> Tensor:
        free = self._tall(free)
        columns = _reflected(free) if self.orthogonal_map == "householder" else self._rotated(free)
        return self._tall(self.base @ columns if "base" in self._buffers else columns)

    def _rotated(self, free: Tensor) -> Tensor:
        rows, columns = free.shape[-2:]
        lower = F.pad(free.tril(), (0, rows - columns))
        skew = lower - lower.mH
        if self.orthogonal_map == "matrix_exp":
            return matrix_exp(skew)[..., :columns]
        return solve(_identity_like(skew) - skew / 2, _identity_like(skew) + skew / 2)[..., :columns]

    @no_grad()
    def right_inverse(self, weight: Tensor) -> Tensor:
        if tuple(weight.shape) != self.shape:
            raise ValueError(f"Expected a weight of shape {self.shape}, not {tuple(weight.shape)}")
        tall = self._tall(weight)
        if "base" in self._buffers:
            self.base = _completed(tall)
            # Every map takes this to the identity's first columns.
            return -_identity_like(weight).expand(self.shape).contiguous()
        if self.orthogonal_map != "householder":
            raise NotImplementedError(f"Assignment with {self.orthogonal_map} needs use_trivialization=True")
        reflectors, scales = geqrf(tall)
        # A scale of zero means no reflection, where `_reflected` always makes one.
        signs = reflectors.diagonal(0, -2, -1).sign()
        return self._tall(reflectors.diagonal_scatter(signs.where(scales != 0, -signs), 0, -2, -1))


def _identity_like(matrix: Tensor) -> Tensor:
    return eye(matrix.shape[-2], matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _reflected(free: Tensor) -> Tensor:
    """Below the diagonal lie Householder vectors, and on it each column's sign, which is not trained."""
    vectors = free.tril(-1)
    product = householder_product(vectors, 2 / (1 + vectors.square().sum(-2)))
    return product * free.detach().diagonal(0, -2, -1).trunc().unsqueeze(-2)


def _completed(tall: Tensor) -> Tensor:
    """A square orthogonal matrix that starts with the columns of `tall`, after Gram-Schmidt."""
    *batch, rows, columns = tall.shape
    if rows > columns:
        tall = cat([tall, randn(*batch, rows, rows - columns, dtype=tall.dtype, device=tall.device)], -1)
    elif (tall.mH @ tall).allclose(_identity_like(tall), atol=10 * rows * finfo(tall.dtype).eps):
        return tall.clone()
    q, r = qr(tall)
    return q * r.diagonal(0, -2, -1).sgn().unsqueeze(-2)

"""Distances between feature vectors, as layers."""

from __future__ import annotations

from ..._tensor import Tensor
from .. import functional as F
from ._base import Stateless, settings

__all__ = ["CosineSimilarity", "PairwiseDistance"]


@settings
class CosineSimilarity(Stateless):
    """The cosine of the angle between vectors along `dim`."""

    dim: int = 1
    eps: float = 1e-8

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self.dim, self.eps)


@settings
class PairwiseDistance(Stateless):
    """The `p`-norm of the difference, along the last dim."""

    p: float = 2.0
    eps: float = 1e-6
    keepdim: bool = False

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.pairwise_distance(x1, x2, self.p, self.eps, self.keepdim)

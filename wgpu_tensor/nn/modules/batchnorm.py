"""Batch and instance norms, which can keep running statistics for eval mode."""

from __future__ import annotations

from typing import Any, ClassVar

from ..._executors.registry import DeviceLike
from ..._graph.dtypes import dtype, int64
from ..._ops.base.creation import empty
from ..._tensor import Tensor
from .. import functional as F
from ..functional._shared import check_rank
from ._base import describe
from .normalization import _Affine

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _NormBase(_Affine):
    _version = 2  # version 1 had no num_batches_tracked
    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        vector = (num_features,), dtype
        for name, (shape, of) in {
            "running_mean": vector,
            "running_var": vector,
            "num_batches_tracked": ((), int64),
        }.items():
            self.register_buffer(name, empty(shape, device=device, dtype=of) if track_running_stats else None)
        self._add_parameters([num_features], device, dtype, weight=affine, bias=affine and bias)

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far: the mean becomes 0, and the variance 1."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Resets the running statistics, and sets the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        check_rank(self._get_name(), input, *self._ranks, error=ValueError)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *args: Any
    ) -> None:
        if self.track_running_stats and local_metadata.get("version", 1) < 2:
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args)

    def extra_repr(self) -> str:
        return describe(self, self.num_features, "eps", "momentum", "affine", "bias", "track_running_stats")


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var = self.running_mean, self.running_var
        momentum = self.momentum or 0.0
        if self.training and not self.track_running_stats:
            mean = var = None
        elif self.training and self.num_batches_tracked is not None:
            count = self.num_batches_tracked.add_(1)
            if self.momentum is None:  # the plain average of all batches so far
                momentum = 1 / count
        return F.batch_norm(
            input, mean, var, self.weight, self.bias, self.training or mean is None, momentum, self.eps
        )


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of (N, C) or (N, C, L) over the batch, then scales and shifts it."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of (N, C, H, W) over the batch, then scales and shifts it."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardizes each channel of (N, C, D, H, W) over the batch, then scales and shifts it."""

    _ranks = (5,)


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike = None,
        dtype: dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        unbatched = input.ndim == self._ranks[0]
        batch = input.unsqueeze(0) if unbatched else input
        if self.affine and batch.shape[1] != self.num_features:
            raise ValueError(
                f"{self._get_name()} has {self.num_features} channels, but its input has {batch.shape[1]}"
            )
        state = self.running_mean, self.running_var, self.weight, self.bias
        use_input_stats = self.training or not self.track_running_stats
        result = F.instance_norm(batch, *state, use_input_stats, self.momentum or 0.0, self.eps)
        return result.squeeze(0) if unbatched else result


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each sample of ([N,] C, L) by itself."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each sample of ([N,] C, H, W) by itself."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardizes each channel of each sample of ([N,] C, D, H, W) by itself."""

    _ranks = (4, 5)

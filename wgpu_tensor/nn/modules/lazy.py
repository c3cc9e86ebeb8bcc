"""Layers that learn their input size from their first input, and then turn into the ordinary layer."""

from __future__ import annotations

from typing import Any

from ..._executors.registry import DeviceLike
from ..._graph.dtypes import dtype
from ..._tensor import Tensor
from ..functional._shared import Sizes
from ..parameter import UninitializedBuffer, UninitializedParameter, is_lazy
from . import batchnorm, conv
from ._state import materialize
from .linear import Linear
from .module import Module

# fmt: off
__all__ = [
    "LazyBatchNorm1d", "LazyBatchNorm2d", "LazyBatchNorm3d", "LazyConv1d", "LazyConv2d", "LazyConv3d",
    "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyConvTranspose3d", "LazyInstanceNorm1d",
    "LazyInstanceNorm2d", "LazyInstanceNorm3d", "LazyLinear", "LazyModuleMixin",
]
# fmt: on


class LazyModuleMixin(Module):
    """The first base of a module that makes its uninitialized parameters in `initialize_parameters`."""

    cls_to_become: type[Module] | None = None  # the module's class after its first call

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._first_call = self.register_forward_pre_hook(LazyModuleMixin._finish, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materializes the parameters and buffers, given the arguments of the first call."""
        raise NotImplementedError(f"{self._get_name()} does not define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether a parameter or buffer still waits for the first input to give it a shape."""
        return any(map(is_lazy, (*self.parameters(recurse=False), *self.buffers(recurse=False))))

    def _finish(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.initialize_parameters(*args, **kwargs)
        if self.has_uninitialized_params():
            raise RuntimeError(f"{self._get_name()}.initialize_parameters left a tensor uninitialized")
        self._first_call.remove()
        del self._first_call
        if self.cls_to_become is not None:
            self.__class__ = self.cls_to_become  # type: ignore[assignment]
        elif type(self).__module__ == __name__:  # a user's subclass keeps its methods
            self.__class__ = type(self).__bases__[-1]


class _Lazy(LazyModuleMixin):
    """The first base of a lazy layer. The arguments are the layer's own, without the input size."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, tensor in (*self.named_parameters(), *self.named_buffers()):
            if tensor.ndim:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))

    def _adapt_to(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        """Records the input size, and gives the shape of each parameter and buffer."""
        raise NotImplementedError

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        shapes = self._adapt_to(input)
        if self.has_uninitialized_params():  # loading a checkpoint initializes them too
            for name, shape in shapes.items():
                if is_lazy(tensor := getattr(self, name)):
                    materialize(tensor, shape)
            self.reset_parameters()


class LazyLinear(_Lazy, Linear):
    """`Linear` without `in_features`."""

    def __init__(
        self, out_features: int, bias: bool = True, device: DeviceLike = None, dtype: dtype | None = None
    ) -> None:
        super().__init__(out_features, bias, device, dtype)

    def _adapt_to(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        self.in_features = input.shape[-1]
        return {"weight": (self.out_features, self.in_features), "bias": (self.out_features,)}


class _LazyChannels(_Lazy):
    def _adapt_to(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        self.in_channels = input.shape[-self._rank - 1]
        self._check_settings()
        return {"weight": self._weight_shape(), "bias": (self.out_channels,)}


class _LazyConv(_LazyChannels):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(out_channels, *window, groups, bias, padding_mode, device, dtype)


class _LazyConvTranspose(_LazyChannels):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        window = kernel_size, stride, padding, output_padding
        super().__init__(out_channels, *window, groups, bias, dilation, padding_mode, device, dtype)


class _LazyNorm(_Lazy):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _adapt_to(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        self._check_input_dim(input)
        self.num_features = input.shape[1 if isinstance(self, batchnorm._BatchNorm) else -self._ranks[0]]
        return dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (self.num_features,))


class LazyConv1d(_LazyConv, conv.Conv1d):
    """`Conv1d` without `in_channels`."""


class LazyConv2d(_LazyConv, conv.Conv2d):
    """`Conv2d` without `in_channels`."""


class LazyConv3d(_LazyConv, conv.Conv3d):
    """`Conv3d` without `in_channels`."""


class LazyConvTranspose1d(_LazyConvTranspose, conv.ConvTranspose1d):
    """`ConvTranspose1d` without `in_channels`."""


class LazyConvTranspose2d(_LazyConvTranspose, conv.ConvTranspose2d):
    """`ConvTranspose2d` without `in_channels`."""


class LazyConvTranspose3d(_LazyConvTranspose, conv.ConvTranspose3d):
    """`ConvTranspose3d` without `in_channels`."""


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d):
    """`BatchNorm1d` without `num_features`."""


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d):
    """`BatchNorm2d` without `num_features`."""


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d):
    """`BatchNorm3d` without `num_features`."""


class LazyInstanceNorm1d(_LazyNorm, batchnorm.InstanceNorm1d):
    """`InstanceNorm1d` without `num_features`. Unlike it, it has weights and statistics by default."""


class LazyInstanceNorm2d(_LazyNorm, batchnorm.InstanceNorm2d):
    """`InstanceNorm2d` without `num_features`. Unlike it, it has weights and statistics by default."""


class LazyInstanceNorm3d(_LazyNorm, batchnorm.InstanceNorm3d):
    """`InstanceNorm3d` without `num_features`. Unlike it, it has weights and statistics by default."""

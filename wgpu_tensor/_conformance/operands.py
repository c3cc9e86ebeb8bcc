"""The names that a case's code can use: seeded operands of its dtype, and steps that need statements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._graph import dtypes
from .._graph.block_formats import FORMATS, WIDE_4, WIDE_8
from .._graph.host import Array
from .._ops.products.experts import expert_linear
from .._ops.products.quantized import dequantize, int8_product, quantized_linear

_SAMPLES = 1001
_SEAMS = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 10, 44, 89, 100, 1e4, 2**23 + 1, 2**31, 1e10, 1e20, 1e-20]
_INTEGER_SEAMS = [0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 2**16, 2**24 + 1, 2**31, 2**32 - 1, 2**32, 2**53 + 1]
_FORMATS = {each.name: each for each in (*FORMATS.values(), WIDE_4, WIDE_8)}


class Operands:
    """Every instance draws the same values. With `widen` they are then held in double precision."""

    def __init__(self, dtype: str, device: str, widen: bool = False) -> None:
        self.dtype = dtypes.BY_NAME[dtype]
        self.device = device
        self._widen = widen
        self._random = np.random.default_rng(0)

    def given(self, values: Any) -> Tensor:
        made = torch.tensor(values, dtype=self.dtype, device="cpu")
        if self._widen and dtypes.is_differentiable(self.dtype):
            made = made.to(torch.complex128 if self.dtype.is_complex else torch.float64)
        return made.to(self.device)

    def _values(self, *shape: int) -> Array:
        if self.dtype.is_complex:
            return self._random.uniform(-1, 1, shape) + 1j * self._random.uniform(-1, 1, shape)
        if self.dtype.is_floating_point:
            return self._random.uniform(-1, 1, shape)
        if self.dtype is torch.bool:
            return self._random.random(shape) < 0.5
        limits = torch.iinfo(self.dtype)
        return self._random.integers(limits.min, limits.max, shape, np.int64, endpoint=True)

    def noise(self, *shape: int) -> Tensor:
        """Floats from -1 to 1, or integers from the dtype's whole range."""
        return self.given(self._values(*shape))

    def between(self, low: float, high: float, *shape: int) -> Tensor:
        real, imaginary = self._random.uniform(low, high, (2, *(shape or [_SAMPLES])))
        return self.given(real + 1j * imaginary if self.dtype.is_complex else real)

    def spiked(self, rows: int, columns: int) -> Tensor:
        """Noise whose rows hold, in turn, a NaN, an infinity of each sign, and nothing odd."""
        values = self._values(rows, columns)
        if values.dtype.kind in "fc":
            places = self._random.integers(0, columns, rows, np.int64)
            values[np.arange(rows), places] = np.resize([np.nan, np.inf, -np.inf, 0.5], rows)
        return self.given(values)

    def _extremes(self) -> Array:
        if self.dtype is torch.bool:
            return np.array([False, True])
        if not dtypes.is_differentiable(self.dtype):
            low, high = torch.iinfo(self.dtype).min, torch.iinfo(self.dtype).max
            signed = [low, low + 1, high, *_INTEGER_SEAMS, *(-each for each in _INTEGER_SEAMS)]
            return np.array([each for each in signed if low <= each <= high], np.int64)
        limits = torch.finfo(self.dtype)
        sizes = np.array([*_SEAMS, limits.tiny, limits.max, np.inf])
        reals = np.concatenate([sizes, -sizes, [np.nan]])
        if not self.dtype.is_complex:
            return reals
        parts = np.array([0, 1, -2, np.inf, np.nan])
        return np.stack(np.meshgrid(parts, parts), -1).view(np.complex128).ravel()

    def _spread(self) -> Array:
        """Values of every size, and as many again of the sizes that models have."""
        values = self._values(2 * _SAMPLES)
        if values.dtype.kind == "i":
            return values >> self._random.integers(0, 8 * self.dtype.itemsize, len(values), np.int64)
        if values.dtype.kind == "b":
            return values
        reach = 14 if self.dtype is torch.float16 else 60
        powers = [self._random.uniform(-reach, reach, _SAMPLES), self._random.uniform(0, 5, _SAMPLES)]
        return values * np.exp2(np.concatenate(powers))

    def hard(self) -> Tensor:
        """NaN, infinities, limits, the points where approximations switch, and values of every size."""
        return self.given(np.concatenate([self._extremes(), self._spread()]))

    def pairs(self) -> tuple[Tensor, Tensor]:
        """Every two of the extremes, and then values of every size."""
        grids = np.meshgrid(self._extremes(), self._extremes())
        left, right = (self.given(np.concatenate([grid.ravel(), self._spread()])) for grid in grids)
        return left, right

    def quotients(self) -> tuple[Tensor, Tensor]:
        """`pairs` with no integer divided by zero, which is an error."""
        top, bottom = self.pairs()
        return top, (bottom if dtypes.is_differentiable(self.dtype) else bottom.masked_fill(bottom == 0, 3))

    def indices(self, size: int, *shape: int) -> Tensor:
        return torch.tensor(self._random.integers(0, size, shape, np.int64), device=self.device)

    def shuffled(self, size: int) -> Tensor:
        return torch.tensor(self._random.permutation(size).astype(np.int64), device=self.device)

    def generator(self) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(7)

    def definite(self, *shape: int) -> Tensor:
        """Well-conditioned positive definite matrices."""
        values = self._values(*shape, shape[-1])
        return self.given(values @ values.conj().swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1]))

    def _blocks(self, name: str, rows: int, columns: int, subnormal: bool = False) -> Tensor:
        format = _FORMATS[name]
        blocks = self._random.integers(0, 256, (rows, columns // format.weights, format.bytes), np.uint8)
        if format in (WIDE_4, WIDE_8):
            blocks[..., :8] = self._random.uniform(0, 8, (*blocks.shape[:2], 2)).astype("<f4").view(np.uint8)
        elif name == "MXFP4":
            blocks[..., 0] = blocks[..., 0] % 8 + 116
        else:
            # The high bytes of the scales, which are finite, and now and then or always subnormal.
            blocks[..., {"Q2_K": [-3, -1], "Q3_K": [-1], "Q6_K": [-1]}.get(name, [1, 3])] &= (
                0x83 if subnormal else 0x9F
            )
        return torch.tensor(blocks.reshape(rows, -1), device=self.device)

    def unpacked(self, name: str, rows: int, columns: int) -> Tensor:
        return dequantize(self._blocks(name, rows, columns), _FORMATS[name])

    def packed_linear(self, x: Tensor, name: str, rows: int, subnormal: bool = False) -> Tensor:
        return quantized_linear(x, self._blocks(name, rows, x.shape[-1], subnormal), _FORMATS[name])

    def routed(self, x: Tensor, ids: Tensor, experts: int, rows: int, name: str = "") -> Tensor:
        if not name:
            return expert_linear(x, self.noise(experts, rows, x.shape[-1]), ids)
        blocks = self._blocks(name, experts * rows, x.shape[-1])
        return expert_linear(x, blocks.view(experts, rows, -1), ids, _FORMATS[name])

    def codes(self, *shape: int) -> Tensor:
        return torch.tensor(self._random.integers(-128, 128, shape, np.int8), device=self.device)

    def gradients(self, function: Callable[..., Tensor], *operands: Tensor) -> tuple[Tensor, ...]:
        leaves = [each.requires_grad_() for each in operands]
        result = function(*leaves)
        return result, *torch.autograd.grad(result, leaves, self.noise(*result.shape))

    @staticmethod
    def written(target: Tensor, index: Any, values: Any) -> Tensor:
        target[index] = values
        return target

    @staticmethod
    def repeated(step: Callable[[Tensor], Tensor], x: Tensor, times: int) -> Tensor:
        for _ in range(times):
            x = step(x)
        return x

    @staticmethod
    def after(earlier: Tensor, later: Callable[[], Tensor]) -> Tensor:
        """Runs one computation in the buffers and workgroup memory that another has just left."""
        earlier._executor.flush()
        del earlier
        return later()

    @staticmethod
    def descended(param: Tensor, grad: Tensor) -> Tensor:
        param.grad = grad
        torch.optim.SGD([param], lr=0.5).step()
        return param

    def names(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in dir(self) if not name.startswith("_")}
        libraries = {"torch": torch, "F": torch.nn.functional, "linalg": torch.linalg, "np": np}
        return {**own, **libraries, "int8_product": int8_product, "inf": np.inf, "nan": np.nan}

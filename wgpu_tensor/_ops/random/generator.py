"""Counter-based random numbers: element i of a draw is a hash of i under that draw's key.

So a draw fuses like any elementwise op, and is the same on every adapter.
"""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from ..._api.export import export
from ..._api.keywords import Options
from ..._core import apply, at_each_replay, cast, check_storage, run_eagerly, supplied, widened
from ..._core.autograd.levels import running_levels
from ..._core.updates import counting
from ..._executors.interface import Executor
from ..._executors.registry import META, DeviceLike
from ..._graph import dtypes
from ..._graph.device import device as Device
from ..._graph.dtypes import Category, dtype
from ..._graph.layout import Shape, memory_format, preserve_format
from ..._graph.primitives import Cost
from ..base.arguments import new_shape
from ..base.creation import generated, order_like, resolved, tensor
from ..base.promotion import all_tensors, invalid_dtype, unsupported
from ..elementwise.arithmetic import complex_
from ..elementwise.declare import pointwise

if TYPE_CHECKING:
    from ..._tensor import Tensor

_STATE_VERSION = 1
_drawing = threading.Lock()


def _threefry(key: Any, counter: Any) -> Any:
    """The NumPy version of `random_bits_i64` in shaders/lib/random.wgsl."""
    low_key, high_key = np.uint32(int(key) & 0xFFFFFFFF), np.uint32(int(key) >> 32 & 0xFFFFFFFF)
    keys = low_key, high_key, low_key ^ high_key ^ np.uint32(0x1BD11BDA)
    low, high = counter.astype(np.uint32) + keys[0], (counter >> 32).astype(np.uint32) + keys[1]
    for stage in range(1, 6):
        for rotation in (13, 15, 26, 6) if stage % 2 else (17, 29, 16, 24):
            low = low + high
            high = low ^ (high << np.uint32(rotation) | high >> np.uint32(32 - rotation))
        low, high = low + keys[stage % 3], high + keys[(stage + 1) % 3] + np.uint32(stage)
    return low.astype(np.int64) | high.astype(np.int64) << 32


_RANDOM_BITS = pointwise("random_bits", _threefry, cost=Cost.HEAVY)


def _scrambled(value: int) -> int:
    """SplitMix64's finalizer (Steele, Lea and Flood), which spreads near numbers far apart."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        value = (value ^ value >> shift) * factor % (1 << 64)
    return value ^ value >> 31


class Generator:
    """A stream of random numbers. It serves tensors on any device."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = Device("cpu" if device is None else device)
        self.manual_seed(67280421310721)

    def manual_seed(self, seed: int) -> Self:
        """Restarts the stream. One seed gives the same numbers on every adapter, but not PyTorch's."""
        if not -(1 << 63) <= int(seed) < 1 << 64:
            raise ValueError(f"the seed {seed} does not fit in 64 bits")
        at_each_replay(lambda: self._restart(int(seed) % (1 << 64)))
        return self

    def _restart(self, seed: int) -> None:
        self._seed, self._draws = seed, 0

    def seed(self) -> int:
        """Seeds from the operating system, and returns the seed."""
        run_eagerly("seeds a generator from the operating system")
        return self.manual_seed(int.from_bytes(os.urandom(8)) >> 1)._seed

    def initial_seed(self) -> int:
        """The seed that the stream last started from."""
        run_eagerly("reads a generator's seed")
        return self._seed

    def get_state(self) -> Tensor:
        """24 bytes: a format version, the seed and the number of draws, each in 64 little-endian bits."""
        run_eagerly("reads a generator's state")
        return tensor(np.array([_STATE_VERSION, self._seed, self._draws], "<u8").view(np.uint8), device="cpu")

    def set_state(self, new_state: Tensor) -> Self:
        """Goes back to where `get_state` was called. PyTorch's states are refused."""
        run_eagerly("sets a generator's state")
        words = np.ascontiguousarray(new_state.numpy()).tobytes()
        if len(words) != 24 or int.from_bytes(words[:8], "little") != _STATE_VERSION:
            raise RuntimeError(
                "This is not a state from wgpu_tensor's get_state(). PyTorch's streams differ."
            )
        _, self._seed, self._draws = np.frombuffer(words, "<u8").tolist()
        return self

    def _next_key(self) -> int:
        with _drawing:
            self._draws += 1
            state = _scrambled(self._seed) + self._draws * 0x9E3779B97F4A7C15
        return _scrambled(state % (1 << 64)) - (1 << 63)


default_generator = Generator()
default_generator.seed()
manual_seed = default_generator.manual_seed
seed = default_generator.seed
initial_seed = default_generator.initial_seed
get_rng_state = default_generator.get_state


@export()
def set_rng_state(new_state: Tensor) -> None:
    """Puts the default generator back to a state from `get_rng_state`."""
    default_generator.set_state(new_state)


def _draw(
    from_bits: Callable[[Tensor, dtype], Tensor],
    shape: Shape,
    default: dtype,
    generator: Generator | None,
    options: Options,
    like: Tensor | None = None,
    order: Shape | None = None,
) -> Tensor:
    batches = [level for level in running_levels() if level.batches]
    if any(level.randomness == "error" for level in batches):
        raise RuntimeError("vmap: a random operation needs randomness='different' or randomness='same'.")
    is_meta = resolved(options, default, like)[1] is META  # which draws nothing
    key = 0 if is_meta else supplied((generator or default_generator)._next_key)

    def source(start: int, count: int, of: dtype, executor: Executor) -> Tensor:
        return from_bits(apply(_RANDOM_BITS, key, counting(start, count, dtypes.int64, executor)), of)

    different = [level for level in batches if level.randomness == "different"]
    return generated(source, shape, default, options, like, order, different)


def _unit_uniform(bits: Tensor, of: dtype) -> Tensor:
    """Uniform in [0, 1), from as many low bits as the dtype holds exactly."""
    if of.is_complex:
        return cast(
            complex_(_unit_uniform(bits, dtypes.float32), _unit_uniform(bits >> 32, dtypes.float32)), of
        )
    if not of.is_floating_point:
        raise unsupported("a continuous distribution", of)
    digits = 1 - round(math.log2(dtypes.finfo(of).eps))
    whole = (bits if digits > 31 else cast(bits, dtypes.int32)) & ((1 << digits) - 1)
    return cast(cast(whole, dtypes.accumulator(of)) * 2.0**-digits, of)


def _gaussian(bits: Tensor, of: dtype) -> Tensor:
    """Box and Muller's transform of the two halves of the bits."""
    if not dtypes.is_differentiable(of):
        raise unsupported("the normal distribution", of)
    radius = (-(1 - _unit_uniform(bits, dtypes.float32)).log()).sqrt()
    angle = (_unit_uniform(bits >> 32, dtypes.float32) - 0.5) * math.tau
    if of.is_complex:
        return cast(complex_(radius * angle.cos(), radius * angle.sin()), of)
    return cast(radius * math.sqrt(2) * angle.cos(), of)


def _between(low: int, high: int) -> Callable[[Tensor, dtype], Tensor]:
    if low >= high:
        raise RuntimeError(f"random integers need low < high, but got {low} and {high}")

    def from_bits(bits: Tensor, of: dtype) -> Tensor:
        if (
            of._category is Category.INTEGER
            and not dtypes.iinfo(of).min <= low < high <= dtypes.iinfo(of).max + 1
        ):
            raise RuntimeError(f"[{low}, {high}) is out of bounds for {of}")
        count = high - low
        if count <= 1 << 20:  # a product is far cheaper than a 64-bit division, and biased by under 2**-22
            return cast(((bits & ((1 << 42) - 1)) * count >> 42) + low, of)
        return cast((bits % count if count < 1 << 63 else bits & (count - 1)) + low, of)

    return from_bits


@export(out=True)
def rand(
    *shape: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform in [0, 1)."""
    return _draw(_unit_uniform, new_shape(shape, size), dtypes.default(), generator, options)


@export(out=True)
def randn(
    *shape: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return _draw(_gaussian, new_shape(shape, size), dtypes.default(), generator, options)


def _bounds(given: Sequence[int], low: int, high: int | None) -> tuple[int, int]:
    *start, end = given if high is None else (*given, high)
    return int(start[0] if start else low), int(end)


@export(out=True)
def randint(
    *bounds: Any,
    low: int = 0,
    high: int | None = None,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: integers in [low, high)."""
    given, shape = (bounds[:-1], bounds[-1]) if size is None else (bounds, size)
    return _draw(_between(*_bounds(given, low, high)), new_shape(shape), dtypes.int64, generator, options)


def _draw_like(
    from_bits: Callable[[Tensor, dtype], Tensor],
    input: Tensor,
    generator: Generator | None,
    options: Options,
    format: memory_format = preserve_format,
) -> Tensor:
    return _draw(
        from_bits, input._layout.shape, input.dtype, generator, options, input, order_like(input, format)
    )


@export()
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`rand`, with the shape and by default the dtype, device and stride order of `input`."""
    return _draw_like(_unit_uniform, input, generator, options, memory_format)


@export()
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`randn`, with the shape and by default the dtype, device and stride order of `input`."""
    return _draw_like(_gaussian, input, generator, options, memory_format)


@export()
def randint_like(
    input: Tensor,
    *bounds: int,
    low: int = 0,
    high: int | None = None,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`randint`, in the shape of `input`. The bounds come as `high`, or as `low, high`."""
    return _draw_like(_between(*_bounds(bounds, low, high)), input, generator, options, memory_format)


@export(out=True)
def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """0 to n - 1 in random order. It is drawn on the host, where samplers read it."""
    run_eagerly("calls randperm")
    if any(level.batches and level.randomness != "same" for level in running_levels()):
        raise RuntimeError("vmap: randperm needs randomness='same'.")
    (n,) = new_shape([n])
    check_storage(n, *resolved(options, dtypes.int64))
    with np.errstate(over="ignore"):
        bits = _threefry((generator or default_generator)._next_key(), np.arange(n, dtype=np.int64))
    return tensor(np.argsort(bits, kind="stable").astype(np.int64), **options)


def _wide_like(
    from_bits: Callable[[Tensor, dtype], Tensor], input: Tensor, generator: Generator | None
) -> Tensor:
    return _draw_like(from_bits, input, generator, {"dtype": dtypes.accumulator(input.dtype)})


@export(out=True)
def bernoulli(input: Tensor, p: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with probability `p`, which defaults to `input`, and zeros otherwise."""
    if isinstance(p, int | float) and not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli expects p to be in [0, 1], but got p={p}")
    chance = _draw_like(_unit_uniform, input, generator, {"dtype": dtypes.float32})
    return cast(chance < (widened(input) if p is None else p), input.dtype).contiguous()


@export(out=True)
def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal. `mean` and `std` are tensors, or numbers beside a `size`."""
    if isinstance(std, int | float) and std < 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    if size is not None:
        return _draw(
            lambda bits, of: cast(_gaussian(bits, dtypes.accumulator(of)) * std + mean, of),
            new_shape(size),
            dtypes.float32,
            generator,
            options,
        )
    of, (centre, spread) = all_tensors(mean, std)
    return cast(_wide_like(_gaussian, centre + spread, generator) * spread + centre, of).detach().contiguous()


def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fills with draws from a normal distribution."""
    if std < 0:
        raise RuntimeError(f"normal_ expects std >= 0.0, but found std {std}")
    return self.copy_(_wide_like(_gaussian, self, generator) * std + mean)


def uniform_(self: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fills with draws that are uniform in [a, b)."""
    if a > b:
        raise RuntimeError(f"uniform_ expects a range [from, to), but found from={a} > to={b}")
    values = cast(widened(_draw_like(_unit_uniform, self, generator, {})) * (b - a) + a, self.dtype)
    return self.copy_(values if self.dtype.is_complex else values.masked_fill(values == b, a))


def bernoulli_(self: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fills with ones with probability `p`, a number or a tensor, and with zeros otherwise."""
    return self.copy_(bernoulli(self, p, generator=generator))


def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fills with draws from the exponential distribution of rate `lambd`. None is zero."""
    if lambd <= 0:
        raise RuntimeError(f"exponential_ expects lambda > 0.0, but found lambda={lambd}")
    if not self.dtype.is_floating_point:
        raise invalid_dtype("exponential_", self.dtype)
    # Never zero, so that samplers may divide by it or take its logarithm.
    return self.copy_(_wide_like(_unit_uniform, self, generator).clamp_min(2.0**-25).log() / -lambd)


def random_(self: Tensor, *bounds: int, to: int | None = None, generator: Generator | None = None) -> Tensor:
    """Fills with integers in [from, to); by default, all that the dtype holds from zero."""
    of = self.dtype
    if not bounds and to is None:
        exact = (
            2 / dtypes.finfo(of).eps
            if of.is_floating_point
            else 1
            if of is dtypes.bool_
            else dtypes.iinfo(of).max
        )
        to = int(exact) + 1
    return self.copy_(_draw_like(_between(*_bounds(bounds, 0, to)), self, generator, {}))

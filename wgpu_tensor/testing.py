"""Comparisons and random data for tests, as in `torch.testing`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ._api.namespaces import publish
from ._executors.registry import DeviceLike
from ._graph import dtypes, host
from ._graph.layout import contiguous_format
from ._graph.layout import memory_format as MemoryFormat
from ._ops.base.arguments import new_shape
from ._ops.base.creation import tensor
from ._ops.elementwise.arithmetic import complex_
from ._ops.random import generator as random
from ._tensor import Tensor

__all__ = ["assert_close", "make_tensor"]

# Relative and absolute. Other dtypes must be equal.
_TOLERANCES = {
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.complex64: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
    dtypes.complex128: (1e-7, 1e-7),
}
_KINDS: tuple[Any, ...] = (Tensor, np.ndarray, bool | np.bool_, Number, type(None))


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """The leaves of two collections of one structure, and where each pair is."""
    both = actual, expected
    if all(isinstance(each, Mapping) for each in both):
        if differing := actual.keys() ^ expected.keys():
            raise AssertionError(f"Only one of the mappings{path and ' at '}{path} has the keys {differing}.")
        for key in actual:
            yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")
    elif all(isinstance(each, Sequence) and not isinstance(each, str) for each in both):
        if len(actual) != len(expected):
            raise AssertionError(f"The lengths{path and ' at '}{path} are {len(actual)} and {len(expected)}.")
        for index, (left, right) in enumerate(zip(actual, expected, strict=True)):
            yield from _pairs(left, right, f"{path}[{index}]")
    elif any(isinstance(actual, kind) and isinstance(expected, kind) for kind in _KINDS):
        yield actual, expected, path
    else:
        raise TypeError(f"assert_close cannot compare {type(actual).__name__} and {type(expected).__name__}")


def _as_tensor(value: Any) -> Tensor:
    return value.detach() if isinstance(value, Tensor) else tensor(np.asarray(value), device="cpu")


def _values(source: Tensor) -> host.Array:
    values = (source.float() if source.dtype is dtypes.bfloat16 else source).numpy()
    return values.astype(np.promote_types(values.dtype, np.float64)) if values.dtype.kind in "fc" else values


def _mismatch(actual: Tensor, expected: Tensor, rtol: Any, atol: Any, equal_nan: bool) -> str | None:
    if rtol is None:
        rtol, atol = map(max, *(_TOLERANCES.get(each.dtype, (0, 0)) for each in (actual, expected)))
    left, right = _values(actual), _values(expected)
    is_exact = not (rtol or atol or left.dtype.kind in "fc")  # isclose would round large integers
    differs = ~(left == right if is_exact else np.isclose(left, right, rtol, atol, equal_nan))
    if not differs.any():
        return None
    with np.errstate(all="ignore"):
        gaps = np.where(differs, abs(left * 1.0 - right * 1.0), -1)
    worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"{differs.sum()} of {differs.size} elements are not close, with rtol={rtol} and atol={atol}. "
        f"The farthest, at index {worst}, is {left[worst]} where {right[worst]} was expected."
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Asserts `abs(actual - expected) <= atol + rtol * abs(expected)`, with PyTorch's default tolerances.

    It takes tensors, arrays, numbers, and sequences and mappings of them.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close takes both rtol and atol, or neither")
    checked = {"shape": True, "device": check_device, "dtype": check_dtype, "stride": check_stride}

    def complaint(left: Tensor, right: Tensor) -> str | None:
        for name in filter(checked.get, checked):
            own, wanted = (
                each.stride() if name == "stride" else getattr(each, name) for each in (left, right)
            )
            if own != wanted:
                return f"The {name} is {own} where {wanted} was expected."
        return _mismatch(left, right, rtol, atol, equal_nan)

    for left, right, path in _pairs(actual, expected, ""):
        if not allow_subclasses and type(left) is not type(right):
            raise TypeError(f"assert_close got {type(left).__name__} and {type(right).__name__}")
        found = left is not None and complaint(_as_tensor(left), _as_tensor(right))
        if found:
            found = f"At {path}: {found}" if path else found
            raise AssertionError(msg(found) if callable(msg) else msg or found)


def _uniform(shape: Sequence[int], of: dtypes.dtype, device: DeviceLike, low: Any, high: Any) -> Tensor:
    if of.is_complex:
        return complex_(*(_uniform(shape, of.to_real(), device, low, high) for _ in range(2)))
    if of is dtypes.bool_:
        least, most = 0, 2
    elif of.is_floating_point:
        least, most = dtypes.finfo(of).min, dtypes.finfo(of).max  # type: ignore[assignment]
    else:
        least, most = dtypes.iinfo(of).min, min(dtypes.iinfo(of).max + 1, dtypes.iinfo(dtypes.int64).max)
    low = min(max(-9 if low is None else low, least), most)
    high = min(max(10 - of.is_floating_point if high is None else high, least), most)
    if not (low <= high if of.is_floating_point else low < high):
        raise ValueError(f"make_tensor: no value of {of} lies from {low} up to {high}")
    if not of.is_floating_point:
        return random.randint(-int(-low // 1), -int(-high // 1), shape, device=device).to(of)
    shares = random.rand(shape, dtype=dtypes.accumulator(of), device=device)
    return (shares * high + (1 - shares) * low).to(of)  # `high - low` could overflow


def make_tensor(
    *shape: Any,
    dtype: dtypes.dtype,
    device: DeviceLike,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Uniform random values from `low` up to `high`, by default about -9 to 9."""
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor takes noncontiguous or memory_format, not both")
    if requires_grad and not dtypes.is_differentiable(dtype):
        raise ValueError(f"make_tensor: a tensor of {dtype} cannot require grad")
    result = _uniform(new_shape(shape), dtype, device, low, high)
    if exclude_zero:
        result = result.masked_fill(result == 0, dtypes.finfo(dtype).tiny if dtype in _TOLERANCES else 1)
    if noncontiguous and result.numel() > 1:
        result = result.repeat_interleave(2, -1)[..., ::2]
    else:
        result = result.contiguous(memory_format or contiguous_format)
    return result.detach().requires_grad_(requires_grad)


publish(globals())

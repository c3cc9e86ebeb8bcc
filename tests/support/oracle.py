"""Runs the same code on wgpu_tensor and on PyTorch, and compares what comes out.

A `Case` is a line of code and its operands. The code is text, so that a failure names its own reproducer.
"""

import ast
import importlib
import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import wgpu_tensor

INF, NAN = math.inf, math.nan
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
FLOATS = ("float16", "bfloat16", "float32")
REALS = (*INTEGERS, *FLOATS)
DTYPES = ("bool", *REALS, "complex64")
LAYOUTS = ("contiguous", "transposed", "offset", "expanded")

# Relative to each element, plus as much again relative to a typical one: sums cancel.
TOLERANCES = {
    "torch.float16": 2e-3,
    "torch.bfloat16": 1.6e-2,
    "torch.float32": 1e-5,
    "torch.complex64": 1e-5,
    "torch.float64": 1e-12,
    "torch.complex128": 1e-12,
}


@dataclass(frozen=True)
class Operand:
    shape: tuple
    dtype: str = "float32"
    low: float | None = None
    high: float | None = None
    values: object = None

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        if self.values is not None:
            return np.array(self.values)
        if self.dtype == "bool":
            return np.asarray(rng.random(self.shape) < 0.5)
        if self.dtype in INTEGERS:
            low = (0 if self.dtype == "uint8" else -9) if self.low is None else self.low
            return np.asarray(rng.integers(low, 10 if self.high is None else self.high, self.shape, np.int64))
        if self.low is not None:
            return np.asarray(rng.uniform(self.low, self.high, self.shape), np.float32)
        real, imaginary = rng.standard_normal((2, *self.shape), np.float32)
        return np.asarray(real + 1j * imaginary if self.dtype == "complex64" else real)

    def __str__(self):
        return f"{'' if self.dtype == 'float32' else self.dtype}{list(self.shape)}".replace(" ", "")


def of(dtype, *shape, low=None, high=None):
    return Operand(shape, dtype, low, high)


def between(low, high, *shape):
    return Operand(shape, "float32", low, high)


def indices(size, *shape):
    return Operand(shape, "int64", 0, size)


def exactly(values, dtype="float32"):
    return Operand(np.shape(values), dtype, values=values)


def noise(lib, *shape, seed=0, **options):
    """The same float32 values in either library."""
    return lib.tensor(Operand(shape).draw(seed), **options)


def _stored(values, layout):
    """A storage for `values`, and the function that views it in `layout`."""
    if layout == "transposed" and values.ndim > 1:
        return values.T.copy(), lambda base: base.permute(*reversed(range(values.ndim)))
    if layout == "offset":
        inside = (slice(1, -2),) * values.ndim if values.ndim else 1
        return np.pad(np.atleast_1d(values), (1, 2), constant_values=1), lambda base: base[inside]
    if layout == "expanded" and values.ndim and values.size:
        return values[:1], lambda base: base.expand(values.shape)
    return values, lambda base: base


class Case:
    """Statements whose last is an expression, over operands given as shapes or `Operand`s.

    `grad`: compare gradients too. `strides`: compare the results' strides; a row that does not says why.
    `writes`: the code changes its operands, so compare their whole storage. `layouts`: those in which the
    code makes sense.
    """

    def __init__(self, code, *, grad=True, strides=True, writes=False, layouts=LAYOUTS, **operands):
        self.code, self.grad, self.strides, self.writes = code, grad, strides, writes
        self.layouts = [each for each in layouts if not (writes and each == "expanded")]
        if not operands:
            self.layouts = ["contiguous"]
        self.operands = {
            name: each if isinstance(each, Operand) else Operand(each) for name, each in operands.items()
        }

    def __str__(self):
        return " ".join([self.code, *(f"{name}={operand}" for name, operand in self.operands.items())])

    def evaluate(self, lib, **tensors):
        *statements, last = ast.parse(self.code).body
        functional = importlib.import_module(f"{lib.__name__}.nn.functional")
        names = {"torch": lib, "F": functional, "np": np, "inf": INF, "nan": NAN, **tensors}
        exec(compile(ast.Module(statements, []), self.code, "exec"), names)
        return eval(compile(ast.Expression(last.value), self.code, "eval"), names)

    def run(self, lib, layout="contiguous"):
        leaves, bases, tensors = [], [], {}
        for seed, (name, operand) in enumerate(self.operands.items()):
            storage, view = _stored(operand.draw(seed), layout)
            base = lib.tensor(storage, dtype=getattr(lib, operand.dtype))
            if self.grad and operand.dtype in (*FLOATS, "complex64"):
                leaves.append(base.requires_grad_())
            bases.append(base.clone() if self.writes else base)
            tensors[name] = view(bases[-1])
        outcome = {"result": self.evaluate(lib, **tensors), "storage": bases if self.writes else []}
        gradients = _gradients(lib, list(outcome.values()), leaves)
        return {**snapshot(outcome, self.strides), "gradients": snapshot(gradients)}

    def check(self, layout="contiguous"):
        assert_same(self.run(wgpu_tensor, layout), self.run(torch, layout))

    def check_error(self):
        """The code raises here what it raises in PyTorch, at the call and not at a later read."""
        with pytest.raises((RuntimeError, ValueError, IndexError, TypeError, OverflowError)) as expected:
            self.evaluate(torch, **self.tensors(torch))
        tensors = self.tensors(wgpu_tensor)
        with pytest.raises(expected.type) as raised:
            self.evaluate(wgpu_tensor, **tensors)
        if not isinstance(expected.value, NotImplementedError):
            # It is a RuntimeError, so a missing feature could pass as a refusal.
            assert not isinstance(raised.value, NotImplementedError)

    def tensors(self, lib):
        return {
            name: lib.tensor(operand.draw(seed), dtype=getattr(lib, operand.dtype))
            for seed, (name, operand) in enumerate(self.operands.items())
        }


def cases(*codes, **options):
    return [Case(code, **options) for code in codes]


def _tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor | wgpu_tensor.Tensor) else []


def _gradients(lib, results, leaves):
    outputs = [each for each in _tensors_in(results) if each.requires_grad]
    if not (outputs and leaves):
        return []
    # Seeds of all ones would hide mistakes in ops such as softmax.
    kinds = ["complex64" if each.dtype.is_complex else "float32" for each in outputs]
    seeds = [
        lib.tensor(Operand(tuple(each.shape), kind).draw(100 + number), dtype=each.dtype)
        for number, (each, kind) in enumerate(zip(outputs, kinds, strict=True))
    ]
    found = lib.autograd.grad(outputs, leaves, seeds, allow_unused=True)
    return [lib.zeros_like(leaf) if grad is None else grad for leaf, grad in zip(leaves, found, strict=True)]


@dataclass
class Snapshot:
    values: np.ndarray
    dtype: str
    requires_grad: bool
    strides: tuple | None


def snapshot(value, strides=False):
    """Replaces the tensors of either library, at any depth, with plain data."""
    if isinstance(value, dict):
        return {key: snapshot(item, strides) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [snapshot(item, strides) for item in value]
    if not isinstance(value, torch.Tensor | wgpu_tensor.Tensor):
        return str(value) if isinstance(value, torch.dtype | wgpu_tensor.dtype) else value
    plain = value.detach().resolve_conj().resolve_neg() if isinstance(value, torch.Tensor) else value.detach()
    if str(value.dtype) == "torch.bfloat16":
        plain = plain.cpu().float()
    # The stride of a dim of size 1, or of an empty tensor, addresses nothing.
    steps = tuple(step for step, size in zip(value.stride(), value.shape, strict=True) if size > 1)
    compared = steps if strides and value.numel() else None
    return Snapshot(plain.numpy().copy(), str(value.dtype), value.requires_grad, compared)


def assert_same(got, want, where="value"):
    assert type(got) is type(want), where
    if isinstance(want, dict):
        assert got.keys() == want.keys(), where
        for key in want:
            assert_same(got[key], want[key], f"{where}[{key!r}]")
    elif isinstance(want, list):
        assert len(got) == len(want), where
        for number, pair in enumerate(zip(got, want, strict=True)):
            assert_same(*pair, f"{where}[{number}]")
    elif isinstance(want, Snapshot):
        assert (got.values.shape, got.dtype) == (want.values.shape, want.dtype), where
        _assert_values(got.values, want.values, TOLERANCES.get(want.dtype), where)
        assert got.requires_grad == want.requires_grad, where
        assert got.strides == want.strides, where
    elif isinstance(want, float):
        assert got == pytest.approx(want, rel=TOLERANCES["torch.float32"], nan_ok=True), where
    else:
        assert got == want, where


def _assert_values(got, want, tolerance, where):
    if tolerance is None:
        np.testing.assert_array_equal(got, want, err_msg=where)
        return
    got, want = (each.astype(np.promote_types(each.dtype, np.float64)) for each in (got, want))
    sizes = np.abs(want[np.isfinite(want)])
    typical = max(np.median(sizes), 1) if sizes.size else 1
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * typical, err_msg=where)


def assert_close(got, want):
    """For tensors, or collections of them, from either library."""
    assert_same(snapshot(got), snapshot(want))


def each_case(table):
    return pytest.mark.parametrize("case", table, ids=str)


def each_placement(table):
    """Every layout on the CPU. On the GPU each costs new shaders, so there the cases take them in turn."""
    rows = []
    for number, case in enumerate(table):
        rows += [(case, "cpu", layout) for layout in case.layouts]
        rows.append((case, "webgpu", case.layouts[number % len(case.layouts)]))
    return pytest.mark.parametrize(("case", "device", "layout"), rows, ids=str, indirect=["device"])


def like_torch(scenario):
    """Makes a test of a function that takes a library. Both must pass its asserts and return the same."""

    def test(device):
        assert_close(scenario(wgpu_tensor), scenario(torch))

    test.__name__ = scenario.__name__
    return test


class Counted:
    """How much each of `webgpu.stats()` grew inside a `with` block."""

    def __enter__(self):
        wgpu_tensor.webgpu.synchronize()
        self._before = wgpu_tensor.webgpu.stats()
        return self

    def __exit__(self, *error):
        for name, total in wgpu_tensor.webgpu.stats().items():
            setattr(self, name, total - self._before[name])


def resident(tensor):
    """The same values, computed and in GPU memory, so that later counts leave them out."""
    result = tensor.clone()
    wgpu_tensor.webgpu.synchronize()
    return result

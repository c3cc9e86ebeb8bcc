"""A program is Python statements that name their library `torch`. This runs them on either library."""

import textwrap
import traceback
import warnings
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache

import torch

import wgpu_tensor

# What a library may raise to refuse a statement. Anything else is a crash.
REFUSALS = (RuntimeError, ValueError, IndexError, TypeError, OverflowError)

PRELUDE = '''\
import numpy as np

F, inf, nan = torch.nn.functional, float("inf"), float("nan")


def data(seed, shape, dtype, kind="small"):
    """On "small" data most arithmetic is exact. On "wide", narrow dtypes round or wrap. Or "extreme"."""
    rng, most = np.random.default_rng(seed), 127 if kind == "wide" and not dtype.is_complex else 4
    values = rng.integers(0 if dtype is torch.uint8 else -most, most + 1, shape)
    if dtype is torch.bool:
        values = values > 0
    elif dtype.is_complex:
        values = values + 1j * rng.integers(-2, 3, shape)
    elif dtype.is_floating_point:
        values = values / (64 if kind == "wide" else 2)
    if kind == "extreme" and dtype is not torch.bool and not dtype.is_complex:
        info = None if dtype.is_floating_point else torch.iinfo(dtype)
        ends = [info.min, info.max, info.max // 3] if info else [nan, inf, -inf]
        values = np.where(rng.random(shape) < 0.15, rng.choice(ends, shape), values)
    return torch.tensor(np.asarray(values), dtype=dtype)


def indices(seed, shape, low, high):
    return torch.tensor(np.random.default_rng(seed).integers(low, high, shape))


def distinct(seed, shape, dim, high):
    """Indices that do not repeat along `dim`."""
    keys = np.random.default_rng(seed).random((*shape[:dim], high, *shape[dim + 1 :]))
    return torch.tensor(np.ascontiguousarray(keys.argsort(dim).take(range(shape[dim]), dim)))
'''


@dataclass(frozen=True)
class Program:
    statements: tuple
    kernels: str = "own"  # a name in `VARIANTS`, or the adapter's own choice
    binding_bytes: int | None = None

    def __str__(self):
        """A script that prints what the program reads."""
        limits = f", binding_bytes={self.binding_bytes}" if self.binding_bytes else ""
        script = ["import wgpu_tensor as torch", PRELUDE, "", "compiled, read = torch.compile, print"]
        body = "\n".join(self.statements)
        if self.kernels == "own" and not limits:
            return "\n".join([*script, body])
        script.insert(1, "from wgpu_tensor._conformance.variants import reconfigured")
        script.insert(2, "from wgpu_tensor._executors.webgpu.kernels.variants import VARIANTS")
        script.insert(2, "from wgpu_tensor._executors.registry import gpu_executor")
        script.append(f"with reconfigured(gpu_executor(), VARIANTS.get({self.kernels!r}){limits}):")
        return "\n".join([*script, textwrap.indent(body, "    ")])


@lru_cache(256)
def _code(source):
    return compile(source, "<program>", "exec")


def _outline(tensor):
    # The stride of a dim of size 1, or of an empty tensor, addresses nothing.
    steps = zip(tensor.stride(), tensor.shape, strict=True)
    strides = [step if size > 1 and tensor.numel() else None for step, size in steps]
    return f"{tensor.dtype}{list(tensor.shape)} strides={strides} requires_grad={tensor.requires_grad}"


def _values(tensor):
    plain = tensor.detach().resolve_conj().resolve_neg()
    if str(plain.dtype) == "torch.bfloat16":
        plain = plain.cpu().float()
    return plain.numpy().copy()


@dataclass
class Outcome:
    """All that one statement lets its author see."""

    error: Exception | None
    outlines: dict  # of the tensors that it named or read
    values: list  # of those that it read
    strides: dict = field(default_factory=dict)  # of every named tensor, in full
    failed_near_empty: bool = False  # whether the program had an empty tensor in reach of the error


class Interpreter:
    def __init__(self, lib):
        self.lib = lib
        self._read = []
        compiled = wgpu_tensor.compile if lib is wgpu_tensor else lambda function: function
        self.names = {"torch": lib, "compiled": compiled, "read": self._read.append}
        exec(_code(PRELUDE), self.names)

    def tensors(self):
        return {name: each for name, each in self.names.items() if isinstance(each, self.lib.Tensor)}

    def _refresh_views(self):
        """Until it is asked, PyTorch takes a view for a leaf if its base has only since gained a history."""
        for each in self.tensors().values():
            with suppress(RuntimeError):
                _ = each.grad_fn

    def _has_empty_tensor(self, stack):
        frames = [frame for frame, _ in traceback.walk_tb(stack) if frame.f_globals is self.names]
        values = [value for frame in frames for value in frame.f_locals.values()]
        return any(isinstance(each, self.lib.Tensor) and not each.numel() for each in values)

    def run(self, statement, watcher=None):
        # PyTorch refuses a backward pass over overwritten values unless it is told to keep copies.
        copies = torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().clone(), lambda x: x)
        keeps_copies = self.lib is torch and "func.grad" not in statement  # which refuses such hooks
        before = set(self.names)
        try:
            with warnings.catch_warnings(action="ignore"):
                with copies if keeps_copies else nullcontext(), watcher or nullcontext():
                    exec(_code(statement), self.names)
                if self.lib is torch:
                    self._refresh_views()
                outlines = {
                    name: _outline(each) for name, each in self.tensors().items() if name not in before
                }
                read = [each for each in self._read if each is not None]
                outlines |= {f"read {at}": _outline(each) for at, each in enumerate(read)}
                strides = {name: each.stride() for name, each in self.tensors().items()}
                return Outcome(None, outlines, [_values(each) for each in read], strides)
        except Exception as error:
            near_empty = self._has_empty_tensor(error.__traceback__)
            return Outcome(error.with_traceback(None), {}, [], failed_near_empty=near_empty)
        finally:
            self._read.clear()

"""Seeded programs that mix views, writes, arithmetic and reads. Small integers keep every result exact."""

import numpy as np
import pytest
import torch
from core.oracle import assert_same, snapshot
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import wgpu_tensor

# `a` and `b` are tensors of one shape, `d` is a dim of theirs and `i` an index along it.
VIEWS = [
    "a.transpose(0, d)",
    "a.narrow(d, i, a.shape[d] - i)",
    "a.select(d, i).unsqueeze(0)",
    "a[..., ::2]",
    "a.flatten()",
    "a.unsqueeze(d).squeeze(d)",
]
VALUES = [
    "a + b",
    "a * 2 - b",
    "a.maximum(b)",
    "a.clone()",
    "a.flip(d)",
    "a.sum(d, keepdim=True, dtype=a.dtype)",
]
VALUES += ["torch.cat([a, b], d).narrow(d, i, a.shape[d])", "a.index_select(d, torch.tensor([i, 0]))"]
WRITES = ["a.add_(b.clone())", "a.mul_(-1)", "a.copy_(b * 2)", "a.select(d, i).fill_(3)", "a.add_(a)"]
WRITES += ["a.index_add_(d, torch.tensor([i]), b.narrow(d, 0, 1).clone())", "a.masked_fill_(b > 1, 0)"]

CHOICE = st.integers(0, 255)
STEPS = st.tuples(
    st.sampled_from([*VIEWS, *VALUES, *WRITES, "read", "forget"]), CHOICE, CHOICE, CHOICE, CHOICE
)
PROGRAMS = st.lists(STEPS, min_size=4, max_size=12)


def run(lib, program, dtype):
    start = lib.tensor(np.arange(24).reshape(2, 3, 4) % 7 - 3, dtype=getattr(lib, dtype))
    start.requires_grad_(dtype == "float32")
    tensors, seen = [start.clone()], []
    for code, first, second, dim, index in program:
        a = tensors[first % len(tensors)]
        if code == "read":
            seen.append(a.tolist())
        elif code == "forget":
            # With no handle left, a value may be fused away or have its buffer reused.
            tensors = [each for each in tensors if each is not a] or [a + 1]
        else:
            alike = [each for each in tensors if each.shape == a.shape]
            d = dim % a.ndim
            names = {"torch": lib, "a": a, "b": alike[second % len(alike)], "d": d, "i": index % a.shape[d]}
            result = eval(code, names)
            if code not in WRITES:
                tensors.append(result)
    return start, tensors, seen


def outcome(lib, program, dtype):
    start, tensors, seen = run(lib, program, dtype)
    if start.requires_grad:
        sum((each.flatten() * (lib.arange(each.numel()) % 3)).sum() for each in tensors).backward()
    return snapshot([seen, tensors, start.grad])


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_programs_match_torch(dtype, device):
    @settings(
        max_examples=300 if device == "cpu" else 25,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(PROGRAMS)
    def check(program):
        # PyTorch refuses a backward pass over overwritten values unless it is told to keep copies.
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
            want = outcome(torch, program, dtype)
        assert_same(outcome(wgpu_tensor, program, dtype), want)

    check()

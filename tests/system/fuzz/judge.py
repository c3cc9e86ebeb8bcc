"""Runs a program on both libraries, finds the first difference, and shrinks a program that has one."""

import re
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
import torch
from system.fuzz.program import REFUSALS, Interpreter
from system.fuzz.referee import Referee, Undecidable

import wgpu_tensor
from wgpu_tensor._conformance.variants import SMALL_BINDING_BYTES, reconfigured
from wgpu_tensor._executors.registry import executor_for
from wgpu_tensor._executors.webgpu.kernels.variants import VARIANTS

MOST_SHAKES = 24
MARGIN = 3  # times the furthest that shaking moved any element of the tensor

_OUR_LIMITS = re.compile(
    rf"{SMALL_BINDING_BYTES:,} bytes|clamp: -\d+ cannot|graph a second time|has no gaps"
    "|matmul is not implemented for torch.bool"
)
# PyTorch does not look at the dtype when there is nothing to compute.
_DTYPE_REFUSALS = re.compile("not implemented for|floating dtype")


@dataclass(frozen=True)
class Difference:
    at: int  # the statement
    kind: str
    detail: str


def _outcomes(program, watcher=None):
    oracle = Interpreter(torch)
    return [oracle.run(statement, watcher) for statement in program.statements]


def _distance(got, want):
    """The largest difference between two arrays, in which NaN equals NaN."""
    differs = (got != want) & ~((got != got) & (want != want))
    if want.dtype.kind not in "fc":
        return np.inf if differs.any() else 0
    gaps = np.abs(got[differs].astype(complex) - want[differs])
    return np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0)


class Spread:
    """How far rounding can move each read. It stays zero for exact ones. Shaken runs are made on demand."""

    def __init__(self, program):
        self._program, self._runs = program, []

    def explains(self, distance, at, want):
        for number in range(MOST_SHAKES):
            if number == len(self._runs):
                self._runs.append(_outcomes(self._program, Referee(np.random.default_rng(number))))
            if any(distance <= MARGIN * _distance(each, want) for each in self._runs[number][at].values):
                return True
        return False


def _failed_plan():
    """Stands in for the retry of a failed flush, one node at a time, which would hide a planner's fault."""
    executor_for(None)._unreported[threading.current_thread()] = sys.exception()


@contextmanager
def _configured(program):
    executor = executor_for(None)
    if not executor.device._is_gpu:
        yield
        return
    limits = {"binding_bytes": program.binding_bytes} if program.binding_bytes else {}
    with (
        patch.object(executor, "_compute_singly", _failed_plan),
        reconfigured(executor, VARIANTS.get(program.kernels), **limits),
    ):
        yield


def first_difference(program, counts=None):
    """`counts` gains the number of statements that ran, and of reads that were equal or only close."""
    counts = Counter() if counts is None else counts
    ours, spread = Interpreter(wgpu_tensor), Spread(program)
    with _configured(program):
        try:
            for at, want in enumerate(_outcomes(program)):
                got = ours.run(program.statements[at])
                counts["statements"] += 1
                if got.error and not want.error and _may_refuse(got):
                    return None
                if found := _compare(at, got, want, spread, counts):
                    return None if _follows_idle_strides(program.statements[at], got, want) else found
        finally:
            ours.names.clear()  # its functions refer to it
            # So that a fault which was never read is not laid at the next program's door.
            with suppress(*REFUSALS):
                if executor_for(None).device._is_gpu:
                    wgpu_tensor.webgpu.synchronize()
    return None


def _may_refuse(got):
    """Whether this is one of the documented cases in which only PyTorch has an answer."""
    message = str(got.error)
    return bool(_OUR_LIMITS.search(message) or (got.failed_near_empty and _DTYPE_REFUSALS.search(message)))


def _follows_idle_strides(statement, got, want):
    """Whether only the memory order differs, after an operand whose dims of size 1 had other strides."""
    ours, theirs = (re.sub(r"strides=\[.*?\]", "", str(each.outlines)) for each in (got, want))
    operands = (set(re.findall(r"\bv\d+\b", statement)) - got.outlines.keys()) & got.strides.keys()
    has_other_strides = any(got.strides[name] != want.strides.get(name) for name in operands)
    return got.outlines != want.outlines and ours == theirs and has_other_strides


def _compare(at, got, want, spread, counts):
    if got.error or want.error:
        if want.error and isinstance(got.error, REFUSALS):
            return None
        kind = "raises" if got.error else "does not raise"
        return Difference(at, kind, f"got {got.error!r}, and PyTorch {want.error!r}")
    if got.outlines != want.outlines:
        return Difference(at, "outline", f"got {got.outlines}, and PyTorch {want.outlines}")
    for ours, theirs in zip(got.values, want.values, strict=True):
        distance = _distance(ours, theirs)
        if distance and not spread.explains(distance, at, theirs):
            with np.printoptions(threshold=40):
                return Difference(at, "values", f"off by {distance:.3g}: got\n{ours}\nand PyTorch\n{theirs}")
        counts["close reads" if distance else "equal reads"] += 1
    return None


def _is_decidable(program):
    return not any(isinstance(each.error, Undecidable | NameError) for each in _outcomes(program, Referee()))


def _without(statements, at):
    """Drops a statement, and those that use what it defines."""
    kept, lost = list(statements[:at]), set()
    for number, statement in enumerate(statements[at:]):
        names = set(re.findall(r"\b[vf]\d+\b", statement))
        if number == 0 or names & lost:
            lost |= names - set(re.findall(r"\b[vf]\d+\b", " ".join(kept)))
        else:
            kept.append(statement)
    return tuple(kept)


def shrunk(program, difference):
    """A shorter program with the same kind of difference, and that difference."""

    def attempt(**changes):
        nonlocal program, difference
        smaller = replace(program, **changes)
        found = smaller != program and _is_decidable(smaller) and first_difference(smaller)
        if found and found.kind == difference.kind:
            program, difference = replace(smaller, statements=smaller.statements[: found.at + 1]), found

    program = replace(program, statements=program.statements[: difference.at + 1])
    for at in reversed(range(difference.at)):
        if at < difference.at:
            smaller = _without(program.statements, at)
            if smaller[-1:] == program.statements[-1:]:
                attempt(statements=smaller)
    attempt(kernels="own")
    attempt(binding_bytes=None)
    return program, difference


def report(program, difference):
    program, difference = shrunk(program, difference)
    return f"{program}\n" + "\n".join(
        f"# {line}" for line in f"{difference.kind}: {difference.detail}".splitlines()
    )

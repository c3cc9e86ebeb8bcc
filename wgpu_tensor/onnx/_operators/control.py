"""Control flow. A condition that only the GPU knows costs a read-back."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._graph import Declaration
from .._placement import as_python, host_tensor, where_they_are
from .._registry import Body, Runs, operator
from .._types import DTYPES


@operator("Identity")
def identity(input: Any) -> Any:
    return input


@operator("If", runs=Runs.IN_PYTHON)
def branch(cond: bool, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return tuple((then_branch if cond else else_branch).run())


def _stacked(items: list[Tensor], declared: Declaration, axis: int = 0) -> Tensor:
    if items:
        return where_they_are(lambda parts: torch.stack(parts, axis), items)
    # After zero iterations, the shape is known only as far as the body declares it.
    sizes = [size if isinstance(size, int) else 0 for size in declared.shape or ()]
    nothing = host_tensor([], DTYPES.get(declared.code, torch.float32))
    return where_they_are(lambda _: nothing.reshape(0, *sizes).movedim(0, axis), [])


def _slices(x: Tensor, axis: int) -> list[Tensor]:
    return where_they_are(lambda parts: list(parts[0].unbind(axis)), [x])


def _is_true(condition: Tensor) -> bool:
    return bool(as_python(where_they_are(lambda parts: parts[0].reshape(()), [condition])))


@operator("Loop", runs=Runs.IN_PYTHON)
def loop(count: int | None = None, cond: bool | None = None, *state: Any, body: Body) -> tuple[Any, ...]:
    """With a count and no condition, the body's condition is ignored."""
    only_counts = cond is None and count is not None
    goes_on = cond is None or cond
    collected: list[list[Tensor]] = [[] for _ in body.outputs[1 + len(state) :]]
    for iteration in itertools.count() if count is None else range(count):
        if not goes_on:
            break
        verdict, *results = body.run(
            host_tensor(iteration, torch.int64), host_tensor(True, torch.bool), *state
        )
        for items, item in zip(collected, results[len(state) :], strict=True):
            items.append(item)
        state = tuple(results[: len(state)])
        goes_on = only_counts or _is_true(verdict)
    return *state, *map(_stacked, collected, body.outputs[1 + len(state) :])


def _or_zeros(given: list[int] | None, items: Sequence[Any]) -> list[int]:
    if given and len(given) != len(items):
        raise ValueError(f"{given} does not have a value for each of {len(items)} tensors")
    return given or [0] * len(items)


@operator("Scan", since=9, runs=Runs.IN_PYTHON)
def scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
) -> tuple[Tensor, ...]:
    state, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    declared = body.outputs[len(state) :]
    streams = list(map(_slices, scanned, _or_zeros(scan_input_axes, scanned)))
    for stream in itertools.compress(streams, _or_zeros(scan_input_directions, scanned)):
        stream.reverse()
    collected: list[list[Tensor]] = [[] for _ in declared]
    for slices in zip(*streams, strict=True):
        results = body.run(*state, *slices)
        for items, item in zip(collected, results[len(state) :], strict=True):
            items.append(item)
        state = tuple(results[: len(state)])
    for items in itertools.compress(collected, _or_zeros(scan_output_directions, declared)):
        items.reverse()
    return *state, *map(_stacked, collected, declared, _or_zeros(scan_output_axes, declared))


@operator("Scan", runs=Runs.IN_PYTHON)
def scan_each_of_batch(
    sequence_lens: None = None,
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    directions: list[int] | None = None,
) -> tuple[Tensor, ...]:
    results = [
        scan(*sample, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        for sample in zip(*(_slices(each, 0) for each in inputs), strict=True)
    ]
    return tuple(
        _stacked([each[at] for each in results], declared) for at, declared in enumerate(body.outputs)
    )


@operator("SequenceMap", runs=Runs.IN_PYTHON)
def sequence_map(first: list[Tensor], *others: Any, body: Body) -> tuple[list[Tensor], ...]:
    columns = [each if isinstance(each, list) else [each] * len(first) for each in others]
    results = [body.run(*row) for row in zip(first, *columns, strict=True)]
    return tuple([each[at] for each in results] for at in range(len(body.outputs)))

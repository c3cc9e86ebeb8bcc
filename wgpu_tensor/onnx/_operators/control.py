"""Control flow. A condition that only the GPU knows costs a read-back."""

from __future__ import annotations

from typing import Any

from .._registry import Body, Runs, operator


@operator("Identity")
def identity(input: Any) -> Any:
    return input


@operator("If", runs=Runs.IN_PYTHON)
def branch(cond: bool, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return tuple(then_branch() if cond else else_branch())

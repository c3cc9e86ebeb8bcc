"""Declares the buffers and parameters of a user's own shader."""

from __future__ import annotations

from .._graph.primitives import Custom
from . import wgsl
from .interface import TYPES
from .ir import Binding, Constant, Group, Launch, Parameter
from .shader import grid_of
from .tuning import Tuning, ceil_div


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    result = group.outputs[0]
    primitive = result.primitive
    assert isinstance(primitive, Custom)
    launch = Launch(
        "custom", "", result.attrs or grid_of(ceil_div(result.size, tuning.threads)), 64 * result.size
    )
    fields = ["size: u32"]
    launch.words.append(result.size)
    lines = [primitive.source]

    def bind(name: str, binding: Binding) -> None:
        assert binding.value is not None
        launch.bindings.append(binding)
        space = "storage, read_write" if binding.writable else "storage, read"
        element = TYPES[binding.value.dtype._kind]
        lines.append(f"@group(0) @binding({len(launch.bindings)}) var<{space}> {name}: array<{element}>;")

    for name, operand in zip(primitive.operand_names, result.operands, strict=True):
        if isinstance(operand, Constant):
            floating = operand.type is float
            fields.append(f"{name}: {'f32' if floating else 'i32'}")
            launch.words.append(Parameter(floating, operand.position if floating else 2 * operand.position))
        else:
            bind(name, Binding(operand.value, None, False))
    bind("result", Binding(result, None, True))
    launch.words.append(0)
    lines.append(f"struct Params {{ {', '.join(fields)}, unseen_zero: u32 }}")
    lines.append("fn unseen_zero() -> u32 { return params.unseen_zero; }")
    lines.append("@group(0) @binding(0) var<uniform> params: Params;")
    if result.attrs is None:
        lines.append(wgsl.read_shader("elementwise"))
        lines.append(f"const THREADS = {tuning.threads}u;\nconst WIDTH = 1u;")
        lines.append("fn compute(i: u32) { result[i] = element(i); }")
    launch.source = wgsl.link("\n".join(lines))
    return [launch]

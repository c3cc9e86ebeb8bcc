"""Lets the product kernels read, for each matrix of a batch, the expert that an index chooses."""

from __future__ import annotations

from .ir import Value
from .shader import Shader


def choose_experts(shader: Shader, product: Value) -> None:
    """Writes the prelude of shaders/matmul/matmul_experts.wgsl."""
    _, matrices, ids, _ = product.operands
    shader.include("matmul_experts")
    shader.params(first_expert=product.attrs.first, all_experts=product.attrs.total)
    shader.params(experts=matrices.layout.shape[0], expert_stride=matrices.layout.strides[0])
    shader.interface.bind_faults()
    shader.load_one("load_id", ids)
    shader.function("expert_id(matrix: u32) -> u32", f"position_{ids.value.dtype._kind}(load_id(matrix))")
    shader.function("call_site() -> u32", shader.body().site(product))

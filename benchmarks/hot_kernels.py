"""The hot kernels, and the marks that their machine code must keep to on a Radeon RX 6800.

As a program it compiles the named ones, each after a line that names it. machine_code.py runs that.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from zero_models import LLAMA_8B, SMOLLM2, Sizes, write_model

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor._executors.registry import gpu_executor
from wgpu_tensor._graph.block_formats import FORMATS
from wgpu_tensor._ops.products.quantized import quantized_linear
from wgpu_tensor.models import Llama
from wgpu_tensor.nn import functional as F

HEADING = "== "
DISPATCHES = "dispatches a layer: "
MOST_DISPATCHES = 9


class Kernel(NamedTuple):
    run: Callable[[], Any]
    least_share: float = 0  # of multiply-adds, in a whole step
    least_checked_share: float = 0  # with bounds checks on
    phase: int | None = None  # a thread's multiply-adds in each product of a step, if those are inner loops
    weights: int = 0  # that a thread takes in a step
    most_for_a_weight: float | None = None  # vector instructions


def _empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="webgpu")


def _matmul(dtype: torch.dtype, order: str, rows: int = 4096) -> Tensor:
    a = _empty(rows, 4096, dtype=dtype) if order[0] == "N" else _empty(4096, rows, dtype=dtype).T
    b = _empty(4096, 4096, dtype=dtype)
    return a @ (b if order[1] == "N" else b.T)


def _packed(name: str, rows: int) -> Tensor:
    format = FORMATS[name]
    blocks = _empty(4096, 4096 // format.weights * format.bytes, dtype=torch.uint8)
    return quantized_linear(_empty(rows, 4096), blocks, format)


def _gradients(function: Callable[..., Tensor], *operands: Tensor, of: slice = slice(None)) -> Any:
    leaves = [each.requires_grad_() for each in operands[of]]
    result = function(*operands)
    gpu_executor().flush()
    print(HEADING + "backward", flush=True)
    return torch.autograd.grad(result, leaves, _empty(*result.shape))


def _convolution(images: int, channels: int, filters: int, side: int, gradient: slice | None = None) -> Any:
    convolve = partial(F.conv2d, padding=1)
    operands = _empty(images, channels, side, side), _empty(filters, channels, 3, 3)
    return _gradients(convolve, *operands, of=gradient) if gradient else convolve(*operands)


def _prefill(head: int, masked: bool = False, backward: bool = False) -> Any:
    mask = _empty(2048, 2048, dtype=torch.bool) if masked else None
    attend = partial(F.scaled_dot_product_attention, attn_mask=mask, is_causal=not masked)
    operands = [_empty(1, 32, 2048, head) for _ in range(3)]
    return _gradients(attend, *operands) if backward else attend(*operands)


def _decode(heads: int, key_heads: int, head: int) -> Tensor:
    keys, values = (_empty(1, key_heads, 4096, head, dtype=torch.float16).float() for _ in range(2))
    visible = _empty(1, 4096, dtype=torch.bool)
    return F.scaled_dot_product_attention(_empty(1, heads, 1, head), keys, values, visible, enable_gqa=True)


KERNELS = {
    **{
        f"matmul {name} {order}": Kernel(partial(_matmul, getattr(torch, name), order), 0.85, 0.75)
        for name in ("float32", "float16")
        for order in ("NN", "NT", "TN", "TT")
    },
    "matmul, 16 rows": Kernel(partial(_matmul, torch.float32, "NT", 16)),
    **{
        f"prefill {name}": Kernel(partial(_packed, name, 512), 0.85)
        for name in ("Q4_K", "Q6_K", "Q5_0", "Q8_0")
    },
    "prefill Q4_K, 16 rows": Kernel(partial(_packed, "Q4_K", 16)),
    "gemv float16": Kernel(partial(_matmul, torch.float16, "NT", 1), weights=16),
    **{
        f"gemv {name}": Kernel(partial(_packed, name, 1), weights=512, most_for_a_weight=most)
        for name, most in {"Q4_0": 3, "Q8_0": 3, "Q4_K": 3, "Q5_0": None, "Q6_K": None}.items()
    },
    "conv 3x3, 1 x 64 x 56 x 56": Kernel(partial(_convolution, 1, 64, 64, 56), 0.7),
    "conv 3x3, 32 x 128 x 28 x 28": Kernel(partial(_convolution, 32, 128, 128, 28), 0.7),
    "conv 3x3, input gradient": Kernel(partial(_convolution, 32, 64, 128, 28, slice(1)), 0.7),
    "conv 3x3, weight gradient": Kernel(partial(_convolution, 32, 128, 128, 28, slice(1, 2)), 0.7),
    **{
        f"attention, head {head}": Kernel(partial(_prefill, head), 0.7, phase=16 * head)
        for head in (64, 128, 256)
    },
    **{
        f"attention, head {head}, masked": Kernel(partial(_prefill, head, masked=True), 0.7, phase=16 * head)
        for head in (64, 128)
    },
    **{
        f"attention backward, head {head}": Kernel(partial(_prefill, head, backward=True), phase=16 * head)
        for head in (64, 128, 256)
    },
    "decode attention, head 64": Kernel(partial(_decode, 9, 3, 64)),
    "decode attention, head 128": Kernel(partial(_decode, 32, 8, 128)),
    "decode attention, head 256": Kernel(partial(_decode, 8, 1, 256)),
}
MODELS = {
    "SmolLM2 BF16": (SMOLLM2, "BF16"),
    "SmolLM2 Q4_K_M": (SMOLLM2, "Q4_K_M"),
    "Llama-8B Q4_K_M": (LLAMA_8B, "Q4_K_M"),
}


def _dispatches_of_a_step(sizes: Sizes, kind: str, layers: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model = Llama.from_pretrained(write_model(Path(folder) / "model.gguf", sizes, layers, kind))
    tokens = model.generate([1, 2, 3], max_new_tokens=4000)  # a cache long enough to be split
    for _ in range(4):
        next(tokens)
    before = torch.webgpu.stats()["dispatches"]
    next(tokens)
    return torch.webgpu.stats()["dispatches"] - before


def main(names: list[str]) -> None:
    executor = gpu_executor()
    executor._rounds_halves = True  # its test reads results back, and here there are none
    # The runtime's own shader compiles on another thread, and its listing must not break into a heading.
    torch.arange(2).sum().item()
    for name in names:
        print(HEADING + name, flush=True)
        if name in MODELS:
            one, two = (_dispatches_of_a_step(*MODELS[name], layers) for layers in (1, 2))
            print(f"{DISPATCHES}{two - one}", flush=True)
            continue
        executor.gpu.pipeline.cache_clear()
        held = KERNELS[name].run()
        executor.flush()
        del held


if __name__ == "__main__":
    main(sys.argv[1:])

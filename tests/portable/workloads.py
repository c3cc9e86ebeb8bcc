"""Small computations that between them reach every kernel file, and each side of each of its switches.

A workload takes `make(*shape)`, which gives seeded data of one dtype on one device.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor._graph.block_formats import FORMATS
from wgpu_tensor._kernels import tuning
from wgpu_tensor._ops.quantized import dequantize, quantized_linear
from wgpu_tensor.nn import functional as F

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
NUMBERS = (*FLOATS, *INTEGERS)
ORDERED = (*NUMBERS, torch.bool)
DTYPES = (*ORDERED, torch.complex64)
TUNINGS = {
    "gpu": tuning.GPU,
    # Small products then take the largest tile too.
    "lavapipe": replace(tuning.LAVAPIPE, large_product=0),
    "swiftshader": replace(tuning.SWIFTSHADER, large_product=0),
}


class Maker:
    def __init__(self, device, dtype=torch.float32):
        self.device = device
        self.dtype = dtype
        self._random = np.random.default_rng(0)

    def __call__(self, *shape):
        if self.dtype.is_complex:
            values = self._random.uniform(-1, 1, shape) + 1j * self._random.uniform(-1, 1, shape)
        elif self.dtype.is_floating_point:
            values = self._random.uniform(-1, 1, shape)
        elif self.dtype is torch.bool:
            values = self._random.random(shape) < 0.5
        else:
            limits = torch.iinfo(self.dtype)
            values = self._random.integers(limits.min, limits.max, shape, np.int64)
        return torch.tensor(values, dtype=self.dtype, device=self.device)

    def indices(self, size, *shape):
        return torch.tensor(self._random.integers(0, size, shape, np.int64), device=self.device)


class Workload(NamedTuple):
    name: str
    dtypes: tuple
    run: Callable

    def __str__(self):
        return self.name


def attend(make, queries, keys, size, mask=None, **options):
    query, key, value = (make(1, 2, length, size) for length in (queries, keys, keys))
    return F.scaled_dot_product_attention(query, key, value, attn_mask=mask, **options)


def attention_gradients(make, size, **options):
    operands = [make(1, 1, 70, size).requires_grad_() for _ in range(3)]
    out = F.scaled_dot_product_attention(*operands, **options)
    return torch.cat(torch.autograd.grad(out, operands, make(*out.shape)))


def convolution_gradients(make):
    image, weight = make(2, 2, 6, 5).requires_grad_(), make(3, 2, 3, 2).requires_grad_()
    out = F.conv2d(image, weight, stride=2)
    return torch.cat([each.flatten() for each in torch.autograd.grad(out, (image, weight), make(*out.shape))])


def quantized_product(make, name, rows, columns, depth):
    """The result and its gradient."""
    format = FORMATS[name]
    # Bytes below 32 make small, finite scales wherever they fall.
    blocks = make.indices(32, columns, depth // format.weights * format.bytes).byte()
    x = make(rows, depth).requires_grad_()
    y = quantized_linear(x, blocks, format)
    (slope,) = torch.autograd.grad(y, x, make(rows, columns))
    return torch.cat([y.detach(), slope, dequantize(blocks[:rows], format).to(x.dtype)], 1)


def write_columns(make):
    table = make(6, 9)
    table[1:, ::2] = make(5, 5)
    return table


def integer_division(make):
    top, bottom = make(37), make(37) | 1
    return torch.div(top, bottom, rounding_mode="floor") + top % bottom


def scatter(make):
    places = torch.tensor([[4, 0, 2]] * 3, device=make.device)
    return make(3, 5).scatter(1, places, make(3, 3))


WORKLOADS = [
    Workload("broadcast", DTYPES, lambda make: make(5, 1, 7) * make(7, 3).T + make(7)),
    Workload("select", ORDERED, lambda make: torch.where(make(64) > make(64), make(64), make(128)[1::2])),
    Workload("functions", FLOATS, lambda make: (make(99).exp().log1p() * make(99).sin()).tanh()),
    Workload("integer division", INTEGERS, integer_division),
    Workload("strided write", DTYPES, write_columns),
    Workload("concatenate", DTYPES, lambda make: torch.cat([make(3, 8), make(3, 5)], dim=1)),
    Workload("gather", DTYPES, lambda make: make(9, 8)[make.indices(9, 2, 5)]),
    Workload("scatter", DTYPES, scatter),
    Workload(
        "scatter add", DTYPES, lambda make: make(4, 3).scatter_add(0, make.indices(4, 9, 3), make(9, 3))
    ),
    Workload("sum short rows", DTYPES, lambda make: make(300, 3).sum(1)),
    Workload("sum long rows", DTYPES, lambda make: make(2, 512).sum(1)),
    Workload("sum short columns", DTYPES, lambda make: make(3, 1028).sum(0)),
    Workload("sum long columns", DTYPES, lambda make: make(300, 7).sum(0)),
    Workload("product", DTYPES, lambda make: make(6, 5).prod(1)),
    Workload("maximum in two passes", ORDERED, lambda make: make(70_001).amax()),
    Workload("minimum", ORDERED, lambda make: make(40, 12).amin(0)),
    Workload("argmax", NUMBERS, lambda make: make(5, 70).argmax(1)),
    Workload("running sum", DTYPES, lambda make: make(2, 300).cumsum(1)),
    Workload("sort", ORDERED, lambda make: make(2, 150).sort(dim=1).values),
    Workload("softmax", FLOATS, lambda make: make(3, 257).softmax(1)),
    Workload("log softmax", FLOATS, lambda make: make(200, 8).log_softmax(1)),
    Workload("layer norm", FLOATS, lambda make: F.layer_norm(make(3, 96), (96,), make(96), make(96))),
    Workload("rms norm", FLOATS, lambda make: F.rms_norm(make(200, 7), (7,), make(7), 1e-5)),
    Workload("one row", FLOATS, lambda make: F.linear(make(1, 64), make(40, 64), make(40))),
    Workload("few rows, ragged", FLOATS, lambda make: make(3, 37) @ make(21, 37).T),
    Workload("few rows, columns first", FLOATS, lambda make: make(16, 3).T @ make(10, 16).T),
    Workload("small matrices", (*NUMBERS, torch.complex64), lambda make: make(2, 9, 5) @ make(5, 7)),
    Workload("small matrices, transposed", FLOATS, lambda make: make(8, 12).T @ make(16, 8).T),
    Workload("tiles", FLOATS, lambda make: (make(72, 32) @ make(32, 68)).relu()),
    Workload("tiles, transposed and ragged", FLOATS, lambda make: make(19, 67).T @ make(65, 19).T),
    Workload("split depth", FLOATS, lambda make: make(6, 1024) @ make(1024, 8) / 32),
    Workload("quantized row", FLOATS, lambda make: quantized_product(make, "Q4_0", 1, 9, 64)),
    Workload("view bits", NUMBERS, lambda make: make(5, 8).clone()[1:].view(torch.uint8)),
    Workload("convolution", FLOATS, lambda make: F.conv2d(make(1, 2, 9, 9), make(48, 2, 3, 3), padding=1)),
    Workload("convolution gradients", FLOATS, convolution_gradients),
    Workload("causal prefill", FLOATS, lambda make: attend(make, 20, 20, 8, is_causal=True)),
    Workload("masked prefill", FLOATS, lambda make: attend(make, 9, 13, 6, make.indices(9, 9, 13) > 0)),
    Workload("causal decode", FLOATS, lambda make: attend(make, 3, 3, 8, is_causal=True)),
    Workload("split decode", FLOATS, lambda make: attend(make, 1, 600, 8, make(1, 600))),
    Workload("causal backward", FLOATS, lambda make: attention_gradients(make, 4, is_causal=True)),
    Workload("masked backward", FLOATS, lambda make: attention_gradients(make, 3, attn_mask=make(70, 70))),
]

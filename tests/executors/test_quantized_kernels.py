"""Quantized weights against the `gguf` package, on blocks of random bytes, which use every bit."""

import gguf
import numpy as np
import pytest
from support.oracle import Counted, noise, resident

import wgpu_tensor as torch
from wgpu_tensor._graph.block_formats import FORMATS
from wgpu_tensor._ops.products.quantized import dequantize, quantized_linear

each_format = pytest.mark.parametrize("name", FORMATS)
# The high byte of each float16 factor.
SCALES = dict.fromkeys(FORMATS, (1,)) | dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (1, 3))
SCALES |= {"Q2_K": (81, 83), "Q3_K": (109,), "Q6_K": (209,), "MXFP4": ()}


def random_blocks(name, rows, blocks_in_row):
    """The bytes, and the weights that they stand for."""
    format, rng = FORMATS[name], np.random.default_rng(0)
    blocks = rng.integers(0, 256, (rows, blocks_in_row, format.bytes), np.uint8)
    blocks[..., SCALES[name]] &= 0x9F  # each float16 is finite and small, and some are subnormal
    if name == "MXFP4":
        blocks[..., 0] = blocks[..., 0] % 16 + 110
    blocks = blocks.reshape(rows, -1)
    return blocks, gguf.dequantize(blocks, gguf.GGMLQuantizationType[name])


def assert_product(got, left, right):
    left, right = left.numpy().astype(np.float64), right.astype(np.float64)
    assert np.all(np.abs(got.detach().numpy() - left @ right) <= 1e-6 * np.abs(left) @ np.abs(right))


def check_linear(name, m, rows, blocks_in_row, backward=False):
    blocks, weights = random_blocks(name, rows, blocks_in_row)
    x = noise(torch, m, weights.shape[1], requires_grad=backward)
    y = quantized_linear(x, torch.tensor(blocks), FORMATS[name])
    assert_product(y, x.detach(), weights.T)
    if backward:
        seed = noise(torch, m, rows, seed=1)
        y.backward(seed)
        assert_product(x.grad, seed, weights)


@each_format
def test_dequantizes_bit_for_bit(name, device):
    """With every high byte of a finite float16, and every exponent of MXFP4, whose weights then overflow."""
    blocks = random_blocks(name, 256, 3)[0]
    for place in SCALES[name] or [0]:
        blocks[:, place] = [each ^ 4 if each & 0x7C == 0x7C and place else each for each in range(256)]
    with np.errstate(over="ignore"):
        weights = gguf.dequantize(blocks, gguf.GGMLQuantizationType[name])
    got = dequantize(torch.tensor(blocks), FORMATS[name]).numpy()
    np.testing.assert_array_equal(got.view(np.uint32), weights.view(np.uint32))


@pytest.mark.parametrize("start", [1, 2, 4])
@pytest.mark.parametrize("name", ["Q8_0", "Q4_1", "MXFP4"])
def test_blocks_at_any_address(name, start, gpu):
    blocks, weights = random_blocks(name, 3, 3)
    view = torch.tensor(np.pad(blocks, ((0, 0), (start, 4))))[:, start:-4]
    np.testing.assert_array_equal(dequantize(view, FORMATS[name]).numpy(), weights)


@each_format
def test_one_row(name, device):
    check_linear(name, 1, 37, 3)


@pytest.mark.parametrize(
    ("name", "m", "rows", "blocks"),
    [
        *[("Q5_0", 3, 5, 67), ("Q8_0", 50, 53, 3), ("Q6_K", 3, 5, 3), ("Q4_0", 1, 9, 6)],
        *[("Q2_K", 3, 5, 3), ("MXFP4", 1, 9, 8)],
    ],
)
def test_every_kernel_and_its_gradient(name, m, rows, blocks, kernel_variants):
    check_linear(name, m, rows, blocks, backward=True)


@pytest.mark.parametrize(("name", "blocks"), [("Q4_0", 2), ("MXFP4", 3)])
def test_runs_in_chunks(name, blocks, small_bindings):
    check_linear(name, 2, 301, blocks, backward=True)


def test_weights_are_never_expanded(gpu):
    blocks = resident(torch.tensor(random_blocks("Q8_0", 512, 8)[0]))
    x = resident(noise(torch, 1, 256))
    torch.webgpu.reset_peak_memory_stats()
    before = torch.webgpu.memory_allocated()
    with Counted() as counted:
        (quantized_linear(x, blocks, FORMATS["Q8_0"]) + 1).tolist()
    assert counted.dispatches == 1
    assert torch.webgpu.max_memory_allocated() - before < blocks.numel() / 8


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_transforms_and_empty_sizes(device):
    blocks, weights = random_blocks("Q4_0", 6, 1)
    format, x = FORMATS["Q4_0"], noise(torch, 2, 32)

    def layer(x, blocks=torch.tensor(blocks)):  # noqa: B008
        return quantized_linear(x, blocks, format)

    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        np.testing.assert_array_equal(jacobian(layer)(x[0]).numpy(), weights)
    stacked = torch.vmap(layer, (None, 0))(x, torch.tensor(blocks).view(2, 3, -1))
    assert_product(stacked[1], x, weights[3:].T)
    assert layer(x[:0]).shape == (0, 6)
    assert layer(x[:, :0], torch.tensor(blocks)[:, :0]).tolist() == [[0] * 6] * 2
    with pytest.raises(RuntimeError, match=r"\(2, 31\) does not fit Q4_0 weights of shape \(6, 32\)"):
        layer(x[:, 1:])

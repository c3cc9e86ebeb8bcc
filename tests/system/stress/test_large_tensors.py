"""Tensors that are large in bytes, in dims or in number, at WebGPU's default binding limit.

These run at full size. `core/test_binding_windows.py` covers many more ops under a tiny limit.
Where sums are long, PyTorch runs in float64, so that its own rounding does not count against us.
"""

import numpy as np
import pytest
import torch
from support.oracle import (
    Case,
    Counted,
    assert_close,
    cases,
    each_placement,
    indices,
    like_torch,
    of,
    resident,
)

import wgpu_tensor
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._runtime.backend import Limits
from wgpu_tensor.formats import safetensors

DEFAULTS = Limits()
VOCABULARY, WIDTH = 50_257, 768


@pytest.fixture
def default_bindings(gpu):
    """128 MiB to a binding, also on a driver that allows more."""
    wgpu_tensor.webgpu.empty_cache()
    with reconfigured(gpu, binding_bytes=DEFAULTS.binding_bytes):
        yield gpu
    wgpu_tensor.webgpu.empty_cache()


@pytest.fixture
def large(default_bindings):
    """Whole numbers from -4 to 3 that fill 300 MB as float32, or a whole buffer if that holds less."""
    columns = 7499
    rows = min(10_003, default_bindings.buffer_bytes // (4 * columns))
    return np.random.default_rng(0).integers(-4, 4, (rows, columns), np.int8)


def assert_equal(got, want):
    # NumPy's own assertion makes several copies.
    assert np.array_equal(got.detach().numpy(), want)


def assert_near(got, want, tolerance=1e-5):
    """Every element, relative to the largest. A part at a time, to spare memory."""
    assert got.shape == want.shape
    got, want = got.detach().numpy().ravel(), want.detach().numpy().ravel()
    bound = tolerance * max(want.max(), -want.min())
    for start in range(0, want.size, 1 << 20):
        part = slice(start, start + (1 << 20))
        assert np.abs(got[part] - want[part]).max() <= bound


# 300 MB


def test_300_megabytes_forward_and_backward(large):
    x = wgpu_tensor.tensor(large.astype(np.float32))
    assert x.nbytes > DEFAULTS.binding_bytes
    x[:, -1] = large[:, -1] = 7
    assert_equal(x[1::3, ::101].t() * 2, large[1::3, ::101].T * 2)
    assert_equal(x.sum(0), large.sum(0))

    totals = x.requires_grad_().sum(1)
    totals.square().sum().backward()
    assert_equal(totals, large.sum(1))
    assert_equal(x.grad, np.broadcast_to(2 * large.sum(1, np.float32, keepdims=True), large.shape))


LARGE_CODE = [
    "x.t().contiguous()",
    "x.half().float() * x[:, :1] + x[0]",
    "x.mean() + x.var() + x.norm() / 1e4 + x.var(0)",
    "x.flatten().softmax(0)",
    "x.log_softmax(0)",
    "F.layer_norm(x, x.shape[1:])",
    "(x + 0.5).cumsum(0)",
    "torch.cat(x.split(1000, 1)[::-1], 1)",
    "x.index_select(0, torch.arange(len(x)).flip(0))",
    "x.gather(1, x.argmax(1, keepdim=True))",
    "x.t() @ (x @ x[:3].t())",
    "y = x.clone(); y[::2].mul_(2); y[1:, 5] = x[:-1, 0]; y",
]


@pytest.mark.long
@pytest.mark.parametrize("code", LARGE_CODE)
def test_300_megabytes_match_pytorch_forward_and_backward(code, large):
    def run(lib, dtype):
        x = lib.tensor(large).to(dtype).requires_grad_()
        result = Case(code).evaluate(lib, x=x)
        seed = lib.tensor(np.random.default_rng(1).integers(-4, 5, tuple(result.shape), np.int8))
        result.backward(seed.to(result.dtype))
        return result.detach().float(), x.grad.float()

    for got, want in zip(run(wgpu_tensor, wgpu_tensor.float32), run(torch, torch.float64), strict=True):
        assert_near(got, want)


@pytest.mark.long
def test_300_megabytes_of_random_values_do_not_repeat(large):
    wgpu_tensor.manual_seed(0)
    rows = wgpu_tensor.randn(large.shape).numpy()
    assert len(np.unique(rows[:, :4], axis=0)) == len(rows)
    assert np.abs(rows.mean(1)).max() < 0.07
    assert np.abs(rows.std(1) - 1).max() < 0.05


@pytest.mark.long
def test_300_megabytes_are_saved_and_loaded(large, tmp_path):
    x = wgpu_tensor.tensor(large).float()
    wgpu_tensor.save({"x": x}, tmp_path / "large.pt")
    assert_equal(torch.load(tmp_path / "large.pt")["x"], large)
    assert_equal(wgpu_tensor.load(tmp_path / "large.pt")["x"] + 1, large + 1)
    safetensors.save_file({"x": x}, tmp_path / "large.safetensors")
    assert_equal(safetensors.load_file(tmp_path / "large.safetensors")["x"] + 1, large + 1)


@pytest.mark.parametrize(
    "code",
    [
        "torch.zeros(75_000_000)",
        "torch.randn(10_000, 7500)",
        "torch.tensor(np.zeros(75_000_000, np.float32))",
        "torch.ones(10_000, 1) * torch.ones(7500)",
        "torch.ones(10_000, 1) @ torch.ones(1, 7500)",
        "torch.cat([torch.ones(1).expand(25_000_000)] * 3)",
    ],
)
def test_a_tensor_larger_than_a_buffer_is_refused_at_the_call(code, default_bindings):
    with reconfigured(default_bindings, buffer_bytes=DEFAULTS.buffer_bytes):
        with pytest.raises(wgpu_tensor.OutOfMemoryError, match=r"300,000,000 bytes.*268,435,456"):
            Case(code).evaluate(wgpu_tensor)
        assert wgpu_tensor.ones(3).sum().item() == 3


def test_a_row_too_long_to_sort_is_refused_at_the_call(default_bindings):
    with pytest.raises(RuntimeError, match="134,217,728 bytes"):
        wgpu_tensor.empty(40_000_000).sort()


# 40 million elements


def test_40_million_elements_in_one_row(default_bindings):
    """Past 2 ** 24, a float32 can neither count elements nor name their positions."""
    count = 40_000_001
    with reconfigured(default_bindings, buffer_bytes=DEFAULTS.buffer_bytes):
        x = wgpu_tensor.ones(count)
        x[-2] = 2
        assert x.sum().item() == pytest.approx(count + 1, rel=1e-6)
        assert x.argmax().item() == count - 2
        assert (x == 1).sum().item() == count - 1


@pytest.mark.long
def test_40_million_elements_are_scanned_and_selected(default_bindings):
    x = wgpu_tensor.ones(40_000_001, dtype=wgpu_tensor.int32).cumsum(0, dtype=wgpu_tensor.int32)
    want = np.arange(1, 40_000_002, dtype=np.int32)
    assert_equal(x, want)
    assert_equal(x[x % 1000 == 1], want[::1000])


def test_40_million_elements_in_one_binding(default_bindings):
    """A strided kernel then needs more workgroups than one side of a grid may have."""
    values = np.random.default_rng(0).integers(0, 100, (5001, 8001), np.uint8)
    assert_equal((wgpu_tensor.tensor(values).t() + 1).contiguous(), values.T + 1)


# GPT-2's tied embedding


def tied_model(lib, dtype):
    """The table of 147 MiB, and a loss that reads it both as rows and as a transposed matrix."""
    values = np.random.default_rng(0).integers(-64, 64, (VOCABULARY, WIDTH), np.int8)
    table = lib.nn.Parameter(lib.tensor(values.astype(np.float32) / 1024).to(dtype))
    # Both ends, both sides of the middle, and one token twice.
    tokens = lib.tensor([0, 25_128, 25_129, VOCABULARY - 1, 25_129])
    functional = lib.nn.functional

    def loss():
        hidden = functional.embedding(tokens[:-1], table) * 4
        return functional.cross_entropy(functional.linear(hidden, table), tokens[1:])

    return table, loss


def test_the_tied_embedding_forward_and_backward(default_bindings):
    def run(lib):
        table, loss = tied_model(lib, lib.float32)
        value = loss()
        value.backward()
        return value.detach(), table.grad

    for got, want in zip(run(wgpu_tensor), run(torch), strict=True):
        assert_near(got, want)
    # The rows of the tokens outweigh all others, whose errors they would hide.
    assert_near(got[30_000:-1], want[30_000:-1])


@pytest.mark.long
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize(("name", "options"), [("SGD", {"momentum": 0.9}), ("AdamW", {"eps": 1e-4})])
@pytest.mark.filterwarnings("error")
def test_the_tied_embedding_trains(name, options, compiled, default_bindings):
    def run(lib, dtype, wrap):
        table, loss = tied_model(lib, dtype)
        optimizer = getattr(lib.optim, name)([table], lr=0.01, **options)

        def step():
            optimizer.zero_grad()
            value = loss()
            value.backward()
            norm = lib.nn.utils.clip_grad_norm_([table], 0.5)
            optimizer.step()
            return lib.stack([value.detach(), norm])

        step = wrap(step)
        return lib.stack([step() for _ in range(5)]), table

    trained = run(wgpu_tensor, wgpu_tensor.float32, wgpu_tensor.compile if compiled else lambda step: step)
    for got, want in zip(trained, run(torch, torch.float64, lambda step: step), strict=True):
        assert_near(got, want)


# 12 dimensions

SHAPE = (2, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3)
# The "offset" layout pads every dim, which here would make gigabytes.
LAYOUTS = ("contiguous", "transposed", "expanded")
TWELVE_DIMS = [
    *cases(
        "x.permute(11, 9, 7, 5, 3, 1, 10, 8, 6, 4, 2, 0).contiguous()",
        "x.sum((0, 2, 5, 7, 11)), x.amax((1, 4, 10), keepdim=True)",
        "x[1, :, 0, ..., ::2, None, 1:].flip(0, 3, 6) * 2",
        x=SHAPE,
        layouts=LAYOUTS,
    ),
    *cases("x * y", "torch.cat([x, y.expand_as(x)], 6)", x=SHAPE, y=(2, 1) * 6, layouts=LAYOUTS),
    # Indexing by tensors gives a row-major result here, where PyTorch follows a permuted input's order.
    Case("x[:, i, :, :, i % 2, ..., i]", x=SHAPE, i=indices(3, 2), layouts=LAYOUTS, strides=False),
    Case("x.softmax(5), x.cumsum(7), x.argmax(3)", x=SHAPE, grad=False, layouts=LAYOUTS),
    Case("x @ y", x=SHAPE, y=(2, 1) * 5 + (3, 2), layouts=LAYOUTS),
    Case("x.transpose(1, 11)[..., 1:, :] = 5; x", x=of("uint8", *SHAPE), writes=True, layouts=LAYOUTS),
]


@each_placement(TWELVE_DIMS)
def test_twelve_dimensions(case, device, layout):
    case.check(layout)


# 1,000 tensors


def thousand(lib, dtypes, ragged=True):
    """Matrices of three rows and up to six columns, some empty. Two in three are computed on the device."""
    rng = np.random.default_rng(0)
    pieces = []
    for number in range(1000):
        values = rng.integers(0, 3, (3, number % 7 if ragged else 2))
        piece = lib.tensor(values, dtype=getattr(lib, dtypes[number % len(dtypes)]))
        pieces.append(piece * piece if number % 3 else piece)
    return pieces


@pytest.mark.parametrize("dtypes", [["uint8"], ["bool", "float16", "int64"]], ids="+".join)
def test_cat_of_1000_tensors(dtypes, device):
    assert_close(*(lib.cat(thousand(lib, dtypes), 1) for lib in (wgpu_tensor, torch)))


@like_torch
def test_stack_of_1000_tensors(lib):
    return lib.stack(thousand(lib, ["bfloat16"], ragged=False), -1)


@like_torch
def test_cat_of_1000_tensors_has_a_gradient(lib):
    leaves = [each.requires_grad_() for each in thousand(lib, ["float32"])]
    joined = lib.cat(leaves, 1)
    joined.backward(lib.arange(float(joined.numel())).view(joined.shape))
    return joined, lib.cat([each.grad for each in leaves], 1)


def test_cat_of_1000_sizes_needs_few_shaders(gpu):
    pieces = resident(wgpu_tensor.arange(500_500, dtype=wgpu_tensor.int32)).split(list(range(1, 1001)))
    with Counted() as counted:
        joined = wgpu_tensor.cat(pieces[::-1])
        wgpu_tensor.webgpu.synchronize()
    assert counted.shaders_compiled <= 4
    assert_equal(joined, np.concatenate(np.split(np.arange(500_500), np.arange(1, 1000).cumsum())[::-1]))


# K = 200,000

K = 200_000


@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 5), pytest.param(48, 48, marks=pytest.mark.long)])
def test_a_long_product_counts_every_term(m, n, kernel_variants):
    """Sums of small whole numbers are exact, so a loop that a driver ends early cannot go unseen."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(1, 4, shape, np.int8).astype(np.float32) for shape in ((m, K), (K, n)))
    assert_equal(wgpu_tensor.tensor(a) @ wgpu_tensor.tensor(b), a @ b)


def test_a_long_product_is_accurate_forward_and_backward(gpu):
    def run(lib, dtype):
        rng = np.random.default_rng(0)
        x, weight = (lib.tensor(rng.random((n, K), np.float32), dtype=dtype).requires_grad_() for n in (3, 5))
        product = x @ weight.t()
        product.backward(lib.arange(15, dtype=dtype).view(3, 5))
        return product, x.grad, weight.grad

    for got, want in zip(run(wgpu_tensor, wgpu_tensor.float32), run(torch, torch.float64), strict=True):
        assert_near(got, want)

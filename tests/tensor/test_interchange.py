"""Other libraries take our tensors, and we take their arrays."""

import einops
import numpy as np
import pandas
import pytest
import torch
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression
from support.oracle import DTYPES
from support.processes import PYTHON, start

import wgpu_tensor
from wgpu_tensor.utils.dlpack import from_dlpack, to_dlpack

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize("name", [name for name in DTYPES if name != "bfloat16"])
def test_dlpack_carries_every_dtype_of_numpy(name, device):
    array = GRID.astype(name)
    ours = wgpu_tensor.from_dlpack(array, device=device)
    assert ours.device.type == device
    np.testing.assert_array_equal(np.from_dlpack(ours), array, strict=True)
    assert torch.equal(torch.from_dlpack(ours), torch.from_numpy(array))


@pytest.mark.parametrize(
    "view",
    [lambda x: x.T, lambda x: x[1:, ::2], lambda x: x.flip(0), lambda x: x[0].expand(3, 6), lambda x: x[:0]],
    ids=["transposed", "sliced", "flipped", "expanded", "empty"],
)
def test_views_pass_to_and_from_pytorch(view, device):
    expected, ours = view(torch.tensor(GRID)), view(wgpu_tensor.tensor(GRID) + 0)
    assert torch.equal(torch.from_dlpack(ours), expected)
    assert torch.equal(torch.from_dlpack(to_dlpack(ours)), expected)
    assert from_dlpack(expected).tolist() == expected.tolist()
    assert from_dlpack(torch.utils.dlpack.to_dlpack(expected)).tolist() == expected.tolist()


def test_main_memory_is_shared_with_another_library(device):
    array = GRID.copy()
    ours = from_dlpack(array)
    array += 1
    torch.from_dlpack(ours).mul_(2)
    ours.sub_(2)
    from_dlpack(array, copy=True).zero_()
    np.from_dlpack(ours, copy=True)[:] = 0
    assert ours.is_cpu and ours.tolist() == array.tolist() == (2 * GRID).tolist()


def test_a_gpu_tensor_is_exported_as_read_only(gpu):
    ours = wgpu_tensor.ones(2)
    with pytest.raises(ValueError, match="read-only"):
        np.from_dlpack(ours)[0] = 5
    with pytest.raises(BufferError, match="writes would be lost"):
        ours.__dlpack__()  # the first version of the protocol has no such flag


def test_our_own_tensor_is_shared_unless_copied(device):
    ours = wgpu_tensor.ones(2, dtype=wgpu_tensor.bfloat16)
    from_dlpack(ours, copy=True).add_(10)
    from_dlpack(ours).add_(1)
    assert ours.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: np.from_dlpack(wgpu_tensor.ones(2, requires_grad=True)), BufferError, "detach"),
        (lambda: np.from_dlpack(wgpu_tensor.ones(2).bfloat16()), BufferError, "bfloat16"),
        (lambda: wgpu_tensor.ones(2).__dlpack__(copy=False), BufferError, "copy=False"),
        (lambda: from_dlpack(GRID, device="cuda", copy=False), BufferError, "copy=False"),
        (lambda: from_dlpack(torch.ones(2).bfloat16()), BufferError, "bfloat16"),
        (lambda: from_dlpack([1, 2]), TypeError, "not list"),
    ],
)
def test_what_dlpack_refuses(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_plotting_and_data_libraries_take_tensors(gpu):
    x = wgpu_tensor.tensor(GRID) + 0
    axes = Figure().subplots()
    np.testing.assert_array_equal(axes.plot(x[0], x[1])[0].get_ydata(), GRID[1])
    np.testing.assert_array_equal(axes.imshow(x).get_array(), GRID)
    np.testing.assert_array_equal(axes.scatter(x[0], x[1], c=x[2]).get_offsets(), GRID[:2].T)
    pandas.testing.assert_frame_equal(pandas.DataFrame(x), pandas.DataFrame(GRID))
    pandas.testing.assert_frame_equal(pandas.DataFrame({"a": x[0]}), pandas.DataFrame({"a": GRID[0]}))
    assert LinearRegression().fit(x[:, :1], x[:, 1]).intercept_ == pytest.approx(1, abs=1e-5)


EINOPS = {
    "rearrange": lambda x: einops.rearrange(x, "(a b) c -> c b a", a=2),
    "list": lambda x: einops.rearrange([x, 2 * x], "n a b -> a (n b)"),
    "repeat": lambda x: einops.repeat(x, "a b -> (a 2) n b", n=3),
    "einsum": lambda x: einops.einsum(x, x, "row k, column k -> row column"),
    "pack": lambda x: einops.pack([x, x[:, 0]], "a *")[0],
    "unpack": lambda x: einops.unpack(x, [[2, 2], [-1]], "a *")[0],
    **{
        name: lambda x, name=name: einops.reduce(x, "(a 2) (b 2) -> b a", name)
        for name in ("sum", "mean", "min", "max", "prod")
    },
}


@pytest.mark.parametrize("function", EINOPS.values(), ids=EINOPS)
def test_einops_matches_pytorch_with_gradients(function):
    def outcome(library):
        x = library.nn.Parameter(library.tensor(GRID + 1, device="cpu"))
        result = function(x)
        result.backward(result.detach())
        return einops.asnumpy(result), x.grad.numpy()

    for ours, expected in zip(outcome(wgpu_tensor), outcome(torch), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("imports", ["import einops, wgpu_tensor", "import wgpu_tensor"])
def test_einops_may_be_imported_first_or_last(imports):
    program = f"""{imports}
import gc, sys
print("einops" in sys.modules)
import einops
gc.collect()
print(einops.repeat(wgpu_tensor.arange(2), "a -> (a 2)").tolist())"""
    assert start([*PYTHON, "-c", program]).stdout == f"{'einops' in imports}\n[0, 0, 1, 1]\n"

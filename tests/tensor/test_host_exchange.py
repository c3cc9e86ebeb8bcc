import asyncio
import copy
import operator
import pickle

import numpy as np
import pytest
from support.oracle import DTYPES, Counted, like_torch, noise, of, resident

import wgpu_tensor

NUMPY_DTYPES = [name for name in DTYPES if name != "bfloat16"]
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize("name", NUMPY_DTYPES)
def test_arrays_survive_a_round_trip(name, device):
    array = of(name, 3, 7).draw(0).astype(name)
    back = wgpu_tensor.from_numpy(array).clone()[:, 1:].numpy()
    np.testing.assert_array_equal(back, array[:, 1:], strict=True)


@pytest.mark.parametrize(
    "array",
    [
        GRID.T,
        GRID[::-1, ::2],
        np.broadcast_to(GRID[0], (3, 6)),
        GRID.astype(">f4"),
        GRID[:0],
        np.array(GRID[1, 1]),
    ],
    ids=["transposed", "reversed", "broadcast", "big-endian", "empty", "zero-dim"],
)
def test_any_array_layout_is_accepted(array, device):
    np.testing.assert_array_equal((wgpu_tensor.tensor(array) + 1).numpy(), array + 1)


def test_what_numpy_or_we_cannot_hold(device):
    with pytest.raises(TypeError):
        wgpu_tensor.ones(2, dtype=wgpu_tensor.bfloat16).numpy()
    with pytest.raises(TypeError):
        wgpu_tensor.from_numpy(np.array(["a"]))
    with pytest.raises(TypeError):
        wgpu_tensor.from_numpy([1, 2])


@like_torch
def test_conversions_to_python_and_numpy(torch):
    x = torch.tensor([[1.5, -2.5]])
    return [
        *(x.tolist(), x[0, 0].tolist(), x.long().tolist(), (x > 0).tolist(), x.bfloat16().tolist()),
        *(x[:, 0].item(), float(x[0, 1]), int(x[0, 1]), bool(x[0, 0]), complex(x[0, 0] * 1j)),
        *(operator.index(x.long()[0, 0]), 1.5 in x, 7 in x, x in {x}),
        *(np.asarray(x).tolist(), str(np.asarray(x, dtype=np.int8).dtype)),
    ]


def test_numpy_async(device):
    async def read_both():
        x = wgpu_tensor.arange(4)
        return await asyncio.gather((x + 1).numpy_async(), (x * 2)[1:].numpy_async())

    assert [each.tolist() for each in asyncio.run(read_both())] == [[1, 2, 3, 4], [2, 4, 6]]


def test_host_data_waits_until_a_kernel_needs_it(gpu):
    with Counted() as counted:
        data = wgpu_tensor.tensor(GRID)
        batch = wgpu_tensor.stack([data[3], data[1]])
        assert data[1, 1].item() == 7
    assert (counted.bytes_uploaded, counted.read_backs, counted.dispatches) == (0, 0, 0)
    assert batch.sum().item() == GRID[[3, 1]].sum()


def test_item_reads_back_one_element(gpu):
    x = resident(wgpu_tensor.arange(100_000, dtype=wgpu_tensor.int32))
    with Counted() as counted:
        assert x[54_321].item() == 54_321
    assert counted.bytes_downloaded == 4


@like_torch
def test_pickle_and_deepcopy_keep_values_dtypes_and_flags(torch):
    tensors = [noise(torch, 2, 3).to(getattr(torch, name)).t() for name in DTYPES if name != "uint8"]
    tensors += [noise(torch, 3, requires_grad=True), torch.ones(0, 2), torch.tensor(1), torch.arange(9)[2::3]]
    others = [torch.int8, torch.ones(2, 3).shape]
    return pickle.loads(pickle.dumps([tensors, others])), copy.deepcopy([tensors, others])


def test_pickle_keeps_the_device(device):
    x = wgpu_tensor.ones(2)
    assert pickle.loads(pickle.dumps(x)).device == x.device == pickle.loads(pickle.dumps(x.device))


@like_torch
def test_deepcopy_is_independent_and_keeps_grads_and_identity(torch):
    x = noise(torch, 3, requires_grad=True)
    x.sum().backward()
    first, second = copy.deepcopy([x, x])
    x.data.zero_()
    x.grad.zero_()
    with pytest.raises(RuntimeError):
        copy.deepcopy(x * 2)
    return first, first.grad, first is second

"""Writes reach all that shares a tensor's memory, or are errors. None is lost."""

import array

import numpy as np
import pytest
from support.both_libraries import assert_matches_torch, noise

import wgpu_tensor as torch

SHARERS = {
    "from_numpy": lambda lib, data: lib.from_numpy(data),
    "as_tensor": lambda lib, data: lib.as_tensor(data, device="cpu"),
    "asarray": lambda lib, data: lib.asarray(data, device="cpu"),
    "from_dlpack": lambda lib, data: lib.from_dlpack(data),
}
WRITES = {
    "add_": lambda lib, x: x.add_(1),
    "setitem": lambda lib, x: x.__setitem__((1, slice(None, None, 2)), 7),
    "mask": lambda lib, x: x.__setitem__(x > 0, 0),
    "copy_": lambda lib, x: x.copy_(lib.ones(x.shape)),
    "out": lambda lib, x: lib.mul(x, x, out=x),
    "data": lambda lib, x: x.data.clamp_(-0.5, 0.5),
    "index_add_": lambda lib, x: x.index_add_(0, lib.tensor([0, 0, 1]), lib.ones(3, x.shape[1])),
    "scatter_": lambda lib, x: x.scatter_(1, lib.tensor([[0], [1]]), 5.0),
    "view(dtype)": lambda lib, x: x.view(lib.int32).zero_(),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.T, lambda x: x[1:, ::2]], ids=["whole", "T", "gaps"]
)
def test_a_write_to_the_tensor_reaches_the_array(write, view, gpu):
    def program(lib):
        data = noise(0, 4, 6)
        WRITES[write](lib, lib.from_numpy(view(data)))
        return data.tolist()

    assert_matches_torch(program)


@pytest.mark.parametrize("sharer", SHARERS)
def test_a_write_to_the_array_reaches_the_tensor(sharer, gpu):
    def program(lib):
        data = noise(0, 4, 6)
        shared = SHARERS[sharer](lib, data)
        row, before = shared[1], shared * 1
        data[:] = 3
        shared.numpy()[0] = 4
        np.asarray(shared)[2] = 5
        return shared, row, before, data.tolist(), shared.device.type

    assert_matches_torch(program)


def test_buffers_are_shared(gpu):
    numbers = array.array("f", [1, 2, 3])
    shared = torch.frombuffer(numbers, dtype=torch.float32, offset=4)
    shared.neg_()
    numbers[2] = 9
    assert (numbers.tolist(), shared.tolist()) == ([1, -2, 9], [-2, 9])


def test_pending_work_does_not_see_a_later_write(gpu):
    data, weight = np.ones(3, np.float32), torch.ones(3, requires_grad=True)
    shared = torch.from_numpy(data)
    results = [shared.cuda(), shared + torch.zeros(3), torch.zeros(3).copy_(shared), torch.tensor(data)]
    results += [torch.cat([shared, torch.ones(0)]), torch.as_tensor(data, device="cuda"), shared * weight]
    data[:] = 5
    results[-1].sum().backward()
    assert [each.tolist() for each in [*results, weight.grad]] == [[1, 1, 1]] * 8


def test_a_compiled_function_sees_a_refilled_array(gpu):
    data, weight = np.zeros(3, np.float32), torch.ones(3)
    shared = torch.from_numpy(data)
    of_argument, of_closure = torch.compile(lambda x: x * weight), torch.compile(lambda: shared * weight)
    with pytest.warns(match="compile"):
        for step in range(6):
            data[:] = step
            assert of_argument(shared).tolist() == of_closure().tolist() == [step] * 3


def test_a_write_after_the_forward_pass_keeps_both_the_sharing_and_the_gradient(gpu):
    data = np.full(2, 3, np.float32)
    shared, weight = torch.from_numpy(data), torch.ones(2, device="cpu", requires_grad=True)
    loss = (shared * weight).sum()
    shared.add_(1)
    loss.backward()
    assert (data.tolist(), weight.grad.tolist()) == ([4, 4], [3, 3])


def test_an_array_from_the_gpu_is_read_only(gpu):
    x = torch.ones(3)
    for copy in (x.numpy(), np.asarray(x), x.detach().numpy(force=True)):
        with pytest.raises(ValueError, match="read-only"):
            copy[0] = 5
    for own in (x.cpu().numpy(), np.array(x)):
        own[0] = 5
    assert x.tolist() == [1, 1, 1]


def test_read_only_memory_refuses_writes(gpu):
    for shared in (torch.from_numpy(torch.ones(2).numpy()), torch.frombuffer(b"ab", dtype=torch.uint8)):
        with pytest.raises(RuntimeError, match="read-only"):
            shared.add_(1)
        assert (shared + 1).clone().add_(1).shape == (2,)


@pytest.mark.parametrize("data", [np.ones(3)[::-1], np.ones(3, ">f4")], ids=["reversed", "big-endian"])
def test_what_cannot_be_shared_is_refused(data, gpu):
    with pytest.raises(ValueError, match="which copies"):
        torch.from_numpy(data)
    assert torch.tensor(data).tolist() == [1, 1, 1]


@pytest.mark.parametrize("take", [torch.real, torch.imag, torch.conj, torch.view_as_real])
def test_a_copy_that_stands_in_for_a_view_never_goes_stale(take, device):
    z = torch.tensor([1 + 2j, 3j])
    copy, kept = take(z), take(z).clone()
    with pytest.raises(RuntimeError, match="read-only"):
        copy.zero_()
    z.mul_(2)
    with pytest.raises(RuntimeError, match="written since"):
        (copy + 1).tolist()
    assert take(z).tolist() == (2 * kept).tolist()


def test_storages_and_addresses_tell_what_is_shared(device):
    def program(lib):
        x = lib.arange(12.0).view(3, 4)
        others = [x[1], x.T, x.detach(), x.clone(), x + 0, x[:, 1]]
        storage = x[1:].untyped_storage()
        return (
            [each.untyped_storage().data_ptr() == storage.data_ptr() for each in others],
            [each.data_ptr() - x.data_ptr() for each in others[:3]],
            (
                storage.nbytes(),
                len(storage),
                storage[:8].tolist(),
                lib.empty(0).data_ptr(),
                x.is_set_to(x.data),
            ),
            lib.empty(0).set_(storage, 2, (2, 2), (4, 1)).neg_(),
            x,
        )

    assert_matches_torch(program)


def test_a_cpu_address_is_real():
    data = np.arange(6, dtype=np.int16)
    assert torch.from_numpy(data)[2:].data_ptr() == data[2:].ctypes.data


def test_detach_in_place_leaves_the_views_attached(device):
    def program(lib):
        x = lib.ones(3, requires_grad=True)
        y = x * 2
        view = y[1:]
        y.detach_()
        view.sum().backward()
        return x.grad, y.requires_grad

    assert_matches_torch(program)

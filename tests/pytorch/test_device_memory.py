"""Views, writes and storages on PyTorch's "webgpu" device behave as on the CPU."""

import gc

import pytest
import torch
from support.device_helpers import refusing_buffers
from torch import nn

import wgpu_tensor
from wgpu_tensor._executors.registry import gpu_executor


def same_as_on_cpu(program):
    def run(device):
        torch.manual_seed(0)
        results = program(lambda *size, **options: torch.randn(*size, **options).to(device))
        assert {each.device.type for each in results} == {device}
        return [each.cpu() for each in results]

    torch.testing.assert_close(run("webgpu"), run("cpu"))


def test_a_write_through_a_view_reaches_every_other_view():
    def program(randn):
        x = randn(4, 6)
        rows, windows = x.t()[1:3], x.unfold(1, 2, 2)
        rows.add_(1)
        x[0].mul_(2)
        x.view(-1)[::5] = 7
        x.diagonal().zero_()
        x.as_strided((2, 2), (7, 3), 4).neg_()
        return x, rows, windows

    same_as_on_cpu(program)


def test_a_result_never_shares_its_operands_memory():
    x = torch.ones(3, 1, device="webgpu")
    for result in (x.clone(), x.sum(1), x.amax(1), x.to(x.dtype, copy=True), torch.cat([x]), x.flip(1), x**1):
        result.zero_()
    assert x.tolist() == [[1.0]] * 3


def test_pending_work_does_not_see_a_later_write():
    x = torch.ones(3, device="webgpu")
    doubled = x * 2
    x.zero_()
    assert doubled.tolist() == [2.0] * 3


def test_an_upload_is_a_copy_of_the_moment():
    for size in (3, 1 << 16):
        source = torch.ones(size)
        uploaded = source.to("webgpu")
        source.zero_()
        assert uploaded.sum().item() == size


@pytest.mark.parametrize(
    "of",
    [torch.bool, torch.uint8, torch.int16, torch.float16, torch.float32, torch.complex64, torch.float64],
)
def test_a_view_as_another_dtype_keeps_every_bit_and_passes_writes_on(of):
    bits = torch.tensor([[-1, 1, 0x7FF1_7C01_7F80_0001], [2, 0x0203_0405_0607_0809, -(1 << 63)]])
    on_device = bits.to("webgpu") + 0
    for each in (bits, on_device):
        each.view(of)[0, -1:] = 0
    assert torch.equal(on_device.cpu(), bits)


def test_parts_and_conjugates_of_complex_numbers_are_views():
    def program(randn):
        z = randn(3, dtype=torch.complex64)
        z.real.add_(1)
        z.conj().imag.mul_(2)
        z.conj()[1:].copy_(randn(2, dtype=torch.complex64))
        return z, z.conj() * z, torch.view_as_real(z), z.conj().resolve_conj()

    same_as_on_cpu(program)


def test_resizing_keeps_the_values_and_the_views():
    def program(randn):
        x = randn(6)
        head = x[:2]
        x.resize_(10)[6:] = 1
        head.zero_()
        return x, head, randn(1).set_(x.untyped_storage(), 1, (2, 2), (1, 3))

    same_as_on_cpu(program)


@pytest.mark.filterwarnings("ignore:WebGPU has no")
def test_float64_keeps_its_precision():
    x = torch.tensor([1.0, 2.0], dtype=torch.float64, device="webgpu")
    x[1:] += 2.0**-40
    assert (x.device.type, x.tolist()) == ("webgpu", [1.0, 2 + 2.0**-40])
    assert (x > 2).tolist() == [False, True]


def test_a_double_scalar_draws_no_tensor_to_the_host():
    x = torch.ones(8, device="webgpu") + 1
    before = wgpu_tensor.webgpu.stats()
    result = x * torch.tensor(0.25, dtype=torch.float64)
    assert wgpu_tensor.webgpu.stats()["bytes_downloaded"] == before["bytes_downloaded"]
    assert result.tolist() == [0.5] * 8


def test_addresses_tell_which_tensors_share_memory():
    x, y = torch.empty(4, 4, device="webgpu"), torch.empty(4, 4, device="webgpu")
    assert x[1].data_ptr() == x.data_ptr() + 16
    assert abs(x.data_ptr() - y.data_ptr()) >= x.untyped_storage().nbytes() == 64


def test_moving_a_module_keeps_its_parameters_and_their_ties():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    weight = model[1].weight = model[0].weight
    for device in ("webgpu", "cpu"):
        model.to(device)
        assert model[0].weight is model[1].weight is weight
        assert weight.device.type == device


def test_memory_goes_with_the_last_tensor_that_uses_it():
    gc.collect()
    before = wgpu_tensor.webgpu.memory_allocated()
    view = torch.ones(1 << 20, device="webgpu")[1:]
    assert wgpu_tensor.webgpu.memory_allocated() >= before + (4 << 20)
    del view
    assert wgpu_tensor.webgpu.memory_allocated() == before


def test_eager_ops_fuse():
    x = torch.ones(64, device="webgpu")

    def dispatches(steps):
        torch.webgpu.synchronize()
        before, y = wgpu_tensor.webgpu.stats()["dispatches"], x
        for _ in range(steps):
            y = (y * 2).tanh()
        y.cpu()
        return wgpu_tensor.webgpu.stats()["dispatches"] - before

    assert dispatches(5) == dispatches(1)


def test_a_tensor_that_fits_no_buffer_is_refused_when_it_is_used():
    reserved = torch.empty(1 << 31, dtype=torch.uint8, device="webgpu")
    with pytest.raises(torch.OutOfMemoryError, match="larger than the buffer limit"):
        reserved.zero_()


def test_a_write_that_finds_no_memory_leaves_the_old_values():
    x = torch.ones(1 << 16, device="webgpu")
    torch.webgpu.synchronize()
    x.add_(1).mul_(3)
    with (
        refusing_buffers(gpu_executor().gpu.pool, lambda size: size > 4096),
        pytest.raises(torch.OutOfMemoryError),
    ):
        torch.webgpu.synchronize()
    assert x.unique().tolist() == [1]
    assert x.add_(1).mul_(3).unique().tolist() == [6]

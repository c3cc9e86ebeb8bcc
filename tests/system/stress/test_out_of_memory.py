"""The device is made small by refusing buffers as wgpu does, since a software driver never fills up."""

import gc
import weakref

import pytest
import wgpu

import wgpu_tensor as torch
from wgpu_tensor import webgpu

MIB = 1 << 20


@pytest.fixture
def room_for_16_mib(gpu, monkeypatch):
    webgpu.synchronize()
    gc.collect()
    webgpu.empty_cache()
    device = gpu.gpu.backend._device
    create, sizes = device.create_buffer, {}

    def create_buffer(*, size, usage):
        if sum(sizes.values()) + size > 16 * MIB:
            raise wgpu.GPUValidationError("Not enough memory left.")
        buffer = create(size=size, usage=usage)
        sizes[id(buffer)] = size
        weakref.finalize(buffer, sizes.pop, id(buffer), None)
        return buffer

    destroy = type(gpu.gpu.faults.buffer).destroy
    monkeypatch.setattr(device, "create_buffer", create_buffer)
    monkeypatch.setattr(
        type(gpu.gpu.faults.buffer), "destroy", lambda buffer: (sizes.pop(id(buffer), None), destroy(buffer))
    )


def stored(mib):
    tensor = torch.arange(mib * MIB // 4, dtype=torch.int32)
    webgpu.synchronize()
    return tensor


def test_idle_buffers_make_way(room_for_16_mib):
    for mib in (10, 12, 9, 14):
        assert stored(mib)[-1].item() == mib * MIB // 4 - 1


def test_garbage_makes_way(room_for_16_mib):
    cycle = [stored(10)]
    cycle.append(cycle)
    del cycle
    assert stored(12)[5].item() == 5


def test_idle_buffers_make_way_for_a_read(room_for_16_mib):
    kept = stored(6)
    stored(8)
    assert kept.numpy()[-1] == 6 * MIB // 4 - 1


def test_the_error_gives_the_sizes_and_nothing_else_is_lost(room_for_16_mib):
    kept, before = stored(10), webgpu.memory_allocated()
    kept[0] += 7
    beside = kept[:3] * 2
    with pytest.raises(torch.OutOfMemoryError, match=f"{8 * MIB:,} bytes were asked for, .* hold [0-9,]+"):
        stored(8)
    assert (kept[:2].tolist(), beside.tolist()) == ([7, 1], [14, 2, 4])
    assert webgpu.memory_allocated() - before < 1024
    del kept, beside
    assert stored(8)[9].item() == 9


def test_a_read_with_no_room_can_be_made_in_parts(room_for_16_mib):
    kept = stored(10)
    with pytest.raises(torch.OutOfMemoryError, match=f"{10 * MIB:,} bytes were asked for"):
        kept.numpy()
    assert kept[MIB:][:2].tolist() == [MIB, MIB + 1]


def test_a_batch_that_is_too_large_can_be_halved_until_it_fits(room_for_16_mib):
    layer, batch = torch.nn.Linear(64, 64), 1 << 17
    while True:
        layer.zero_grad()
        try:
            layer(torch.ones(batch, 64)).square().sum().backward()
            break
        except torch.OutOfMemoryError:
            batch //= 2
    assert 1 << 10 < batch < 1 << 16
    expected = 2 * batch * (layer.weight.sum(1) + layer.bias)
    torch.testing.assert_close(layer.bias.grad, expected, rtol=1e-4, atol=1e-2)


HUGE = 1 << 20
ABSURD = {
    "zeros": lambda: torch.zeros(HUGE, HUGE),
    "empty past 64 bits": lambda: torch.empty(HUGE, HUGE, HUGE, HUGE),
    "randn": lambda: torch.randn(HUGE, HUGE),
    "arange": lambda: torch.arange(HUGE * HUGE),
    "linspace": lambda: torch.linspace(0, 1, HUGE * HUGE),
    "randperm": lambda: torch.randperm(HUGE * HUGE),
    "eye": lambda: torch.eye(HUGE),
    "broadcast": lambda: torch.ones(HUGE, 1) + torch.ones(HUGE),
    "matmul": lambda: torch.ones(HUGE, 1) @ torch.ones(1, HUGE),
    "repeat": lambda: torch.ones(2, 2).repeat(HUGE, HUGE),
    "contiguous": lambda: torch.ones(1).expand(HUGE, HUGE).contiguous(),
    "pad": lambda: torch.nn.functional.pad(torch.ones(1, 1), (0, HUGE, 0, HUGE)),
    "one_hot": lambda: torch.nn.functional.one_hot(torch.arange(HUGE), HUGE),
    "interpolate": lambda: torch.nn.functional.interpolate(torch.ones(1, 1, 2, 2), size=(HUGE, HUGE)),
    "Linear": lambda: torch.nn.Linear(HUGE, HUGE),
}


@pytest.mark.parametrize("name", ABSURD)
def test_an_absurd_size_is_refused_at_the_call(name, gpu):
    with pytest.raises(torch.OutOfMemoryError, match=r"\d{3},\d{3},\d{3} bytes"):
        ABSURD[name]()
    assert torch.ones(2).sum().item() == 2

import gc

import pytest

import wgpu_tensor as torch

# An odd size, so that no other buffer is in its size class.
COUNT = 70_001
BYTES = 4 * COUNT


@pytest.fixture
def pool(gpu):
    gc.collect()
    torch.webgpu.empty_cache()
    return gpu.gpu.pool


def test_a_dropped_buffer_is_reused(pool):
    handle = pool.allocate(BYTES).handle
    reserved = pool.reserved_bytes
    assert pool.allocate(BYTES).handle is handle
    assert pool.allocate(BYTES - 64).handle is handle
    assert pool.reserved_bytes == reserved


def test_a_buffer_in_use_is_never_handed_out(pool):
    held = [pool.allocate(BYTES) for _ in range(4)]
    dropped = held.pop(1).handle
    held += [pool.allocate(BYTES) for _ in range(3)]
    assert held[3].handle is dropped
    assert len({id(buffer.handle) for buffer in held}) == len(held)


def test_a_buffer_that_the_cycle_collector_frees_is_reused(pool):
    cycle = [pool.allocate(BYTES)]
    cycle.append(cycle)
    handle = cycle[0].handle
    del cycle
    gc.collect()
    assert pool.allocate(BYTES).handle is handle
    assert torch.ones(COUNT).cumsum(0)[-1].item() == COUNT


def test_a_tensor_keeps_its_values_while_others_of_its_size_come_and_go(pool):
    kept = torch.ones(COUNT).cumsum(0)
    for value in (2, 3, 4):
        assert torch.full((COUNT,), float(value)).cumsum(0)[-1].item() == value * COUNT
        assert kept[-1].item() == COUNT

import gc

import wgpu_tensor as torch


def test_a_buffer_that_the_cycle_collector_frees_can_be_used_again(gpu):
    # An odd size, so that the next tensor gets this very buffer; and no kernel, whose plan would hold it.
    torch.webgpu.empty_cache()
    cycle = [gpu.gpu.pool.allocate(4 * 70_001)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert torch.ones(70_001).cumsum(0)[-1].item() == 70_001

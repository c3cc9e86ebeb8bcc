"""`cuda`'s reports on memory give what was measured, and NaN with a warning for the rest."""

import math

import pytest
import torch

import wgpu_tensor
from wgpu_tensor import cuda


def test_statistics_follow_allocations(gpu):
    cuda.reset_max_memory_allocated()
    before = cuda.memory_stats()["allocated_bytes.all.current"]
    held = wgpu_tensor.ones(2**18) * 2
    stats = cuda.memory_stats()
    assert stats["allocated_bytes.all.current"] == before + held.nbytes <= stats["reserved_bytes.all.current"]
    assert f"{before / 2**20 + 1:,.2f} MiB" in cuda.memory_summary(abbreviated=True)
    del held
    assert cuda.memory_stats_as_nested_dict()["allocated_bytes"]["all"] == {
        "current": before,
        "peak": stats["allocated_bytes.all.peak"],
    }
    cuda.empty_cache()
    assert cuda.max_memory_reserved() == stats["reserved_bytes.all.peak"] > cuda.memory_reserved()
    cuda.reset_peak_memory_stats()
    assert cuda.max_memory_reserved() == cuda.memory_reserved()
    assert all(hasattr(torch.cuda, name) for name in cuda.memory.__all__)


@pytest.mark.parametrize(
    "figure",
    [
        "mem_get_info()[0]",
        "mem_get_info(0)[1]",
        "get_device_properties(0).total_memory",
        "memory_stats()['num_alloc_retries']",
        "memory_stats()['inactive_split_bytes.all.peak']",
    ],
)
def test_what_is_not_known_is_nan_with_a_warning(figure, gpu):
    with pytest.warns(UserWarning, match="NaN"):
        assert math.isnan(eval(figure, dict(vars(cuda))))


def test_bad_arguments(gpu):
    with pytest.raises(KeyError):
        cuda.memory_stats()["allocated"]
    with pytest.raises(ValueError, match="cpu"):
        cuda.mem_get_info("cpu")

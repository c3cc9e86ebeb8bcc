"""Each kernel family on the WebGPU device, against the NumPy device."""

import pytest
from portable.comparison import assert_same, tuned
from portable.workloads import DTYPES, TUNINGS, WORKLOADS, Maker

import wgpu_tensor as torch

# How an element is loaded and stored is the same in every kernel, so a few workloads cover the dtypes.
FOR_EACH_DTYPE = ("broadcast", "strided write", "scatter add", "sum long columns")


def compare(workload, dtype=torch.float32):
    assert_same(workload.run(Maker("webgpu", dtype)), workload.run(Maker("cpu", dtype)))


@pytest.mark.parametrize("workload", WORKLOADS, ids=str)
@pytest.mark.parametrize("tuning", ["gpu", "swiftshader"])
def test_each_workload_under_both_classes_of_tuning(workload, tuning):
    with tuned(TUNINGS[tuning]):
        compare(workload, workload.dtypes[0])


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize("workload", [each for each in WORKLOADS if each.name in FOR_EACH_DTYPE], ids=str)
def test_each_dtype(workload, dtype):
    compare(workload, dtype)


def test_random_numbers_are_the_same_on_both_devices():
    def draw(device):
        generator = torch.Generator(device).manual_seed(7)
        return torch.randn(50, generator=generator, device=device)

    assert_same(draw("webgpu"), draw("cpu"))


def test_a_bad_index_raises_at_the_read_and_the_device_goes_on():
    table = torch.arange(4.0, device="webgpu")
    with pytest.raises(IndexError):
        table[(table * 2).long()].tolist()
    assert (table + 1).tolist() == [1, 2, 3, 4]

"""Each kernel family on the WebGPU device, against the NumPy device."""

import asyncio

import pytest

import wgpu_tensor as torch
from wgpu_tensor._conformance import kernel_cases
from wgpu_tensor._conformance.checking import check


@pytest.mark.parametrize(
    "case", [each for each in kernel_cases.cases() if each.is_quick], ids=lambda each: each.name
)
def test_conformance_case(case):
    outcome = asyncio.run(check(case))
    assert outcome.status == "passed", outcome.detail


def test_a_bad_index_raises_at_the_read_and_the_device_goes_on():
    table = torch.arange(4.0, device="webgpu")
    with pytest.raises(IndexError):
        table[(table * 2).long()].tolist()
    assert (table + 1).tolist() == [1, 2, 3, 4]

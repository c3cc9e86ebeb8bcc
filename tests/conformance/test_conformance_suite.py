"""The quick suite passes on this adapter, and its measure of error is right."""

import asyncio

import numpy as np
import pytest

import wgpu_tensor as torch
from wgpu_tensor._conformance import elementwise_cases, kernel_cases, trap_cases
from wgpu_tensor._conformance.accuracy import errors_in_ulp
from wgpu_tensor._conformance.checking import check
from wgpu_tensor._conformance.suite import all_cases

# tests/system/portable has the kernels' cases, where browsers run them too.
QUICK = [case for table in (elementwise_cases, trap_cases) for case in table.cases() if case.is_quick]


@pytest.mark.parametrize("case", QUICK, ids=lambda case: case.name)
def test_passes(case):
    outcome = asyncio.run(check(case))
    assert outcome.status == "passed", outcome.detail


def test_names_are_distinct():
    tables = elementwise_cases, kernel_cases, trap_cases
    assert len(all_cases()) == sum(len(list(table.cases())) for table in tables)


@pytest.mark.parametrize(
    ("got", "want", "dtype", "floor", "ulps"),
    [
        (1 + 3 * 2**-23, 1, torch.float32, 0, 3),
        (1 + 2**-7, 1, torch.bfloat16, 0, 1),
        (2**-24, 0, torch.float16, 0, 1),
        (2**-20, 0, torch.float32, 1, 8),
        (0, 1e-40, torch.float32, 0, 0),
        (np.inf, 1e39, torch.float32, 0, 0),
        (np.nan, np.nan, torch.float32, 0, 0),
        (1, np.nan, torch.float32, 0, np.inf),
        (np.nan, 1, torch.float32, 0, np.inf),
        (-np.inf, np.inf, torch.float32, 0, np.inf),
        (3e38, np.inf, torch.float32, 0, np.inf),
        (4 + 2**-21 * 1j, 4 + 0j, torch.complex64, 0, 1),
        (2**53 + 1, 2**53, torch.int64, 0, np.inf),
    ],
)
def test_errors_in_ulp(got, want, dtype, floor, ulps):
    assert errors_in_ulp(np.array([got]), np.array([want]), dtype, floor).tolist() == [ulps]

import numpy as np
import pytest
from support.oracle import Case, each_case, indices, noise, of

import wgpu_tensor as torch


@pytest.fixture(autouse=True)
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@each_case(
    [
        Case("x.scatter_add(0, i, y)", x=(4, 3), i=indices(4, 70, 3), y=(70, 3)),
        Case("x.index_add(1, i, y)", x=of("int64", 2, 4), i=indices(4, 9), y=of("int64", 2, 9)),
        Case("x[i]", x=(5, 2), i=indices(5, 40)),
        # On PyTorch's CPU, the last of several writes to one place wins.
        Case("x.scatter(0, i, y)", x=(6,), i=indices(5, 90), y=(90,), grad=False),
    ]
)
def test_matches_torch(case, device):
    case.check()


def test_contended_sums_repeat_bit_for_bit(gpu):
    index = torch.tensor(np.random.default_rng(0).integers(0, 3, 5000))
    values = noise(torch, 5000).exp()
    sums = [torch.zeros(3).index_add(0, index, values).tolist() for _ in range(4)]
    assert sums == [sums[0]] * 4

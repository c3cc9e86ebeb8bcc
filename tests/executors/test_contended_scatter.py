"""Scatters in which many updates meet in few places."""

import numpy as np
import pytest
from support.oracle import INF, NAN, Case, Counted, each_case, exactly, indices, of, resident

import wgpu_tensor as torch
from wgpu_tensor.nn import functional as F

pytestmark = pytest.mark.usefixtures("gpu")

# Whole numbers add up exactly in any order.
TERMS = of("int32", 100_003, low=-3, high=5)

CASES = [
    *(
        Case(
            f"x.to({dtype}).index_add(0, i, y.to({dtype}))",
            x=of("int32", bins),
            i=indices(bins, 100_003),
            y=TERMS,
        )
        for dtype in ("torch.float32", "torch.complex64")
        for bins in (1, 3, 300)
    ),
    Case("i.bincount(y.float()).long()", i=indices(2, 100_003), y=TERMS),
    Case("torch.zeros(2).index_put((i,), y.float(), accumulate=True).long()", i=indices(2, 100_003), y=TERMS),
    Case(
        "torch.zeros(4).index_add(0, torch.arange(4000) // 1000, y.repeat_interleave(500))",
        y=exactly([1.0, INF, -INF, INF, NAN, 1.0, 1.0, -1.0]),
        grad=False,
    ),
    Case(
        "x.index_add(0, torch.arange(2000) // 1000, y.repeat_interleave(500)).signbit()",
        x=exactly([-0.0, -0.0]),
        y=exactly([-0.0, -0.0, -0.0, 0.0]),
        grad=False,
    ),
]


@each_case(CASES)
def test_matches_torch(case, kernel_variants):
    case.check()


def test_the_gradient_of_an_embedding_of_mostly_padding(kernel_variants):
    tokens = np.where(np.arange(30_000) % 50, 0, np.arange(30_000) % 7)
    table = torch.zeros(7, 3, requires_grad=True)
    F.embedding(torch.tensor(tokens), table).sum().backward()
    assert table.grad.tolist() == [[count] * 3 for count in np.bincount(tokens)]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16])
def test_one_of_the_rival_writes_wins_whole(dtype, kernel_variants):
    rng = np.random.default_rng(0)
    # Any mixture of two of these is not one of them, and no place is offered another's.
    offers = np.array([[3, 5, 6], [24, 40, 48], [9, 10, 12], [80, 96, 112], [17, 18, 20]])
    places = rng.integers(0, 5, 100_000)
    values = torch.tensor(offers[places, rng.integers(0, 3, len(places))], dtype=dtype)
    *written, untouched = torch.full((6,), 127, dtype=dtype).scatter(0, torch.tensor(places), values).tolist()
    assert [each in offered for each, offered in zip(written, offers, strict=True)] == [True] * 5
    assert untouched == 127


def test_a_bad_index_in_a_crowd_raises():
    places = torch.zeros(5000, dtype=torch.int64)
    places[4321] = 2
    with pytest.raises(IndexError):
        torch.zeros(2).index_add(0, places, torch.ones(5000)).tolist()


@pytest.mark.parametrize("kernel_variants", ["hardware"], indirect=True)
@pytest.mark.parametrize(("count", "is_cut"), [(1 << 20, False), (1 << 24, True)])
def test_a_long_queue_is_cut_into_dispatches(count, is_cut, kernel_variants):
    totals, place, one = (resident(each) for each in (torch.zeros(2), torch.tensor([1]), torch.ones(1)))
    with Counted() as counted:
        totals.scatter_add_(0, place.expand(count), one.expand(count))
        assert totals.tolist() == [0, count]
    assert (counted.dispatches > 1) == is_cut


def test_writes_to_a_half_precision_cache_share_a_dispatch(kernel_variants):
    keys, values = (resident(torch.zeros(1, 8, 64, 64, dtype=torch.float16)) for _ in range(2))
    new, place = resident(torch.ones(1, 8, 1, 64)), resident(torch.tensor([5]))

    @torch.compile
    def step():
        keys.index_copy_(2, place, new.half())
        values.index_copy_(2, place, (new * 2).half())

    for _ in range(3):
        step()
    with Counted() as counted:
        step()
    assert counted.dispatches == 1
    assert (keys.sum().item(), values[:, :, 5].sum().item()) == (512, 1024)

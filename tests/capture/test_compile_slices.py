"""`compile` replays one graph for all slices of a dataset. The copies that this takes must never show."""

import pytest
from support.oracle import assert_close, noise, resident
from support.replays import Watched

import wgpu_tensor as torch

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("ignore:compile")]

CALLS = 6
SLICES = {
    "rows": lambda data, at: data[at : at + 2],
    "columns": lambda data, at: data[:, at : at + 2],
    "column": lambda data, at: data[:, at : at + 1, 0],
    "transposed": lambda data, at: data[at : at + 3, :2].mT,
    "expanded": lambda data, at: data[at, :, :1].expand(2, -1, 3),
}
each_slice = pytest.mark.parametrize("cut", SLICES.values(), ids=SLICES)


def dataset(seed=0):
    return resident(noise(torch, 8, 8, 4, seed=seed))


def check_against_eager(scenario):
    assert_close(scenario(torch.compile), scenario(lambda function: function))


@each_slice
def test_slices_at_every_offset_share_a_replay(cut):
    data, double = dataset(), Watched(lambda x: x * 2)
    assert_close([double(cut(data, at)) for at in range(CALLS)], [cut(data, at) * 2 for at in range(CALLS)])
    assert double.runs == 4


@pytest.mark.parametrize("cut", list(SLICES.values())[:-1], ids=list(SLICES)[:-1])
@pytest.mark.parametrize("alias", [lambda x: x.contiguous(), lambda x: x.flatten(), lambda x: x.flatten(-2)])
def test_a_write_reaches_a_slice_only_through_a_view_of_it(cut, alias):
    def scenario(wrap):
        data, bump = dataset(), wrap(lambda x: alias(x).add_(1).sum() + x.sum())
        return [bump(cut(data, at)) for at in range(CALLS)], data

    check_against_eager(scenario)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.transpose_(0, 1),
        lambda x: x.unsqueeze_(0),
        lambda x: x.requires_grad_(),
        lambda x: setattr(x, "grad", x * 2),
        lambda x: setattr(x, "data", x * 2),
    ],
)
@pytest.mark.parametrize("first_change", [0, 3])
def test_changes_to_a_slice_itself_are_kept(change, first_change):
    def step(x, changes):
        if changes:
            change(x)

    def scenario(wrap):
        data, function = dataset(), wrap(step)
        parts = [data[at : at + 2] for at in range(CALLS)]
        for at, each in enumerate(parts):
            function(each, at >= first_change)
        return [(each.detach(), each.requires_grad, each.grad) for each in parts]

    check_against_eager(scenario)


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_slice_sees_a_write_to_its_base(is_captured):
    def scenario(wrap):
        state, other = dataset(), dataset(seed=1)
        function = wrap(lambda x, *base: (base[0] if base else state).add_(1).sum() * 0 + x)
        given = () if is_captured else (state,)
        return [function(source[at], *given) for source in (other, state) for at in range(CALLS)]

    check_against_eager(scenario)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.as_strided((3,), (1,), 1) * 1,
        lambda x: x.as_strided((2, 2), (32, 1)) * 1,
        lambda x: x + x.storage_offset(),
    ],
)
def test_a_slice_keeps_its_place_in_storage(read):
    def scenario(wrap):
        data, function = dataset(), wrap(read)
        return [function(data[:, at]) for at in range(CALLS)]

    check_against_eager(scenario)

"""Bad data that only the GPU can see is reported at the next read-back."""

import pytest
from support.device_helpers import refusing_buffers

import wgpu_tensor as torch

USES = {
    "index": lambda x, i: x[i],
    "second index": lambda x, i: x[i * 0, i],
    "index_select": lambda x, i: x.index_select(1, i),
    "gather": lambda x, i: x.gather(0, i[None]),
    "embedding": lambda x, i: torch.nn.functional.embedding(i, x),
    "index_put_": lambda x, i: x.index_put_((i,), torch.tensor(1.0)),
    "scatter": lambda x, i: x.scatter(0, i[None], 1.0),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
}


def computed(values):
    return torch.tensor(values) + 0


@pytest.mark.parametrize("bad", [3, -4, 2**32, -(2**40)])
@pytest.mark.parametrize("name", USES)
def test_a_bad_index_raises_once_and_the_device_goes_on(name, bad, device):
    with pytest.raises(IndexError):
        USES[name](torch.zeros(3, 3), computed([0, bad])).tolist()
    assert USES[name](torch.zeros(3, 3), computed([0, 2])).sum().item() >= 0


def test_a_negative_index_is_bad_where_torch_does_not_wrap_it(device):
    with pytest.raises(IndexError):
        torch.nn.functional.embedding(computed([-1]), torch.zeros(3, 3)).tolist()


def test_an_index_known_on_the_host_is_checked_at_the_call(gpu):
    with pytest.raises(IndexError):
        torch.zeros(3)[torch.tensor([3])]


def test_a_bad_write_is_skipped(gpu):
    whole = torch.zeros(9)
    whole[3:6][computed([1, 3, -4])] = 1
    with pytest.raises(IndexError):
        torch.webgpu.synchronize()
    assert whole.tolist() == [0, 0, 0, 0, 1, 0, 0, 0, 0]


def test_integer_division_by_zero(device):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        (computed([4, 5]) // computed([2, 0])).tolist()
    assert (computed([4, 5]) // computed([2, 1])).tolist() == [2, 5]


def test_a_failed_flush_marks_only_what_depends_on_the_failure(gpu):
    torch.webgpu.synchronize()
    small, large = torch.arange(3) * 2, torch.arange(5000.0)
    with refusing_buffers(gpu.gpu.pool, lambda size: size > 10_000), pytest.raises(torch.OutOfMemoryError):
        torch.webgpu.synchronize()
    assert small.tolist() == [0, 2, 4]
    with pytest.raises(torch.OutOfMemoryError):
        large.sum().item()

"""What a graph promises besides values: strides, aliasing, writes, sizes, scalars and randomness."""

import pytest
import torch
import torch.nn.functional as F
from support.bridged import assert_like_eager, assert_same, compiled, cost_of
from torch.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float16, torch.int64, torch.uint8, torch.bool, torch.complex64], ids=str
)
def test_dtypes_cross_both_ways(dtype):
    assert_like_eager(lambda x: x.flip(0), (torch.rand(7) * 9 - 1).clamp(min=0).to(dtype))


def test_outputs_have_the_strides_of_eager():
    def function(image, weight, x):
        features = F.conv2d(image, weight)  # ours is row-major
        return (
            features,
            features.permute(0, 2, 3, 1).view(-1),
            x.T * 2,
            (x + 1)[1:, ::2],
            x.sum(0).expand(2, 4),
        )

    image = torch.randn(2, 3, 5, 5).contiguous(memory_format=torch.channels_last)
    assert_like_eager(function, image, torch.randn(4, 3, 2, 2), torch.randn(3, 4), device="cpu")


def test_outputs_share_storage_as_in_eager():
    def function(x):
        y = x * 2
        return x[1], y, y[2:], y.clone(), x.clone()

    x = torch.zeros(4)
    of_input, y, of_output, *copies = compiled(function)(x)
    of_input += 1
    of_output += 1
    assert (x.tolist(), y.tolist()) == ([0, 1, 0, 0], [0, 0, 1, 1])
    assert not any(each.any() for each in copies)
    assert y.resize_(100).shape == (100,)


def test_inputs_are_written():
    def function(x, cache):
        cache[1:3].add_(x)
        x.mul_(2)
        return cache.sum()

    assert_like_eager(function, torch.randn(2), torch.randn(5), calls=4)


def test_inputs_that_overlap_see_each_others_writes():
    def function(left, right):
        left.add_(1)
        return right * 2

    ours, theirs = torch.arange(8.0), torch.arange(8.0)
    assert_same(
        (compiled(function, "cpu")(ours[1:5], ours[3:]), ours), (function(theirs[1:5], theirs[3:]), theirs)
    )


def test_inputs_of_any_layout():
    data, complex_ = torch.randn(6, 8), torch.randn(3, dtype=torch.complex64)
    inputs = [
        data[2:4],
        data[:, 3],
        data.T,
        data[0].expand(3, 8),
        data[:0],
        complex_.conj(),
        complex_.conj().imag,
    ]

    def function(*tensors):
        return [each + 1 for each in tensors]

    assert_same(compiled(function, "cpu")(*inputs), function(*inputs))


def test_as_strided_sees_the_storage_that_pytorch_would_have():
    def function(part, image, weight):
        return part.as_strided((3,), (2,), 1) + 0, F.conv2d(image, weight).as_strided((5,), (3,)) + 0

    image = torch.randn(1, 3, 4, 4).contiguous(memory_format=torch.channels_last)
    inputs = torch.arange(20.0)[10:], image, torch.randn(4, 3, 2, 2)
    runner = compiled(function)
    for _ in range(4):
        assert_same(runner(*inputs), function(*inputs))


def test_a_write_through_as_strided():
    def function(x):
        y = x.clone()
        y.as_strided((2,), (2,), 1).mul_(3)
        return y

    assert_like_eager(function, torch.randn(5, requires_grad=True), device="cpu")


def test_constants_and_factories_need_no_upload_after_the_first_call():
    def function(x):
        return x * torch.tensor([1.0, 2.0, 3.0]) + torch.arange(3, device="cpu") + torch.ones(3)

    runner, x = compiled(function), torch.randn(3)
    assert_same(runner(x), function(x))
    assert cost_of(lambda: runner(x))["bytes_uploaded"] == 0


def test_one_graph_serves_all_sizes_and_numbers():
    def function(x, count, factor):
        return (x.T.reshape(-1)[:count] * factor / x.shape[0] ** 0.5).unsqueeze(0), x.shape[0] + count

    runner = compiled(function, dynamic=True)
    runner(torch.randn(5, 3), 4, 0.3)
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows, count, factor in [(4, 6, 0.5)] * 3 + [(4, 6, 0.7), (4, 7, 0.7), (9, 6, 0.5)]:
            x = torch.randn(rows, 3)
            torch.testing.assert_close(runner(x, count, factor), function(x, count, factor))


def test_gradients_with_dynamic_shapes():
    runner = compiled(lambda x: (x.view(-1).exp() * x.shape[0]).mean(), "cpu", dynamic=True)
    for rows in (3, 5):
        x = torch.randn(rows, 4, requires_grad=True)
        runner(x).backward()
        torch.testing.assert_close(x.grad, x.exp() / 4)


def test_shapes_that_depend_on_values_are_not_replayed():
    runner = compiled(lambda x: x[x > 0] * 2)
    for x in ([1.0, -1.0, 2.0],) * 3 + ([-1.0, -1.0, 5.0],):
        assert runner(torch.tensor(x)).tolist() == [2 * each for each in x if each > 0]


def test_random_ops_follow_manual_seed():
    runner, x = compiled(lambda x: F.dropout(x, 0.25)), torch.ones(4000, requires_grad=True)

    def draws():
        torch.manual_seed(1)
        return [runner(x) for _ in range(4)]

    first = draws()
    assert_same(draws(), first)
    assert len({tuple(each.tolist()) for each in first}) == 4
    assert first[3].unique().tolist() == pytest.approx([0, 4 / 3])
    assert (first[3] == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    first[2].sum().backward()
    assert_same(x.grad, first[2].detach())


def test_random_ops_keep_their_parameters():
    def function(x):
        draws = x.clone().uniform_(2, 4), x.clone().normal_(5, 0.1), x.clone().exponential_(0.5)
        return *draws, x.clone().bernoulli_(0.2), torch.randint(3, 10, x.shape), torch.randperm(2001) / 1000

    means = [each.float().mean().item() for each in compiled(function, "cpu")(torch.zeros(10_000))]
    assert means == pytest.approx([3, 5, 2, 0.2, 6, 1], rel=0.06)


def test_a_graph_that_draws_nothing_leaves_pytorchs_generator_alone():
    x = torch.randn(1, 1, 3, 4)
    runner, before = compiled(lambda x: F.scaled_dot_product_attention(x, x, x), "cpu"), torch.get_rng_state()
    runner(x)
    assert torch.equal(torch.get_rng_state(), before)


def test_autocast():
    weight, x = torch.randn(3, 4), torch.randn(2, 4)
    with torch.autocast("cpu", torch.bfloat16):
        assert_like_eager(F.linear, x, weight, device="cpu")


def test_checkpointing():
    x = torch.randn(5, requires_grad=True)
    assert_like_eager(lambda x: checkpoint(lambda y: y.sin().exp(), x, use_reentrant=False), x, device="cpu")


def test_a_bad_index_raises_and_the_next_call_works():
    runner, table = compiled(F.embedding), torch.randn(3, 2)
    with pytest.raises(IndexError):
        runner(torch.tensor([3]), table)
    assert_same(runner(torch.tensor([2]), table), table[2:])


def test_assertions_hold_in_a_replay():
    def function(x):
        torch._assert_async(x[0] > 0, "must be positive")
        return x * 2

    runner = compiled(function)
    for _ in range(3):
        runner(torch.ones(2))
    with pytest.raises(RuntimeError, match="must be positive"):
        runner(-torch.ones(2))

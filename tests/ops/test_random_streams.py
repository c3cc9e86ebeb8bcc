"""Our streams are not PyTorch's, so these test distributions and reproducibility. Bounds are five sigmas."""

import math

import numpy as np
import pytest
from support.oracle import Counted, cases, each_case

import wgpu_tensor as torch

COUNT = 20_000
# Each draw, with its mean and variance.
DISTRIBUTIONS = {
    "rand": (lambda **how: torch.rand(COUNT, **how), 0.5, 1 / 12),
    "randn": (lambda **how: torch.randn(COUNT, **how), 0, 1),
    "randint": (lambda **how: torch.randint(-2, 5, (COUNT,), **how), 1, 4),
    "bernoulli": (lambda **how: torch.bernoulli(torch.full((COUNT,), 0.2), **how), 0.2, 0.16),
    "normal": (lambda **how: torch.normal(torch.full((COUNT,), 3.0), 2.0, **how), 3, 4),
    "uniform_": (lambda **how: torch.empty(COUNT).uniform_(-1, 5, **how), 2, 3),
    "normal_": (lambda **how: torch.empty(COUNT).normal_(1, 0.5, **how), 1, 0.25),
    "bernoulli_": (lambda **how: torch.empty(COUNT).bernoulli_(0.7, **how), 0.7, 0.21),
    "exponential_": (lambda **how: torch.empty(COUNT).exponential_(2, **how), 0.5, 0.25),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_moments_and_independence(name, device):
    draw, mean, variance = DISTRIBUTIONS[name]
    first, second = ((draw().numpy().astype(np.float64) - mean) / math.sqrt(variance) for _ in range(2))
    for statistic in (first, first**2 - 1, first * second, first[1:] * first[:-1]):
        assert abs(statistic.mean()) < 5 * statistic.std() / math.sqrt(COUNT)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_generator_gives_its_own_repeatable_stream(name, device):
    draw = DISTRIBUTIONS[name][0]
    first = draw(generator=torch.Generator().manual_seed(5))
    after = torch.rand(3)
    assert torch.equal(first, draw(generator=torch.Generator().manual_seed(5)))
    assert not torch.equal(first, draw(generator=torch.Generator().manual_seed(6)))
    torch.manual_seed(0)
    assert torch.equal(after, torch.rand(3))


def test_both_devices_draw_the_same_stream(gpu):
    def draws(device):
        torch.manual_seed(2**40 + 3)
        shape = (3, 67)
        return [
            torch.rand(shape, device=device),
            torch.randn(shape, device=device),
            torch.randint(1000, shape, device=device),
            torch.randperm(50, device=device),
        ]

    for on_gpu, on_cpu in zip(draws("webgpu"), draws("cpu"), strict=True):
        np.testing.assert_allclose(on_gpu.numpy(), on_cpu.numpy(), rtol=1e-5, atol=1e-5)


def test_state_can_be_saved_and_restored(device):
    generator = torch.Generator().manual_seed(9)
    torch.rand(5, generator=generator)
    own, default = generator.get_state(), torch.get_rng_state()
    want = torch.rand(5, generator=generator), torch.rand(5)
    generator.set_state(own)
    torch.set_rng_state(default)
    assert torch.equal(want[0], torch.rand(5, generator=generator))
    assert torch.equal(want[1], torch.rand(5))
    assert (generator.initial_seed(), torch.initial_seed()) == (9, 0)


def test_a_draw_is_the_same_in_every_kernel_that_reads_it(device):
    x = torch.randn(64, 64)
    total, doubled = x.sum(0), x.t() * 2
    del x
    np.testing.assert_allclose(total.numpy() * 2, doubled.numpy().sum(1), atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_rand_never_rounds_up_to_one(dtype, device):
    x = torch.rand(COUNT, dtype=dtype)
    assert x.dtype is dtype
    assert 0 <= x.min().item() <= x.max().item() < 1


def test_randint_covers_its_range(device):
    assert set(torch.randint(-2, 3, (500,), dtype=torch.int8).tolist()) == {-2, -1, 0, 1, 2}
    wide = torch.randint(2**50, (500,)).numpy()
    assert 0 <= wide.min() < 2**47 < 2**49 < wide.max() < 2**50
    assert len(set(wide % 16)) == 16


def test_randperm_is_a_shuffle(device):
    order = torch.randperm(300).tolist()
    assert order != sorted(order) == list(range(300))
    assert torch.randperm(0).tolist() == []


def test_multinomial_follows_its_weights(device):
    weights = torch.tensor([[1.0, 0.0, 3.0], [0.0, 2.0, 0.0]])
    picks = torch.multinomial(weights, 4000, replacement=True).numpy()
    assert (set(picks[0]), set(picks[1])) == ({0, 2}, {1})
    assert abs((picks[0] == 2).mean() - 0.75) < 5 * math.sqrt(0.75 * 0.25 / 4000)
    assert sorted(torch.multinomial(weights[0], 2).tolist()) == [0, 2]
    assert torch.multinomial(weights, 1)[1].tolist() == [1]


def test_a_draw_into_a_view_leaves_the_rest(device):
    x = torch.zeros(4, 4)
    x[:, 1].uniform_(1, 2)
    assert (x >= 1).sum(0).tolist() == [0, 4, 0, 0]


def test_draws_upload_nothing_and_share_a_shader(gpu):
    torch.randn(1000).sum().item()
    with Counted() as counted:
        torch.manual_seed(77)
        torch.randn(1000).sum().item()
    assert (counted.bytes_uploaded, counted.shaders_compiled) == (0, 0)


@each_case(
    cases(
        "torch.randint(3, 3, (2,))",
        "torch.rand(2, dtype=torch.int32)",
        "torch.randperm(-1)",
        "torch.empty(2).uniform_(1, 0)",
        "torch.empty(2).normal_(0, -1)",
        "torch.empty(2).bernoulli_(1.5)",
        "torch.multinomial(torch.ones(2), 3)",
    )
)
def test_raises_as_torch_does(case, device):
    case.check_error()

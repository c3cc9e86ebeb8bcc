import math

import numpy as np
import pytest
from support.oracle import Counted, resident

import wgpu_tensor as torch

DRAWS = 20_000


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_frequencies(draws, chances):
    """No count is more than five standard deviations, and one draw, from its mean."""
    expected = np.asarray(chances) * draws.numel()
    counts = np.bincount(draws.long().numpy().ravel(), minlength=len(expected))[: len(expected)]
    assert np.all(np.abs(counts - expected) <= 5 * np.sqrt(expected) + (expected > 0))


def test_multinomial_with_replacement_never_draws_a_zero_weight(device):
    weights = np.array([0, 0, 3, 0, 1, 4, 0, 2, 0], np.float32)
    assert_frequencies(torch.multinomial(torch.tensor(weights), DRAWS, True), weights / 10)


def test_multinomial_without_replacement_draws_from_what_is_left(device):
    picks = torch.tensor([1.0, 0, 3, 4]).expand(DRAWS, 4).multinomial(2)
    assert (picks[:, 0] != picks[:, 1]).all()
    assert_frequencies(picks[:, 0], [1 / 8, 0, 3 / 8, 4 / 8])
    assert_frequencies(picks[:, 1][picks[:, 0] == 3], [1 / 4, 0, 3 / 4, 0])


@pytest.mark.parametrize("rate", [0, 0.7, 9.9, 10, 45])
def test_poisson_follows_its_distribution(rate, device):
    chances = [rate**k * math.exp(-rate) / math.factorial(k) for k in range(100)]
    assert_frequencies(torch.poisson(torch.full((DRAWS,), float(rate))), chances)


def test_poisson_keeps_its_variance_at_a_high_rate(device):
    scores = (torch.poisson(torch.full((DRAWS,), 1e6)).numpy() - 1e6) / 1e3
    assert abs(scores.mean()) < 0.03
    assert abs(scores.std() - 1) < 0.03


# Its sampler costs the GPU many shaders, and shares both methods with Poisson's.
LONG_ON_GPU = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("webgpu", marks=pytest.mark.long)], indirect=True
)


@LONG_ON_GPU
@pytest.mark.parametrize(("trials", "chance"), [(0, 0.3), (6, 1), (30, 0.3), (20, 0.5), (90, 0.8)])
def test_binomial_follows_its_distribution(trials, chance, device):
    chances = [math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(trials + 1)]
    draws = torch.binomial(torch.full((DRAWS,), float(trials)), torch.full((DRAWS,), float(chance)))
    assert_frequencies(draws, [*chances, 0])


@LONG_ON_GPU
@pytest.mark.parametrize("chance", [3e-9, 1e-7, 1e-3])
def test_binomial_keeps_its_variance_over_many_trials(chance, device):
    draws = torch.binomial(torch.full((DRAWS,), 1e9), torch.full((DRAWS,), chance)).numpy()
    scores = (draws - 1e9 * chance) / math.sqrt(1e9 * chance)
    assert abs(scores.mean()) < 0.03
    assert abs(scores.std() - 1) < 0.03


def test_fills_follow_their_distributions(device):
    assert_frequencies(torch.empty(DRAWS).geometric_(0.4), [0, *(0.4 * 0.6**k for k in range(20))])
    quartiles = np.quantile(torch.empty(DRAWS).cauchy_(3, 2).numpy(), [0.25, 0.5, 0.75])
    np.testing.assert_allclose(quartiles, [1, 3, 5], atol=0.15)
    logarithms = np.log(torch.empty(DRAWS).log_normal_(0.5, 1.5).numpy())
    np.testing.assert_allclose([logarithms.mean(), logarithms.std()], [0.5, 1.5], atol=0.05)


OUTSIDE_THE_DOMAIN = {
    "a negative weight": lambda: torch.tensor([1.0, -0.5]).multinomial(1),
    "a NaN weight": lambda: torch.tensor([1.0, math.nan]).multinomial(1),
    "no weight": lambda: torch.tensor([[1.0, 1], [0, 0]]).multinomial(3, True),
    "a negative rate": lambda: torch.poisson(torch.full((DRAWS,), -1.0)),
    "a quantile above one": lambda: torch.ones(3).quantile(torch.tensor([0.5, 1.5])),
    "a gap between windows": lambda: torch.istft(
        torch.ones(5, 4).cfloat(), 8, 8, window=torch.hann_window(8)
    ),
    "one bad sample under vmap": lambda: torch.vmap(lambda q: torch.ones(3).quantile(q))(torch.arange(3.0)),
}


@pytest.mark.parametrize("mistake", OUTSIDE_THE_DOMAIN)
def test_bad_values_raise_by_the_next_read(mistake, device):
    with pytest.raises(RuntimeError, match=r"domain|multinomial|poisson|quantile|istft"):
        OUTSIDE_THE_DOMAIN[mistake]().tolist()
    assert torch.ones(2).sum().item() == 2


def test_only_a_shape_is_worth_a_read_back(gpu):
    x, counts = resident(torch.rand(4, 8)), resident(torch.tensor([1, 0, 2, 2]))
    with Counted() as counted:
        x.multinomial(1), x.quantile(x[0]), x.median(), x.mode(), x.histc(4), x.cov(aweights=x[0])
        x.repeat_interleave(counts, 0, output_size=5), x.masked_scatter(x > 0.5, x), torch.triu_indices(3, 3)
    assert counted.read_backs == 0
    for shaped_by_values in (counts.unique, counts.bincount, lambda: x.repeat_interleave(counts, 0)):
        with Counted() as counted:
            shaped_by_values()
        assert counted.read_backs == 1

"""What holds for every op on the device "webgpu", and the random ops, which OpInfo cannot compare."""

import math

import pytest
import torch
import torch.nn.functional as F

import wgpu_tensor.pytorch  # noqa: F401
from wgpu_tensor.pytorch import _on_host

DEVICE = "webgpu"


@pytest.fixture(autouse=True)
def _strict(monkeypatch):
    monkeypatch.setattr(_on_host, "is_strict", True)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, ids: x + ids,
        lambda x, ids: x.index_select(0, ids),
        lambda x, ids: F.embedding(ids, x),
        lambda x, ids: ids.add_(x[0].long()),
        lambda x, ids: ids[x[0].long()],
        lambda x, ids: x.double() + ids,
        lambda x, ids: torch.cat([x[0], ids]),
    ],
)
def test_cpu_tensors_are_refused_where_cuda_refuses_them(call):
    with pytest.raises(RuntimeError, match="same device"):
        call(torch.ones(2, 2, device=DEVICE), torch.tensor([0, 1]))


def test_indices_and_scalars_may_be_on_the_cpu():
    x, two = torch.arange(3.0, device=DEVICE), torch.tensor(2.0)
    x[torch.tensor([True, False, False])] = two
    results = x[torch.tensor([2, 0])], two * x, two.where(x > 1, -two), x.masked_fill(x < 2, two.double())
    assert [each.tolist() for each in results] == [[2, 2], [4, 2, 4], [2, -2, 2], [2, 2, 2]]
    assert all(each.device == x.device for each in results)


def test_a_write_through_a_conjugate_reaches_its_base():
    def run(device):
        x = torch.full((2, 2), 1 + 2j, device=device)
        x.conj().addmm_(x.clone(), x.clone())
        return x.cpu()

    torch.testing.assert_close(run(DEVICE), run("cpu"))


def test_an_expanded_tensor_can_be_filled_but_not_added_to():
    row = torch.zeros(2, device=DEVICE)
    row.expand(3, 2).fill_(4)
    assert row.tolist() == [4, 4]
    with pytest.raises(RuntimeError, match="single memory location"):
        row.expand(3, 2).add_(1)


def test_what_we_would_compute_with_numpy_counts_as_a_fallback():
    with pytest.raises(NotImplementedError, match="svd"):
        torch.linalg.svdvals(torch.eye(2, device=DEVICE))


def test_a_fused_step_invalidates_saved_tensors():
    weight = torch.ones(2, device=DEVICE, requires_grad=True)
    weight.grad, loss = torch.ones_like(weight), weight.square().sum()
    torch.optim.SGD([weight], fused=True).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


# From a tensor of threes and a generator: the draws, their mean and their variance.
DRAWS = {
    "random_": (lambda x, g: x.random_(2, 6, generator=g), 3.5, 1.25),
    "random_ from": (lambda x, g: x.to(torch.int8).random_(124, None, generator=g), 125.5, 1.25),
    "randint": (lambda x, g: torch.randint(4, x.shape, generator=g, device=DEVICE), 1.5, 1.25),
    "randn_like": (lambda x, g: torch.randn_like(x, generator=g), 0, 1),
    "normal": (lambda x, g: torch.normal(x, x, generator=g), 3, 9),
    "bernoulli": (lambda x, g: x.bernoulli_(x / 4, generator=g), 0.75, 0.1875),
    "geometric_": (lambda x, g: x.geometric_(0.5, generator=g), 2, 2),
    "log_normal_": (lambda x, g: x.log_normal_(generator=g).log(), 1, 4),
    "cauchy_": (lambda x, g: x.cauchy_(generator=g).atan(), 0, math.pi**2 / 12),
    "poisson": (lambda x, g: torch.poisson(x, g), 3, 3),
    "binomial": (lambda x, g: torch.binomial(x, x / 6, g), 1.5, 0.75),
    "gamma": (lambda x, g: torch._standard_gamma(x, g), 3, 3),
    "dirichlet": (lambda x, g: torch._sample_dirichlet(x.view(-1, 2), g), 0.5, 1 / 28),
    "multinomial": (lambda x, g: x[:4].multinomial(len(x), True, generator=g), 1.5, 1.25),
    "randperm": (lambda x, g: torch.randperm(len(x), generator=g, device=DEVICE) / len(x), 0.5, 1 / 12),
    "dropout": (lambda x, g: F.dropout(x, 0.25), 3, 3),
    "rrelu": (lambda x, g: F.rrelu(-x, 0, 1, training=True), -1.5, 0.75),
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_ops(name):
    draw, mean, variance = DRAWS[name]

    def drawn(generator=None):
        return draw(torch.full((4096,), 3.0, device=DEVICE), generator).cpu().float()

    torch.manual_seed(0)
    first, second = drawn(), drawn()
    torch.manual_seed(0)
    assert torch.equal(drawn(), first) and not torch.equal(first, second)
    for draws in first, drawn(torch.Generator().manual_seed(1)):
        assert draws.mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / len(draws)))
        assert draws.var() == pytest.approx(variance, rel=0.2)


def test_the_gradient_of_a_gamma_draw():
    concentration, draws = torch.tensor([0.5, 3.0, 20.0]), torch.tensor([0.2, 4.0, 18.0])
    found = torch._standard_gamma_grad(concentration.to(DEVICE), draws.to(DEVICE))
    # PyTorch's own is a rational approximation.
    torch.testing.assert_close(
        found.cpu(), torch._standard_gamma_grad(concentration, draws), rtol=1e-3, atol=0
    )

import numpy as np
import pytest
import torch
from core.oracle import Case, between, exactly, noise
from op_tables import placements, rows

import wgpu_tensor

# Over positive parameters `a` and `b`, with a value in the support.
FAMILIES = {
    "Normal(a, b)": "a.flip(0)",
    "Uniform(-a, b)": "b.detach() / 2",
    "Exponential(a)": "b",
    "Bernoulli(a / 4)": "(b > 1).float()",
    "Bernoulli(logits=a - 1)": "(b > 1).float()",
    "OneHotCategorical(a)": "torch.eye(3)[:, None]",
    "Gamma(a, b)": "a.flip(0)",
    "Beta(a, b)": "b / 4",
    "Dirichlet(a)": "b.softmax(-1)",
    "Independent(D.Normal(a, 2.0), 1)": "b",
}
PARAMETERS = {"a": between(0.3, 3, 2, 3), "b": between(0.3, 3, 2, 3)}


def with_distributions(*codes, **options):
    return rows(*(f"D = torch.distributions; {code}" for code in codes), **options)


CASES = with_distributions(
    "d = D.Categorical(logits=a); d.log_prob(torch.tensor([2, 0])), d.entropy()",
    "d = D.Normal(a, b); d.log_prob(b), D.kl_divergence(d, D.Normal(0.0, 1.0))",
    **PARAMETERS,
)

VARIANTS = [
    *with_distributions(
        *(
            f"d = D.{family}; d.log_prob({value}), d.entropy(), d.mean, d.stddev, d.sample((4,)).shape"
            for family, value in FAMILIES.items()
        ),
        *(
            f"D.kl_divergence(D.{family}, D.{family.replace('(a', '(b').replace('=a', '=b')})"
            for family in [*FAMILIES, "Categorical(a)"]
            if not family.startswith(("Uniform", "Gamma"))
        ),
        "d = D.Poisson(a); d.log_prob(b.detach().round()), d.variance, d.batch_shape",
        "d = D.Categorical(a); d.log_prob(torch.tensor([[1], [2]])), d.logits, d.sample((4, 1)).shape",
        "[(d.cdf(b / 4), d.icdf(b / 4)) for d in (D.Normal(a, b), D.Uniform(0, a + 1), D.Exponential(a))]",
        **PARAMETERS,
    ),
    *with_distributions(
        "d = D.Categorical(logits=x); d.entropy(), d.probs, D.kl_divergence(d, D.Categorical(logits=x * 2))",
        x=exactly([[0.5, -np.inf, 1], [2, 0, -1]]),
        grad=False,
    ),
]


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


def built(lib, family):
    tensors = Case("", **PARAMETERS).tensors(lib)
    return Case(f"D = torch.distributions; D.{family}").evaluate(lib, **tensors)


SAMPLED = [(family, "cpu") for family in [*FAMILIES, "Poisson(a * 6)"]]
SAMPLED += [(family, "webgpu") for family in ("Normal(a, b)", "OneHotCategorical(a)", "Gamma(a, b)")]


@pytest.mark.parametrize(("family", "device"), SAMPLED, indirect=["device"])
def test_draws_have_the_right_mean_and_variance(family, device):
    wgpu_tensor.manual_seed(0)
    draws, want = built(wgpu_tensor, family).sample((20_000,)).numpy(), built(torch, family)
    scores = (draws - want.mean.numpy()) / want.stddev.numpy()
    assert np.abs(scores.mean(0)).max() < 5 / np.sqrt(len(draws))
    assert np.abs(scores.std(0) - 1).max() < 0.06


def test_only_rsample_carries_gradients(device):
    loc, scale = noise(wgpu_tensor, 4, requires_grad=True), wgpu_tensor.full((4,), 2.0, requires_grad=True)
    normal = wgpu_tensor.distributions.Normal(loc, scale)
    assert not normal.sample().requires_grad
    draw = normal.rsample()
    draw.sum().backward()
    assert loc.grad.tolist() == [1] * 4
    assert wgpu_tensor.allclose(scale.grad, (draw - loc) / 2, atol=1e-6)
    with pytest.raises(NotImplementedError, match="no differentiable draws"):
        wgpu_tensor.distributions.Beta(1, 1).rsample()


@pytest.mark.parametrize(
    "code",
    [
        "Normal(0, -1).sample()",
        "Normal(nan, 1).log_prob(torch.ones(1))",
        "Exponential(1).log_prob(-torch.ones(1))",
    ],
)
def test_bad_parameters_and_values_raise(code, device):
    with pytest.raises(ValueError if device == "cpu" else RuntimeError, match=r"needs|domain"):
        Case(f"torch.distributions.{code}.tolist()").evaluate(wgpu_tensor)


def test_validation_can_be_turned_off(device):
    uniform = wgpu_tensor.distributions.Uniform(0, 1, validate_args=False)
    assert uniform.log_prob(wgpu_tensor.tensor(2.0)).item() == -np.inf

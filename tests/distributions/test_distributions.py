import copy
from typing import ClassVar

import numpy as np
import pytest
import torch
from support.op_tables import placements
from support.oracle import Case, between, cases, each_case, exactly, like_torch, noise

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
    "Laplace(a, b)": "a.flip(0)",
    "Gumbel(a, b)": "a.flip(0)",
    "HalfNormal(a)": "b",
    "LogNormal(a, b / 8)": "a.flip(0).exp()",
    "StudentT(a + 8, b, a)": "a.flip(0)",
    "Chi2(a * 2)": "b",
    "Binomial(5, a / 4)": "b.detach().round()",
    "Binomial(7, logits=a - 1)": "b.detach().round()",
    "Geometric(a / 4)": "b.detach().round()",
    "Multinomial(4, a)": "torch.tensor([1.0, 0, 3])",
    "MultivariateNormal(a, b.T @ b + torch.eye(3))": "b",
    "MultivariateNormal(a, precision_matrix=b.T @ b + torch.eye(3))": "b",
    "MultivariateNormal(a[0], scale_tril=b[:, None].expand(2, 3, 3).tril())": "b",
}
WITHOUT_ENTROPY = {
    "NegativeBinomial(a, logits=b - 1)": "b.detach().round()",
    "MixtureSameFamily(D.Categorical(a), D.Normal(b, a))": "b[:, 0]",
    "MixtureSameFamily(D.Categorical(a[:, 0]), D.Independent(D.Gamma(a, b), 1))": "b",
}
WITHOUT_KL = ("Uniform", "StudentT", "Multinomial")
TRANSFORMS = [
    "ExpTransform()",
    "SigmoidTransform()",
    "TanhTransform(cache_size=1)",
    "SoftplusTransform()",
    "AffineTransform(b, -a.flip(0), event_dim=1)",
    "AffineTransform(torch.zeros(4, 1, 1), 2.0)",
    "ComposeTransform([D.ExpTransform(), D.PowerTransform(b), D.AffineTransform(1.0, 3.0, 1)])",
    "IndependentTransform(D.SigmoidTransform(), 2)",
    "ComposeTransform([D.ExpTransform(), D.SoftplusTransform().inv])",
    "StickBreakingTransform()",
    "ReshapeTransform((2, 3), (6,))",
]
CONSTRAINTS = [
    *("real", "real_vector", "positive", "nonnegative", "unit_interval", "simplex", "greater_than(2.0)"),
    *("less_than(b)", "interval(-1.0, b)", "half_open_interval(0.0, 2.0)"),
]
PARAMETERS = {"a": between(0.3, 3, 2, 3), "b": between(0.3, 3, 2, 3)}


def with_distributions(*codes, **options):
    # In PyTorch these are formulas in Python, whose strides follow from how each happens to be written.
    return cases(*(f"D = torch.distributions; {code}" for code in codes), strides=False, **options)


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
            if not family.startswith(WITHOUT_KL)
        ),
        *(
            f"D.kl_divergence(D.{p}(a, b), D.{q})"
            for p in ("Normal", "Beta", "Gamma")
            for q in ("Normal(b, a)", "Exponential(b)", "Gamma(b, a)", "Uniform(-a, b)")
            if (p, q[0]) != ("Beta", "U")
        ),
        "D.kl_divergence(D.Normal(a, b), D.Laplace(b, a)), D.kl_divergence(D.Cauchy(a, b), D.Cauchy(b, a))",
        "[D.kl_divergence(p, D.Poisson(b)) for p in (D.Poisson(a), D.Bernoulli(a / 4))]",
        "[D.kl_divergence(p, D.Uniform(-a, b)).detach() for p in (D.Uniform(-b, a), D.Beta(a, b))]",
        "D.kl_divergence(D.Exponential(a), D.Gamma(b, a)), D.kl_divergence(D.Gumbel(a, b), D.Normal(b, a))",
        *(
            f"d = D.{family}; d.log_prob({value}), d.mean, d.variance, d.sample((4,)).shape"
            for family, value in WITHOUT_ENTROPY.items()
        ),
        *(
            f"d = D.{family}; e = d.expand((3, *d.batch_shape)); e.sample((5,)).shape, "
            f"e.log_prob(({value})[0] if d.batch_shape == () else {value})"
            for family, value in {**FAMILIES, **WITHOUT_ENTROPY}.items()
        ),
        *(
            f"D.{family}.mode.detach()"
            for family in [*FAMILIES, "NegativeBinomial(a * 4, b / 4)"]
            if not family.startswith("Multinomial")
        ),
        *(
            f"t = D.{transform}; y = t(a / 2); d = D.TransformedDistribution(D.Normal(a, b), t); "
            "y, t.inv(y), t.log_abs_det_jacobian(a / 2, y), d.log_prob(y), "
            "d.batch_shape, d.rsample((2,)).shape"
            for transform in TRANSFORMS
        ),
        *(
            f"c = D.constraints.{each}; y = D.biject_to(c)(a); "
            "y, D.transform_to(c)(a), c.check(y), c.check(a - 1)"
            for each in CONSTRAINTS
        ),
        "C = D.constraints; x = D.transform_to(C.lower_cholesky)(a.T @ b / 9); "
        "x, [c.check(m) for m in (x, x @ x.T, a) for c in (C.lower_cholesky, C.positive_definite, C.square)]",
        "[(d.cdf(b), d.icdf(b / 4)) "
        "for d in (D.Laplace(a, b), D.Cauchy(a, b), D.Gumbel(a, b), D.HalfNormal(a))]",
        "d = D.TransformedDistribution(D.Normal(a, b), D.AffineTransform(1.0, -2.0)); d.cdf(b)",
        "d = D.Cauchy(a, b); d.log_prob(b), d.entropy(), d.mean, D.Gamma(2.5, a).cdf(b)",
        "[d.enumerate_support(False).detach() "
        "for d in (D.Categorical(a), D.OneHotCategorical(a), D.Bernoulli(a / 4))]",
        "d = D.MultivariateNormal(a, scale_tril=(b.T @ b).tril()); d.covariance_matrix, d.precision_matrix",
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


SAMPLED = [(family, "cpu") for family in [*FAMILIES, *WITHOUT_ENTROPY, "Poisson(a * 6)"]]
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
        wgpu_tensor.distributions.Poisson(1).rsample()


DIFFERENTIABLE = ["Gamma(a / 3, b)", "Gamma(a * 20, b)", "Beta(a, b)", "Dirichlet(a)", "Chi2(a)"]
DIFFERENTIABLE += ["Laplace(a, b)", "Gumbel(a, b)", "HalfNormal(a)", "LogNormal(a, b / 8)"]


@pytest.mark.parametrize(
    ("family", "device"),
    [
        *((each, "cpu") for each in DIFFERENTIABLE),
        pytest.param("Beta(a, b)", "webgpu", marks=pytest.mark.long),
    ],
    indirect=["device"],
)
def test_the_gradient_of_draws_averages_to_that_of_the_mean(family, device):
    wgpu_tensor.manual_seed(0)
    got, want = (
        Case(f"D = torch.distributions; D.{family}.{moment}", **PARAMETERS).run(lib)["gradients"]
        for lib, moment in ((wgpu_tensor, "rsample((4000,)).mean(0)"), (torch, "mean"))
    )
    ours, exact = (np.array([each.values for each in gradients]) for gradients in (got, want))
    np.testing.assert_allclose(ours, exact, atol=0.05 * np.abs(exact).max())


@pytest.mark.parametrize("device", ["cpu", pytest.param("webgpu", marks=pytest.mark.long)], indirect=True)
def test_draws_of_a_normal_vector_have_its_covariance(device):
    wgpu_tensor.manual_seed(0)
    covariance = [[2, -0.9], [-0.9, 0.5]]
    normal = wgpu_tensor.distributions.MultivariateNormal(wgpu_tensor.ones(2), wgpu_tensor.tensor(covariance))
    np.testing.assert_allclose(np.cov(normal.sample((20_000,)).numpy().T), covariance, rtol=0.04)


@like_torch
def test_a_subclass_written_for_pytorch_works(lib):
    D = lib.distributions

    class Ramp(D.Distribution):
        arg_constraints: ClassVar = {"top": D.constraints.positive}

        def __init__(self, top):
            (self.top,) = D.utils.broadcast_all(top)
            super().__init__(self.top.shape)

        @D.constraints.dependent_property(is_discrete=False, event_dim=0)
        def support(self):
            return D.constraints.interval(0, self.top)

        def log_prob(self, value):
            if self._validate_args:
                self._validate_sample(value)
            return 2 * value / self.top

    with pytest.raises(ValueError, match="support"):
        Ramp(2.0).log_prob(lib.tensor(3.0))
    return Ramp(2.0).log_prob(lib.tensor(0.5)), copy.deepcopy(D.Dirichlet(lib.ones(2))).mean


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@each_case(
    with_distributions(
        "D.Binomial(2.5, 0.5)",
        "D.Geometric(0.0)",
        "D.Laplace('0', 1)",
        "D.Multinomial(3, a).log_prob(torch.full((3,), 2.0))",
        "D.Normal(a, b).log_prob(torch.ones(2))",
        "D.MultivariateNormal(a, -torch.eye(3))",
        "D.MultivariateNormal(a)",
        "D.MixtureSameFamily(D.Categorical(a[:, 0]), D.Normal(a, b))",
        "D.TransformedDistribution(D.Normal(0.0, 1.0), D.StickBreakingTransform())",
        "D.LogNormal(a, b).log_prob(-a)",
        **PARAMETERS,
    )
)
def test_raises_as_torch_does(case, device):
    case.check_error()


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


@pytest.mark.parametrize(
    "code",
    [
        "Exponential(1.0).cdf(torch.tensor(-1.0))",
        "Gamma(2.0, 1.0).cdf(torch.tensor(-1.0))",
        "HalfNormal(1.0).cdf(torch.tensor(-1.0))",
        "Uniform(0.0, 1.0).cdf(torch.tensor(2.0))",
        "LogNormal(0.0, 1.0).cdf(torch.tensor(-1.0))",
        *(f"{name}(0.0, 1.0).cdf(torch.tensor(nan))" for name in ("Normal", "Cauchy", "Laplace", "Gumbel")),
    ],
)
def test_cdf_refuses_a_value_outside_the_support(code, device):
    case = Case(f"torch.distributions.{code}.item()")
    with pytest.raises(ValueError):
        case.evaluate(torch)
    with pytest.raises(ValueError if device == "cpu" else RuntimeError):
        case.evaluate(wgpu_tensor)


@like_torch
def test_gumbel_and_half_normal_are_transformed_distributions(lib):
    D = lib.distributions
    gumbel, half_normal = D.Gumbel(lib.tensor([0.5, -1.0]), 2.0), D.HalfNormal(lib.tensor([0.5, 2.0]))
    found = [gumbel.icdf(lib.tensor([0.0, 1.0]))]
    for each in (gumbel, half_normal):
        assert isinstance(each, D.TransformedDistribution)
        found += [D.ComposeTransform(each.transforms)(each.base_dist.icdf(lib.tensor([0.2, 0.7])))]
    return found

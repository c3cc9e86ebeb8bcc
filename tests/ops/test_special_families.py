import numpy as np
import pytest
import torch
from support.op_tables import placements
from support.oracle import INF, NAN, between, cases, each_case, exactly

import wgpu_tensor

CYLINDER = ["airy_ai", "spherical_bessel_j0", *(f"bessel_{each}" for each in ("j0", "j1", "y0", "y1"))]
CYLINDER += [f"{scaled}modified_bessel_k{order}" for scaled in ("", "scaled_") for order in (0, 1)]
POLYNOMIALS = [f"{shifted}chebyshev_polynomial_{kind}" for shifted in ("", "shifted_") for kind in "tuvw"]
POLYNOMIALS += ["hermite_polynomial_h", "hermite_polynomial_he"]
POLYNOMIALS += ["laguerre_polynomial_l", "legendre_polynomial_p"]
WINDOWS = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]
EDGES = exactly([-INF, -2, -1, -0.5, 0, 0.5, 1, 2, INF, NAN])

CASES = cases("torch.signal.windows.gaussian(9, std=2), torch.signal.windows.nuttall(8, sym=False)")

VARIANTS = [
    *cases(*(f"torch.special.{name}(x)" for name in CYLINDER), x=EDGES, layouts=["contiguous"]),
    *cases(
        *(f"torch.special.{name}(x, n[:, None]), torch.special.{name}(x, 3)" for name in POLYNOMIALS),
        x=exactly([-2, -1, -0.3, 0, 0.6, 1, 3]),
        n=exactly([-2, -0.5, 0, 1, 2.7, 5, 6]),
        layouts=["contiguous"],
    ),
    *cases(
        "x[:-1].igamma(x[:-1, None]), x[:-1].igammac(x[:-1, None])",
        "torch.special.zeta(torch.tensor([[-1], [1], [2], [2.5], [3], [1e9]]), x[1:-2] * 1.5)",
        x=EDGES,
        grad=False,
    ),
    *cases(
        "torch.igamma(x.detach()[0], x), torch.igammac(x.detach()[0], x), torch.special.zeta(3, x - 4)",
        x=between(0.1, 9, 3, 4),
    ),
    *cases(
        *(
            f"f = torch.signal.windows.{name}; f(0), f(1), f(1, sym=False), f(7), f(6, sym=False)"
            for name in WINDOWS
        ),
        "torch.signal.windows.exponential(5, center=1, tau=2, sym=False, dtype=torch.float64)",
        "torch.signal.windows.general_cosine(5, a=[0.3], requires_grad=True)",
    ),
]

ERRORS = cases(
    *(
        f"torch.signal.windows.{call}"
        for call in [
            "hann(-1)",
            "cosine(4, dtype=torch.half)",
            "exponential(4, tau=0)",
            "exponential(4, center=1)",
            "gaussian(4, std=0)",
            "kaiser(4, beta=-1)",
            "general_cosine(4, a=[])",
        ]
    )
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


def on_devices(names, on_gpu):
    """The formulas are the same on both, and each costs the GPU several shaders."""
    found = [(name, "cpu") for name in names]
    found += [
        pytest.param(name, "webgpu", marks=() if name in on_gpu else pytest.mark.long) for name in names
    ]
    return pytest.mark.parametrize(("name", "device"), found, indirect=["device"])


def ours_and_exact(name, *operands):
    """PyTorch's result is in float64, from the same float32 operands."""
    operands = [np.array(each, np.float32) for each in np.broadcast_arrays(*operands)]
    got = getattr(wgpu_tensor.special, name)(*map(wgpu_tensor.tensor, operands))
    return got.numpy(), getattr(torch.special, name)(
        *(torch.tensor(each).double() for each in operands)
    ).numpy()


@on_devices(CYLINDER[1:], on_gpu=["bessel_y1", "modified_bessel_k0"])
def test_cylinder_functions_are_accurate_in_float32(name, device):
    x = np.concatenate([np.geomspace(1e-30, 1, 100), np.linspace(0.01, 8, 400), np.geomspace(8, 1e7, 100)])
    x = np.append(x, [0, -1, INF, NAN])
    got, want = ours_and_exact(name, x)
    # A wave has zeros, so its error is measured against its height.
    height = 1e-31 if "_k" in name else (2 + x) ** -0.5
    finite = np.isfinite(want) & np.isfinite(x)
    assert np.max(np.abs(got[finite] - want[finite]) / np.maximum(np.abs(want), height)[finite]) < 3e-6
    np.testing.assert_array_equal(got[~finite], want[~finite])


@on_devices(["airy_ai"], on_gpu=[])
def test_airy_follows_its_integral(name, device):
    # PyTorch's own is off by 3e-6 near -2.1, even in float64.
    x, t = np.linspace(-9, 7, 200, dtype=np.float32), np.arange(-8, 8, 0.01) + 1j
    want = np.exp(1j * (t**3 / 3 + x[:, None] * t)).sum(1).real * 0.01 / (2 * np.pi)
    got, _ = ours_and_exact(name, x)
    assert np.max(np.abs(got - want) / np.where(x < 0, 0.4, want)) < 3e-6


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_cylinder_functions_meet_their_wronskians_in_float64(device):
    special, x = wgpu_tensor.special, wgpu_tensor.tensor(np.geomspace(1e-3, 1e4, 500))
    waves = special.bessel_j1(x) * special.bessel_y0(x) - special.bessel_j0(x) * special.bessel_y1(x)
    decays = special.i0e(x) * special.scaled_modified_bessel_k1(x)
    decays += special.i1e(x) * special.scaled_modified_bessel_k0(x)
    np.testing.assert_allclose([(waves * x * np.pi / 2).numpy(), (decays * x).numpy()], 1, rtol=1e-13)


@on_devices(POLYNOMIALS, on_gpu=["chebyshev_polynomial_w", "legendre_polynomial_p"])
def test_polynomials_are_accurate_in_float32(name, device):
    highest = 20 if "hermite" in name else 100
    degrees = np.arange(-1, highest)[:, None]
    got, want = ours_and_exact(name, np.linspace(0 if "shifted" in name else -1, 1, 33), degrees)
    # Each degree adds its rounding, which is measured against the polynomial's largest value.
    assert np.all(np.abs(got - want) <= 3e-7 * (degrees + 2) * np.abs(want).max(1, keepdims=True))


@on_devices([*POLYNOMIALS, "gammainc", "gammaincc"], on_gpu=["chebyshev_polynomial_w", "gammaincc"])
def test_nan_gives_nan(name, device):
    # For some of these, PyTorch's result is whatever a register held.
    got, _ = ours_and_exact(name, NAN, np.array([1, 2, 5, 9]))
    assert np.isnan(got).all()


def test_a_degree_that_would_loop_too_long_is_refused(device):
    legendre, x = wgpu_tensor.special.legendre_polynomial_p, wgpu_tensor.ones(2)
    with pytest.raises(RuntimeError, match="at most 8000"):
        legendre(x, 8001)
    with pytest.raises(RuntimeError, match=r"at most 8000|domain"):
        legendre(x, x * 9000).tolist()


def test_the_highest_degree_is_not_cut_short_inside_a_reduction(gpu):
    x = wgpu_tensor.full((4096,), -1.0)
    assert wgpu_tensor.special.legendre_polynomial_p(x, 7999).sum().item() == pytest.approx(-4096, rel=1e-3)


@on_devices(["gammainc", "gammaincc"], on_gpu=["gammaincc"])
def test_incomplete_gamma_is_accurate_in_both_tails(name, device):
    a = np.geomspace(1e-6, 1e5, 60)[:, None]
    around = np.abs(a + np.linspace(-5, 5, 21) * np.sqrt(a + 1))
    got, want = ours_and_exact(name, a, np.hstack([around, np.geomspace(1e-6, 30, 20) + 0 * a]))
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-15)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_incomplete_gamma_has_a_derivative_by_its_shape(device):
    a, x = np.meshgrid(np.geomspace(0.01, 15, 12), np.geomspace(0.01, 20, 12))
    shape = wgpu_tensor.tensor(a, requires_grad=True)
    shape.igamma(wgpu_tensor.tensor(x)).sum().backward()
    above, below = (torch.igamma(torch.tensor(a + step), torch.tensor(x)).numpy() for step in (1e-5, -1e-5))
    np.testing.assert_allclose(shape.grad.numpy(), (above - below) / 2e-5, rtol=1e-6, atol=1e-9)


def test_zeta_keeps_a_sum_whose_terms_underflow(device):
    got, want = ours_and_exact("zeta", np.array([2, 3, 1.5]), np.array([1e30, 1e16, 1e37]))
    np.testing.assert_allclose(got, want, rtol=1e-5)


@each_case(
    [
        *cases(
            *(f"torch.special.chebyshev_polynomial_{kind}(x[:, None], torch.arange(7.0))" for kind in "tuvw"),
            x=exactly([1e30, -1e30, 1e10, INF]),
            grad=False,
        ),
        *cases("x.igamma(x[:, None]), x.igammac(x[:, None])", x=exactly([-1, 0, 1, INF, NAN]), grad=False),
    ]
)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_overflow_and_nan_are_pytorchs(case, device):
    case.check()

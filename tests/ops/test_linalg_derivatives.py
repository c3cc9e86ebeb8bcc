"""Higher derivatives of the factorizations in both modes, and `vmap`, in double precision."""

import numpy as np
import pytest
import torch
from support.oracle import Case, Operand

import wgpu_tensor

# Functions of `a`, which is square, and `t`, which is tall. They give one tensor or a tuple.
FUNCTIONS = [
    "L.cholesky(a @ a.mH), L.cholesky_ex(t.mH @ t, upper=True).L",
    "t.mT.cholesky_solve(a.tril()), L.cholesky(a @ a.mH).mH.cholesky_inverse(upper=True)",
    "L.solve_triangular(a, t.mT, upper=True), L.solve_triangular(a, t, upper=False, left=False)",
    "L.inv(a), L.solve(a, t.mT), L.solve(a, t, left=False), L.solve(torch.eye(3, dtype=a.dtype), a)",
    "L.det(a), *L.slogdet(a)",
    "*L.lu(a)[1:], *L.lu(t)[1:], *L.lu(t.mT)[1:]",
    "*L.qr(a), *L.qr(t), *L.qr(t.mT)",
    "L.householder_product(t / 3, a[0] / 3)",
    *(f"U, S, Vh = L.svd({each}, False); U.abs(), S, Vh.abs(), U @ Vh" for each in ("a", "t", "t.mT")),
    "w, V = L.eigh(a + a.mH); w, V.abs(), V * w.sin() @ V.mH",
    "w, V = L.eig(a); (w * w).sum(), V * w.exp() @ L.inv(V), V.abs().sum(1)",
    "L.pinv(t), L.pinv(t.mT), L.pinv(t[:, :2] @ a[:2], rtol=1e-9)",
    "L.matrix_exp(a)",
]


def values(lib, *shape, seed=0):
    return lib.tensor(Operand(shape).draw(seed), dtype=lib.float64)


def function_of(lib, code, is_complex):
    """Real in and out, because the Jacobian transforms take nothing else."""

    def function(x):
        t = lib.complex(x, x.flip(0).sin()) if is_complex else x
        results = Case(code).evaluate(lib, L=lib.linalg, t=t, a=t[:3] + t[1:].mT / 2)
        flat = lib.cat([each.flatten() for each in (results if isinstance(results, tuple) else [results])])
        return lib.cat([flat.real, flat.imag]) if flat.is_complex() else flat

    return function


def assert_near(got, want, tolerance):
    got, want = got.numpy(), want.numpy()
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max(), equal_nan=False)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("is_complex", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("code", FUNCTIONS)
def test_every_nesting_agrees_with_differences(code, is_complex, device):
    lib, func, step = wgpu_tensor, wgpu_tensor.func, 1e-6
    function, x, direction = function_of(lib, code, is_complex), values(lib, 4, 3), values(lib, 4, 3, seed=1)
    result = function(x)
    assert_near(result, function_of(torch, code, is_complex)(values(torch, 4, 3)), 1e-11)
    weights = values(lib, len(result), seed=2)

    def loss(x):
        return function(x) @ weights

    def along(function):
        return lambda x: func.jvp(function, (x,), (direction,))[1]

    def difference(function):
        return (function(x + step * direction) - function(x - step * direction)) / (2 * step)

    gradient = func.grad(loss)
    assert_near(along(function)(x), difference(function), 1e-6)
    assert_near((gradient(x) * direction).sum(), along(loss)(x), 1e-10)

    curvature = along(gradient)(x)
    assert_near(curvature, difference(gradient), 1e-6)
    assert_near(func.grad(lambda x: (gradient(x) * direction).sum())(x), curvature, 1e-10)
    assert_near(func.grad(along(loss))(x), curvature, 1e-10)
    assert_near(along(along(loss))(x), (curvature * direction).sum(), 1e-10)

    batch = lib.stack([x, direction])
    assert_near(func.vmap(gradient)(batch), lib.stack([gradient(x), gradient(direction)]), 1e-10)
    assert_near(func.jacfwd(function)(x), func.jacrev(function)(x), 1e-10)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_singular_determinant_has_no_second_derivative(device):
    matrices = wgpu_tensor.tensor([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]])
    func, det = wgpu_tensor.func, wgpu_tensor.linalg.det
    for hessian in (func.hessian(det), func.jacrev(func.grad(det))):
        with pytest.raises(RuntimeError, match="only the first derivative"):
            wgpu_tensor.vmap(hessian)(matrices)
    regular = func.hessian(det)(matrices[1])
    assert regular[0, 0, 1, 1].item() == pytest.approx(1, rel=1e-5)

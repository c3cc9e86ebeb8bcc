"""Each function of `torch.linalg` against PyTorch: values, gradients, strides and errors."""

import numpy as np
import pytest
from support.oracle import Case, assert_close, cases, each_case, exactly, of

import wgpu_tensor

# Far from singular, so that float32 agrees to its last few digits. `p` is also positive-definite.
REGULAR = "L = torch.linalg; a = x + 6 * torch.eye(*x.shape[-2:]).flip(0); p = a @ a.mH / 9; "
SPREAD = "L = torch.linalg; a = x / 4 + torch.eye(*x.shape[-2:]) * torch.arange(1, x.shape[-1] + 1); "


def regular(*codes, **operands):
    return cases(*(REGULAR + code for code in codes), **operands)


def distinct(*codes, **operands):
    """With singular values and eigenvalues that lie well apart."""
    return cases(*(SPREAD + code for code in codes), **operands)


def of_dtype(dtype):
    square, right, tall, wide = (of(dtype, *shape) for shape in [(2, 4, 4), (3, 1, 4, 2), (2, 5, 3), (3, 5)])
    return [
        *regular(
            "L.cholesky(p), L.cholesky_ex(p, upper=True)",
            "L.inv(a), L.inv_ex(a), L.det(a / 6), torch.inverse(a), a.det() / 999",
            "L.slogdet(a), p.logdet(), a.slogdet()",
            "L.lu_factor(a), L.lu_factor_ex(a), a.lu(), torch.lu(a, get_infos=True)",
            "L.qr(a), a.qr(False), torch.geqrf(a.detach()), L.qr(a.detach(), 'r')",
            "L.cholesky(p).cholesky_inverse(), p.cholesky(True).cholesky_inverse(True)",
            x=square,
        ),
        *regular(
            "L.solve(a, b), L.solve_ex(a, b.mT, left=False)",
            "L.solve(a, b[0, 0, :, 0]).contiguous(), L.solve(a, b[:2, 0, :, 0]).contiguous()",
            "L.solve_triangular(p, b, upper=True), L.solve_triangular(p, b, upper=False, unitriangular=True)",
            "L.solve_triangular(p, b.mT, upper=False, left=False)",
            "b.triangular_solve(p), torch.triangular_solve(b, p, False, True, True)",
            "b.cholesky_solve(L.cholesky(p)), torch.cholesky_solve(b, L.cholesky(p).mH, True)",
            "b.cholesky_solve(p - p.detach().triu(1))",
            "f = L.lu_factor(a); b.lu_solve(*f), L.lu_solve(*f, b, adjoint=True)",
            "f = L.lu_factor(a); [L.lu_solve(*f, b.mT, left=False, adjoint=each) for each in (True, False)]",
            x=square,
            b=right,
        ),
        *(
            case
            for x in (tall, wide)
            for case in [
                *regular("L.lu(a), torch.lu_unpack(*L.lu_factor(a))", "L.qr(a)", x=x),
                *distinct(
                    "U, S, Vh = L.svd(a, False); U.abs(), S, Vh.abs(), U @ Vh",
                    "U, S, V = a.svd(); U @ V.mH, torch.svd(a, compute_uv=False).U, L.svdvals(a.detach())",
                    "U, S, Vh = L.svd(a.detach()); U.mH @ U, Vh @ Vh.mH, L.qr(a.detach(), 'complete')",
                    "L.pinv(a), a.pinverse(), L.matrix_rank(a), L.matrix_rank(a, rtol=0.5), L.cond(a)",
                    "[L.matrix_norm(a, p) for p in (2, -2, 'nuc')], a.norm('nuc', (-1, -2), True)",
                    x=x,
                ),
                *distinct(
                    "L.lstsq(a, x[..., :2]).solution",
                    "L.lstsq(a.detach(), x[..., 0].detach(), driver='gelsd')",
                    x=x,
                    # For a tall matrix, PyTorch's solution is a slice of LAPACK's larger work array.
                    strides=x is wide,
                ),
            ]
        ),
        *distinct(
            "w, V = L.eigh(a + a.mH); w, V.abs(), V * w.exp()[..., None, :] / 999 @ V.mH",
            "L.eigvalsh(a.detach(), 'U'), L.eigvalsh(a), L.pinv(a + a.mH, hermitian=True)",
            "w, V = L.eig(a); w.abs().sort().values, V * w.sqrt()[..., None, :] @ L.inv(V), V.abs().sum(-1)",
            "L.eigvals(a.detach()).sum(-1), [L.cond(a.detach(), p) for p in ('fro', 'nuc', 1, -inf, -2)]",
            "L.matrix_exp(x / 9), (-a).matrix_exp(), a.matrix_power(-3)",
            "L.tensorinv(a[0].view(2, 2, 4)), L.tensorsolve(a[0].view(4, 2, 2), x[1, 0], dims=(2, 1))",
            x=square,
            layouts=["contiguous"],
        ),
        *cases(
            "L = torch.linalg; L.householder_product(x / 2, t / 2), (x / 2).orgqr(t[:, :2] / 2)",
            "B = True, False; [torch.ormqr(x / 2, t / 2, x if l else x.mT, l, h) for l in B for h in B]",
            x=tall,
            t=of(dtype, 2, 3),
        ),
        *cases(
            *(
                f"L = torch.linalg; s = x + x.{mirror}; s = s - s.diag().diag() * 0.9; "
                f"f = L.ldl_factor_ex(s, hermitian={mirror == 'mH'}); "
                f"f, L.ldl_solve(*f[:2], s[:, :2], hermitian={mirror == 'mH'})"
                for mirror in ("mT", "mH")
            ),
            x=of(dtype, 6, 6),
            grad=False,
            layouts=["contiguous"],
        ),
    ]


EDGES = [
    *cases(
        "L = torch.linalg; L.cholesky_ex(x), L.inv_ex(x), L.det(x), L.slogdet(x), L.lu(x), L.solve(x, x)",
        "L = torch.linalg; L.qr(x), L.svd(x), L.eigh(x), L.eig(x), L.pinv(x), L.matrix_exp(x), L.cond(x)",
        "L = torch.linalg; y = torch.ones(3, 0); L.qr(y, 'complete'), L.lu(y.T), L.matrix_rank(y), L.pinv(y)",
        "L = torch.linalg; y = torch.ones(0, 3, 3); L.cholesky(y), L.inv(y), L.qr(y), L.svd(y), L.det(y)",
        x=(2, 0, 0),
    ),
    # Only under a transform or `create_graph` does PyTorch give a singular determinant its gradient.
    *cases(
        "torch.func.grad(lambda x: torch.linalg.det(x).sum())(x)",
        x=exactly([[[1.0, 2], [2, 4]], [[0, 1], [0, 0]], [[0, 0], [0, 0]]]),
        grad=False,
        strides=False,  # PyTorch promises no layout for a gradient that is not stored in `.grad`
    ),
    *cases(
        "L = torch.linalg; L.svdvals(x).square().sum(), L.eigvalsh(x).sum(), L.pinv(x)",
        "L = torch.linalg; x = x.detach(); L.slogdet(x), L.cond(x, 1), L.inv_ex(x).info, L.lu_factor_ex(x)",
        x=exactly([[2.0, 0, 0], [0, 2, 0], [0, 0, 0]]),
        layouts=["contiguous"],
    ),
    *cases("torch.logdet(x.detach())", x=exactly([[0.0, 1], [1, 0]])),
    *cases("torch.chain_matmul(x, x.T, x), torch.chain_matmul(x)", x=(2, 3)),
    *cases("torch.matrix_exp(x)", x=(2, 1, 1)),
    # PyTorch's own result in half precision is not the exponential.
    *cases("(x.float() if torch.__name__ == 'torch' else x).matrix_exp().to(x.dtype)", x=of("float16", 3, 3)),
    *cases(
        "L = torch.linalg; e = torch.empty; L.qr(x, out=(e(0), e(0))).R, L.inv(x, out=e(0))",
        x=(3, 3),
        layouts=["contiguous"],
        grad=False,
    ),
    *cases(
        "with torch.autocast(x.device.type, torch.bfloat16): y = torch.inverse(x @ torch.eye(3))\ny",
        x=(3, 3),
        layouts=["contiguous"],
        grad=False,
    ),
]
CASES = [*of_dtype("float32"), *of_dtype("complex64"), *EDGES]

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


# Each case costs the GPU dozens of shaders, and `test_linalg_kernels.py` tries the new ones among them.
@pytest.mark.parametrize("device", ["cpu", pytest.param("webgpu", marks=pytest.mark.long)], indirect=True)
@each_case(CASES)
def test_matches_torch(case, device):
    case.check(case.layouts[CASES.index(case) % len(case.layouts)])


ERRORS = cases(
    *(f"torch.linalg.{name}(x)" for name in ("cholesky", "inv", "det", "eigh", "eig", "matrix_exp")),
    *(f"torch.linalg.{name}(x[0])" for name in ("lu", "qr", "svd", "pinv", "matrix_rank", "cond")),
    "torch.linalg.inv(x[:, :2].long())",
    "torch.linalg.qr(x.half())",
    "torch.linalg.qr(x, 'full')",
    "torch.linalg.qr(x.T.requires_grad_(), 'complete').R.sum().backward()",
    "torch.geqrf(x.requires_grad_()).a.sum().backward()",
    "torch.linalg.eigh(x[:, :2], 'X')",
    "torch.linalg.solve(x[:, :2], x.T)",
    "torch.linalg.solve(x[:, :2], x.cfloat())",
    "torch.linalg.solve(x[:, :2], x[:, 0], left=False)",
    "torch.linalg.solve(x[:, :2].expand(3, 2, 2), x.expand(4, 2, 3))",
    "torch.linalg.lu_solve(x[:, :2], torch.tensor([1, 2]), x)",
    "torch.linalg.lu_solve(x[:, :2], torch.tensor([0, 2], dtype=torch.int32), x)",
    "torch.linalg.householder_product(x, x[0, :2])",
    "torch.ormqr(x.T, x[0, :2], x)",
    "torch.linalg.lstsq(x, x, driver='qr')",
    "torch.linalg.cond(x[:, :2], 3)",
    "torch.linalg.tensorinv(x, 1)",
    "z = (x * 1j + 1).requires_grad_(); torch.linalg.svd(z, False).U.sum().imag.backward()",
    x=(2, 3),
)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


def test_a_failed_cholesky_factor_is_left_as_lapack_leaves_it(device):
    code = "p = x @ x.mH + torch.eye(5); p[0, 2, 2] = -1; L = torch.linalg; "
    Case(code + "L.cholesky_ex(p), L.cholesky_ex(p, upper=True)", x=(2, 5, 5), grad=False).check()


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("shape", [(8, 6), (4, 7)])
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_gelsy_drops_columns_and_not_singular_values(dtype, shape, device):
    # PyTorch's result varies from call to call. LAPACK's solves with A projected on its leading columns.
    a, b = of(dtype, *shape).draw(0).astype(dtype) / 20, of(dtype, shape[0], 2).draw(1).astype(dtype)
    a[0, 3], a[2, 1] = 5, 4
    leading = a[:, [3, 1]]
    want = np.linalg.pinv(leading @ np.linalg.pinv(leading) @ a, 1e-3) @ b
    fit = wgpu_tensor.linalg.lstsq(wgpu_tensor.tensor(a), wgpu_tensor.tensor(b), 0.3)
    assert fit.rank.item() == 2
    assert_close(fit.solution, wgpu_tensor.tensor(want))


def test_gels_refuses_a_matrix_without_full_rank(device):
    case = Case("torch.linalg.lstsq(x, x[:, :1], driver='gels')", x=exactly([[1, 2], [2, 4], [3, 6]]))
    with pytest.raises(wgpu_tensor.linalg.LinAlgError, match="full rank"):
        case.evaluate(wgpu_tensor, **case.tensors(wgpu_tensor))

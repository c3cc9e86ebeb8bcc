"""The factorizations past one panel, in large batches, and on matrices that they must refuse."""

import numpy as np
import pytest
import torch
from support.oracle import Case, Counted, Operand, resident

import wgpu_tensor
from wgpu_tensor import linalg
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._executors.webgpu.kernels.factorization import tallest_panel
from wgpu_tensor._ops.linalg.parts import PANEL_WIDTHS

EPS = np.finfo(np.float32).eps
on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)
gpu_when_long = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("webgpu", marks=pytest.mark.long)], indirect=True
)


def drawn(*shape, dtype="float32"):
    return Operand(shape, dtype).draw(0)


def wide(*tensors):
    return [each.numpy().astype(np.complex128) for each in tensors]


def assert_near(got, want, steps):
    """As near as a backward stable algorithm of that many steps comes."""
    assert np.abs(got - want).max() <= 4 * EPS * np.sqrt(steps) * np.abs(want).max()


def check_cholesky(x):
    size = x.shape[-1]
    a = x @ x.mT.conj() + np.eye(size, dtype=x.dtype)
    (L,) = wide(linalg.cholesky(wgpu_tensor.tensor(np.where(np.tri(size), a, np.nan))))
    assert not np.triu(L, 1).any()
    assert_near(L @ L.mT.conj(), a, size)


def check_lu(a):
    LU, pivots = linalg.lu_factor(wgpu_tensor.tensor(a))
    np.testing.assert_array_equal(pivots.numpy(), torch.linalg.lu_factor(torch.tensor(a)).pivots.numpy())
    L, U = wide(*wgpu_tensor.lu_unpack(LU.cpu(), pivots.cpu(), unpack_pivots=False)[1:])
    swapped = a.copy()
    for index, pivot in np.ndenumerate(pivots.numpy()):
        rows, pair = swapped[index[:-1]], [index[-1], pivot - 1]
        rows[pair] = rows[pair[::-1]]
    assert (np.abs(L @ U - swapped) <= 4 * EPS * (np.abs(L) @ np.abs(U))).all()


def check_qr(a):
    Q, R = wide(*linalg.qr(wgpu_tensor.tensor(a)))
    assert_near(Q @ R, a, max(a.shape[-2:]))
    assert_near(Q.mT.conj() @ Q, np.eye(Q.shape[-1]), max(a.shape[-2:]))
    signs = np.sign(np.linalg.qr(a, "r").diagonal(0, -2, -1).real)
    np.testing.assert_array_equal(np.sign(R.diagonal(0, -2, -1).real), signs)


def check_solve(a):
    b = drawn(a.shape[-1], 3, dtype=a.dtype.name)
    ours, theirs = wide(*(lib.linalg.solve(lib.tensor(a), lib.tensor(b)) for lib in (wgpu_tensor, torch)))
    assert np.abs(a @ ours - b).max() <= 4 * np.abs(a @ theirs - b).max()


CHECKS = [check_cholesky, check_lu, check_qr, check_solve]
each_check = pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)


@pytest.mark.parametrize("check", [check_cholesky, check_lu, check_solve])
def test_several_panels_on_the_gpu(check, gpu):
    check(drawn(100, 100))


@gpu_when_long
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_several_panels_of_any_shape(dtype, device):
    for check in CHECKS:
        check(drawn(2, 133, 133, dtype=dtype))
    for shape in [(2, 130, 51), (2, 51, 130), (3, 70)]:
        check_lu(drawn(*shape, dtype=dtype))
        check_qr(drawn(*shape, dtype=dtype))


@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex64", marks=pytest.mark.long)])
@each_check
def test_matrices_share_a_workgroup(check, dtype, gpu):
    check(drawn(75, 5, 5, dtype=dtype))


@pytest.mark.parametrize("check", [check_lu, check_qr])
def test_more_rows_than_threads(check, gpu):
    check(drawn(700, 5))


@pytest.mark.long
@each_check
def test_a_large_matrix(check, gpu):
    check(drawn(1024, 1024))


@pytest.mark.long
@pytest.mark.parametrize("width", PANEL_WIDTHS)
def test_the_tallest_panels_finish_their_loops(width, gpu):
    check_lu(drawn(tallest_panel(width), width))
    check_qr(drawn(tallest_panel(width), width))


def test_too_tall_a_matrix_names_the_limit(gpu):
    with pytest.raises(RuntimeError, match=f"at most {tallest_panel(1):,} rows"):
        linalg.qr(wgpu_tensor.ones(1, 1).expand(tallest_panel(1) + 1, 1))


def test_a_batch_larger_than_a_binding(small_bindings):
    check_solve(drawn(75, 5, 5))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_qr_neither_overflows_nor_underflows(scale, device):
    check_qr(drawn(75, 5, 5) * np.float32(scale))


@pytest.mark.long
@each_check
def test_a_matrix_larger_than_a_binding(check, gpu):
    with reconfigured(gpu, binding_bytes=40 << 10):
        check(drawn(130, 130))


@on_cpu
def test_gradients_through_several_panels(device):
    code = "L = torch.linalg; a = x / 9 + 3 * torch.eye(70); L.cholesky(a @ a.T), L.qr(a), L.inv(a), L.lu(a)"
    Case(code, x=(70, 70)).check()


def test_a_batch_costs_few_dispatches_and_no_read(gpu):
    a = resident(wgpu_tensor.tensor(drawn(10_000, 4, 4)))
    with Counted() as counted:
        results = linalg.inv_ex(a)
        wgpu_tensor.webgpu.synchronize()
    assert counted.dispatches <= 10
    assert counted.bytes_downloaded <= 4  # the fault word
    assert not results.info.any()


@gpu_when_long
def test_lu_without_pivoting(device):
    P, L, U = linalg.lu(wgpu_tensor.tensor([[[1.0, 2], [3, 4]], [[0, 1], [1, 0]]]), pivot=False)
    assert not P.numel()
    assert (L[0].tolist(), U[0].tolist()) == ([[1, 0], [3, 1]], [[1, 2], [0, -2]])
    assert L[1, 1, 0].isnan()  # the second matrix has no such factors


def with_failures():
    """A good matrix; one with a repeated row, whose x / x is not 1 by way of 1 / x; and one with NaN."""
    a = np.tile(np.eye(5, dtype=np.float32), (3, 1, 1))
    a[1, 2:4, 2:4], a[2, 1, 1] = 41, np.nan
    return a


def test_info_says_where_each_matrix_failed(device):
    a = with_failures()
    assert linalg.inv_ex(wgpu_tensor.tensor(a)).info.tolist() == [0, 4, 0]
    a[1, 3, 3] = 40
    assert linalg.cholesky_ex(wgpu_tensor.tensor(a)).info.tolist() == [0, 4, 2]


@on_cpu
def test_info_counts_across_panels(device):
    a = wgpu_tensor.eye(100)
    a[70, 70] = a[90, 90] = 0
    assert linalg.cholesky_ex(a).info.item() == linalg.lu_factor_ex(a).info.item() == 71


@on_cpu
@pytest.mark.parametrize(
    "function",
    [
        linalg.inv,
        linalg.lu_factor,
        linalg.ldl_factor,
        lambda a: linalg.cholesky(a - 0.5),
        lambda a: linalg.solve(a, a),
        lambda a: linalg.inv_ex(a, check_errors=True),
        lambda a: linalg.matrix_power(a, -1),
        lambda a: linalg.svdvals(a / a.det()),
    ],
)
def test_a_failure_raises_at_the_call(function, device):
    a = wgpu_tensor.tensor(with_failures()[:2])
    with pytest.raises(linalg.LinAlgError):
        function(a[1])
    with pytest.raises(linalg.LinAlgError, match="Batch element"):
        wgpu_tensor.vmap(function)(a)


def test_compile_keeps_the_check(gpu):
    good, singular, _ = map(wgpu_tensor.tensor, with_failures())
    compiled = wgpu_tensor.compile(linalg.inv)
    with pytest.warns(RuntimeWarning, match="_ex"):
        for _ in range(4):
            assert compiled(good).equal(good)
    with pytest.raises(linalg.LinAlgError, match="singular"):
        compiled(singular)


@pytest.mark.filterwarnings("error")
def test_compile_replays_the_unchecked_forms(gpu):
    good, singular, _ = map(wgpu_tensor.tensor, with_failures())
    compiled = wgpu_tensor.compile(lambda a: tuple(linalg.inv_ex(a)))
    assert [compiled(a)[1].item() for a in (good, good, good, good, singular)] == [0, 0, 0, 0, 4]


@gpu_when_long
def test_an_exponential_of_a_large_norm(device):
    a = wgpu_tensor.tensor([[[-1e9, 0], [0, -1e9]], [[0, 1e6], [0, 0]], [[np.inf, 0], [0, 0]]])
    want = [[[0, 0], [0, 0]], [[1, 1e6], [0, 1]], np.full((2, 2), np.nan)]
    np.testing.assert_allclose(linalg.matrix_exp(a).numpy(), want, rtol=1e-6)
    if device == "webgpu":
        with pytest.raises(RuntimeError):
            linalg.matrix_exp(a * 1e3).tolist()


@on_cpu
@pytest.mark.parametrize("shape", [(30, 20), (2, 20, 30)])
def test_low_rank_decompositions_recover_a_matrix_of_that_rank(shape, device):
    a = wgpu_tensor.tensor(drawn(*shape[:-1], 3) @ drawn(3, shape[-1]))
    for decompose, want in [(wgpu_tensor.svd_lowrank, a), (wgpu_tensor.pca_lowrank, a - a.mean(-2, True))]:
        U, S, V = decompose(a, 3)
        assert_near((U * S[..., None, :] @ V.mT).numpy(), want.numpy(), max(shape))

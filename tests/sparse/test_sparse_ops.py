"""Values and gradients of sparse ops, against PyTorch's."""

import numpy as np
import pytest
import torch
from support.both_libraries import assert_matches_torch, assert_same, is_tensor, noise

import wgpu_tensor

pytestmark = pytest.mark.filterwarnings("ignore:.*Sparse:UserWarning")

# Out of order, with duplicates, an empty row and an empty column.
FIRST = [[3, 0, 1, 3, 0, 1, 3], [4, 2, 0, 0, 2, 2, 4]]
SECOND = [[0, 2, 3, 2], [2, 1, 0, 1]]


def operands(lib):
    shapes = {"v": (7,), "w": (4,), "hv": (7, 3), "d": (4, 5), "x": (5, 3)}
    leaves = {
        name: lib.tensor(noise(seed, *shape), requires_grad=True)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    names = {"torch": lib, "i": lib.tensor(FIRST), **leaves}
    names["a"] = lib.sparse_coo_tensor(FIRST, leaves["v"], (4, 5))
    names["b"] = lib.sparse_coo_tensor(SECOND, leaves["w"], (4, 5))
    names["h"] = lib.sparse_coo_tensor(FIRST, leaves["hv"], (4, 5, 3))
    names["empty"] = lib.sparse_coo_tensor(size=(4, 5))
    return names, leaves


def described(result):
    if isinstance(result, tuple):
        return [described(each) for each in result]
    return (str(result.layout), result.detach().to_dense()) if is_tensor(result) else result


def with_gradients(lib, expression):
    names, leaves = operands(lib)
    result = eval(expression, names)
    dense = result.to_dense()
    (dense * lib.tensor(noise(9, dense.numel())).view(dense.shape)).sum().backward()
    grads = {name: each.grad.to_dense() for name, each in leaves.items() if each.grad is not None}
    return described(result), grads


@pytest.mark.parametrize(
    "expression",
    [
        "a.coalesce().values()",
        "torch.sparse.mm(a, x)",
        "torch.spmm(a.t(), d)",
        "x.T @ a.T",
        "torch.mv(a.detach(), x[:, 0])",
        "torch.sparse.addmm(d[:, :3], a, x, beta=0.5, alpha=2)",
        "torch.sparse.mm(a, b.t())",
        "torch.nn.functional.linear(a.detach(), x.T, w[:3])",
        "a - 2 * b",
        "-a / 3",
        "d + a",
        "a * d",
        "a.coalesce() * b.coalesce()",
        "torch.sparse.sum(a)",
        "torch.sparse.sum(a, 0)",
        "torch.sparse.sum(h, (1, 2))",
        "torch.sparse.sum(h, (0, 1))",
        "torch.sparse.softmax(a * 3, 1)",
        "torch.sparse.log_softmax(h, 0)",
        "d.sparse_mask(a.detach().coalesce())",
        "d.to_sparse()",
        "d.to_sparse_csr() @ x",
    ],
)
def test_values_and_gradients_match(expression, device):
    assert_matches_torch(lambda lib: with_gradients(lib, expression), atol=1e-5)


@pytest.mark.parametrize(
    ("expression", "dense"),
    [
        ("a.to_sparse_csr().t() @ d", "A.T @ d"),
        ("a.to_sparse_csr() @ b.to_sparse_csc().t()", "A @ B.T"),
        ("a.to_sparse_csr() + b", "A + B"),
        ("a @ torch.stack([x, 2 * x])", "A @ torch.stack([x, 2 * x])"),
        ("torch.stack([d, 2 * d]) @ a.t()", "torch.stack([d, 2 * d]) @ A.T"),
        ("w @ a", "w @ A"),
        ("w[:, None] * a * d[0] * v[0]", "w[:, None] * A * d[0] * v[0]"),
        ("a * b", "A * B"),
        ("a.abs().pow(3) - d", "A.abs().pow(3) - d"),
        ("a.to_sparse_csr().sum(1, keepdim=True)", "A.sum(1, keepdim=True)"),
        ("a.clone().mul_(2).add_(b).div_(4)", "(A * 2 + B) / 4"),
        ("d.clone().sub_(a)", "d - A"),
        ("a.sparse_mask(b.coalesce())", "A * (B != 0)"),
    ],
)
def test_what_pytorch_has_only_for_dense_tensors_matches_those(expression, dense, device):
    for name in "AB":
        dense = dense.replace(name, f"{name.lower()}.to_dense()")
    (_, got), grads = with_gradients(wgpu_tensor, expression)
    (_, want), wanted = with_gradients(torch, dense)
    assert_same([got, [grads[name] for name in wanted]], [want, list(wanted.values())], atol=1e-5)


@pytest.mark.parametrize(
    "expression",
    [
        "a.shape, a.size(1), a.dim(), a.numel(), len(a), a._nnz(), a.is_sparse, a.is_sparse_csr, a.is_leaf",
        "h.sparse_dim(), h.dense_dim(), d.sparse_dim(), d.dense_dim(), d.is_sparse, a.cpu().type()",
        "torch.is_tensor(a), isinstance(a, torch.Tensor), a.is_floating_point(), a.requires_grad",
        "a.is_coalesced(), a._indices(), a._values(), (c := a.coalesce()).is_coalesced(), c.indices()",
        "(r := a.to_sparse_csr()).crow_indices(), r.col_indices(), r.values(), r.to_sparse()",
        "(c := a.to_sparse_csc()).ccol_indices(), c.row_indices(), c.values(), c.t()",
        "torch.sparse_csr_tensor(i.new_tensor([0, 0, 3]).int(), i[1, :3].int(), v[:3]).col_indices()",
        "torch.sparse_coo_tensor(i, v), torch.sparse_coo_tensor(i.tolist(), [1] * 7), h.transpose(0, 1)",
        "torch.sparse.FloatTensor(i.cpu(), v.cpu(), torch.Size([4, 6])), torch.sparse.LongTensor(2, 3)",
        "a.double(), a.to(torch.int32), (a * 9).to(torch.int32).sum(), a.bool(), torch.zeros_like(a)",
        "(d > 0).to_sparse(), d.relu().to_sparse(1), v[0].to_sparse(), d.to_sparse(layout=torch.sparse_csr)",
        "empty @ x, empty + a, empty * a, empty @ a.t(), a @ empty.t(), torch.sparse.sum(empty), empty.t()",
        "empty.to_sparse_csr().crow_indices(), torch.sparse.softmax(empty, 1), a @ x[:, :0]",
        "torch.sparse.softmax(a * 1000, 0), torch.sparse.softmax(h, 2)",
    ],
)
def test_attributes_and_conversions_match(expression, device):
    assert_matches_torch(lambda lib: described(eval(expression, operands(lib)[0])), atol=1e-5)


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_a_sparse_leaf_accumulates_a_sparse_gradient(layout, device):
    def program(lib):
        names, _ = operands(lib)
        leaf = getattr(names["a"].detach(), f"to_sparse_{layout}")().requires_grad_()
        found = []
        for step in range(3):
            lib.sparse.mm(leaf, names["x"]).square().sum().backward()
            found.append(described(leaf.grad))
            if step == 1:
                leaf.grad.zero_()
        return found, leaf.is_leaf, names["v"].grad

    assert_matches_torch(program, atol=1e-4)


def test_products_have_higher_and_batched_derivatives(device):
    def derivatives(lib, convert):
        names, _ = operands(lib)
        v, x = names["v"].detach(), names["x"].detach()

        def loss(v, x):
            return (convert(lib, names["i"], v) @ x).sin().sum()

        return lib.func.hessian(loss, (0, 1))(v, x), lib.vmap(loss, (None, 0))(v, lib.stack([x, -2 * x]))

    got = derivatives(wgpu_tensor, lambda lib, i, v: lib.sparse_coo_tensor(i, v, (4, 5)))
    want = derivatives(torch, lambda lib, i, v: lib.zeros(4, 5).index_put(tuple(i), v, accumulate=True))
    assert_same(got, want, atol=1e-5)


def test_half_precision_sums_in_float32(device):
    row = wgpu_tensor.ones(1, 3000, dtype=wgpu_tensor.half)
    assert (row.to_sparse() @ row.T).item() == 3000  # in float16, adding 1 to 2048 changes nothing


def test_scipys_unsorted_and_repeated_columns_add_up(device):
    starts, columns = np.array([0, 3, 3, 4], np.int32), np.array([2, 0, 2, 1], np.int32)
    matrix = wgpu_tensor.sparse_csr_tensor(starts, columns, np.float32([1, 2, 3, 4]), (3, 3), device=device)
    assert matrix.square().to_dense().tolist() == [[4, 0, 16], [0, 0, 0], [0, 16, 0]]
    assert matrix.to_sparse_coo().indices().tolist() == [[0, 0, 2], [0, 2, 1]]


def test_a_matrix_from_numpy_multiplies_features_on_the_gpu(gpu):
    indices, values = (wgpu_tensor.from_numpy(each) for each in (np.array(FIRST), noise(0, 7)))
    matrix = wgpu_tensor.sparse.FloatTensor(indices, values.requires_grad_(), (4, 5))
    product = matrix @ wgpu_tensor.ones(5, 2)
    product.sum().backward()
    assert (matrix.is_cpu, product.is_cuda, values.grad.is_cpu) == (True, True, True)
    assert values.grad.tolist() == [2] * 7
    assert_same(product, matrix.cuda().to_dense() @ wgpu_tensor.ones(5, 2))


@pytest.mark.parametrize(
    "expression",
    [
        "a.detach()",
        "a * 2",
        "h.detach().double().requires_grad_()",
        "a.detach().to_sparse_csr()",
        "a.detach().to_sparse_csr().t().half()",
        "empty",
        "torch.arange(2000.0).view(40, 50).to_sparse()",
        "torch.nn.Parameter(a.detach())",
    ],
)
def test_prints_as_pytorch_does(expression):
    with wgpu_tensor.device("cpu"):
        got, want = (repr(eval(expression, operands(lib)[0])) for lib in (wgpu_tensor, torch))
    assert got == want

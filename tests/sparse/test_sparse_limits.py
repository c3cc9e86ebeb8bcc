"""Bad input, unsupported ops, memory, and the cost to programs that have no sparse tensor."""

import asyncio
import inspect
import tracemalloc

import numpy as np
import pytest
from support.both_libraries import assert_same, noise, work_of
from support.child_process import printed_by

import wgpu_tensor as torch
from wgpu_tensor.sparse._tensor import _OPS


def small():
    return torch.sparse_coo_tensor([[0, 1, 1], [1, 0, 0]], [1.0, 2.0, 3.0], (2, 2))


@pytest.mark.parametrize(
    ("expression", "error", "words"),
    [
        ("coo([[0], [3]], [1.0], (2, 3))", IndexError, "index 3 is out of range for dim 1"),
        ("coo([[-1], [0]], [1.0])", IndexError, "index -1 is out of range for dim 0"),
        ("coo([0, 1], [1.0, 2.0], (2,))", RuntimeError, "indices must have shape"),
        ("coo([[0, 1]], [1.0], (2,))", RuntimeError, "indices for 2 entries, but values for 1"),
        ("coo([[0]], [1.0], (2, 2))", RuntimeError, "does not fit"),
        ("coo([[0.5]], [1.0])", TypeError, "whole numbers"),
        ("coo([[1, 0]], [1.0, 2.0], is_coalesced=True)", RuntimeError, "row-major order"),
        ("coo(size=(2**32, 2**32))", RuntimeError, "more than 2"),
        ("csr([0, 2, 1], [0], [1.0])", RuntimeError, "never decrease"),
        ("csr([0, 1], [0], [1.0], (2, 2))", RuntimeError, "needs 3 crow_indices"),
        ("csr([0, 1], [2], [1.0], (1, 2))", IndexError, "index 2 is out of range for dim 1"),
        ("a.values()", RuntimeError, "coalesce"),
        ("a.crow_indices()", RuntimeError, "layout torch.sparse_csr"),
        ("a.to_dense().indices()", RuntimeError, "is dense"),
        ("a @ torch.ones(3, 2)", RuntimeError, "cannot be multiplied"),
        ("a @ torch.ones(2, 2).long()", RuntimeError, "same dtype"),
        ("a + torch.ones(2, 3).to_sparse()", RuntimeError, "must be equal"),
        ("a.requires_grad_().mul_(2)", RuntimeError, "leaf"),
        ("a + 1", NotImplementedError, "fill in"),
        ("a + torch.ones(2)", NotImplementedError, "fill in"),
        ("a.add_(torch.ones(2, 2))", NotImplementedError, "in place"),
        ("a ** 0", NotImplementedError, "positive"),
        ("a.exp()", NotImplementedError, "exp is not implemented for sparse"),
        ("list(a)", NotImplementedError, "sparse"),
        ("torch.ones(2, 2)[a.long()]", NotImplementedError, "sparse"),
        ("torch.cat([a, a])", NotImplementedError, "sparse"),
        ("torch.nn.Dropout()(a)", NotImplementedError, "sparse"),
        ("torch.mm(a, a, out=torch.empty(2, 2))", NotImplementedError, "out="),
        ("torch.vmap(torch.sum)(a)", NotImplementedError, "sparse"),
        ("torch.autograd.grad(a.requires_grad_().sum(), a)", NotImplementedError, "dense values"),
    ],
)
def test_errors_name_the_cause(expression, error, words, device):
    names = {"torch": torch, "coo": torch.sparse_coo_tensor, "csr": torch.sparse_csr_tensor, "a": small()}
    with pytest.raises(error, match=words):
        eval(expression, names)


def test_indices_that_only_the_gpu_knows_are_checked_without_waiting(gpu):
    indices, values = torch.arange(4).view(2, 2), torch.ones(2)
    made = []
    work = work_of(lambda: made.append(torch.sparse_coo_tensor(indices, values, (3, 3)) @ torch.ones(3)))
    assert work["bytes_downloaded"] == 0
    with pytest.raises(IndexError):
        made[0].tolist()
    with pytest.raises(IndexError):  # row 1, column 3 must not pass for row 2, column 0
        torch.sparse_coo_tensor(indices, values, (3, 3)).to_dense().tolist()
    with pytest.raises(IndexError):
        torch.sparse_csr_tensor(torch.arange(2), indices[0], values, (1, 3)).to_dense().tolist()
    with pytest.raises(IndexError, match="index 3 is out of range"):
        torch.sparse_coo_tensor(indices, values, (3, 3), check_invariants=True)


def test_every_method_refuses_or_agrees_with_the_dense_tensor():
    of_layout = "_", "to_sparse", "sparse_", "dense_dim", "coalesce", "is_coalesced", "indices", "values"
    with torch.device("cpu"):
        for name, method in inspect.getmembers(torch.Tensor, inspect.isfunction):
            if name.startswith(of_layout) or name.endswith("_indices") or name == "type":
                continue
            for count in (0, 1):
                try:
                    got = getattr(small(), name)(*[small()] * count)
                    got = asyncio.run(got) if inspect.iscoroutine(got) else got
                except NotImplementedError:
                    continue
                except (TypeError, RuntimeError, AttributeError):  # these are not its arguments
                    own = "as_subclass", "numpy_async", "requires_grad_", "size"
                    assert method.__name__ in _OPS or name in own, name
                    continue
                want = getattr(small().to_dense().clone(), name)(*[small().to_dense()] * count)
                assert_same(got.to_dense() if torch.is_tensor(got) else got, want, where=name)


def peak_bytes(action, device):
    if device == "cpu":
        tracemalloc.start()
        try:
            return action(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    torch.webgpu.synchronize()
    torch.webgpu.reset_peak_memory_stats()
    before = torch.webgpu.memory_allocated()
    return action(), torch.webgpu.max_memory_allocated() - before


def test_a_matrix_of_ten_billion_elements_costs_only_its_entries(device):
    size, count = 100_000, 20_000
    rows, columns = np.random.default_rng(0).integers(size, size=(2, count))
    weights, features = noise(1, count), noise(2, size, 2)

    def step():
        v, x = torch.tensor(weights, requires_grad=True), torch.tensor(features, requires_grad=True)
        matrix = torch.sparse_coo_tensor(torch.tensor(np.stack([rows, columns])), v, (size, size))
        both_ways = (matrix + matrix.t()).to_sparse_csr() * x.new_ones(size, 1).expand(size, size)
        product = both_ways @ x
        product.sum().backward()
        others = torch.sparse.sum(torch.sparse.softmax(matrix, 1)), (matrix @ matrix.t())._nnz()
        return product.detach().numpy(), v.grad.numpy(), others[0].item(), others[1]

    (product, by_values, softmax_total, pairs), peak = peak_bytes(step, device)
    want = np.zeros_like(features)
    np.add.at(want, rows, weights[:, None] * features[columns])
    np.add.at(want, columns, weights[:, None] * features[rows])
    np.testing.assert_allclose(product, want, atol=1e-5)
    np.testing.assert_allclose(by_values, features[rows].sum(1) + features[columns].sum(1), atol=1e-5)
    assert softmax_total == pytest.approx(len(set(rows)), rel=1e-4)
    meeting = {}
    for row, column in zip(rows, columns, strict=True):
        meeting.setdefault(column, []).append(row)
    assert pairs == len({(one, other) for each in meeting.values() for one in each for other in each})
    assert peak < 32 << 20


def test_a_product_never_holds_entries_times_features(device, monkeypatch):
    monkeypatch.setattr("wgpu_tensor.sparse._products.most_terms", lambda beside: 1 << 16)
    count, width = 16_384, 64
    indices = torch.tensor(np.random.default_rng(0).integers(50, size=(2, count)))
    v, x = torch.ones(count, requires_grad=True), torch.ones(50, width, requires_grad=True)

    def step():
        total = (torch.sparse_coo_tensor(indices, v, (50, 50)) @ x).sum()
        total.backward()
        return total.item(), v.grad.unique().tolist(), x.grad.sum().item()

    found, peak = peak_bytes(step, device)
    assert found == (count * width, [width], count * width)
    assert peak < count * width * 4 * 0.75


def test_only_a_sparse_tensor_makes_ops_check_their_arguments():
    script = """
from wgpu_tensor._api import overrides
print("wgpu_tensor.sparse" in sys.modules)
exec("from wgpu_tensor import *", {})
x = torch.ones(2, 2, device="cpu")
torch.sparse.mm(x, x), torch.spmm(x, x).to_dense(), x.sparse_dim(), isinstance(x, torch.sparse.FloatTensor)
print(bool(overrides._PLAIN))
print(torch.mm(x, x.to_sparse()).sum().item(), bool(overrides._PLAIN))
"""
    assert printed_by(script) == ["False", "False", "8.0 True"]

"""Sparse tensors as a module's state, in copies, and under `compile`."""

import copy
import pickle

import numpy as np
import pytest
import torch
from support.both_libraries import assert_matches_torch, assert_same, noise

import wgpu_tensor
from wgpu_tensor.sparse._creation import rebuild_sparse_tensor_v1

pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")


def adjacency(lib, seed=0):
    return lib.tensor(np.maximum(noise(seed, 6, 6), 0)).to_sparse()


def graph_network(lib, seed=0):
    class Network(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = lib.nn.Parameter(lib.tensor(noise(1, 3, 3)))
            self.register_buffer("graph", adjacency(lib, seed))

        def forward(self, x):
            return lib.sparse.mm(self.graph, lib.spmm(self.graph, x @ self.weight).tanh())

    return Network()


def test_a_graph_network_trains_as_in_pytorch(device):
    def program(lib):
        model, x = graph_network(lib), lib.tensor(noise(2, 6, 3))
        for _ in range(3):
            model.zero_grad()
            model(x).square().mean().backward()
            model.weight.data.sub_(model.weight.grad, alpha=0.05)
        return model.weight

    assert_matches_torch(program, atol=1e-5)


def test_a_buffer_moves_with_its_module_and_is_in_its_state(gpu):
    model, other = graph_network(wgpu_tensor), graph_network(wgpu_tensor, seed=5)
    assert model.to("cpu", wgpu_tensor.float64).graph.dtype is wgpu_tensor.float64
    assert (model.graph.is_cpu, model.graph.indices().is_cpu) == (True, True)
    assert other.graph._nnz() != model.graph._nnz()
    other.load_state_dict(model.state_dict())
    assert (other.graph.is_sparse, other.graph.is_cuda, other.graph.indices().is_cuda) == (True,) * 3
    assert_same(other.graph.to_dense(), adjacency(torch).to_dense())


def test_a_sparse_parameter_keeps_its_gradient_when_it_moves(gpu):
    model = wgpu_tensor.nn.Module()
    model.graph = graph = wgpu_tensor.nn.Parameter(adjacency(wgpu_tensor))
    graph.sum().backward()
    model.cpu().graph.sum().backward()
    assert (model.graph is graph, graph.is_cpu, graph.grad.is_cpu) == (True,) * 3
    assert graph.grad.values().tolist() == [2] * graph._nnz()
    with pytest.raises(NotImplementedError, match="sparse"):
        wgpu_tensor.optim.Adam(model.parameters()).step()


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_copies_are_whole_and_separate(duplicate, layout, device):
    original = getattr(adjacency(wgpu_tensor), f"to_sparse_{layout}")().requires_grad_()
    original.note = "kept"
    made = duplicate(original)
    original.data.mul_(2)
    assert (made.layout, made.device, made.requires_grad) == (original.layout, original.device, True)
    assert made.note == "kept"
    assert_same(made.to_dense() * 2, original.to_dense())


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_what_pytorch_stores_is_rebuilt(layout, device):
    theirs = getattr(adjacency(torch), f"to_sparse_{layout}")()
    _, (of, data) = theirs.__reduce_ex__(2)
    data = [wgpu_tensor.tensor(each.numpy()) if torch.is_tensor(each) else each for each in data]
    rebuilt = rebuild_sparse_tensor_v1(str(of), data)
    assert str(rebuilt.layout) == str(of)
    assert_same(rebuilt.to_dense(), theirs.to_dense())


def test_compile_sees_a_buffer_that_is_replaced_in_place(gpu):
    model, x = graph_network(wgpu_tensor), wgpu_tensor.tensor(noise(2, 6, 3))
    compiled = wgpu_tensor.compile(model)
    with pytest.warns(RuntimeWarning, match="uses a sparse tensor"):
        for seed in (0, 0, 0, 0, 1):
            model.graph.copy_(adjacency(wgpu_tensor, seed))
            assert_same(compiled(x), model(x), atol=1e-5)
    with pytest.raises(NotImplementedError, match="sparse"):
        wgpu_tensor.compile(lambda x: model.graph.exp() @ x)(x)


def test_a_function_may_take_and_save_a_sparse_tensor(device):
    def program(lib):
        class Product(lib.autograd.Function):
            @staticmethod
            def forward(ctx, pattern, values, x):
                matrix = lib.sparse_coo_tensor(pattern._indices(), values, pattern.shape)
                ctx.save_for_backward(matrix, x)
                return matrix @ x

            @staticmethod
            def backward(ctx, g):
                matrix, x = ctx.saved_tensors
                return None, (g @ x.T)[tuple(matrix._indices())], matrix.t() @ g

        graph, x = adjacency(lib), lib.tensor(noise(2, 6, 3), requires_grad=True)
        values = graph.values().clone().requires_grad_()
        Product.apply(graph, values, x).square().sum().backward()
        return values.grad, x.grad

    assert_matches_torch(program, atol=1e-5)


def test_compile_runs_eagerly_with_a_sparse_argument(gpu):
    graph, x = adjacency(wgpu_tensor), wgpu_tensor.ones(6, 3)
    with pytest.warns(RuntimeWarning, match="takes a sparse tensor"):
        assert_same(wgpu_tensor.compile(lambda a, x: a @ x)(graph, x), graph.to_dense() @ x)


def test_dense_factories_refuse_a_sparse_layout():
    with pytest.raises(NotImplementedError, match="dense tensors only"):
        wgpu_tensor.zeros(2, 2, layout=wgpu_tensor.sparse_coo)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@pytest.mark.parametrize(
    ("writer", "reader"), [(wgpu_tensor, torch), (torch, wgpu_tensor), (wgpu_tensor,) * 2]
)
def test_a_checkpoint_holds_a_sparse_tensor(layout, writer, reader, device, tmp_path):
    graph = getattr(adjacency(writer), f"to_sparse_{layout}")()
    writer.save({"graph": graph}, tmp_path / "graph.pt")
    loaded = reader.load(tmp_path / "graph.pt")["graph"]
    assert str(loaded.layout) == str(graph.layout)
    assert_same(loaded.to_dense(), graph.to_dense())

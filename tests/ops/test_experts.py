"""The product of a mixture of experts, against PyTorch on gathered weights."""

import gguf
import numpy as np
import pytest
import torch as pytorch
from support.oracle import Counted, noise, resident

import wgpu_tensor as torch
from wgpu_tensor._graph.block_formats import FORMATS
from wgpu_tensor._ops.products.experts import expert_linear


def gathered(x, weight, ids):
    return (weight[ids] @ (x if x.ndim == 3 else x[:, None]).unsqueeze(-1)).squeeze(-1)


def check(tokens, slots, shape, name=None, own_rows=False, dtype="float32"):
    rng = np.random.default_rng(0)
    ids = rng.integers(1, shape[0], (tokens, slots))
    x = rng.standard_normal((tokens, slots, shape[2]) if own_rows else (tokens, shape[2]), np.float32)
    seed = rng.standard_normal((tokens, slots, shape[1]), np.float32)
    weight = rng.standard_normal(shape, np.float32)
    if name:
        blocks = gguf.quantize(weight, gguf.GGMLQuantizationType[name])
        weight, stored = gguf.dequantize(blocks, gguf.GGMLQuantizationType[name]), torch.tensor(blocks)
    else:
        stored = torch.tensor(weight).to(getattr(torch, dtype))
        weight = stored.float().numpy().copy()
        stored[0] = torch.nan  # which no id chooses
        stored.requires_grad_()
    ours = torch.tensor(x, requires_grad=True), stored
    theirs = pytorch.tensor(x, requires_grad=True), pytorch.tensor(weight, requires_grad=True)
    got = expert_linear(*ours, torch.tensor(ids), FORMATS.get(name))
    expected = gathered(*theirs, pytorch.tensor(ids))
    got.backward(torch.tensor(seed))
    expected.backward(pytorch.tensor(seed))
    np.testing.assert_allclose(got.detach().numpy(), expected.detach(), atol=1e-4)
    np.testing.assert_allclose(ours[0].grad.numpy(), theirs[0].grad, atol=1e-4)
    if not name:
        rounding = torch.finfo(stored.dtype).eps
        np.testing.assert_allclose(stored.grad.float().numpy(), theirs[1].grad, rounding, 1e-4)


CASES = [
    (1, 3, (5, 12, 64)),
    (2, 2, (5, 7, 30), None, True, "bfloat16"),
    (1, 3, (5, 9, 96), "Q4_0"),
    (11, 2, (5, 12, 64), "Q8_0", True),
    (41, 2, (5, 20, 24), None, False, "float16"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_kernel_and_its_gradients(case, kernel_variants):
    check(*case)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_on_the_cpu(case, device):
    check(*case)


@pytest.mark.parametrize("case", [(2, 3, (7, 8, 64)), (1, 2, (2, 300, 64), "Q4_0")], ids=str)
def test_runs_in_chunks(case, small_bindings):
    check(*case)


def test_one_dispatch_and_no_copy_of_the_weights(gpu):
    weight, x = resident(noise(torch, 4, 256, 64)), resident(noise(torch, 1, 64))
    ids = resident(torch.tensor([[3, 1]]))
    torch.webgpu.reset_peak_memory_stats()
    before = torch.webgpu.memory_allocated()
    with Counted() as counted:
        (expert_linear(x, weight, ids) + 1).tolist()
    assert counted.dispatches == 1
    assert torch.webgpu.max_memory_allocated() - before < weight[0].numel()


@pytest.mark.parametrize(("tokens", "bad"), [(1, -1), (1, 3), (12, 3)])
def test_a_bad_id_is_reported(tokens, bad, device):
    ids = torch.zeros(tokens, 1, dtype=torch.int64) + bad
    with pytest.raises(IndexError):
        expert_linear(noise(torch, tokens, 64), noise(torch, 3, 12, 64), ids).tolist()


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("tokens", [2, 7])
def test_transforms(tokens, device):
    def results(library, product):
        x, weight = noise(library, tokens, 2), noise(library, 3, 4, 2, seed=1)
        ids = library.arange(2 * tokens).view(tokens, 2) % 3
        yield from library.func.jacfwd(product, (0, 1))(x, weight, ids)
        yield from library.func.jacrev(product, (0, 1))(x, weight, ids)
        yield library.func.hessian(lambda w: product(x, w, ids).square().sum())(weight)
        yield library.vmap(product, (None, None, 0))(x, weight, library.stack([ids, 2 - ids]))

    for got, expected in zip(results(torch, expert_linear), results(pytorch, gathered), strict=True):
        np.testing.assert_allclose(got.numpy(), expected, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_empty_and_mismatched_shapes(device):
    x, weight, ids = torch.ones(2, 8), torch.ones(3, 4, 8), torch.zeros(2, 5, dtype=torch.int32)
    assert expert_linear(x[:0], weight, ids[:0]).shape == (0, 5, 4)
    with pytest.raises(RuntimeError, match=r"\(2, 7\) and ids of shape \(2, 5\) do not fit"):
        expert_linear(x[:, 1:], weight, ids)

"""The ops of this folder have no rules of their own, so they must take every transform from their parts."""

import pytest
import torch
from support.oracle import Case, Operand, assert_close
from support.replays import Watched

import wgpu_tensor

# Functions of `x`, whose shape is (3, 4) and whose values lie between 0.2 and 0.8.
FUNCTIONS = [
    "torch.einsum('ij,kj,k->i', x, x, x[:, 0])",
    "x.topk(2).values * x.median(1, True).values * x.quantile(0.3)",
    "x.cumprod(1) + x.cummax(0).values + x.logcumsumexp(1)",
    "torch.fft.irfft(torch.fft.rfft(x, 70) ** 2)[:, :6]",
    "x.lgamma() + x.i0() + torch.special.ndtri(x) + x.sinc()",
    "x[0].diag() * x.diag_embed().sum(0) + x.repeat_interleave(2, 0)[:4].cov()",
    "x.scatter_reduce(0, torch.tensor([[0, 1, 1, 2], [0, 2, 1, 2]]), x[:2] * 1.1, 'amax')",
    "torch.linalg.cross(x.T, x.T.flip(0)).sum(1) + torch.linalg.norm(x, 1) + torch.trapezoid(x, dim=0)",
]


def values(lib, seed):
    return lib.tensor(Operand((3, 4), low=0.2, high=0.8).draw(seed))


def loss_of(lib, code):
    return lambda x: Case(code).evaluate(lib, x=x).sin().mean()


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("code", FUNCTIONS)
def test_batched_gradients_and_hessians(code, device):
    func, ours, theirs = wgpu_tensor.func, loss_of(wgpu_tensor, code), loss_of(torch, code)
    batch = wgpu_tensor.stack([values(wgpu_tensor, seed) for seed in range(2)])
    want = torch.stack([torch.autograd.functional.jacobian(theirs, values(torch, seed)) for seed in range(2)])
    assert_close(func.vmap(func.grad(ours))(batch).contiguous(), want)
    assert_close(func.hessian(ours)(batch[0]), torch.autograd.functional.hessian(theirs, values(torch, 0)))


@pytest.mark.filterwarnings("error")  # a fallback to eager warns
def test_compile_replays_a_transform_with_a_sort(gpu):
    def loudest(x):
        return wgpu_tensor.fft.rfft(x, 90).abs().topk(2).values

    compiled = Watched(loudest)
    for seed in range(5):
        want = torch.fft.rfft(values(torch, seed), 90).abs().topk(2).values
        assert_close(compiled(values(wgpu_tensor, seed).clone()), want)
    assert compiled.replayed

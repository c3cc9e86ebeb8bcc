"""A program whose sizes keep changing stops compiling, and its results do not show it."""

import numpy as np
import pytest
from system.stress.peaks import counting

import wgpu_tensor as torch
import wgpu_tensor.nn.functional as F
from wgpu_tensor import nn
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._executors.webgpu.kernels.variants import GPU, LAVAPIPE, VARIANTS


class Block(nn.Module):
    def __init__(self, is_fused, width=64):
        super().__init__()
        self.is_fused = is_fused
        self.embedding, self.norm = nn.Embedding(50, width), nn.LayerNorm(width)
        self.mixed, self.head = nn.Linear(width, 3 * width), nn.Linear(width, 50)

    def forward(self, tokens):
        x = self.embedding(tokens)
        q, k, v = (
            each.unflatten(-1, (2, -1)).transpose(1, 2) for each in self.mixed(self.norm(x)).chunk(3, -1)
        )
        y = (
            F.scaled_dot_product_attention(q, k, v, is_causal=True)
            if self.is_fused
            else (q @ k.mT).softmax(-1) @ v
        )
        logits = self.head(F.gelu(x + y.transpose(1, 2).flatten(2)))
        return F.cross_entropy(logits.flatten(0, 1), tokens.flatten())


def batch(size, length):
    return torch.tensor(np.arange(size * length).reshape(size, length) * 7 % 50)


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize("tuning", [GPU, LAVAPIPE], ids=["gpu", "software"])
def test_after_a_few_batches_new_sizes_compile_nothing(tuning, is_fused):
    rng = np.random.default_rng(0)
    with counting() as executor:
        executor.configure(tuning)
        model = Block(is_fused)
        optimizer, totals = torch.optim.AdamW(model.parameters()), []
        # On a software driver, short attention has other kernels, which the first batches need not have met.
        shortest = 65 if is_fused and tuning is LAVAPIPE else 8
        for length in rng.permutation(np.arange(shortest, 200))[:24].tolist():
            optimizer.zero_grad()
            model(batch(int(rng.integers(2, 33)), length)).backward()
            executor.flush()
            optimizer.step()
            executor.flush()
            totals.append(executor.gpu.stats.shaders_compiled)
    assert totals[-1] == totals[7] > totals[0]


@pytest.mark.parametrize("variant", ["discrete", "lavapipe"])
def test_general_kernels_give_the_same_bits(variant, gpu):
    model = Block(is_fused=False)

    def gradients(*shape):
        model.zero_grad()
        loss = model(batch(*shape))
        loss.backward()
        # The embedding's gradient is added up by atomics, in any order.
        return [loss.item(), *(each.grad.tolist() for each in list(model.parameters())[1:])]

    torch.webgpu.synchronize()
    with reconfigured(gpu, VARIANTS[variant]):
        special = gradients(9, 72)
    with reconfigured(gpu, VARIANTS[variant]):
        gradients(2, 9)
        before = torch.webgpu.stats()["shaders_compiled"]
        assert gradients(9, 72) == special
        assert torch.webgpu.stats()["shaders_compiled"] > before


def test_a_size_that_keeps_coming_gets_its_own_kernels():
    with counting() as executor, torch.no_grad():
        model, totals = Block(is_fused=False), []
        for shape in [(2, 9), (3, 17), *[(32, 192)] * 12]:
            sum(model(batch(*shape)) for _ in range(2)).item()
            totals.append(executor.gpu.stats.shaders_compiled)
    assert totals[2] == totals[9] < totals[10] == totals[-1], totals

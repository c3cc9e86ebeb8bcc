"""Mixed precision on the device."""

import pytest
import torch
import torch.nn.functional as F

import wgpu_tensor.pytorch  # noqa: F401


def test_the_ops_that_cast_are_those_of_cuda():
    def casting(key):
        names = torch._C._dispatch_get_all_op_names()
        return {name for name in names if torch._C._dispatch_has_kernel_for_dispatch_key(name, key)}

    ours, cuda = casting("AutocastPrivateUse1"), casting("AutocastCUDA")
    assert {name for name in ours ^ cuda if name.startswith("aten::") and "cudnn" not in name} == set()


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_each_kind_of_op_gets_its_dtype(half):
    x = torch.ones(2, 2, device="webgpu")
    with torch.autocast("webgpu", half):
        low = F.linear(x, x)
        heads = x[None, None]
        halves = [
            low,
            low + low,
            torch.einsum("ij,jk", x, low),
            low.sum(dtype=half),
            low.softmax(0, half),
            low.atan2(low),
            F.scaled_dot_product_attention(heads, heads, heads),
        ]
        floats = [low.exp(), low**2, 2**low, low.sum(), low.softmax(0), low.norm(), low.atan2(x)]
        floats += [F.layer_norm(low, [2]), F.mse_loss(low, x), torch.ones(2, 2) @ torch.ones(2, 2)]
        assert [each.dtype for each in halves] == [half] * len(halves)
        assert [each.dtype for each in floats] == [torch.float32] * len(floats)
        assert x.long().sum().dtype is torch.int64
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x, x)
    assert (x @ x).dtype is torch.float32


@pytest.mark.filterwarnings("ignore:aten.._amp")
def test_a_scaler_skips_the_step_that_overflows():
    weight = torch.ones(1, 2, device="webgpu", requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.25)
    scaler, seen = torch.amp.GradScaler("webgpu", init_scale=2.0**16), []
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast("webgpu"):
            loss = F.linear(torch.ones(1, 2, device="webgpu"), weight).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        seen.append((scaler.get_scale(), weight.tolist()))
    assert seen == [(2**15, [[1, 1]]), (2**15, [[0.75, 0.75]])]

"""Training on the device "webgpu": the same numbers as on the CPU, from few kernels and no stray transfer."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_map_only

import wgpu_tensor
import wgpu_tensor.pytorch
from wgpu_tensor.pytorch import _on_host

DEVICE = "webgpu"


@pytest.fixture(autouse=True)
def _strict(monkeypatch):
    monkeypatch.setattr(_on_host, "is_strict", True)
    torch.manual_seed(0)


def cost_of(work):
    torch.webgpu.synchronize()
    before = wgpu_tensor.webgpu.stats()
    work()
    torch.webgpu.synchronize()
    return {name: count - before[name] for name, count in wgpu_tensor.webgpu.stats().items()}


def assert_like_cpu(function, **tolerances):
    torch.manual_seed(0)
    expected = function("cpu")
    torch.manual_seed(0)
    torch.testing.assert_close(function(DEVICE), expected, check_device=False, **tolerances)


def parameters(device, count=2, size=5):
    params = [nn.Parameter(torch.randn(size).to(device)) for _ in range(count)]
    for each in params:
        each.grad = torch.randn(size).to(device)
    return params


OPTIMIZERS = [
    ("AdamW", {}),
    ("AdamW", {"foreach": True}),
    ("AdamW", {"fused": True, "amsgrad": True, "maximize": True}),
    ("Adam", {"fused": True, "weight_decay": 0.1}),
    ("SGD", {"fused": True, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    ("SGD", {"fused": True, "momentum": 0.9, "nesterov": True}),
    ("Adagrad", {"fused": True, "lr_decay": 0.1}),
]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_optimizers(name, options):
    def run(device):
        params = parameters(device)
        optimizer = getattr(torch.optim, name)(params, lr=0.1, **options)
        for _ in range(2):
            optimizer.step()
            optimizer.load_state_dict(tree_map_only(torch.Tensor, torch.Tensor.cpu, optimizer.state_dict()))
            optimizer.step()
        return params, optimizer.state_dict()["state"]

    assert_like_cpu(run)


@pytest.mark.parametrize("name", ["AdamW", "SGD"])
def test_a_fused_step_unscales_and_is_skipped_on_the_device(name):
    def run(device):
        params = parameters(device)
        optimizer = getattr(torch.optim, name)(params, lr=torch.tensor(0.1), fused=True)
        optimizer.grad_scale = torch.tensor(4.0, device=device)
        for found in 0.0, 1.0, 0.0:
            optimizer.found_inf = torch.tensor(found, device=device)
            assert not cost_of(optimizer.step)["bytes_downloaded"]
        return params, [each.grad for each in params], optimizer.state_dict()["state"]

    assert_like_cpu(run)


@pytest.mark.parametrize("fused", [None, True])
def test_adamw_takes_about_one_kernel_for_each_parameter(fused):
    count = 100
    optimizer = torch.optim.AdamW(parameters(DEVICE, count, 64), fused=fused)
    optimizer.step()
    cost = cost_of(optimizer.step)
    assert count <= cost["dispatches"] <= 1.1 * count
    assert cost["bytes_uploaded"] == cost["bytes_downloaded"] == 0


def test_the_scalers_ops():
    def run(device):
        scale, streak = torch.tensor(8.0, device=device), torch.zeros((), dtype=torch.int32, device=device)
        seen = []
        for value in 1.0, 2.0, math.inf, 3.0, math.nan:
            grads = [torch.tensor([value, 4.0], device=device), torch.ones(2, device=device)]
            found = torch.zeros((), device=device)
            torch._amp_foreach_non_finite_check_and_unscale_(grads, found, 1 / scale)
            torch._amp_update_scale_(scale, streak, found, 2.0, 0.5, 2)
            seen.append([*grads, found, scale.clone(), streak.clone()])
        return seen

    assert_like_cpu(run, equal_nan=True)


def test_a_step_moves_only_its_batch_and_its_loss():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    model = nn.Sequential(nn.Embedding(8, 8), layer, nn.RMSNorm(8)).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        ids = torch.randint(8, (2, 4)).to(DEVICE)
        loss = F.cross_entropy(model(ids).flatten(0, 1) * torch.tensor(0.5), ids.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        assert math.isfinite(loss.item())

    step()
    cost = cost_of(step)
    assert (cost["bytes_uploaded"], cost["bytes_downloaded"]) == (2 * 4 * 8, 4)


LAYERS = {
    "lstm": lambda: nn.LSTM(4, 4, batch_first=True),
    "gru": lambda: nn.GRU(4, 4, batch_first=True),
    "rms_norm": lambda: nn.RMSNorm(4),
    "weight_norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)),
}


@pytest.mark.filterwarnings("ignore:WebGPU has no torch.float64")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_layers_that_have_ops_of_their_own(name, dtype):
    def run(device):
        layer, x = LAYERS[name]().to(device, dtype), torch.randn(3, 2, 4).to(device, dtype).requires_grad_()
        result = layer(x)
        result = result[0] if isinstance(result, tuple) else result
        return result, torch.autograd.grad(result.square().sum(), [x, *layer.parameters()])

    assert_like_cpu(run)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@torch.no_grad()
def test_the_fast_paths_of_transformers():
    def run(device):
        layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        encoder, x = nn.TransformerEncoder(layer, 1).eval().to(device), torch.randn(2, 3, 8).to(device)
        padding = torch.tensor([[False, False, True], [False] * 3], device=device)
        later = torch.ones(3, 3, dtype=torch.bool, device=device).triu(1)
        return (
            encoder(x, src_key_padding_mask=padding)[:, :2],
            encoder(x, later),
            encoder.layers[0].self_attn(x, x, x, key_padding_mask=padding),
        )

    assert_like_cpu(run)


@pytest.mark.parametrize("shapes", [[(16, 4), (3, 4, 8)], [(3, 4, 8), (8, 16)], [(4, 16), (16, 8)]], ids=str)
def test_grouped_products(shapes):
    def run(device):
        operands = [torch.randn(shape).to(device).requires_grad_() for shape in shapes]
        ends = torch.tensor([4, 4, 16], dtype=torch.int32, device=device)
        results = []

        def work():
            results.append(F.grouped_mm(*operands, offs=ends))
            results.extend(torch.autograd.grad(results[0].square().sum(), operands))

        assert not cost_of(work)["bytes_downloaded"]
        return results

    assert_like_cpu(run, atol=1e-4, rtol=1e-5)


def test_integers_are_counted_as_on_cuda():
    ids = torch.tensor([0, 3, 3, 7, 9, -1, 4], dtype=torch.int32)
    for options in {"bins": 8, "max": 7}, {"bins": 5}:
        expected = ids.float().histc(**options).int()
        torch.testing.assert_close(ids.to(DEVICE).histc(**options).cpu(), expected)


def test_the_steps_of_synchronized_batch_norm_make_up_batch_norm():
    x, grad, layer = torch.randn(5, 3, 2, requires_grad=True), torch.randn(5, 3, 2), nn.BatchNorm1d(3)
    nn.init.normal_(layer.weight)
    weight, bias, *running = (each.to(DEVICE) for each in list(layer.state_dict().values())[:4])
    result = layer(x)
    gradients = torch.autograd.grad(result, [x, *layer.parameters()], grad)

    parts, grads = (each.detach().to(DEVICE).split([2, 3]) for each in (x, grad))
    counts = torch.tensor([4, 6], dtype=torch.int32, device=DEVICE)
    own = map(torch.stack, zip(*(torch.batch_norm_stats(each, 1e-5) for each in parts), strict=True))
    pooled = torch.batch_norm_gather_stats_with_counts(parts[0], *own, *running, 0.1, 1e-5, counts.float())
    operands = [(*pair, *pooled, weight) for pair in zip(grads, parts, strict=True)]
    totals = sum(torch.stack(torch.batch_norm_backward_reduce(*each, True, True, True)) for each in operands)
    found = [
        torch.cat([torch.batch_norm_elemt(each, weight, bias, *pooled, 1e-5) for each in parts]),
        torch.cat([torch.batch_norm_backward_elemt(*each, *totals[:2], counts) for each in operands]),
        *totals[2:],
        *running,
    ]
    expected = [result, *gradients, layer.running_mean, layer.running_var]
    torch.testing.assert_close(found, expected, check_device=False)


FUSED = {
    "attention": lambda x, w: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "layer_norm": lambda x, w: F.layer_norm(x, (8,)),
    "rms_norm": lambda x, w: F.rms_norm(x, (8,)),
    "group_norm": lambda x, w: F.group_norm(x, 2),
    "max_pool": lambda x, w: F.max_pool2d(x, 2),
    "convolution": lambda x, w: F.silu(F.conv2d(x, w)),
}


@pytest.mark.parametrize("name", FUSED)
@torch.no_grad()
def test_a_layer_is_one_kernel_in_inference(name):
    operands, results = [torch.randn(1, 4, 6, 8), torch.randn(2, 4, 3, 3)], []
    on_device = [each.to(DEVICE) for each in operands]
    assert cost_of(lambda: results.append(FUSED[name](*on_device)))["dispatches"] == 1
    torch.testing.assert_close(results[0].cpu(), FUSED[name](*operands))

"""Derivatives and compiled functions on the WebGPU device, against the NumPy device."""

import pytest
from support.comparison import assert_same
from support.replays import Watched

import wgpu_tensor as torch
from wgpu_tensor import func, nn, webgpu
from wgpu_tensor._conformance.operands import Operands
from wgpu_tensor.nn import functional as F


def on_both_devices(compute):
    for on_gpu, on_cpu in zip(
        compute(Operands("float32", "webgpu")), compute(Operands("float32", "cpu")), strict=True
    ):
        assert_same(on_gpu, on_cpu)


def test_gradients_of_a_transformer_block():
    def gradients(make):
        table, weight, scale = (make.noise(*shape).requires_grad_() for shape in [(11, 8), (8, 8), (8,)])
        x = F.layer_norm(F.embedding(make.indices(11, 1, 1, 12), table), (8,), scale)
        mixed = F.scaled_dot_product_attention(F.linear(x, weight), x, x, is_causal=True)
        loss = F.cross_entropy(F.gelu(mixed)[0, 0] @ table.T, make.indices(11, 12))
        return torch.autograd.grad(loss, (table, weight, scale))

    on_both_devices(gradients)


def test_nested_transforms():
    def derivatives(make):
        def energy(x):
            return (x.sin() * x.roll(1)).sum()

        return func.hessian(energy)(make.noise(4)), func.vmap(func.grad(energy))(make.noise(3, 4))

    on_both_devices(derivatives)


def test_a_compiled_training_step_replays_what_numpy_computes_eagerly():
    compiled = []

    def train(make):
        model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to(make.device)
        model.load_state_dict({name: make.noise(*value.shape) for name, value in model.state_dict().items()})
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

        def step(inputs, targets):
            optimizer.zero_grad()
            loss = F.mse_loss(model(inputs), targets)
            loss.backward()
            optimizer.step()
            return loss.detach()

        compiled.append(run := Watched(step))
        return torch.stack(
            [run(make.noise(16, 4), make.noise(16, 1)) for _ in range(12)]
        ), *model.parameters()

    on_both_devices(train)
    assert min(each.runs for each in compiled) <= 4


def test_a_custom_kernel_and_its_gradient():
    scaled_cube = webgpu.kernel(
        "fn element(i: u32) -> f32 { return params.scale * x[i] * x[i] * x[i]; }",
        inputs=("x", "scale"),
        backward=lambda grad, out, x, scale: (grad * 3 * scale * x * x, None),
    )

    def value_and_gradient(make):
        x = make.noise(3, 5).requires_grad_()
        y = scaled_cube(x.T, 2.0) if make.device == "webgpu" else 2 * x.T**3
        return y, *torch.autograd.grad(y, x, make.noise(5, 3))

    on_both_devices(value_and_gradient)


def test_a_bad_custom_kernel_raises_at_the_call_with_its_own_line():
    broken = webgpu.kernel("fn element(i: u32) -> f32 {\n    return x[i] * gain;\n}", inputs=("x",))
    x = torch.ones(4, device="webgpu")
    with pytest.raises(RuntimeError, match=r"return x\[i\] \* gain;"):
        broken(x)
    assert (x + 1).tolist() == [2] * 4

"""`autocast`, `GradScaler` and the backends' flags."""

import pytest
from support.both_libraries import assert_matches_torch, assert_same, batch, host, noise, small_model

import wgpu_tensor as torch
from wgpu_tensor.backends import cudnn
from wgpu_tensor.cuda import amp as cuda_amp


def product_dtype():
    return (torch.ones(2, 2) @ torch.ones(2, 2)).dtype


def test_autocast_nests_decorates_and_restores(device):
    with torch.autocast(device, torch.float16):
        assert product_dtype() is torch.float16
        with torch.autocast(device, enabled=False):
            assert product_dtype() is torch.float32
            assert not torch.is_autocast_enabled(device)
        with pytest.raises(KeyError), torch.autocast(device, torch.bfloat16):
            assert product_dtype() is torch.get_autocast_dtype(device) is torch.bfloat16
            raise KeyError
        assert product_dtype() is torch.float16
    assert torch.autocast(device, torch.float32)(product_dtype)() is torch.float32
    assert product_dtype() is torch.float32


def test_autocast_holds_only_for_the_device_that_it_names(gpu):
    def dtypes():
        tensors = [torch.ones(2, 2, device=name) for name in ("cpu", "cuda")]
        return [(x @ x).dtype for x in tensors] + [x.half().softmax(0).dtype for x in tensors]

    half, bfloat16, single = torch.float16, torch.bfloat16, torch.float32
    assert cuda_amp.autocast()(dtypes)() == [single, half, half, single]
    assert torch.autocast("cpu")(dtypes)()[:2] == [bfloat16, single]
    with torch.autocast("cpu"), torch.autocast("cuda"):
        assert dtypes()[:2] == [bfloat16, half]
        assert (torch.ones(2, 2, device="cpu") @ torch.ones(2, 2)).dtype is half  # it runs on the GPU
        assert torch.autocast("cuda", enabled=False)(dtypes)()[:2] == [bfloat16, single]


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_a_wider_scalar_scales_a_half_tensor_before_it_is_rounded(name, device):
    def program(lib):
        x, scale = lib.tensor([0.25, 2.0**-10, 0], dtype=getattr(lib, name)), lib.tensor(131072.0 + 300)
        return x * scale, scale * x, x / (1 / scale), x.clone().mul_(scale), x[0] * scale, x + scale

    assert_matches_torch(program, rtol=0, atol=0)


def test_autocast_really_rounds(device):
    x = torch.tensor([[1 + 2.0**-12]])
    with torch.autocast(device):
        assert (x @ x).item() == 1


def test_bad_arguments():
    with pytest.raises(ValueError, match="device_type"):
        torch.autocast(torch.device("cpu"))
    with pytest.raises(ValueError, match="int32"):
        torch.autocast("cuda", torch.int32)
    with pytest.raises(RuntimeError, match="tpu"):
        torch.autocast("tpu")
    with pytest.raises(AssertionError, match="growth_factor"):
        torch.GradScaler(growth_factor=1)


def test_scaled_training_skips_overflows_as_torch_does(device):
    def program(lib):
        model, scaler = small_model(lib), lib.amp.GradScaler("cpu", 2.0**20, growth_interval=2)
        optimizer, scales = lib.optim.SGD(model.parameters(), 0.1, momentum=0.9), []
        for step in range(10):
            x, y = batch(lib, 0)
            optimizer.zero_grad()
            with lib.autocast(x.device.type, lib.float16):
                loss = lib.nn.functional.mse_loss(model(x), y)
            scaler.scale(loss).backward()
            if step % 2:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        assert min(scales) < 2.0**20 and scales != sorted(scales, reverse=True)
        return scales, scaler.state_dict(), dict(model.state_dict())

    assert_matches_torch(program, rtol=2**-10, atol=2**-10)


def test_scaling_rescues_gradients_that_would_underflow(device):
    def gradient(scaler):
        weight = torch.ones(2, 2, requires_grad=True)
        with torch.autocast(device, torch.float16):
            loss = (torch.ones(1, 2) @ weight).float().sum() * 2.0**-30
        scaler.scale(loss).backward()
        scaler.unscale_(torch.optim.SGD([weight]))
        return weight.grad[0, 0].item()

    assert gradient(cuda_amp.GradScaler(enabled=False)) == 0
    assert gradient(cuda_amp.GradScaler()) == 2.0**-30


def test_scaler_calls_out_of_order(device):
    weight, scaler = torch.ones(2, requires_grad=True), torch.GradScaler()
    optimizer = torch.optim.SGD([weight])
    with pytest.raises(AssertionError, match="step"):
        scaler.update()
    with pytest.raises(AssertionError, match="backward"):
        scaler.step(optimizer)
    scaler.scale(weight.sum()).backward()
    with pytest.raises(RuntimeError, match="closure"):
        scaler.step(optimizer, closure=print)
    scaler.step(optimizer)
    for again in (scaler.step, scaler.unscale_):
        with pytest.raises(RuntimeError, match="update"):
            again(optimizer)
    scaler.update(8.0)
    resumed = torch.GradScaler()
    resumed.load_state_dict(scaler.state_dict())
    assert_same(resumed.scale([torch.ones(1)]), [torch.full((1,), 8.0)])


@pytest.mark.parametrize(("cast_inputs", "inside"), [(None, torch.float16), (torch.float32, torch.float32)])
def test_a_custom_function_runs_both_ways_in_one_precision(cast_inputs, inside, device):
    seen = []

    class Double(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type=device, cast_inputs=cast_inputs)
        def forward(ctx, x):
            seen.extend([x.dtype, product_dtype()])
            return 2 * x

        @staticmethod
        @torch.amp.custom_bwd(device_type=device)
        def backward(ctx, grad):
            seen.append(product_dtype())
            return 2 * grad

    x = torch.tensor(noise(0, 3)).half().requires_grad_()
    with torch.autocast(device, torch.float16):
        y = Double.apply(x)
    y.sum().backward()
    assert seen == [inside] * 3
    assert host(x.grad).tolist() == [2, 2, 2]


def test_backend_flags_can_be_set(gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    with cudnn.flags(benchmark=True):
        assert torch.backends.cudnn.benchmark
    assert not cudnn.benchmark
    assert torch.backends.mps.is_available()

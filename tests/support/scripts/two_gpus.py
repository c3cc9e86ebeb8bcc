"""Checks that need two adapters in one process. Prints each one's name, and its error if it fails."""

import copy
import io
import json
import traceback

import numpy as np
import pytest

import wgpu_tensor as torch
from wgpu_tensor import nn

FIRST, SECOND = torch.device("webgpu:0"), torch.device("webgpu:1")
INPUTS = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)


def close(ours, expected):
    np.testing.assert_allclose(ours.detach().numpy(), expected.detach().numpy(), rtol=1e-5, atol=1e-6)


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4, device="cpu"), nn.Linear(4, 4, device="cpu"))


def train(model, optimizer):
    x = torch.tensor(INPUTS, device="cpu")
    for layer in model:
        x = layer(x.to(layer.weight.device))
    optimizer.zero_grad()
    x.square().sum().backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()


def optimizer_for(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def trained_on_the_cpu(steps):
    model = new_model()
    optimizer = optimizer_for(model)
    for _ in range(steps):
        train(model, optimizer)
    return model


def check_tensors_move_with_their_gradients():
    x = torch.tensor(INPUTS, device=FIRST, requires_grad=True)
    moved = (x * 2).T.to(SECOND)
    (moved * 3).sum().backward()
    assert (moved.device, moved.stride(), x.grad.device) == (SECOND, (1, 3), FIRST)
    assert x.grad.tolist() == [[6] * 3] * 4
    assert torch.empty(4, 3, device=SECOND).copy_(x).tolist() == INPUTS.tolist()
    assert copy.deepcopy(moved.detach()).device == SECOND
    with pytest.raises(RuntimeError, match="same device"):
        x + moved.T


def check_a_model_trains_across_both():
    model = new_model()
    model[0].to(FIRST)
    model[1].to(SECOND)
    optimizer = optimizer_for(model)
    for _ in range(2):
        train(model, optimizer)
    assert [each.grad.device for each in model.parameters()] == [FIRST, FIRST, SECOND, SECOND]
    for ours, expected in zip(model.parameters(), trained_on_the_cpu(2).parameters(), strict=True):
        close(ours, expected)


def check_training_goes_on_from_a_checkpoint_of_the_other():
    model = new_model().to(SECOND)
    optimizer = optimizer_for(model)
    train(model, optimizer)
    file = io.BytesIO()
    torch.save([model.state_dict(), optimizer.state_dict()], file)
    assert torch.load(io.BytesIO(file.getvalue()))[0]["0.bias"].device == SECOND
    weights, state = torch.load(io.BytesIO(file.getvalue()), map_location={"cuda:1": "cuda:0"})
    assert weights["0.bias"].device == FIRST

    model.to(FIRST)
    assert model[0].weight.grad.device == FIRST
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
    train(model, optimizer)
    close(model[0].weight, trained_on_the_cpu(2)[0].weight)


def check_the_current_device():
    assert torch.cuda.device_count() == 2 and torch.cuda.get_device_name(0) != torch.cuda.get_device_name(1)
    on_first = torch.ones(1)
    with torch.cuda.device(1):
        assert torch.cuda.current_device() == 1
        placed = torch.ones(1), torch.ones(1, device="cuda"), on_first.cuda(), new_model().cuda()[0].bias
        assert {each.device for each in placed} == {SECOND}
        with torch.cuda.device(-1):
            assert torch.cuda.current_device() == 1
    assert torch.ones(1).device == on_first.to("cuda").device == FIRST
    torch.set_default_device("cpu")
    torch.cuda.set_device("cuda:1")
    assert torch.ones(1).is_cpu and on_first.to("cuda").device == SECOND
    torch.set_default_device(FIRST)
    with pytest.raises(RuntimeError, match="no device webgpu:2"):
        torch.cuda.set_device(2)
    with pytest.raises(ValueError, match="cpu"):
        torch.cuda.set_device("cpu")
    assert torch.cuda.current_device() == 0


def check_compile_replays_on_either():
    double = torch.compile(lambda x: x * 2)
    for step in range(8):
        device = (FIRST, SECOND)[step % 2]
        result = double(torch.tensor(INPUTS + step, device=device))
        assert result.device == device and result.tolist() == (2 * (INPUTS + step)).tolist()


def check_data_parallel_says_that_it_uses_one():
    with pytest.warns(RuntimeWarning, match="uses one GPU"):
        model = nn.DataParallel(new_model().to(SECOND), output_device=0)
    result = model(torch.tensor(INPUTS, device=FIRST))
    assert result.device == FIRST
    close(result, new_model()(torch.tensor(INPUTS, device="cpu")))


def failure(check):
    try:
        check()
    except BaseException:
        return traceback.format_exc()
    return None


print(json.dumps({name: failure(each) for name, each in dict(vars()).items() if name.startswith("check_")}))

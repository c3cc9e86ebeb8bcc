"""`Model`: an ONNX file as a module with gradients."""

import io
import warnings

import numpy as np
import pytest
import torch
from support.onnx_models import ONNX_FIXTURES as FIXTURES
from support.onnx_models import from_text, one_node, reference_session

import wgpu_tensor
from wgpu_tensor.onnx import Model


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Sequential(
            torch.nn.Conv1d(2, 4, 3, padding=1), torch.nn.BatchNorm1d(4), torch.nn.MaxPool1d(2)
        )
        self.norm = torch.nn.LayerNorm(4)
        self.head = torch.nn.Linear(4, 3)
        for each in (*self.parameters(), self.stem[1].running_mean, self.stem[1].running_var):
            torch.nn.init.uniform_(each, 0.2, 1)  # the exporter merges initializers that are equal

    def forward(self, x):
        h = self.norm(self.stem(x).transpose(1, 2))
        h = torch.nn.functional.gelu((h @ h.transpose(1, 2) / 2).softmax(-1) @ h)
        return self.head(h.mean(1)).log_softmax(-1)


def exported(network, x):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (x,), file, dynamo=False, opset_version=14, do_constant_folding=False)
    return file.getvalue()


@pytest.mark.parametrize("device", ["cpu", pytest.param("webgpu", marks=pytest.mark.long)], indirect=True)
def test_gradients_and_training_match_pytorch(device):
    torch.manual_seed(0)
    network, x = Network().eval(), torch.randn(5, 2, 8)
    model = Model(exported(network, x))
    assert dict(model.named_parameters()).keys() == dict(network.named_parameters()).keys()
    assert "stem.1.running_var" in model.state_dict()

    seen = []
    for library, module in ((torch, network), (wgpu_tensor, model)):
        optimizer = library.optim.SGD(module.parameters(), lr=0.1)
        inputs, labels = library.tensor(x.numpy(), requires_grad=True), library.tensor([0, 2, 1, 1, 0])
        library.nn.functional.nll_loss(module(inputs), labels).backward()
        optimizer.step()
        gradients = {name: each.grad for name, each in module.named_parameters()}
        seen.append({"input": inputs.grad, "after": module(inputs), **gradients})
    for name, expected in seen[0].items():
        np.testing.assert_allclose(
            seen[1][name].detach().numpy(), expected.detach(), 1e-4, 1e-5, err_msg=name
        )


def test_a_transformer_gives_every_parameter_a_gradient_and_the_same_result():
    path, ids = FIXTURES / "bert_torchscript.onnx", np.arange(12, dtype=np.int64).reshape(2, 6)
    model, feed = Model(path, device="cpu"), {"input_ids": ids, "attention_mask": np.minimum(11 - ids, 1)}
    result = model(**{name: wgpu_tensor.tensor(each, device="cpu") for name, each in feed.items()})
    np.testing.assert_allclose(result.detach().numpy(), reference_session(path).run(None, feed)[0], atol=1e-5)
    result.sin().sum().backward()
    assert all(each.grad is not None for each in model.parameters())


def test_a_compiled_model_trains_through_shape_arithmetic_and_branches(gpu):
    text = """g (float[n,2] x) => (y) { shape = Shape(x) rows = Size(x) limit = Constant<value_int=2>()
        is_long = Greater(rows, limit) product = Mul(x, w) flat = Reshape(product, shape)
        y = If(is_long) <then_branch = a () => (t) { t = Neg(flat) },
                         else_branch = b () => (e) { e = Abs(flat) }> }"""
    model = Model(from_text(text, w=np.float32([1, 2])).SerializeToString())
    optimizer = wgpu_tensor.optim.SGD(model.parameters(), lr=1)

    @wgpu_tensor.compile
    def step(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    with warnings.catch_warnings(action="error"):
        for _ in range(5):
            step(wgpu_tensor.ones(3, 2))
    assert model.w.tolist() == [16, 17]


def test_gradients_pass_through_packed_weights():
    inputs = [
        np.eye(32, dtype=np.float32),
        np.arange(32, dtype=np.uint8).reshape(2, 1, 16),
        np.float32([1, 2]),
    ]
    onnx_model, _ = one_node("com.microsoft.MatMulNBits", inputs, constant=[1, 2], K=32, N=2, block_size=32)
    model = Model(onnx_model.SerializeToString(), device="cpu")
    identity = wgpu_tensor.eye(32, device="cpu", requires_grad=True)
    weights = model(identity)
    weights.sum().backward()
    assert list(model.parameters()) == []
    assert identity.grad[0].tolist() == weights.sum(1).tolist()


def test_the_wrong_inputs_are_named():
    model = Model(one_node("Neg", [np.float32([1])])[0].SerializeToString(), device="cpu")
    with pytest.raises(TypeError, match=r"takes the inputs \['x0'\]"):
        model()
    with pytest.raises(TypeError, match="'x0' must be float32"):
        model(wgpu_tensor.tensor([1], device="cpu"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("counts_padding", [False, True])
@pytest.mark.parametrize("padding", [0, 1])
def test_an_exported_average_pool_does_not_count_what_ceil_mode_adds(padding, counts_padding):
    pool = torch.nn.AvgPool2d(3, 2, padding, ceil_mode=True, count_include_pad=counts_padding)
    x, file = torch.arange(36.0).view(1, 1, 6, 6), io.BytesIO()
    torch.onnx.export(pool, (x,), file, dynamo=False)
    result = Model(file.getvalue(), device="cpu")(wgpu_tensor.from_numpy(x.numpy()))
    np.testing.assert_allclose(result.numpy(), pool(x), rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_an_exported_atan2_has_pytorchs_values_on_the_axis(device):
    class Angle(torch.nn.Module):
        def forward(self, y, x):
            return torch.atan2(y, x)

    points, file = torch.tensor([[0.0, 1, 1, -1, -2, 1, 0], [0, 2, -2, -3, 1, 0, -1]]), io.BytesIO()
    torch.onnx.export(Angle(), tuple(points), file, dynamo=False)
    result = Model(file.getvalue())(*wgpu_tensor.tensor(points.numpy()))
    np.testing.assert_allclose(result.numpy(), torch.atan2(*points), rtol=1e-6)

"""`quantize` and its layers, against the `gguf` package's blocks and PyTorch's layers."""

import copy
import pickle

import gguf
import numpy as np
import pytest
import torch
from support.paths import FIXTURES
from support.tiny_models import reference_model, save_model

import wgpu_tensor
from wgpu_tensor import nn, webgpu
from wgpu_tensor.formats.safetensors import load_file, save_file
from wgpu_tensor.models import Llama
from wgpu_tensor.quantized import QuantizedEmbedding, QuantizedLinear, quantize

FIXTURE = FIXTURES / "quantized-0.1.safetensors"


def theirs(tensor):
    return torch.tensor(tensor.detach().float().numpy())


def kinds(model):
    return [type(each) for each in model]


@pytest.mark.parametrize("bits", [8, 4])
def test_blocks_are_ggufs_and_round_at_least_as_well(bits, device):
    values = np.random.default_rng(0).normal(size=(5, 96)).astype(np.float32)
    values *= np.array([[1], [1e-2], [1e4], [0], [1e-12]], np.float32)
    layer = nn.Linear(96, 5)
    layer.weight.data = wgpu_tensor.tensor(values)
    downloaded = webgpu.stats()["bytes_downloaded"]
    layer = quantize(layer, bits)
    assert webgpu.stats()["bytes_downloaded"] - downloaded <= 4 and layer.blocks.device.type == device

    kind = gguf.GGMLQuantizationType[layer.format]
    unpacked = gguf.dequantize(layer.blocks.numpy(), kind)
    np.testing.assert_array_equal(layer.weight.numpy(), unpacked)
    their_error = np.linalg.norm(gguf.dequantize(gguf.quantize(values, kind), kind) - values, axis=1)
    assert (np.linalg.norm(unpacked - values, axis=1) <= 1.001 * their_error).all()


@pytest.mark.parametrize(("width", "shape"), [(1, (3,)), (50, (2, 9)), (64, ()), (33, (0,))])
def test_any_width_matches_linear_with_the_rounded_weight(width, shape, device):
    wgpu_tensor.manual_seed(0)
    original = nn.Linear(width, 7)
    layer = quantize(original)
    assert (layer.in_features, layer.out_features, layer.bias) == (width, 7, original.bias)
    assert (layer.weight - original.weight).abs().max() <= original.weight.abs().max() / 250

    x, slope = wgpu_tensor.randn(*shape, width, requires_grad=True), wgpu_tensor.randn(*shape, 7)
    their_x, their_bias = theirs(x).requires_grad_(), theirs(layer.bias).requires_grad_()
    y, their_y = layer(x), torch.nn.functional.linear(their_x, theirs(layer.weight), their_bias)
    y.backward(slope)
    their_y.backward(theirs(slope))
    ours = [theirs(each) for each in (y, x.grad, layer.bias.grad)]
    torch.testing.assert_close(ours, [their_y, their_x.grad, their_bias.grad])
    with pytest.raises(RuntimeError, match=f"expected {width} features"):
        layer(wgpu_tensor.ones(width + 1))


def test_float_weights_are_freed(gpu):
    webgpu.synchronize()
    held = webgpu.memory_allocated()
    model = nn.Sequential(*(nn.Linear(256, 256) for _ in range(8)))
    webgpu.synchronize()
    floats = webgpu.memory_allocated() - held
    webgpu.reset_peak_memory_stats()
    quantize(model, 4)
    assert webgpu.memory_allocated() - held < floats / 6
    assert webgpu.max_memory_allocated() - held < 1.2 * floats


def test_shared_layers_and_tied_weights_stay_so():
    embedding, lone = nn.Embedding(10, 40, device="cpu"), nn.Embedding(10, 40, device="cpu")
    shared, head, twin = (nn.Linear(40, 10, device="cpu") for _ in range(3))
    head.weight = twin.weight = embedding.weight
    model = quantize(nn.ModuleList([embedding, lone, shared, shared, head, twin]).eval())
    assert kinds(model) == [QuantizedEmbedding, nn.Embedding, *[QuantizedLinear] * 4]
    assert model[2] is model[3] and model[0].blocks is model[4].blocks is model[5].blocks
    assert (model[4].bias, model[5].bias) == (head.bias, twin.bias) and not model[4].training
    ids = wgpu_tensor.tensor([[9, 0], [3, 3]], device="cpu")
    assert model[0](ids).tolist() == model[4].weight[ids].tolist()


def test_layers_that_do_more_are_left_alone():
    class Doubled(nn.Linear):
        def forward(self, input):
            return 2 * super().forward(input)

    hooked, tied, plain = (nn.Linear(32, 4, device="cpu") for _ in range(3))
    hooked.register_forward_hook(lambda *_: None)
    doubled = Doubled(32, 4, device="cpu")
    tied.weight = doubled.weight
    model = nn.Sequential(doubled, tied, hooked, nn.Sequential(copy.deepcopy(plain)), plain)
    quantize(quantize(model, skip=["3"]), skip=["3.0"])
    assert kinds([*model, *model[3]]) == [
        Doubled,
        nn.Linear,
        nn.Linear,
        nn.Sequential,
        QuantizedLinear,
        nn.Linear,
    ]


@pytest.mark.parametrize("dtype", [wgpu_tensor.float32, wgpu_tensor.bfloat16])
def test_a_transformer_whose_attention_reads_the_weight(dtype):
    wgpu_tensor.manual_seed(0)
    model = nn.TransformerEncoderLayer(24, 4, 40, device="cpu").eval()
    rounded, x = copy.deepcopy(model), wgpu_tensor.randn(5, 2, 24, device="cpu").to(dtype)
    quantize(model, 4)
    for name in ("self_attn.out_proj", "linear1", "linear2"):
        assert isinstance(model.get_submodule(name), QuantizedLinear)
        rounded.get_submodule(name).weight.data = model.get_submodule(name).weight
    result, expected = model.to(dtype)(x), theirs(rounded(x.float()))
    assert result.dtype is dtype
    tolerance = 32 * wgpu_tensor.finfo(dtype).eps if dtype is wgpu_tensor.float32 else 0.05
    torch.testing.assert_close(theirs(result), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("tied", [True, False])
def test_our_llama(tied, device, tmp_path):
    model = quantize(Llama.from_pretrained(save_model(tmp_path, "qwen2", tie_word_embeddings=tied)))
    assert (model.lm_head is model.model.embed_tokens) == tied
    assert all(each.ndim == 1 for each in model.parameters())
    reference = reference_model(tmp_path)
    for name, parameter in reference.named_parameters():
        if parameter.ndim == 2:
            parameter.data = theirs(model.get_submodule(name.removesuffix(".weight")).weight)
    ids = [[5, 200, 31, 7]]
    torch.testing.assert_close(theirs(model(wgpu_tensor.tensor(ids))), reference(torch.tensor(ids)).logits)


def test_a_llama_in_blocks_of_rows_gets_the_same_blocks(small_bindings, tmp_path):
    model = Llama.from_pretrained(save_model(tmp_path))
    assert "lm_head.weight_2" in model.state_dict()
    whole = quantize(Llama.from_pretrained(tmp_path, device="cpu").lm_head)
    torch.testing.assert_close(
        theirs(quantize(model.lm_head).weight), theirs(whole.weight), atol=0.01, rtol=0
    )


def small_model(bits):
    return quantize(nn.Sequential(nn.Linear(40, 32), nn.ReLU(), nn.Linear(32, 2, bias=False)), bits)


@pytest.mark.parametrize(("bits", "device"), [(8, "webgpu"), (4, "cpu")], indirect=["device"])
def test_the_state_round_trips(bits, device, tmp_path):
    model, x = small_model(bits), wgpu_tensor.randn(3, 40)
    save_file(model.state_dict(), tmp_path / "state")
    fresh = small_model(bits)
    fresh.load_state_dict(load_file(tmp_path / "state"))
    assert fresh(x).tolist() == model(x).tolist() == copy.deepcopy(model)(x).tolist()
    with pytest.raises(RuntimeError, match=f"Unexpected key.*0.weight_q{bits}_0"):
        small_model(12 - bits).load_state_dict(model.state_dict())


def test_state_from_the_first_release_still_loads():
    model = nn.ModuleList(quantize(nn.Linear(3, 1, device="cpu"), bits) for bits in (8, 4))
    model.load_state_dict(load_file(FIXTURE, "cpu"))
    assert [(each.weight.tolist(), each.bias.item()) for each in model] == [
        ([[127, -3, 0]], 1),
        ([[-8, 2, 7]], 2),
    ]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e7])
def test_a_weight_that_blocks_cannot_hold_changes_nothing(value, device):
    model = nn.Sequential(nn.Linear(32, 2), nn.Linear(32, 2))
    model[0].weight.data[1, 5] = value
    with pytest.raises(ValueError, match="0 has a weight that is NaN or beyond"):
        quantize(model)
    assert kinds(model) == [nn.Linear] * 2


def test_bad_arguments():
    blocks = wgpu_tensor.zeros(2, 34, dtype=wgpu_tensor.uint8, device="cpu")
    for call, cause in [
        (lambda: quantize(nn.ReLU(), 3), "bits must be 8 or 4"),
        (lambda: QuantizedLinear(blocks, "IQ2_S"), "'IQ2_S' is not supported"),
        (lambda: QuantizedLinear(blocks, "Q4_0"), "a multiple of 18"),
        (lambda: QuantizedLinear(blocks, "Q8_0", in_features=33), "hold 32 Q8_0 weights, not 33"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(AttributeError, match="head"):
        quantize(nn.ReLU(), skip=["head"])


@pytest.mark.parametrize(
    "write",
    [
        "layer.weight.data.mul_(2)",
        "layer.weight.copy_(ones)",
        "layer.weight[0] = 1",
        "layer.weight.T[0].zero_()",
        "layer.weight *= 2",
        "nn.init.xavier_uniform_(layer.weight)",
        "nn.init.zeros_(layer.weight.data)",
        "layer.weight = ones",
        "layer.weight = nn.Parameter(ones)",
        "layer.weight.data = ones",
        "layer.weight.data = layer.weight.data.half()",
        "layer.weight.set_(ones)",
        "layer.weight.requires_grad = True",
        "layer.weight.numpy()[0] = 1",
    ],
)
def test_a_write_to_the_weight_is_refused(write, device):
    linear = quantize(nn.Linear(32, 2))
    for layer in (linear, QuantizedEmbedding(linear.blocks, "Q8_0")):
        before = layer.weight.tolist()
        with pytest.raises((RuntimeError, ValueError), match="read-only"):
            exec(write, {"layer": layer, "nn": nn, "ones": wgpu_tensor.ones(2, 32)})
        assert layer.weight.tolist() == before


def test_copies_of_the_weight_are_ordinary_tensors(tmp_path):
    weight = quantize(nn.Linear(32, 2)).weight.requires_grad_(False)
    wgpu_tensor.save(weight, tmp_path / "weight.pt")
    stored = wgpu_tensor.load(tmp_path / "weight.pt"), pickle.loads(pickle.dumps(weight))
    for each in (weight.clone(), weight + 0, copy.deepcopy(weight), *stored):
        assert type(each) is wgpu_tensor.Tensor and repr(each) == repr(weight)
        assert each.neg_().tolist() == (-weight).tolist()

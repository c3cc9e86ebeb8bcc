"""Initializers, packed sequences, clipping, reparametrized weights, and layer options beyond the samples."""

import math

import numpy as np
import pytest
import torch
from nn.test_module_protocol import raised, seeded
from support.oracle import assert_close, like_torch, noise

import wgpu_tensor

QUANTILES = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]


def assert_same_distribution(got, want):
    got, want = (np.quantile(each.detach().numpy(), QUANTILES) for each in (got, want))
    np.testing.assert_allclose(got, want, atol=0.03 * (want[-1] - want[0]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": -2, "b": 5}),
        ("normal_", {"mean": 1, "std": 3}),
        ("trunc_normal_", {"std": 0.02}),
        ("trunc_normal_", {"mean": 1, "a": 0.5, "b": 3}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
    ],
    ids=str,
)
def test_random_initializer_has_torchs_distribution(name, options, device):
    def drawn(lib):
        lib.manual_seed(0)
        weight = lib.nn.Parameter(lib.empty(200, 50, 5))
        assert getattr(lib.nn.init, name)(weight, **options) is weight and weight.is_leaf
        return weight

    assert_same_distribution(drawn(wgpu_tensor), drawn(torch))


@pytest.mark.parametrize(
    "code",
    [
        "Linear(300, 100)",
        "Bilinear(20, 40, 30)",
        "Embedding(300, 100, padding_idx=-1)",
        "Conv2d(64, 128, 3, groups=2)",
        "ConvTranspose1d(200, 60, 3)",
        "LSTM(100, 80, proj_size=70)",
        "GRUCell(100, 80)",
        "MultiheadAttention(128, 4, kdim=200)",
        "Transformer(128, 4, 1, 1, 200, batch_first=True)",
        "BatchNorm1d(3)",
    ],
)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_layers_start_as_torchs_do(code, device):
    wgpu_tensor.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = (eval(code, dict(vars(lib.nn))).state_dict() for lib in (wgpu_tensor, torch))
    for name, want in theirs.items():
        if want.min() == want.max():
            assert_close(ours[name], want)
        elif want.numel() > 5000:
            assert_same_distribution(ours[name], want)
        else:  # too few for quantiles, but all of these are uniform
            assert ours[name].abs().max().item() == pytest.approx(want.abs().max().item(), rel=0.25)


@like_torch
def test_fixed_initializers(torch):
    init = torch.nn.init
    filled = [
        init.eye_(torch.empty(2, 3)),
        init.dirac_(torch.empty(6, 2, 3, 4), 2),
        init.constant_(torch.empty(2), 3),
    ]
    gains = [init.calculate_gain(name) for name in ("conv2d", "tanh", "relu", "leaky_relu", "selu")]
    errors = [
        raised(lambda: init.xavier_normal_(torch.empty(3))),
        raised(lambda: init.kaiming_normal_(torch.empty(3, 3), mode="both")),
        raised(lambda: init.calculate_gain("gelu")),
        raised(lambda: init.eye_(torch.empty(3))),
    ]
    return (
        filled,
        [float(gain) for gain in gains],
        errors,
        (init.sparse_(torch.empty(10, 4), 0.25) == 0).sum(0),
    )


@pytest.mark.parametrize("shape", [(24, 24), (5, 3, 4), (20, 6)], ids=str)
def test_orthogonal_initializer(shape, device):
    matrix = wgpu_tensor.nn.init.orthogonal_(wgpu_tensor.empty(shape), gain=2).flatten(1).numpy()
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


@like_torch
def test_packing_round_trips(torch):
    rnn = torch.nn.utils.rnn
    sequences = [noise(torch, length, 2, seed=length, requires_grad=True) for length in (2, 4, 1, 3)]
    packed = rnn.pack_sequence(sequences, enforce_sorted=False)
    padded, lengths = rnn.pad_packed_sequence(packed, batch_first=True, padding_value=9, total_length=5)
    assert packed.batch_sizes.device.type == lengths.device.type == "cpu"
    gradients = torch.autograd.grad(padded, sequences, noise(torch, 4, 5, 2))
    left = rnn.pad_sequence([torch.tensor([1, 2]), torch.tensor([3])], padding_value=-1, padding_side="left")
    errors = [
        raised(lambda: rnn.pack_sequence(sequences)),
        raised(lambda: rnn.pack_padded_sequence(padded, [2, 1, 1, 0], batch_first=True)),
        raised(lambda: rnn.pad_packed_sequence(packed, total_length=3)),
        raised(lambda: rnn.pad_sequence([])),
    ]
    return tuple(packed), padded, lengths, gradients, rnn.unpack_sequence(packed), left, errors


@like_torch
def test_an_lstm_keeps_the_order_of_unsorted_sequences(torch):
    lstm, rnn = seeded(torch, torch.nn.LSTM(2, 3, 2, bidirectional=True)), torch.nn.utils.rnn
    packed = rnn.pack_padded_sequence(noise(torch, 3, 3, 2), torch.tensor([1, 3, 2]), enforce_sorted=False)
    output, state = lstm(packed, (noise(torch, 4, 3, 3), noise(torch, 4, 3, 3, seed=1)))
    (output.data.sum() + state[1].square().sum()).backward()
    return (
        rnn.pad_packed_sequence(output),
        state,
        [[each.grad for each in group] for group in lstm.all_weights],
    )


@like_torch
def test_recurrent_dropout_falls_between_layers(torch):
    gru = seeded(torch, torch.nn.GRU(2, 3, 2, dropout=1.0))
    return gru(noise(torch, 3, 2)), gru.eval()(noise(torch, 3, 2))


@like_torch
def test_attention_masks(torch):
    nn, x, memory = torch.nn, noise(torch, 2, 3, 4), noise(torch, 2, 5, 6)
    causal = nn.Transformer.generate_square_subsequent_mask(3)
    own = seeded(torch, nn.MultiheadAttention(4, 2, batch_first=True))
    cross = seeded(torch, nn.MultiheadAttention(4, 2, add_bias_kv=True, kdim=6, vdim=6, batch_first=True))
    padding, per_head = torch.arange(5) >= torch.tensor([[5], [2]]), noise(torch, 4, 3, 5) > 0.5
    return [
        own(x, x, x, attn_mask=causal, is_causal=True, need_weights=False),
        own(x, x, x, attn_mask=causal.isinf(), average_attn_weights=False),
        cross(x, memory, memory, key_padding_mask=padding, attn_mask=per_head, need_weights=False),
        raised(lambda: own(x, x, x, is_causal=True)),
        raised(lambda: own(x, x, x, attn_mask=causal[:2])),
        raised(lambda: own(x, x, x, key_padding_mask=padding)),
        raised(lambda: nn.MultiheadAttention(4, 3)),
    ]


@like_torch
def test_convolution_options(torch):
    nn, x = torch.nn, noise(torch, 2, 2, 5, 6)
    layers = [
        nn.Conv2d(2, 4, (2, 3), padding="same", dilation=(1, 2), groups=2, padding_mode="reflect"),
        nn.Conv2d(2, 4, 3, 2, (1, 2), padding_mode="circular"),
    ]
    upward = seeded(torch, nn.ConvTranspose2d(2, 3, 3, 2, 1))
    errors = [
        raised(lambda: nn.Conv2d(3, 4, 1, groups=2)),
        raised(lambda: nn.Conv2d(3, 4, 3, 2, "same")),
        raised(lambda: nn.ConvTranspose2d(3, 4, 1, padding_mode="reflect")),
        raised(lambda: upward(x, output_size=(11, 11))),
    ]
    return [seeded(torch, layer)(x) for layer in layers], upward(x, output_size=(10, 11)), errors


@like_torch
def test_lazy_layers_take_their_size_from_the_first_input(torch):
    nn = torch.nn
    model = nn.Sequential(nn.LazyBatchNorm1d(), nn.LazyLinear(2, bias=False))
    before, weight = repr(model), model[1].weight
    model(noise(torch, 4, 3)).sum().backward()
    assert model[1].weight is weight and type(weight) is nn.Parameter and type(model[1]) is nn.Linear
    assert 0 < weight.abs().max() <= 3**-0.5
    return before, repr(model), dict(model[0].state_dict()), tuple(weight.grad.shape)


@pytest.mark.parametrize("order", [2, 1, math.inf])
@pytest.mark.parametrize("limit", [0.5, 100])
def test_gradient_clipping(order, limit, device):
    def clipped(lib):
        model = seeded(lib, lib.nn.Sequential(lib.nn.Linear(3, 2), lib.nn.Linear(2, 1)))
        model[0](noise(lib, 4, 3)).square().sum().backward()
        total = lib.nn.utils.clip_grad_norm_(model.parameters(), limit, order)
        by_norm = model[0].weight.grad.clone()
        lib.nn.utils.clip_grad_value_(model[0].weight, limit / 10)
        return total, by_norm, [parameter.grad for parameter in model.parameters()]

    assert_close(clipped(wgpu_tensor), clipped(torch))


@like_torch
def test_clipping_without_finite_gradients(torch):
    weight, clip = torch.nn.Parameter(torch.ones(2)), torch.nn.utils.clip_grad_norm_
    nothing = clip(weight, 1)
    weight.grad = torch.tensor([1, math.inf])
    return nothing, raised(lambda: clip(weight, 1, error_if_nonfinite=True)), clip(weight, 1)


@like_torch
def test_parameters_as_one_vector(torch):
    layer, utils = seeded(torch, torch.nn.Linear(3, 2)), torch.nn.utils
    vector = utils.parameters_to_vector(layer.parameters())
    utils.vector_to_parameters(vector.flip(0), layer.parameters())
    return vector, layer.weight, layer.bias


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_reparametrized_weight(name, device):
    def trained(lib):
        layer = seeded(lib, getattr(lib.nn.utils, name)(lib.nn.Linear(4, 3)))
        for buffer in layer.buffers():
            buffer.fill_(0.5)
        output = layer(layer(noise(lib, 2, 4)) @ noise(lib, 3, 4))
        output.sum().backward()
        state = [(key, value.clone()) for key, value in layer.state_dict().items()]
        gradients = [parameter.grad for parameter in layer.parameters()]
        getattr(lib.nn.utils, f"remove_{name}")(layer)
        return output, state, gradients, list(layer.state_dict().items()), layer(noise(lib, 2, 4))

    assert_close(trained(wgpu_tensor), trained(torch))


@pytest.mark.parametrize(
    "call",
    [
        "RNN(3, 4, 2, 'relu', False, True, 0.5, True)",
        "LSTM(3, 4, 2, False, True, 0.5, True, 2)",
        "GRU(3, 4, 2, False, True, 0.5, True)",
        "LazyLinear(3, False)",
        "LazyConv2d(8, 3, 2, 1, 5, 4, False, 'reflect')",
        "LazyConvTranspose2d(8, 3, 6, 1, 2, 4, False, 5)",
        "LazyBatchNorm2d(0.5, 0.25, False, True)",
        "Embedding.from_pretrained(weight, False, 1, 2.0, 3.0, True)",
        "EmbeddingBag.from_pretrained(weight, True, 2.0, 3.0, True, 'sum', False, True, 1)",
    ],
)
def test_arguments_by_position_become_the_same_settings(call):
    ours, theirs = (
        eval(call, {**vars(lib.nn), "weight": lib.ones(3, 2, device="cpu")}) for lib in (wgpu_tensor, torch)
    )
    settings = {
        name: value
        for name, value in vars(theirs).items()
        if name[0] != "_" and isinstance(value, int | float | str | tuple)
    }
    assert {name: getattr(ours, name) for name in settings} == settings
    assert {name: each.requires_grad for name, each in ours.named_parameters()} == {
        name: each.requires_grad for name, each in theirs.named_parameters()
    }


def test_initializing_after_spectral_norm_reaches_the_parameter(device):
    for lib in (torch, wgpu_tensor):
        layer = lib.nn.utils.spectral_norm(lib.nn.Linear(2, 1))
        lib.nn.init.constant_(layer.weight, 3)
        assert layer.weight_orig.tolist() == [[3, 3]]
        with pytest.raises(RuntimeError, match="weight"):
            lib.nn.utils.spectral_norm(layer)


def test_skip_init_builds_on_meta_and_gives_a_module_that_loads(device, monkeypatch):
    nn, initialized = wgpu_tensor.nn, []
    monkeypatch.setattr(nn.Linear, "reset_parameters", lambda self: initialized.append(self.weight.is_meta))
    layer = nn.utils.skip_init(nn.Linear, 2, 1, dtype=wgpu_tensor.float16)
    assert initialized == [True]
    assert (layer.weight.device.type, layer.weight.dtype) == (device, wgpu_tensor.float16)
    layer.load_state_dict({"weight": wgpu_tensor.ones(1, 2), "bias": wgpu_tensor.ones(1)})
    layer(wgpu_tensor.ones(2).half()).backward()
    assert layer.weight.grad.tolist() == [[1, 1]]
    assert nn.utils.skip_init(nn.BatchNorm1d, 2, device="cpu").running_mean.is_cpu
    with pytest.raises(RuntimeError, match="device"):
        nn.utils.skip_init(nn.ReLU)


def test_orthogonal_weights_stay_so_through_training(device):
    layer = wgpu_tensor.nn.utils.parametrizations.orthogonal(wgpu_tensor.nn.Linear(3, 2))
    layer(noise(wgpu_tensor, 3)).sum().backward()
    wgpu_tensor.optim.SGD(layer.parameters(), lr=0.5).step()
    assert_close((layer.weight @ layer.weight.T).detach(), torch.eye(2))

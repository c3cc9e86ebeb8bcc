"""Layers against PyTorch's, on PyTorch's own samples: outputs, gradients and state, in train and eval mode.

The NumPy device runs every sample. The GPU runs one seeded sample of each layer,
or all of them with WGPU_TENSOR_ALL_SAMPLES=1.
"""

import random
import re
from dataclasses import asdict
from functools import partial

import numpy as np
import pytest
import torch
from support.gpu_samples import ALL_SAMPLES
from support.oracle import TOLERANCES, Snapshot, noise, snapshot
from torch.testing._internal.common_modules import ModuleErrorEnum, module_db

import wgpu_tensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # some samples use deprecated arguments

GPU_SAMPLES = None if ALL_SAMPLES else 1
LAYERS = {info.module_cls.__name__: info for info in module_db}
MODES = [
    (name, mode) for name in LAYERS for mode in ("train", "eval")[: 1 + LAYERS[name].train_and_eval_differ]
]


def translated(value, lib, leaves, floats=None):
    """A copy of a sample's argument for `lib`. Tensors that need gradients are appended to `leaves`."""
    if isinstance(value, torch.Tensor):
        values = value.detach().numpy()
        values = values.astype(floats) if floats and value.is_floating_point() else values
        copy = lib.tensor(values, requires_grad=value.requires_grad)
        leaves += [copy] if value.requires_grad else []
        return copy
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        data, _, *orders = translated(tuple(value), lib, leaves, floats)
        return lib.nn.utils.rnn.PackedSequence(
            data, lib.tensor(value.batch_sizes.tolist(), device="cpu"), *orders
        )
    if isinstance(value, tuple | list):
        return type(value)(translated(item, lib, leaves, floats) for item in value)
    if isinstance(value, dict):
        return {key: translated(item, lib, leaves, floats) for key, item in value.items() if key != "device"}
    if isinstance(value, torch.dtype):
        return getattr(lib, str(value).removeprefix("torch."))
    if isinstance(value, torch.nn.TransformerEncoderLayer):
        return encoder_layer_like(value, lib)
    if isinstance(value, torch.nn.LinearCrossEntropyOptions):
        return lib.nn.LinearCrossEntropyOptions(**translated(asdict(value), lib, leaves, floats))
    if callable(value):
        return getattr(lib.nn.functional, value.__name__)
    return value


def encoder_layer_like(layer, lib):
    return lib.nn.TransformerEncoderLayer(
        layer.linear1.in_features,
        layer.self_attn.num_heads,
        layer.linear1.out_features,
        layer.dropout.p,
        translated(layer.activation, lib, []),
        layer.norm1.eps,
        layer.self_attn.batch_first,
        layer.norm_first,
        layer.linear1.bias is not None,
    )


def build(name, sample, lib):
    args, kwargs = translated((sample.constructor_input.args, sample.constructor_input.kwargs), lib, [])
    return getattr(lib.nn, name)(*args, **kwargs)


def forward(layer, sample, lib, leaves, floats=None):
    args, kwargs = translated((sample.forward_input.args, sample.forward_input.kwargs), lib, leaves, floats)
    return layer(*args, **kwargs)


def differentiable(value):
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in differentiable(item)]
    return [value] if getattr(value, "requires_grad", False) else []


def outcome(name, sample, state, mode, lib, floats="float32"):
    layer, leaves = build(name, sample, lib).to(getattr(lib, floats)).train(mode == "train"), []
    layer.load_state_dict(translated(state, lib, []))
    output = forward(layer, sample, lib, leaves, floats)
    results = differentiable(output)
    if results:
        lib.autograd.backward(
            results, [noise(lib, *each.shape, seed=7, dtype=each.dtype) for each in results]
        )
    found = {
        "output": output,
        "input gradients": [leaf.grad for leaf in leaves],
        "parameter gradients": {key: parameter.grad for key, parameter in layer.named_parameters()},
        "state": list(layer.state_dict().items()),
    }
    return dict(flattened(snapshot(found)))


def flattened(value, path=""):
    if not isinstance(value, dict | list):
        return [(path, value)]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [pair for key, item in items for pair in flattened(item, f"{path}/{key}")]


def assert_as_accurate(ours, theirs, exact):
    """Some samples are ill-conditioned. PyTorch's own float32 error, against its float64, says how much."""
    assert ours.keys() == theirs.keys()
    for path, want in theirs.items():
        got = ours[path]
        if not isinstance(want, Snapshot):
            assert got == want, path
            continue
        assert (got.values.shape, got.dtype) == (want.values.shape, want.dtype), path
        assert got.requires_grad == want.requires_grad, path
        truth, tolerance = exact[path].values, TOLERANCES.get(want.dtype, 0)
        finite = np.isfinite(truth)
        rounding = np.abs(want.values[finite] - truth[finite]).max(initial=0)
        np.testing.assert_allclose(got.values, truth, tolerance, tolerance + 8 * rounding, err_msg=path)


def samples_of(name, mode):
    torch.manual_seed(0)
    random.seed(0)
    info = LAYERS[name]
    options = {"device": "cpu", "dtype": torch.float32, "requires_grad": True, "training": mode == "train"}
    return info.module_inputs_func(info, **options)


@pytest.mark.parametrize(("name", "mode"), MODES)
def test_layer_matches_torch(name, mode, device):
    samples = list(enumerate(samples_of(name, mode)))
    assert samples
    if device == "webgpu" and GPU_SAMPLES:
        samples = random.Random(name).sample(samples, min(GPU_SAMPLES, len(samples)))
    for number, sample in samples:
        reference = build(name, sample, torch).float()
        forward(
            reference, sample, torch, []
        )  # sizes a lazy layer, and moves running statistics off their start
        run = partial(outcome, name, sample, reference.state_dict(), mode)
        try:
            assert_as_accurate(run(wgpu_tensor), run(torch), run(torch, "float64"))
        except Exception as error:
            error.add_note(f"Sample {number} of {name}: {sample.desc}")
            raise


def rejection(name, case, lib):
    layer = None
    with pytest.raises(case.error_type):
        layer = build(name, case.module_error_input, lib)
        forward(layer, case.module_error_input, lib, [])
    return "constructor" if layer is None else "forward"


@pytest.mark.parametrize("name", [name for name in LAYERS if LAYERS[name].module_error_inputs_func])
@pytest.mark.parametrize("device", ["cpu"], indirect=True)  # some cases need float64
def test_layer_rejects_what_torch_rejects(name, device):
    info = LAYERS[name]
    options = {"device": "cpu", "dtype": torch.float32, "requires_grad": False, "training": True}
    for case in info.module_error_inputs_func(info, **options):
        expected = "constructor" if case.error_on is ModuleErrorEnum.CONSTRUCTION_ERROR else "forward"
        assert rejection(name, case, wgpu_tensor) == expected, case.error_regex


# These show settings that PyTorch's leave out, or keep a size as it was given instead of as a tuple.
OWN_REPR = re.compile(r"Fractional|AvgPool\dd$|^MaxPool")


@pytest.mark.parametrize("name", [name for name in LAYERS if not OWN_REPR.search(name)])
def test_repr_matches_torch(name):
    for sample in samples_of(name, "train")[:8]:
        expected = repr(build(name, sample, torch)).replace("NonDynamicallyQuantizable", "")
        assert repr(build(name, sample, wgpu_tensor)) == expected

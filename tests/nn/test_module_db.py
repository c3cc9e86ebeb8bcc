"""Layers against PyTorch's, on PyTorch's own samples: outputs, gradients and state, in train and eval mode.

The NumPy device runs every sample. The GPU runs one seeded sample of each layer,
or all of them with WGPU_TENSOR_ALL_SAMPLES=1.
"""

import inspect
import operator
import random
import re
from dataclasses import asdict
from functools import cache, partial

import numpy as np
import pytest
import torch
from support.gpu_samples import ALL_SAMPLES
from support.oracle import TOLERANCES, Snapshot, assert_close, noise, snapshot
from torch.testing._internal.common_modules import FunctionInput, ModuleErrorEnum, ModuleInput, module_db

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
    if isinstance(value, torch.nn.TransformerDecoderLayer):
        return lib.nn.TransformerDecoderLayer(value.linear1.in_features, value.self_attn.num_heads, 4)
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


# Placement: every layer on "meta", in float64, and given float64.


def sample_of(args, *inputs):
    return ModuleInput(FunctionInput(*args), FunctionInput(*inputs))


def ones(*shape):
    return torch.ones(shape)


def further_samples():
    """For the layers that PyTorch's table leaves out."""
    image, places = ones(2, 4, 4, 4), torch.zeros(2, 4, 4, 4, dtype=torch.int64)
    of_rank = {1: image[0], 2: image, 3: image[None]}
    plain = ["Identity", "Flatten", "Dropout", "AlphaDropout", "FeatureAlphaDropout", "RReLU", "Hardsigmoid"]
    sized = ["PixelShuffle", "PixelUnshuffle", "ChannelShuffle", "Unfold", "LazyLinear", "Upsample"]
    sized += ["UpsamplingNearest2d", "UpsamplingBilinear2d"]
    return {
        **dict.fromkeys(plain, sample_of((), image)),
        **{
            f"{name}{rank}d": sample_of((), of_rank[rank])
            for name in ("Dropout", "LazyBatchNorm", "LazyInstanceNorm")
            for rank in of_rank
        },
        **{
            f"MaxUnpool{rank}d": sample_of((2,), x, places.flatten()[: x.numel()].view(x.shape))
            for rank, x in of_rank.items()
        },
        **dict.fromkeys(sized, sample_of((2,), image)),
        **{name: sample_of((), image, image) for name in ("CosineSimilarity", "PairwiseDistance")},
        **{
            name: sample_of((), image, image, image)
            for name in ("TripletMarginLoss", "TripletMarginWithDistanceLoss")
        },
        "Unflatten": sample_of((1, (2, 2)), image),
        "Fold": sample_of((3, 2), image[0]),
        "EmbeddingBag": sample_of((3, 2), places[0, 0]),
        "TransformerDecoder": sample_of((torch.nn.TransformerDecoderLayer(4, 2, 4), 1), image[0], image[0]),
    }


@cache
def placement_samples():
    found = {name: samples_of(name, "train") for name in LAYERS}
    return {name: [each[0], each[-1]] for name, each in found.items()} | {
        name: [each] for name, each in further_samples().items()
    }


HOLDERS = {
    "Module",
    "Sequential",
    "ModuleList",
    "ModuleDict",
    "ParameterList",
    "ParameterDict",
    "DataParallel",
    "RNNBase",
    "RNNCellBase",
}
each_layer = pytest.mark.parametrize(
    "name",
    [
        name
        for name, kind in vars(wgpu_tensor.nn).items()
        if isinstance(kind, type) and issubclass(kind, wgpu_tensor.nn.Module) and name not in HOLDERS
    ],
)
allows_float64 = pytest.mark.filterwarnings("ignore:WebGPU has no")


def tensors_in(value):
    if isinstance(value, wgpu_tensor.nn.utils.rnn.PackedSequence | torch.nn.utils.rnn.PackedSequence):
        return [value.data]
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [] if value is None else [value]


def state_of(layer):
    return [*layer.parameters(), *layer.buffers()]


def places_of(tensors):
    return {(each.device.type, each.dtype) for each in tensors if each.is_floating_point()}


@each_layer
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_layer_is_built_and_run_on_meta_and_then_loaded(name, device):
    def run(layer):
        wgpu_tensor.manual_seed(0)
        return tensors_in(forward(layer.eval(), sample, wgpu_tensor, []))

    for sample in placement_samples()[name]:
        real = build(name, sample, wgpu_tensor).float()
        expected = run(real)
        with wgpu_tensor.device("meta"):
            emptied, assigned = (build(name, sample, wgpu_tensor).float() for _ in range(2))
            if name != "CTCLoss":  # which reads its lengths, in PyTorch too
                found = tensors_in(forward(emptied, sample, wgpu_tensor, []))
                assert [(each.shape, each.dtype, each.is_meta) for each in found] == [
                    (each.shape, each.dtype, True) for each in expected
                ]
            if "device" in inspect.signature(type(real)).parameters:
                assert all(each.is_meta for each in state_of(emptied))
        emptied.to_empty(device="cpu").load_state_dict(real.state_dict())
        trainable = [number % 2 == 0 for number, _ in enumerate(assigned.parameters())]
        for parameter, flag in zip(assigned.parameters(), trainable, strict=True):
            parameter.requires_grad_(flag)
        assigned.load_state_dict(real.state_dict(), assign=True)
        assert [each.requires_grad for each in assigned.parameters()] == trainable
        for layer in (emptied, assigned):
            assert_close([each.detach() for each in run(layer)], [each.detach() for each in expected])


@each_layer
def test_layer_takes_meta_as_its_device(name):
    kind = getattr(wgpu_tensor.nn, name)
    if "device" not in inspect.signature(kind).parameters:
        assert "device" not in inspect.signature(getattr(torch.nn, name)).parameters
        return
    given = placement_samples()[name][0].constructor_input
    args, kwargs = translated((given.args, given.kwargs), wgpu_tensor, [])
    assert all(each.is_meta for each in kind(*args, **kwargs, device="meta").parameters())


@each_layer
@allows_float64
def test_a_double_layer_is_on_the_cpu_and_float_brings_it_back(name, gpu):
    sample = placement_samples()[name][-1]
    layer = build(name, sample, wgpu_tensor).double()
    parameters = list(layer.parameters())
    found = tensors_in(forward(layer, sample, wgpu_tensor, [], "float64"))
    assert places_of([*found, *state_of(layer)]) == {("cpu", wgpu_tensor.float64)}
    assert places_of(state_of(layer.float())) <= {("webgpu", wgpu_tensor.float32)}
    assert all(map(operator.is_, layer.parameters(), parameters))


@each_layer
@allows_float64
def test_float64_input_is_narrowed_where_pytorch_refuses_it(name, gpu):
    for sample in placement_samples()[name]:
        try:
            theirs = tensors_in(forward(build(name, sample, torch).float(), sample, torch, [], "float64"))
            is_double = theirs[0].dtype is torch.float64
        except (RuntimeError, ValueError):
            is_double = False
        ours = forward(build(name, sample, wgpu_tensor).float(), sample, wgpu_tensor, [], "float64")
        expected = ("cpu", wgpu_tensor.float64) if is_double else ("webgpu", wgpu_tensor.float32)
        assert places_of(tensors_in(ours)) == {expected}


@allows_float64
def test_conversions_keep_ties_and_gradients_in_every_container(gpu):
    nn = wgpu_tensor.nn
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    second.weight = first.weight
    model = nn.ModuleDict(
        {
            "layers": nn.ModuleList([nn.Sequential(first), second]),
            "list": nn.ParameterList([first.weight]),
            "dict": nn.ParameterDict({"weight": first.weight}),
        }
    )
    first(wgpu_tensor.ones(2)).sum().backward()
    for convert, place in [
        (model.double, ("cpu", wgpu_tensor.float64)),
        (model.float, ("webgpu", wgpu_tensor.float32)),
        (partial(model.to, "cuda", wgpu_tensor.float64), ("cpu", wgpu_tensor.float64)),
        (partial(model.to, wgpu_tensor.float16), ("webgpu", wgpu_tensor.float16)),
        (partial(model.to, "meta"), ("meta", wgpu_tensor.float16)),
        (partial(model.to_empty, device="cuda"), ("webgpu", wgpu_tensor.float16)),
    ]:
        convert()
        assert first.weight is second.weight is model["list"][0] is model["dict"]["weight"]
        assert places_of([*model.parameters(), first.weight.grad]) == {place}

"""Models, optimizers and other objects in checkpoints: both ways with PyTorch, and who may load them."""

import argparse
import inspect
import io
import pickle
import sys
from collections import defaultdict
from pathlib import Path, PurePosixPath
from types import ModuleType

import pytest
import torch
from support.both_libraries import assert_same, noise
from support.processes import PYTHON, start

import wgpu_tensor
from wgpu_tensor import serialization
from wgpu_tensor.serialization._pytorch_names import find_ours, pytorch_name

DIRECTIONS = pytest.mark.parametrize(
    ("writer", "reader"),
    [(wgpu_tensor, torch), (torch, wgpu_tensor), (wgpu_tensor, wgpu_tensor)],
    ids=["to torch", "from torch", "own"],
)
USERS_CODE = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(5, 4), nn.Linear(4, 5)
        self.head.weight = self.embedding.weight
        self.lstm = nn.LSTM(4, 2, 2, bidirectional=True)
        self.transformer = nn.Transformer(4, 2, 1, 1, 8, dropout=0.0, activation="gelu", batch_first=True)
        self.squash, self.activation = lib.tanh, nn.functional.relu
        self.register_buffer("scale", lib.tensor(2.0), persistent=False)

    def forward(self, tokens):
        x = self.lstm(self.embedding(tokens))[0]
        return self.head(self.activation(self.squash(self.transformer(x, x)))) * self.scale

class Tagged(lib.Tensor):
    unit = None

def add_one(module, args, kwargs, output):
    return output + 1

def note_loading(module, *arguments):
    module.was_loaded = True
"""


@pytest.fixture
def cpu():
    with wgpu_tensor.device("cpu"):
        yield


@pytest.fixture
def code_for(monkeypatch):
    """Makes the user's module import as it would in a program on that library."""

    def code_for(lib):
        module = ModuleType("users_code")
        vars(module).update(lib=lib, nn=lib.nn)
        exec(USERS_CODE, vars(module))
        monkeypatch.setitem(sys.modules, "users_code", module)
        return module

    return code_for


def saved(lib, value, **options):
    lib.save(value, file := io.BytesIO(), **options)
    file.seek(0)
    return file


def train(lib, model, optimizer, schedule):
    losses = []
    for _ in range(2):
        optimizer.zero_grad()
        losses.append(model(lib.tensor([[0, 3, 1], [4, 2, 2]])).square().mean())
        losses[-1].backward()
        optimizer.step()
        schedule.step()
    return [loss.detach() for loss in losses]


@DIRECTIONS
@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
def test_a_whole_training_run_goes_on(writer, reader, is_zip, code_for, cpu):
    writer.manual_seed(0)
    model = code_for(writer).Net()
    optimizer = writer.optim.AdamW(model.parameters(), 0.01, eps=1e-3)
    run = model, optimizer, writer.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    if is_zip:  # the other starts with an optimizer that has no state yet
        train(writer, *run)
    file = saved(writer, run, _use_new_zipfile_serialization=is_zip)
    code_for(reader)
    loaded = reader.load(file, weights_only=False)
    assert type(loaded[0].lstm) is reader.nn.LSTM and type(loaded[1]) is reader.optim.AdamW
    assert loaded[0].head.weight is loaded[0].embedding.weight
    assert list(loaded[0].state_dict()) == list(model.state_dict())
    assert_same(train(reader, *loaded), train(writer, *run), rtol=1e-4, atol=1e-5)


def test_pytorchs_model_loads_on_the_gpu_without_pytorch(tmp_path, gpu):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU())
    torch.save((model, model(torch.ones(2)).detach()), tmp_path / "model.pt")
    script = """
import sys, wgpu_tensor
model, want = wgpu_tensor.load("model.pt", "webgpu", weights_only=False)
assert model[0].weight.is_cuda and wgpu_tensor.allclose(model(wgpu_tensor.ones(2)), want, atol=1e-6)
print(sys.modules.get("torch"))
"""
    assert start([*PYTHON, "-c", script], tmp_path, WGPU_TENSOR_DEVICE="").stdout.strip() == "None"


# A layer whose attributes differ between the libraries, and the shapes of its inputs.
LAYERS = {
    "Conv2d(2, 2, (2, 3), padding='same', padding_mode='reflect')": [(1, 2, 4, 4)],
    "Conv2d(2, 2, 3, padding=(1, 2), padding_mode='circular')": [(1, 2, 4, 4)],
    "ConvTranspose1d(2, 2, 3, 2)": [(1, 2, 4)],
    "AvgPool1d(2)": [(1, 2, 4)],
    "BatchNorm1d(2)": [(3, 2)],
    "LSTM(2, 3, bias=False, proj_size=2)": [(3, 1, 2)],
    "GRU(2, 3)": [(3, 1, 2)],
    "RNNCell(2, 3, nonlinearity='relu')": [(3, 2)],
    "MultiheadAttention(4, 2)": [(3, 1, 4)] * 3,
    "MultiheadAttention(4, 2, add_bias_kv=True)": [(3, 1, 4)] * 3,
    "TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 1).eval()": [(1, 3, 4)],
    "PairwiseDistance(1)": [(2, 3)] * 2,
    "TripletMarginWithDistanceLoss(margin=9)": [(2, 3)] * 3,
    "TripletMarginWithDistanceLoss(margin=9, distance_function=nn.CosineSimilarity())": [(2, 3)] * 3,
    "ReLU6()": [(3,)],
    "ZeroPad1d(1)": [(2, 3)],
    "Upsample(scale_factor=2)": [(1, 2, 3)],
    "DataParallel(nn.Linear(3, 2))": [(2, 3)],
}


@DIRECTIONS
@pytest.mark.parametrize("code", LAYERS)
def test_a_layer_computes_the_same(code, writer, reader, cpu):
    def result(lib, layer):
        with lib.no_grad():
            return layer(*(lib.tensor(noise(seed, *shape)) for seed, shape in enumerate(LAYERS[code])))

    layer = eval(f"nn.{code}", {"nn": writer.nn})
    loaded = reader.load(saved(writer, layer), weights_only=False)
    assert_same(result(reader, loaded), result(writer, layer), rtol=1e-4, atol=1e-5)


def test_every_layer_and_optimizer_goes_by_pytorchs_path():
    for ours, theirs in (wgpu_tensor.nn, torch.nn), (wgpu_tensor.optim, torch.optim):
        for name, cls in inspect.getmembers(theirs, inspect.isclass):
            if hasattr(ours, name) and issubclass(cls, torch.nn.Module | torch.optim.Optimizer):
                assert pytorch_name(getattr(ours, name)) == (cls.__module__, name)
                assert find_ours(cls.__module__, name, may_import=True) is getattr(ours, name)
    assert find_ours("torch.ao.nn.quantized.modules.linear", "Linear", may_import=True) is None


@DIRECTIONS
def test_hooks_run_and_their_handles_remove_them(writer, reader, code_for, cpu):
    code, layer = code_for(writer), writer.nn.Identity()
    layer.handle = layer.register_forward_hook(code.add_one, with_kwargs=True)
    layer.register_load_state_dict_pre_hook(code.note_loading)
    loaded = reader.load(saved(writer, layer), weights_only=False)
    assert loaded(1) == 2
    loaded.handle.remove()
    assert loaded(1) == 1 and layer(1) == 2
    loaded.register_forward_pre_hook(lambda module, args: 7)
    loaded.load_state_dict({})
    assert loaded(1) == 7 and loaded.was_loaded


@DIRECTIONS
def test_subclasses_and_attributes_of_tensors(writer, reader, code_for, device):
    base = writer.zeros(3)
    tagged, buffer = base[1:].as_subclass(code_for(writer).Tagged), writer.nn.Buffer(base, persistent=False)
    tagged.unit, tagged._source = "m", "ruler"
    file, cls = saved(writer, (tagged, buffer)), code_for(reader).Tagged
    with reader.serialization.safe_globals([cls]):
        tagged, buffer = reader.load(file)
    assert (type(tagged), tagged.unit, tagged._source) == (cls, "m", "ruler")
    assert isinstance(buffer, reader.nn.Buffer) and buffer.persistent is False
    tagged.fill_(1)
    assert buffer.tolist() == [0, 1, 1]


@pytest.mark.parametrize("writer", [wgpu_tensor, torch], ids=["own", "torch"])
@pytest.mark.parametrize("options", [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}])
@pytest.mark.parametrize(
    ("value", "needed"),
    [
        (argparse.Namespace(rate=0.1), [argparse.Namespace]),
        (PurePosixPath("runs/é"), [PurePosixPath]),
        (defaultdict(list, loss=[1.0]), [defaultdict, list]),
    ],
    ids=["Namespace", "Path", "defaultdict"],
)
def test_a_refusal_names_the_global_and_both_remedies_work(value, needed, options, writer):
    file = saved(writer, {"value": value, "weight": writer.ones(1, device="cpu")}, **options)
    paths = [f"{cls.__module__.removesuffix('._local')}.{cls.__name__}" for cls in needed]
    assert serialization.get_unsafe_globals_in_checkpoint(file) == paths
    with serialization.safe_globals(needed):
        assert serialization.get_unsafe_globals_in_checkpoint(file) == []
        assert wgpu_tensor.load(file)["value"] == value
    file.seek(0)
    with pytest.raises(pickle.UnpicklingError, match=rf"{paths[0]}.*weights_only=False.*add_safe_globals"):
        wgpu_tensor.load(file)
    assert wgpu_tensor.load(file, weights_only=False)["value"] == value


@DIRECTIONS
def test_safe_globals_take_each_librarys_own_layers(writer, reader, cpu):
    file = saved(writer, writer.nn.Sequential(writer.nn.Linear(1, 2)))
    paths = ["torch.nn.modules.container.Sequential", "torch.nn.modules.linear.Linear"]
    assert sorted(reader.serialization.get_unsafe_globals_in_checkpoint(file)) == paths
    file.seek(0)
    with reader.serialization.safe_globals([reader.nn.Sequential, reader.nn.Linear]):
        assert reader.load(file)(reader.ones(1)).shape == (2,)


@pytest.mark.parametrize("weights_only", [True, False])
def test_pytorchs_version_loads_as_text(weights_only):
    assert wgpu_tensor.load(saved(torch, torch.__version__), weights_only=weights_only) == str(
        torch.__version__
    )


def test_the_list_of_safe_globals():
    renamed = PurePosixPath, f"pathlib.{type(Path()).__name__}"
    serialization.add_safe_globals([renamed, renamed])
    try:
        with serialization.safe_globals([renamed, range]):
            assert serialization.get_safe_globals() == [renamed, range]
        assert wgpu_tensor.load(saved(torch, Path("a"))) == PurePosixPath("a")
        with pytest.raises(TypeError, match="a class"):
            serialization.add_safe_globals(["argparse.Namespace"])
    finally:
        serialization.clear_safe_globals()
    assert serialization.get_safe_globals() == []


def test_only_an_explicit_request_runs_code(tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return exec, (f"open({str(tmp_path / 'ran')!r}, 'w').close()",)

    file = saved(torch, Payload(), _use_new_zipfile_serialization=False)
    assert serialization.get_unsafe_globals_in_checkpoint(file) == ["builtins.exec"]
    with monkeypatch.context() as patch:
        patch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
        with pytest.raises(pickle.UnpicklingError, match="exec"):
            wgpu_tensor.load(file, weights_only=False)
    with pytest.raises(pickle.UnpicklingError, match="exec"):
        wgpu_tensor.load(file, pickle_module=pickle)
    assert not list(tmp_path.iterdir())
    wgpu_tensor.load(file, weights_only=False)
    assert (tmp_path / "ran").exists()


def test_what_is_missing_is_named_and_not_taken_for_damage(code_for, monkeypatch):
    file = saved(torch, code_for(torch).add_one)
    monkeypatch.delitem(sys.modules, "users_code")
    with pytest.raises(ModuleNotFoundError, match="users_code"):
        wgpu_tensor.load(file, weights_only=False)
    for value, name in [
        (torch.ones(2, 2).to_sparse_bsr((1, 1)), "sparse_bsr"),
        (torch.ones(1).to(torch.float8_e5m2fnuz), "float8_e5m2fnuz"),
        (torch.ao.nn.quantized.Linear, "quantized.modules.linear.Linear"),
    ]:
        with pytest.raises(NotImplementedError, match=name):
            wgpu_tensor.load(saved(torch, value), weights_only=False)

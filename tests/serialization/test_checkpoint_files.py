"""`save` and `load`: both ways with PyTorch, and with files that are damaged or hostile."""

import argparse
import io
import pickle
import tracemalloc
import zipfile
from collections import Counter, OrderedDict, deque

import numpy as np
import pytest
import torch
from support.both_libraries import assert_same, batch, noise, small_model
from support.paths import FIXTURES

import wgpu_tensor

FIXTURE = FIXTURES / "checkpoint-0.1.pt"
DIRECTIONS = pytest.mark.parametrize(
    ("writer", "reader"),
    [(wgpu_tensor, torch), (torch, wgpu_tensor), (wgpu_tensor, wgpu_tensor)],
    ids=["to torch", "from torch", "own"],
)


def saved(lib, value, **options):
    file = io.BytesIO()
    lib.save(value, file, **options)
    return file.getvalue()


def passed(writer, reader, value, **options):
    return reader.load(io.BytesIO(saved(writer, value)), **options)


def with_record(data, name, change):
    """An archive in which one record is changed, or left out if `change` gives None."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
        for path in old.namelist():
            content = change(old.read(path)) if path.endswith(name) else old.read(path)
            if content is not None:
                new.writestr(path, content)
    result.seek(0)
    return result


def with_pickle(content):
    return with_record(saved(wgpu_tensor, wgpu_tensor.ones(4, device="cpu")), "data.pkl", lambda _: content)


def everything(lib):
    base = lib.arange(12.0).reshape(3, 4)
    names = "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "complex64"
    return {
        "dtypes": {name: lib.tensor([0, 1, 77]).to(getattr(lib, name)) for name in names},
        "double": lib.tensor([0.1], dtype=lib.float64, device="cpu"),
        "views": [base, base.t(), base[1:, ::2], base[0].expand(2, 4), base.flip(1), base[2, 3], base[:0]],
        "empty": lib.zeros(0, 3),
        "conjugate": lib.tensor([1 + 2j]).conj(),
        "parameter": lib.nn.Parameter(lib.ones(2)),
        "plain": (None, True, 2**70, -0.5, 1j, "é", b"\xff", {3}, Counter("aab"), OrderedDict(a=[1])),
        "size": base.shape,
    }


@DIRECTIONS
def test_values(writer, reader, device, tmp_path):
    writer.save(everything(writer), tmp_path / "all.pt")
    loaded = reader.load(tmp_path / "all.pt", weights_only=True)
    assert_same(loaded, everything(torch), 0, 0)
    assert isinstance(loaded["size"], reader.Size)


@DIRECTIONS
def test_sharing_strides_parameters_and_attributes(writer, reader, device):
    base, frozen, noted = writer.zeros(3, 4), writer.nn.Parameter(writer.ones(1), False), writer.ones(1)
    frozen.note = noted.note = "kept"
    tracked = writer.ones(1, requires_grad=True) * 2
    given = base, base.t()[1:], base, frozen, noted, tracked, writer.float16, writer.device("cpu")
    base, view, again, frozen, noted, tracked, dtype, where = passed(writer, reader, given)
    view.fill_(1)
    assert base.tolist() == [[0, 1, 1, 1]] * 3
    assert (view.stride(), view.storage_offset()) == ((1, 4), 1)
    assert again is base
    assert type(frozen) is reader.nn.Parameter and not frozen.requires_grad
    assert frozen.note == noted.note == "kept"
    assert tracked.requires_grad and tracked.is_leaf
    assert (dtype, where) == (reader.float16, reader.device("cpu"))


@DIRECTIONS
@pytest.mark.parametrize("name", ["AdamW", "RMSprop", "LBFGS"])
def test_training_goes_on_in_the_other_library(name, writer, reader, device):
    def start(lib):
        model = small_model(lib)
        options = {"lr": 0.1, "max_iter": 2} if name == "LBFGS" else {"lr": 0.01, "eps": 1e-4}
        optimizer = getattr(lib.optim, name)(model.parameters(), **options)
        return model, optimizer, lib.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.5)

    def train(lib, model, optimizer, schedule):
        x, y = batch(lib, 0)

        def closure():
            optimizer.zero_grad()
            loss = (model(x) - y).square().mean()
            loss.backward()
            return loss

        for _ in range(2):
            optimizer.step(closure)
            schedule.step()
        return dict(model.state_dict())

    first, second = start(writer), start(reader)
    train(writer, *first)
    for part, state in zip(
        second, passed(writer, reader, [each.state_dict() for each in first]), strict=True
    ):
        part.load_state_dict(state)
    assert_same(train(reader, *second), train(writer, *first), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("writer", [wgpu_tensor, torch], ids=["own", "torch"])
def test_numpy_values_and_other_containers(writer, protocol):
    arrays = [
        noise(0, 2, 3).T,
        np.arange(3, dtype=">i2"),
        np.array(["ab", "c"]),
        np.zeros((0, 2)),
        np.float64(0.1),
    ]
    others = [frozenset({1}), bytearray(b"a"), b"", deque([1], 5)]
    loaded = wgpu_tensor.load(io.BytesIO(saved(writer, (arrays, others), pickle_protocol=protocol)))
    for got, want in zip(loaded[0], arrays, strict=True):
        assert (type(got), got.dtype.str[1:], got.tolist()) == (type(want), want.dtype.str[1:], want.tolist())
    assert loaded[1] == others


def test_a_file_from_the_first_release_still_loads():
    for reader in (wgpu_tensor, torch):
        assert_same(reader.load(FIXTURE, map_location="cpu"), everything(torch), 0, 0)
    assert wgpu_tensor.load(FIXTURE)["dtypes"]["float32"].is_cuda


def test_torch_can_map_our_files(tmp_path, device):
    wgpu_tensor.save(everything(wgpu_tensor), tmp_path / "all.pt")
    loaded = torch.load(tmp_path / "all.pt", mmap=True)
    assert_same(loaded, everything(torch), 0, 0)
    assert all(each.data_ptr() % 64 == 0 for each in loaded["dtypes"].values())


def test_a_torch_file_without_checksums():
    torch.serialization.set_crc32_options(False)
    try:
        assert passed(torch, wgpu_tensor, torch.ones(2)).tolist() == [1, 1]
    finally:
        torch.serialization.set_crc32_options(True)


@pytest.mark.parametrize(
    ("map_location", "types"),
    [
        (None, ["webgpu", "cpu"]),
        ("cpu", ["cpu", "cpu"]),
        (wgpu_tensor.device("cuda"), ["webgpu", "webgpu"]),
        ({"cpu": "cuda"}, ["webgpu", "webgpu"]),
        (lambda storage, location: storage, ["cpu", "cpu"]),
        (lambda storage, location: storage.cuda() if location == "cpu" else None, ["webgpu", "webgpu"]),
    ],
)
def test_map_location(map_location, types, gpu):
    large = wgpu_tensor.arange(1 << 18)
    given = [large, wgpu_tensor.ones(2, device="cpu")]
    loaded = passed(wgpu_tensor, wgpu_tensor, given, map_location=map_location)
    assert [each.device.type for each in loaded] == types
    assert wgpu_tensor.equal(loaded[0], large) and loaded[1].tolist() == [1, 1]


def test_a_file_from_a_cuda_machine(gpu):
    def from_device(name):
        tag = b"X" + len(name).to_bytes(4, "little") + name
        return with_record(
            saved(torch, torch.ones(2)), "data.pkl", lambda old: old.replace(b"X\3\0\0\0cpu", tag)
        )

    assert wgpu_tensor.load(from_device(b"cuda:0")).is_cuda
    assert wgpu_tensor.load(from_device(b"cuda:70"), {"cuda:70": "cpu"}).device.type == "cpu"
    with pytest.raises(RuntimeError, match=r"cuda:70.*map_location"):
        wgpu_tensor.load(from_device(b"cuda:70"))


@pytest.mark.parametrize("weights_only", [None, True])
def test_no_code_runs_and_the_class_is_named(weights_only, tmp_path):
    class Payload:
        def __reduce__(self):
            return exec, (f"open({str(tmp_path / 'ran')!r}, 'w')",)

    for value, name in [
        (Payload(), "builtins.exec"),
        (argparse.Namespace(), "argparse.Namespace"),
        (torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear"),
        (np.array([Payload()]), "NumPy array of type O"),
        (torch.ones(2, 2).to_sparse_bsr((1, 1)), "sparse_bsr"),
    ]:
        with pytest.raises(pickle.UnpicklingError, match=name):
            passed(torch, wgpu_tensor, value, weights_only=weights_only)
    with pytest.raises(pickle.UnpicklingError, match="zip"):
        wgpu_tensor.load(io.BytesIO(pickle.dumps(Payload())), weights_only=weights_only)
    assert not list(tmp_path.iterdir())


def test_a_file_cannot_alter_the_library():
    with pytest.raises(pickle.UnpicklingError, match="attributes on a dtype"):
        wgpu_tensor.load(with_pickle(b"ctorch\nfloat32\n(N(Vitemsize\nI9\ndtb."))
    assert wgpu_tensor.float32.itemsize == 4


def tensor_pickle(count=4, offset=0, size=4, stride=1, key=0):
    storage = f"(Vstorage\nctorch\nFloatStorage\nV{key}\nVcpu\nI{count}\ntQ"
    return f"ctorch._utils\n_rebuild_tensor_v2\n({storage}I{offset}\n(I{size}\nt(I{stride}\nttR".encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tensor_pickle(count=10**12), "16 bytes"),
        (tensor_pickle(size=10**12), "reaches past"),
        (tensor_pickle(offset=1), "reaches past"),
        (tensor_pickle(stride=-1), "negative"),
        (tensor_pickle(key=5), "no record data/5"),
        (b"c__builtin__\nbytearray\n(I99999999999\ntR", "expected bytes"),
        (b"c__builtin__\nset\n(" + tensor_pickle(size=10**9, stride=0) + b"tR", "expected list"),
        (tensor_pickle() + b"I0\nI1\ns", "expected dict"),
        (b"cnumpy\nndarray\n(I99999999999\ntR", "may only name"),
        (b"\x96" + (1 << 36).to_bytes(8, "little"), "bytes"),
        (tensor_pickle(size=10**9, stride=0) + b"(I1\n\x90", "expected set"),
        (tensor_pickle(size=10**9, stride=0) + b"Q", "expected tuple"),
        (b"ccollections\nOrderedDict\n)R(Vappend\nctorch\nTensor\ndbI99999999999\na", "expected list"),
    ],
    ids=range(13),
)
def test_false_sizes_are_refused_without_allocating(content, message):
    assert wgpu_tensor.load(with_pickle(tensor_pickle() + b".")).tolist() == [1] * 4
    file = with_pickle(content + b".")
    tracemalloc.start()
    try:
        with pytest.raises(RuntimeError, match=f"is damaged.*{message}"):
            wgpu_tensor.load(file)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_every_cut_and_every_changed_byte_is_reported_or_harmless():
    value = {"weight": wgpu_tensor.tensor(noise(0, 5), device="cpu")}
    data = saved(wgpu_tensor, value)
    for position in range(len(data)):
        with pytest.raises(RuntimeError, match="cut short"):
            wgpu_tensor.load(io.BytesIO(data[:position]))
        changed = bytearray(data)
        changed[position] ^= 0xFF
        try:
            loaded = wgpu_tensor.load(io.BytesIO(changed))
        except pickle.UnpicklingError:
            continue
        assert_same(loaded, value, 0, 0)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.pt"
    wgpu_tensor.save({"epoch": 1}, path)

    def full_disk(*_):
        raise OSError("No space left on device")

    with pytest.raises((pickle.PicklingError, AttributeError)):
        wgpu_tensor.save({"epoch": 2, "function": lambda: None}, path)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="space"):
        wgpu_tensor.save({"epoch": 3}, path)
    assert list(tmp_path.iterdir()) == [path]
    assert wgpu_tensor.load(path) == {"epoch": 1}


def test_bad_arguments(tmp_path):
    with pytest.raises(RuntimeError, match="missing"):
        wgpu_tensor.save(1, tmp_path / "missing" / "model.pt")
    with pytest.raises(FileNotFoundError):
        wgpu_tensor.load(tmp_path / "model.pt")
    with pytest.raises(AttributeError, match="path"):
        wgpu_tensor.save("model.pt", {"arguments": "swapped"})
    with pytest.raises(AttributeError, match="path"):
        wgpu_tensor.load(b"bytes")
    with pytest.raises(TypeError, match="map_location"):
        passed(wgpu_tensor, wgpu_tensor, 1, map_location=[])
    with pytest.raises(ValueError, match="mmap needs a path"):
        passed(wgpu_tensor, wgpu_tensor, 1, mmap=True)

"""Checkpoints in the forms that users have: legacy, zipped again, safetensors, several in one stream."""

import io
import pickle
import struct
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from support.both_libraries import assert_same

import wgpu_tensor
from wgpu_tensor.serialization import _archive
from wgpu_tensor.serialization._format import LEGACY_MAGIC

DIRECTIONS = pytest.mark.parametrize(
    ("writer", "reader"),
    [(wgpu_tensor, torch), (torch, wgpu_tensor), (wgpu_tensor, wgpu_tensor)],
    ids=["to torch", "from torch", "own"],
)
FORMATS = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
HOST_DTYPES = "uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2", "float64"


def saved(lib, value, is_zip=True):
    lib.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=is_zip)
    return file.getvalue()


def repacked(data, rename=str, extra=(), method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w", method) as new:
        new.comment = b"packed again"
        for path, content in (
            dict(extra) | {rename(n): old.read(n) for n in old.namelist()} | dict(extra)
        ).items():
            new.writestr(path, content)
    return file.getvalue()


def views(lib):
    base = lib.arange(6.0).view(2, 3)
    return [base, base.t()[1:], lib.tensor([True]), lib.zeros(0), lib.nn.Parameter(lib.ones(1).half())]


def of_host_dtypes(lib):
    values = lib.tensor([[0, 1.5], [3, 200]], device="cpu")
    return {name: values.to(getattr(lib, name)) for name in HOST_DTYPES}


def bits(tensors):
    return {
        name: (
            str(each.dtype),
            each.view(torch.uint8 if torch.is_tensor(each) else wgpu_tensor.uint8).tolist(),
        )
        for name, each in tensors.items()
    }


@DIRECTIONS
def test_the_legacy_format(writer, reader, device):
    loaded = reader.load(io.BytesIO(saved(writer, views(writer), is_zip=False)))
    assert_same(loaded, views(torch), 0, 0)
    assert loaded[0].is_cuda == (writer is reader and wgpu_tensor.ones(1).is_cuda)
    loaded[1].zero_()
    assert loaded[0].tolist() == [[0, 0, 0], [3, 0, 0]]


def test_a_file_from_python_2():
    """It has a view of a storage, a tensor that gets its contents late, and text that is not UTF-8."""
    storage = b"(U\7storagectorch\nFloatStorage\nU\1kU\3cpuK\3(U\1vK\1K\2ttQ"
    description = b"\x80\2(ctorch\nFloatTensor\n)R(" + storage + b"K\0K\2\x85K\1\x85tbU\1\xe9t."
    pickles = [pickle.dumps(each, 2) for each in (LEGACY_MAGIC, 1001, {})]
    data = b"".join([*pickles, description, pickle.dumps(["k"], 2), struct.pack("<q3f", 3, 1, 2, 3)])
    tensor, text = wgpu_tensor.load(io.BytesIO(data), encoding="latin1")
    assert (tensor.tolist(), text) == ([2, 3], "é")
    with pytest.raises(RuntimeError, match='encoding="latin1"'):
        wgpu_tensor.load(io.BytesIO(data))


def test_a_damaged_legacy_file_is_reported_without_allocating():
    data = saved(torch, torch.ones(2), is_zip=False)
    for position in range(15, len(data)):
        with pytest.raises(RuntimeError, match="cut short"):
            wgpu_tensor.load(io.BytesIO(data[:position]))
    with pytest.raises(RuntimeError, match="cut short"):
        wgpu_tensor.load(io.BytesIO(data[:-16] + (1 << 50).to_bytes(8, "little") + data[-8:]))
    with pytest.raises(RuntimeError, match="8 bytes for 200 elements"):
        wgpu_tensor.load(io.BytesIO(data.replace(b"K\2N", b"K\xc8N")))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("root", ["", "modèle (1)/", "runs/best/", "best\\"])
def test_an_archive_that_was_zipped_again(root, method, mmap, tmp_path):
    extra = {f"__MACOSX/{root}._data.pkl": b"\0\5", "__MACOSX/": b"", f"{root}.DS_Store": b"\0"}
    data = repacked(saved(torch, views(torch)), lambda name: root + name.partition("/")[2], extra, method)
    (tmp_path / "model.pt").write_bytes(data)
    assert_same(wgpu_tensor.load(tmp_path / "model.pt", mmap=mmap), views(torch), 0, 0)


def test_bombs_are_refused_without_unpacking():
    small, zeros = saved(torch, torch.ones(4)), bytes(20 << 20)
    large_pickle = repacked(small, extra={"archive/data.pkl": zeros})
    large_storage = repacked(small, extra={"archive/data/0": zeros})
    size = struct.pack("<I", len(zeros))
    cases = [
        (large_pickle, "data.pkl unpacks to 20,971,520 bytes"),
        (large_storage.replace(size, struct.pack("<I", 1 << 30)), "the limit for its size is 268,435,456"),
        (large_storage.replace(size, struct.pack("<I", 16)), "CRC"),
        (repacked(small, method=zipfile.ZIP_BZIP2), "another method"),
        (repacked(small, extra={"other/data.pkl": b"N."}), "several checkpoints"),
    ]
    tracemalloc.start()
    try:
        for data, message in cases:
            with pytest.raises(RuntimeError, match=message):
                wgpu_tensor.load(io.BytesIO(data))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@FORMATS
@pytest.mark.parametrize("writer", [wgpu_tensor, torch], ids=["own", "torch"])
def test_several_saves_in_one_stream(writer, is_zip):
    file, starts = io.BytesIO(), []
    file.write(b"header")
    inner = np.frombuffer(saved(torch, "inner"), np.uint8).copy()  # must not be taken for the end
    for step in range(3):
        starts.append(file.tell())
        writer.save((step, writer.from_numpy(inner)), file, _use_new_zipfile_serialization=is_zip)
    file.seek(starts[-1])
    assert torch.load(file)[0] == 2
    file.seek(starts[0])
    assert [wgpu_tensor.load(file)[0] for _ in starts] == [0, 1, 2]
    with pytest.raises(EOFError, match=r"seek\(0\)"):
        wgpu_tensor.load(file)
    file.truncate(file.tell() - 9)
    file.seek(starts[1])
    assert wgpu_tensor.load(file)[0] == 1
    with pytest.raises(RuntimeError, match="cut short"):
        wgpu_tensor.load(file)


@pytest.mark.parametrize("is_zip64", [False, True])
def test_a_stream_from_the_first_release_which_counted_from_its_start(is_zip64, monkeypatch):
    file, start = io.BytesIO(), _archive.ArchiveWriter.__init__

    def from_the_streams_start(writer, file):
        start(writer, file)
        writer._position = file.tell()

    monkeypatch.setattr(_archive.ArchiveWriter, "__init__", from_the_streams_start)
    monkeypatch.setattr(_archive, "_MOST_PLAIN_RECORDS", 0 if is_zip64 else 99)
    for step in range(3):
        wgpu_tensor.save(step, file)
    file.seek(0)
    assert [wgpu_tensor.load(file) for _ in range(3)] == [0, 1, 2]


@DIRECTIONS
def test_dtypes_that_only_the_cpu_has(writer, reader):
    given = of_host_dtypes(writer)
    loaded, row = reader.load(io.BytesIO(saved(writer, (given, given["uint32"][1]))))
    assert bits(loaded) == bits(of_host_dtypes(torch))
    assert row.data_ptr() == loaded["uint32"].data_ptr() + 8


@pytest.mark.filterwarnings("ignore:WebGPU has no")
def test_float64_stays_on_the_cpu_until_it_is_narrowed(gpu):
    data = saved(torch, torch.tensor([0.1], dtype=torch.float64))
    loaded = wgpu_tensor.load(io.BytesIO(data), "cuda")
    for each in loaded, wgpu_tensor.load(io.BytesIO(saved(wgpu_tensor, loaded))):
        assert each.is_cpu and each.item() == 0.1 and each.float().is_cuda


@pytest.mark.filterwarnings("ignore:WebGPU has no")
def test_safetensors(tmp_path, gpu):
    path, want = tmp_path / "model.safetensors", bits(of_host_dtypes(torch))
    wgpu_tensor.formats.safetensors.save_file(of_host_dtypes(wgpu_tensor), path)
    assert bits(safetensors.torch.load_file(path)) == want
    safetensors.torch.save_file(of_host_dtypes(torch), path)
    assert bits(wgpu_tensor.formats.safetensors.load_file(path)) == want
    assert bits(wgpu_tensor.load(path)) == bits(wgpu_tensor.load(path, mmap=True)) == want

    data = safetensors.torch.save({"weight": torch.ones(2, 1), "step": torch.tensor(3)})
    loaded = wgpu_tensor.load(io.BytesIO(data), "cuda")
    assert loaded["weight"].is_cuda and loaded["weight"].tolist() == [[1], [1]] and loaded["step"].item() == 3
    with pytest.raises(RuntimeError, match="truncated"):
        wgpu_tensor.load(io.BytesIO(data[:-1]))


@DIRECTIONS
def test_meta_tensors_layouts_and_bare_storages(writer, reader):
    values = writer.tensor([1, 2], dtype=writer.uint8, device="cpu")
    given = writer.empty(10**6, 10**5, device="meta").t(), writer.strided, values.untyped_storage()
    meta, layout, storage = reader.load(io.BytesIO(saved(writer, given)))
    assert meta.is_meta and (meta.shape, meta.stride()) == ((10**5, 10**6), (1, 10**5))
    assert layout is reader.strided and storage.untyped().tolist() == [1, 2]


@FORMATS
def test_mapping_to_meta_or_from_the_file_copies_no_values(is_zip, tmp_path):
    (path := tmp_path / "model.pt").write_bytes(data := saved(torch, torch.ones(1 << 21).byte(), is_zip))
    tracemalloc.start()
    try:
        meta = wgpu_tensor.load(path, "meta")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
        mapped = wgpu_tensor.load(path, mmap=True)
        assert (tracemalloc.get_traced_memory()[1] < 1 << 20) == (sys.platform != "win32")  # which reads it
    finally:
        tracemalloc.stop()
    assert meta.is_meta and meta.shape == mapped.shape == (1 << 21,)
    assert mapped.add_(1)[-1] == 2 and path.read_bytes() == data


def test_a_mapped_file_is_checked_too(tmp_path):
    data = saved(torch, torch.tensor([1.5]))
    (tmp_path / "model.pt").write_bytes(data.replace(struct.pack("<f", 1.5), struct.pack("<f", 2.5)))
    with pytest.raises(RuntimeError, match="CRC"):
        wgpu_tensor.load(tmp_path / "model.pt", mmap=True)


@pytest.mark.parametrize("name", ["torch\nTensor", "torch\nFloatTensor", "torch.storage\nUntypedStorage"])
@pytest.mark.parametrize(
    "call", ["c{}\n(I99999999999\ntR.", "c{}\n(I99999999999\nt\x81.", "(I99999999999\ni{}\n."]
)
def test_a_file_cannot_ask_a_constructor_for_memory(name, call):
    data = repacked(saved(torch, 1), extra={"archive/data.pkl": call.format(name).encode("latin1")})
    with pytest.raises(RuntimeError, match="may only name"):
        wgpu_tensor.load(io.BytesIO(data))

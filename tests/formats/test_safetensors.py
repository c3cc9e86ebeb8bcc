"""Reading and writing safetensors files, against the `safetensors` package."""

import asyncio
import json

import pytest
import safetensors
import safetensors.torch
import torch
from fixtures.writers import FOLDER

import wgpu_tensor
from wgpu_tensor import _core
from wgpu_tensor.formats import download_async
from wgpu_tensor.formats.safetensors import load_file, save_file

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "complex64"]


def samples():
    values = torch.randn(3, 5, generator=torch.Generator().manual_seed(0)) * 50
    tensors = {name: values.to(getattr(torch, name)) for name in DTYPES}
    return tensors | {
        "scalar": torch.tensor(2**40 + 1),
        "empty": torch.zeros(0, 4),
        "naïve.名": torch.ones(1),
    }


def summary(tensors):
    return {name: (str(each.dtype), tuple(each.shape), each.tolist()) for name, each in tensors.items()}


def file_of(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_loads_every_dtype(device, tmp_path):
    safetensors.torch.save_file(samples(), tmp_path / "a.safetensors", {"format": "pt"})
    loaded = load_file(tmp_path / "a.safetensors")
    assert summary(loaded) == summary(samples())
    assert {each.device.type for each in loaded.values()} == {device}


def test_saves_every_dtype(device, tmp_path):
    safetensors.torch.save_file(samples(), tmp_path / "theirs")
    save_file(load_file(tmp_path / "theirs"), tmp_path / "ours", {"note": "é"})
    assert summary(safetensors.torch.load_file(tmp_path / "ours")) == summary(samples())
    with safetensors.safe_open(tmp_path / "ours", "pt") as file:
        assert file.metadata() == {"note": "é"}


def test_saves_views_and_shared_tensors(device, tmp_path):
    def views(library):
        base = library.arange(12.0).view(3, 4).requires_grad_()
        return {"a": base, "same": base, "t": base.t(), "some": base[1:, ::2], "wide": base[0].expand(2, 4)}

    save_file(views(wgpu_tensor), tmp_path / "views")
    assert summary(safetensors.torch.load_file(tmp_path / "views")) == summary(views(torch))


def test_float64_stays_float64_on_the_cpu(gpu, tmp_path):
    safetensors.torch.save_file({"x": torch.tensor([0.1], dtype=torch.float64)}, tmp_path / "wide")
    assert load_file(tmp_path / "wide", "cpu")["x"].item() == 0.1
    loaded = load_file(tmp_path / "wide")["x"]
    assert loaded.is_cpu and loaded.dtype is wgpu_tensor.float64 and loaded.item() == 0.1


def test_loads_a_tensor_larger_than_a_binding(small_bindings, tmp_path):
    tensors = {"x": torch.arange(3 * small_bindings + 1, dtype=torch.int16)}
    safetensors.torch.save_file(tensors, tmp_path / "large")
    assert summary(load_file(tmp_path / "large")) == summary(tensors)


BAD_FILES = {
    "empty": (b"", "truncated"),
    "cut in the header": (file_of({"x": entry()})[:20], "truncated"),
    "cut in the data": (file_of({"x": entry()}, bytes(7)), "truncated"),
    "far past the end": (file_of({"x": entry(shape=[2**50], offsets=[0, 2**52])}), "truncated"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 8\n", "git lfs pull"),
    "web page": (b"<!doctype html><title>Not found</title>", "not a safetensors file"),
    "huge header": ((2**62).to_bytes(8, "little") + b"{}", "claims a header"),
    "broken header": (file_of(b'{"x": '), "not valid JSON"),
    "deep header": (file_of(b'{"x":' + b"[" * 200_000), "not valid JSON"),
    "header not UTF-8": (file_of(b'{"\xff": 1}'), "not valid JSON"),
    "unknown dtype": (file_of({"x": entry("F8_E8M0", [8])}, bytes(8)), "unsupported dtype 'F8_E8M0'"),
    "wrong length": (file_of({"x": entry(shape=[3])}, bytes(8)), "do not fit F32"),
    "reversed offsets": (file_of({"x": entry(offsets=[8, 0])}, bytes(8)), "do not fit F32"),
    "negative size": (file_of({"x": entry(shape=[-1, -2])}, bytes(8)), "needs a valid"),
    "fractional size": (file_of({"x": entry(shape=[2.0])}, bytes(8)), "needs a valid"),
    "no entry": (file_of({"two\nlines": None}), "needs a valid"),
    "overlap": (file_of({"x": entry(), "y": entry()}, bytes(8)), "overlaps"),
    "gap": (file_of({"x": entry(offsets=[4, 12])}, bytes(12)), "follows a gap"),
    "trailing bytes": (file_of({"x": entry()}, bytes(9)), "follow its last tensor"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_gets_one_line(case, tmp_path):
    contents, cause = BAD_FILES[case]
    (tmp_path / "bad.safetensors").write_bytes(contents)
    with pytest.raises(ValueError, match=cause) as caught:
        load_file(tmp_path / "bad.safetensors")
    assert "bad.safetensors" in str(caught.value) and "\n" not in str(caught.value)


@pytest.fixture
def index(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    safetensors.torch.save_file({"a": torch.ones(2)}, folder / "1.safetensors")
    safetensors.torch.save_file({"b": torch.zeros(3)}, folder / "2.safetensors")
    return folder / "model.safetensors.index.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_index_loads_its_shards(index, encoding, monkeypatch):
    text = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}, indent=2)
    index.write_text(text, encoding=encoding, newline="\r\n")
    expected = summary({"a": torch.ones(2), "b": torch.zeros(3)})
    assert summary(load_file(index)) == expected
    monkeypatch.chdir(index.parent)
    assert summary(load_file(index.name)) == expected


@pytest.mark.parametrize("prefix", ["../", "..\\", "%2e%2e%2f", "C:", "{outside}/"])
def test_shards_stay_in_their_folder(index, prefix, tmp_path):
    safetensors.torch.save_file({"a": torch.ones(2)}, tmp_path / "other.safetensors")
    index.write_text(json.dumps({"weight_map": {"a": prefix.format(outside=tmp_path) + "other.safetensors"}}))
    with pytest.raises(ValueError, match=r"index\.json names the shard .* in its own folder"):
        load_file(index)


@pytest.mark.parametrize(
    ("contents", "error", "cause"),
    [
        (b'{"weight_map": {"a": "2.safetensors"}}', ValueError, "does not hold it"),
        (b'{"weight_map": {"a": "3.safetensors"}}', FileNotFoundError, "3.safetensors"),
        (b'{"weight_map": []}', ValueError, "no 'weight_map'"),
        (b"[]", ValueError, "not a JSON object"),
        ("{}".encode("utf-16"), ValueError, "not UTF-8"),
    ],
)
def test_a_bad_index_is_explained(index, contents, error, cause):
    index.write_bytes(contents)
    with pytest.raises(error, match=cause):
        load_file(index)


def test_save_refuses_what_the_format_cannot_hold(tmp_path):
    x = wgpu_tensor.ones(1)
    wide = wgpu_tensor.ones(1, dtype=wgpu_tensor.complex128, device="cpu")
    for tensors in (x, {"x": [1.0]}, {1: x}, {"__metadata__": x}, {"x": wide}):
        with pytest.raises(ValueError, match="save_file"):
            save_file(tensors, tmp_path / "file")
    with pytest.raises(TypeError, match="metadata"):
        save_file({"x": x}, tmp_path / "file", {"step": 1})
    with pytest.raises(FileNotFoundError, match="no folder"):
        save_file({"x": x}, tmp_path / "missing" / "file")
    assert not any(tmp_path.iterdir())


def test_an_interrupted_save_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupt(tensor):
        raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(_core, "read", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_file({"x": wgpu_tensor.ones(1)}, tmp_path / "file")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"file": "old"}


def test_what_download_async_gives_loads_like_a_path():
    file = asyncio.run(download_async(str(FOLDER / "tensors-0.1.safetensors")))
    assert load_file(file, "cpu")["scalar"].item() == 100
    with pytest.raises(FileNotFoundError):
        asyncio.run(download_async(str(FOLDER / "absent")))

"""A loader that is given another kind of file says what the file is."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import pytest
import torch
from fixtures.writers import FOLDER

import wgpu_tensor
from wgpu_tensor.formats import gguf, safetensors
from wgpu_tensor.onnx import InferenceSession

CHECKPOINT = (FOLDER / "checkpoint-0.1.pt").read_bytes()
LOADERS = {
    "PyTorch's checkpoint": wgpu_tensor.load,
    "a safetensors file": safetensors.load_file,
    "a GGUF file": gguf.load_file,
    "an ONNX model": InferenceSession,
}


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "PyTorch's checkpoint": CHECKPOINT,
    "a safetensors file": (FOLDER / "tensors-0.1.safetensors").read_bytes(),
    "a GGUF file": b"GGUF\3" + bytes(19),
    "an ONNX model": (FOLDER / "onnx" / "resnet_dynamo.onnx").read_bytes(),
    "before 1.6": written(lambda file: torch.save([], file, _use_new_zipfile_serialization=False)),
    "a plain pickle": pickle.dumps(list(range(20))),
    "numpy.load": written(lambda file: np.save(file, np.ones(2))),
    "a compressed file": gzip.compress(CHECKPOINT, mtime=0),
    "a web page": b"\n<!DOCTYPE html><title>Sign in</title>",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 8\n",
}


ALSO_READ = {("PyTorch's checkpoint", "a safetensors file"), ("PyTorch's checkpoint", "before 1.6")}
PAIRS = [(wanted, given) for wanted in LOADERS for given in FILES if given != wanted]


@pytest.mark.parametrize(("wanted", "given"), [pair for pair in PAIRS if pair not in ALSO_READ])
def test_the_error_names_the_file_and_its_kind(wanted, given, tmp_path):
    (path := tmp_path / "weights").write_bytes(FILES[given])
    with pytest.raises((ValueError, pickle.UnpicklingError), match=f"weights is .*{given}"):
        LOADERS[wanted](path)


def test_load_tells_an_empty_file_from_a_short_one_and_from_one_that_was_zipped():
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("model.pt", CHECKPOINT)
    for data, cause in [(b"", "is empty"), (CHECKPOINT[:-30], "cut short"), (zipped.getvalue(), "model.pt")]:
        with pytest.raises(RuntimeError, match=cause):
            wgpu_tensor.load(io.BytesIO(data))


def test_writers_name_a_wrong_argument(tmp_path):
    with pytest.raises(TypeError, match="mode 'wb'"):
        wgpu_tensor.save([], io.StringIO())
    with pytest.raises(TypeError, match="metadata is a dict"):
        safetensors.save_file({}, tmp_path / "weights", metadata="pt")

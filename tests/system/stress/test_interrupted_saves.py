"""Ctrl-C at any point of a writer is KeyboardInterrupt, and leaves a whole file."""

import gc
import io
import itertools
import sys
import zipfile

import pytest
import torch as pytorch

import wgpu_tensor as torch
from wgpu_tensor.formats import safetensors
from wgpu_tensor.serialization import _archive


def was_interrupted(action, number):
    """Raises at the numbered call or return of Python's, as a signal's handler would."""
    events = itertools.count(1)

    def watch(frame, event, argument):
        if event in ("call", "c_return") and next(events) == number:
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize("save", [torch.save, safetensors.save_file])
def test_ctrl_c_anywhere_leaves_the_old_file_or_the_new_one(save, device, tmp_path):
    path, tensors = tmp_path / "weights", {"w": torch.arange(3.0)}
    save(tensors, path)
    new = path.read_bytes()
    for number in itertools.count(1):
        path.write_bytes(b"old")
        is_over = not was_interrupted(lambda: save(tensors, path), number)
        assert path.read_bytes() in (b"old", new)
        if is_over:
            break
    gc.collect()
    assert number > 100 and list(tmp_path.iterdir()) == [path] and path.read_bytes() == new


@pytest.mark.parametrize("largest_plain", [0, 600, 1 << 30])
def test_other_readers_open_archives_with_and_without_zip64(largest_plain, device, monkeypatch):
    monkeypatch.setattr(_archive, "_LARGEST_PLAIN", largest_plain)
    file = io.BytesIO()
    torch.save([torch.arange(200.0), torch.ones(0)], file)
    assert zipfile.ZipFile(file).testzip() is None
    for library in (torch, pytorch):
        assert [each.tolist() for each in library.load(io.BytesIO(file.getvalue()))] == [[*range(200)], []]

"""All caches share one folder, and a file that is saved over is never read as half of each version."""

import os

import platformdirs
import pytest

import wgpu_tensor as torch
from wgpu_tensor._executors.webgpu import autotune
from wgpu_tensor._runtime.sources import open_source
from wgpu_tensor._site.tools import cached_folder
from wgpu_tensor._support import files
from wgpu_tensor.formats import safetensors


@pytest.mark.parametrize("is_moved", [False, True])
def test_the_cache_is_where_the_system_keeps_caches(is_moved, monkeypatch, tmp_path):
    monkeypatch.delenv("WGPU_TENSOR_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path) if is_moved else "")
    assert autotune.default_cache() == platformdirs.user_cache_path("wgpu-tensor") / "autotune.json"


def test_one_variable_moves_every_cache_and_stored_choices_are_still_found(monkeypatch, tmp_path):
    named, stored = tmp_path / "named", tmp_path / "autotune.json"
    monkeypatch.setenv("WGPU_TENSOR_CACHE", str(named))
    monkeypatch.setattr(autotune, "system_cache_root", lambda: tmp_path)
    assert files.cache_folder("shaders").parent == autotune.default_cache().parent == named
    assert cached_folder("npm", 1, lambda folder: None).parents[1] == named.resolve()
    stored.touch()
    assert autotune.default_cache() == stored
    (named / stored.name).touch()
    assert autotune.default_cache().parent == named


def test_a_file_that_is_saved_over_between_reads_is_refused(tmp_path):
    safetensors.save_file({"w": torch.zeros(2, device="cpu")}, path := tmp_path / "model.safetensors")
    os.utime(path, (1e9, 1e9))
    source = open_source(path)
    assert source.read(source.size - 4, 4) == bytes(4)
    safetensors.save_file({"w": torch.ones(2, device="cpu")}, path)
    with pytest.raises(ValueError, match="saved over while it was being read"):
        source.read(source.size - 4, 4)

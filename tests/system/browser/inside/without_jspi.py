"""Run by name, in a worker whose browser has lost JSPI."""

import pytest
from pyodide.code import run_js
from support.device_helpers import download, shared_gpu, upload

from wgpu_tensor._runtime.sources import open_source


def test_a_blocking_read_names_the_way_out():
    gpu = shared_gpu()
    with pytest.raises(
        RuntimeError, match=r"await wgpu_tensor\.webgpu\.start\(\).*await tensor\.numpy_async"
    ):
        download(gpu, upload(gpu, [1]), 1)


def test_a_worker_still_reads_blobs():
    assert open_source(run_js("new Blob(['0123456789'])")).read(2, 3) == b"234"

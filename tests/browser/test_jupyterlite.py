import json

from browser.harness import serving
from browser.notebook import run_notebook

from wgpu_tensor._site.notebooks import build_jupyterlite

CELL = """
from wgpu_tensor._runtime import adapters, gpu
device = gpu.Gpu(adapters.all_adapters()[0])
buffer = device.pool.allocate(5)
device.upload(buffer, memoryview(b"hello"))
print(bytes(device.start_download(buffer, 0, 5).wait()[1]).decode(), device.adapter.backend)
"""


def test_a_cell_imports_the_wheel_and_reads_from_the_gpu_offline(site, tmp_path, page):
    cell = {"cell_type": "code", "source": CELL, "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"cells": [cell], "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 4}
    (tmp_path / "check.ipynb").write_text(json.dumps(notebook))
    build_jupyterlite(tmp_path / "lite", [tmp_path / "check.ipynb"])
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with serving(site, {"lite": tmp_path / "lite"}) as server:
        assert run_notebook(page, server.url, "check.ipynb") == ["hello WebGPU"]
    assert [url for url in requested if url.startswith("http") and not url.startswith(server.url)] == []

from pathlib import Path

import numpy as np
import pytest
from support.device_helpers import add_constant, download, shared_gpu, upload

from wgpu_tensor._runtime import sources
from wgpu_tensor._runtime.backend import Copy, ShaderError
from wgpu_tensor._runtime.sources import open_source


@pytest.fixture
def gpu():
    return shared_gpu()


@pytest.mark.parametrize("size", [1, 4, 4093, 4096, (17 << 20) + 3])
def test_bytes_come_back_unchanged(gpu, size):
    data = np.random.default_rng(size).bytes(size)
    buffer = gpu.pool.allocate(size)
    gpu.upload(buffer, memoryview(data))
    assert gpu.start_download(buffer, 0, size).wait() == (0, data)
    assert gpu.start_download(buffer, size // 2, size - size // 2).wait() == (0, data[size // 2 :])


def test_dispatches_and_copies_run_in_order(gpu):
    first, second = upload(gpu, range(100)), upload(gpu, [0] * 100)
    add_one, add_ten = add_constant(gpu, first, 1), add_constant(gpu, second, 10)
    gpu.submit([add_one, add_one, Copy(first.handle, second.handle, 400), add_ten, add_one])
    assert download(gpu, first, 100) == list(range(3, 103))
    assert download(gpu, second, 100) == list(range(12, 112))


def test_a_read_sees_only_earlier_work(gpu):
    buffer = upload(gpu, [0])
    commands = [add_constant(gpu, buffer, 1)]
    reads = []
    for _ in range(5):
        gpu.submit(commands)
        reads.append(gpu.start_download(buffer, 0, 4))
    assert [read.wait()[1][0] for read in reversed(reads)] == [5, 4, 3, 2, 1]


def test_a_bad_shader_raises_with_its_source_and_leaves_the_device_usable(gpu):
    buffer = upload(gpu, [5])
    source = "@compute @workgroup_size(1)\nfn main() { let x = no_such_name; }"
    for _ in range(2):
        with pytest.raises(ShaderError, match=r"(?s)no_such_name.*source is in") as caught:
            gpu.submit([add_constant(gpu, buffer, 1, source)])
            download(gpu, buffer, 1)
    assert Path(str(caught.value).rpartition(" is in ")[2]).read_text(encoding="utf-8") == source
    gpu.submit([add_constant(gpu, buffer, 1)])
    assert download(gpu, buffer, 1) == [6]


@pytest.mark.parametrize(("offset", "length"), [(0, 1000), (3, 997), (1, 2), (1000, 0)])
def test_a_file_streams_from_any_offset(gpu, tmp_path, monkeypatch, offset, length):
    monkeypatch.setattr(sources, "PIECE_BYTES", 64)
    data = np.random.default_rng(0).bytes(1000)
    (tmp_path / "weights").write_bytes(data)
    source = open_source(tmp_path / "weights")
    buffer = gpu.pool.allocate(length)
    before = gpu.stats.bytes_uploaded
    source.upload(gpu, buffer, offset, length)
    assert gpu.stats.bytes_uploaded - before == length
    assert gpu.start_download(buffer, 0, length).wait()[1] == data[offset : offset + length]
    assert source.read(offset, length) == data[offset : offset + length]


def test_a_source_refuses_what_it_does_not_hold(gpu, tmp_path):
    (tmp_path / "short").write_bytes(bytes(100))
    source = open_source(str(tmp_path / "short"))
    assert open_source(source) is source
    with pytest.raises(ValueError, match="short holds 100 bytes"):
        source.read(99, 2)
    with pytest.raises(ValueError, match="do not fit"):
        source.upload(gpu, gpu.pool.allocate(4), 0, 100)
    with pytest.raises(FileNotFoundError):
        open_source(tmp_path / "missing")
    with pytest.raises(TypeError, match="not int"):
        open_source(3)

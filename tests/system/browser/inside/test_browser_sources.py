"""The harness serves /job/weights.bin, in which each 32-bit word holds its own index."""

import js
import numpy as np
import pyodide_js
import pytest
from pyodide.code import run_js
from support.device_helpers import shared_gpu

from wgpu_tensor._runtime.sources import open_source

WEIGHTS = f"{js.location.origin}/job/weights.bin"


def heap_bytes():
    return pyodide_js._module.HEAP8.length


@pytest.fixture
def answer_with():
    """Replaces `fetch` by one that gives this text and ETag, or fails if there is no text."""
    real = js.fetch
    yield run_js("""(text, etag) => {
        globalThis.fetch = async () => {
            if (!text) throw new TypeError("Failed to fetch");
            return new Response(text, { headers: etag ? { etag } : {} });
        };
    }""")
    js.fetch = real


def test_a_url_streams_to_the_gpu_without_growing_the_heap():
    gpu = shared_gpu()
    progress = []
    before = heap_bytes()
    source = open_source(WEIGHTS, lambda done, total: progress.append((done, total)))
    assert source.size > before
    buffer = gpu.pool.allocate(source.size - 4)
    source.upload(gpu, buffer, 4, source.size - 4)
    assert heap_bytes() == before
    assert progress[0][0] < source.size and progress == sorted(progress)
    assert progress[-1] == (source.size, source.size)
    for word in (0, (2 << 20) - 1, source.size // 4 - 3):
        _, data = gpu.start_download(buffer, 4 * word, 8).wait()
        assert np.frombuffer(data, np.uint32).tolist() == [word + 1, word + 2]


@pytest.mark.parametrize(("offset", "length"), [(0, 10), (3, 5), (9, 1), (4, 0)])
def test_a_file_streams_from_any_offset(offset, length):
    gpu = shared_gpu()
    source = open_source(run_js("new File(['0123456789'], 'digits.bin')"))
    assert (source.name, source.size) == ("digits.bin", 10)
    expected = b"0123456789"[offset : offset + length]
    buffer = gpu.pool.allocate(length)
    source.upload(gpu, buffer, offset, length)
    assert gpu.start_download(buffer, 0, length).wait()[1] == expected
    assert source.read(offset, length) == expected
    with pytest.raises(ValueError, match=r"digits\.bin holds 10 bytes"):
        source.read(offset, 11)


def test_a_download_is_cached_until_the_server_has_another_version(answer_with):
    def fetched(*answer):
        answer_with(*answer)
        return open_source(f"{js.location.origin}/versioned").read(0, 3)

    assert fetched("one", "1") == b"one"
    assert fetched("two", "1") == b"one"
    assert fetched(None) == b"one"
    assert fetched("new", "2") == b"new"
    assert fetched("abc") == b"abc"
    assert fetched("xyz") == b"xyz"


def test_a_missing_url_is_named():
    with pytest.raises(FileNotFoundError, match=r"missing\.bin: HTTP 404"):
        open_source(f"{js.location.origin}/job/missing.bin")


def test_an_unreachable_server_is_named(answer_with):
    answer_with(None)
    with pytest.raises(OSError, match=r"never\.bin.*out of reach"):
        open_source(f"{js.location.origin}/never.bin")

"""Reading GGUF files, against the `gguf` package; and what damaged weight files of either format get."""

import random
import struct
import time
import tracemalloc

import gguf
import numpy as np
import pytest
import safetensors.numpy
from gguf import GGUFValueType
from support.tiny_gguf import packed, write_gguf

import wgpu_tensor
from wgpu_tensor.formats import safetensors as our_safetensors
from wgpu_tensor.formats.gguf import PackedTensor, load_file, load_metadata
from wgpu_tensor.quantized import QuantizedLinear

PACKED_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]
PACKED_TYPES += ["Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "MXFP4"]
VALUES = np.random.default_rng(0).normal(size=(2, 3, 256)).astype(np.float32)
METADATA = {
    **{kind.name: (100, kind) for kind in GGUFValueType if "INT" in kind.name},
    "negative": (-(2**40), GGUFValueType.INT64),
    "single": 0.25,
    "double": (0.1, GGUFValueType.FLOAT64),
    "flag": True,
    "naïve": "東京",
    "words": ["a", "", "é"],
    "nested": [[1, 2], [3]],
}


def string(text):
    return struct.pack("<Q", len(text)) + text


def key(name, kind, payload):
    return string(name) + struct.pack("<I", kind) + payload


def tensor(name=b"x", sizes=(8,), kind=0, offset=0):
    return string(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)


def file_of(keys=(), tensors=(), version=3, counts=None):
    header = b"GGUF" + struct.pack("<IQQ", version, *counts or (len(tensors), len(keys)))
    header += b"".join([*keys, *tensors])
    return header + bytes(-len(header) % 32 + 64)


@pytest.mark.parametrize("alignment", [None, 8, 256])
def test_every_type_loads_as_the_gguf_package_reads_it(alignment, tmp_path):
    tensors = {kind: packed(VALUES, kind) for kind in ["F32", "F16", "BF16", *PACKED_TYPES]}
    path = write_gguf(tmp_path / "a.gguf", METADATA, tensors | {"odd": VALUES[0, 0, :3]}, alignment)
    loaded = load_file(path, "cpu")
    assert [name for name, each in loaded.items() if isinstance(each, PackedTensor)] == PACKED_TYPES
    for theirs in gguf.GGUFReader(path).tensors:
        ours = loaded[theirs.name]
        values = ours.dequantize() if isinstance(ours, PackedTensor) else ours.float()
        np.testing.assert_array_equal(values.numpy(), gguf.dequantize(theirs.data, theirs.tensor_type))


def test_a_packed_matrix_becomes_a_layer(gpu, tmp_path):
    stored = packed(VALUES[0], "Q8_0")
    layer = QuantizedLinear(*load_file(write_gguf(tmp_path / "a.gguf", {}, {"w": stored}))["w"])
    assert layer.blocks.device.type == "webgpu" and layer.blocks.tolist() == stored[0].tolist()
    product = layer(wgpu_tensor.tensor(VALUES[1])).numpy()
    np.testing.assert_allclose(product, VALUES[1] @ gguf.dequantize(*stored).T, atol=1e-4)


def test_metadata_of_every_type_in_both_versions(tmp_path):
    path = write_gguf(tmp_path / "a.gguf", METADATA, {})
    expected = {name: value[0] if isinstance(value, tuple) else value for name, value in METADATA.items()}
    assert load_metadata(path) == {"general.architecture": "llama"} | expected
    path.write_bytes(b"GGUF\2" + path.read_bytes()[5:])
    assert load_metadata(path) == {"general.architecture": "llama"} | expected


def test_a_header_longer_than_one_read(tmp_path):
    words = [str(number) * 500 for number in range(1500)]
    path = write_gguf(
        tmp_path / "a.gguf", {"words": words, "long": "x" * 3_000_000, "last": 7}, {"x": VALUES}
    )
    assert list(load_metadata(path).values()) == ["llama", words, "x" * 3_000_000, 7]
    assert load_file(path, "cpu")["x"].tolist() == VALUES.tolist()


ONE = struct.pack("<I", 1)
BAD_FILES = {
    "empty": (b"", "truncated"),
    "cut in the header": (file_of([], [tensor()])[:40], "truncated"),
    "cut in the data": (file_of([], [tensor()])[:-33], "truncated"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 8\n", "git lfs pull"),
    "web page": (b"<!doctype html><title>Not found</title>", "not a GGUF file: its magic number is b'<!do'"),
    "version 1": (file_of(version=1), "version 1"),
    "version 4": (file_of(version=4), "version 4"),
    "big-endian": (file_of(version=3 << 24), "big-endian"),
    "tensor count": (file_of(counts=(2**60, 0)), "list of tensors .* past its end"),
    "key count": (file_of(counts=(0, 2**60)), "list of keys .* past its end"),
    "key length": (file_of([struct.pack("<Q", 2**40)]), "name of key 1 .* past its end"),
    "string length": (file_of([key(b"k", 8, struct.pack("<Q", 2**63))]), "key 'k' .* past its end"),
    "array length": (file_of([key(b"k", 9, struct.pack("<IQ", 8, 2**33))]), "key 'k' .* past its end"),
    "value type": (file_of([key(b"two\nlines", 13, b"")]), "unknown value type 13"),
    "nesting": (file_of([key(b"k", 9, struct.pack("<IQ", 9, 1) * 5000)]), "nests arrays"),
    "key twice": (file_of([key(b"k", 4, ONE)] * 2), "key 'k' appears twice"),
    "tensor twice": (file_of([], [tensor(), tensor(offset=32)]), "tensor 'x' appears twice"),
    "no alignment": (file_of([key(b"general.alignment", 4, bytes(4))]), "general.alignment is 0"),
    "split": (file_of([key(b"split.count", 2, b"\3\0")]), "split model"),
    "dimensions": (file_of([], [tensor(sizes=(1,) * 5)]), "5 dimensions"),
    "negative size": (file_of([], [tensor(sizes=(2**64 - 1, 0))]), "negative size"),
    "huge tensor": (file_of([], [tensor(sizes=(2**40, 2**40))]), "truncated"),
    "far offset": (file_of([], [tensor(offset=2**62)]), "truncated"),
    "odd offset": (file_of([], [tensor(offset=4)]), "not a multiple of 32"),
    "overlap": (file_of([], [tensor(), tensor(b"y")]), "overlaps"),
    "part of a block": (file_of([], [tensor(kind=8)]), "not whole Q8_0 blocks"),
    "unknown type": (file_of([], [tensor(kind=999)]), "unsupported type number 999"),
    **{
        kind.name: (file_of([], [tensor(sizes=(256,), kind=kind)]), f"unsupported type {kind.name};")
        for kind in map(gguf.GGMLQuantizationType.__getitem__, ["Q8_K", "IQ2_XXS", "IQ3_S", "TQ1_0", "NVFP4"])
    },
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_gets_one_line(case, tmp_path):
    contents, cause = BAD_FILES[case]
    (tmp_path / "bad.gguf").write_bytes(contents)
    with pytest.raises(ValueError, match=cause) as caught:
        load_file(tmp_path / "bad.gguf")
    assert "bad.gguf" in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize("payload", [(8, struct.pack("<Q", 150 << 20)), (9, struct.pack("<IQ", 8, 20 << 20))])
def test_a_wrong_length_that_a_large_file_could_hold_allocates_little(payload, tmp_path):
    with open(tmp_path / "large.gguf", "wb") as file:
        file.write(file_of([key(b"k", *payload)]))
        file.truncate(200 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="is damaged: key 'k'"):
            load_file(tmp_path / "large.gguf")
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def mutated(contents, generator, pieces):
    data = bytearray(contents)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(data) + 1)
        piece = generator.choice([*pieces, generator.randbytes(1)])
        data[at : at + generator.choice([len(piece)] * 6 + [0, 5, len(data)])] = piece
    return data


@pytest.mark.parametrize("format", ["gguf", "safetensors"])
def test_a_file_damaged_at_random_loads_or_is_refused_by_name(format, tmp_path):
    path, few = tmp_path / "damaged", VALUES[0, :2, :32].copy()
    if format == "gguf":
        write_gguf(path, METADATA, {"a": few[:, :2].copy(), "b": packed(few, "Q4_0")}, alignment=8)
        numbers = [0, 1, 8, 9, 2**31, 2**32 - 1, 2**40, 2**62, 2**64 - 1]
        load, pieces = load_file, [b"\0", b"\xff", *(struct.pack("<Q", number) for number in numbers)]
    else:
        safetensors.numpy.save_file(
            {"a": few[:, :2].copy(), "b": np.zeros((0, 3), np.int8)}, path, {"k": "v"}
        )
        load, pieces = (
            our_safetensors.load_file,
            b'0 9 - . , " [ ] { null 1e99 99999999999999999 \xff'.split(),
        )
    contents, generator, refused = path.read_bytes(), random.Random(0), 0
    started = time.process_time()
    for _ in range(1000):
        path.write_bytes(mutated(contents, generator, pieces))
        try:
            load(path, "cpu")
        except ValueError as error:
            assert str(path) in str(error) and "\n" not in str(error)
            refused += 1
    assert 500 < refused < 1000 and time.process_time() - started < 10

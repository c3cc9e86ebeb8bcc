"""A bad file gets a quick error that names it and the cause, with no large allocation."""

import random
import sys
import time
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper
from support.onnx_models import from_text, one_node

from wgpu_tensor.onnx import InferenceSession

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"
FUNCTION = '<domain: "own", opset_import: ["": 20, "own": 1]>'


def small():
    return from_text("g (float[1,4] x) => (y) { y = MatMul(x, w) }", w=np.ones((4, 64), np.float32))


@pytest.fixture
def refused(tmp_path):
    def check(content, cause, error=ValueError, named="bad.onnx"):
        path = tmp_path / "model" / "bad.onnx"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
        start = time.process_time()
        tracemalloc.start()
        try:
            with pytest.raises(error, match=cause) as raised:
                InferenceSession(path, device="cpu")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        raised.match(named)
        assert peak < 4 << 20
        assert time.process_time() - start < 2

    return check


def test_every_truncation_is_refused(refused):
    whole = small().SerializeToString()
    for length in range(1, len(whole) - 60, 37):
        refused(whole[:length], "truncated")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"GGUF\x03\0\0\0" + bytes(64), "not an ONNX model: it starts with b'GGUF"),
        (b"<!DOCTYPE html><title>404</title>", "not an ONNX model"),
        (LFS_POINTER, "Git LFS"),
        (b"\x08\x0a\x3a" + b"\xff" * 8 + b"\x7f", "truncated"),
        (b"\x08" + b"\xff" * 40, "damaged"),
    ],
)
def test_what_is_not_a_model_is_refused(refused, content, cause):
    refused(content, cause)


@pytest.mark.parametrize(
    ("dims", "cause"),
    [
        ([1 << 20, 1 << 20], "needs 4,398,046,511,104 bytes"),
        ([1 << 62, 8], "impossible"),
        ([-4, -64], "impossible"),
    ],
)
def test_a_shape_larger_than_its_data_is_refused(refused, dims, cause):
    model = small()
    model.graph.initializer[0].dims[:] = dims
    refused(model, cause)


def kept_apart(**entries):
    model = small()
    (weight,) = model.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    return model


@pytest.mark.parametrize(
    "location", ["../secret.bin", "..\\secret.bin", "a/../../secret.bin", "C:secret.bin", "link", None]
)
def test_external_data_outside_the_folder_is_refused(refused, tmp_path, location):
    secret = tmp_path / "secret.bin"
    secret.write_bytes(bytes(1024))
    (tmp_path / "model").mkdir()
    if location == "link":
        if sys.platform == "win32":
            pytest.skip("Windows lets few users make links")
        (tmp_path / "model" / "link").symlink_to(secret)
    refused(kept_apart(location=location or secret), "outside its folder")


@pytest.mark.parametrize(
    ("content", "entries", "cause", "named"),
    [
        (bytes(1000), {}, "truncated", "data.bin"),
        (bytes(1024), {"offset": 1 << 60}, "truncated", "data.bin"),
        (bytes(1024), {"length": 1 << 40}, "needs 1,024 bytes", "data.bin"),
        (bytes(1024), {"offset": -8}, "where its external data lies", "bad.onnx"),
        (LFS_POINTER, {}, "Git LFS", "data.bin"),
    ],
    ids=["short", "offset", "length", "negative", "pointer"],
)
def test_bad_external_data_is_refused(refused, tmp_path, content, entries, cause, named):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "data.bin").write_bytes(content)
    refused(kept_apart(location="data.bin", **entries), cause, named=named)


def test_missing_external_data_is_named(refused):
    refused(kept_apart(location="data.bin"), "data.bin", FileNotFoundError)
    with pytest.raises(ValueError, match="loaded by path"):
        InferenceSession(kept_apart(location="data.bin").SerializeToString(), device="cpu")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add(x, ghost)", "nothing computes the value 'ghost'"),
        ("a = Neg(y) y = Neg(a)", "cycle"),
        ("y = Neg(x) y = Abs(x)", "computed twice"),
    ],
)
def test_a_graph_that_cannot_run_is_refused(refused, nodes, cause):
    refused(from_text(f"g (float[1] x) => (y) {{ {nodes} }}"), cause)


def test_packed_weights_of_the_wrong_size_are_refused(refused):
    inputs = [np.ones((1, 32), np.float32), np.ones((2, 1, 16), np.uint8), np.ones(2, np.float32)]
    model, _ = one_node("com.microsoft.MatMulNBits", inputs, constant=[1, 2], K=32, N=1 << 40, block_size=32)
    refused(model, "does not suit")


def test_subgraphs_nested_too_deep_are_refused(refused):
    def field(number, content):
        size, length = len(content), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + content

    graph, is_graph = b"", helper.make_attribute("body", onnx.GraphProto())
    is_graph.ClearField("g")
    for _ in range(500):  # far more than protobuf itself would write
        graph = field(1, field(4, b"Loop") + field(5, is_graph.SerializeToString() + field(6, graph)))
    refused(small().SerializeToString() + field(7, graph), "more than 32 deep")


def test_a_function_that_calls_itself_is_refused(refused):
    refused(
        from_text(f"g (float[1] x) => (y) {{ y = own.F(x) }} {FUNCTION} F (x) => (y) {{ y = own.F(x) }}"),
        "more than 32 deep",
    )


def test_functions_that_multiply_are_refused(refused):
    doubling = "".join(
        f"{FUNCTION} F{at} (x) => (y) {{ a = own.F{at + 1}(x) y = own.F{at + 1}(a) }}" for at in range(30)
    )
    refused(from_text(f"g (float[1] x) => (y) {{ y = own.F0(x) }} {doubling}"), "over 100,000 nodes")


def _dense_model():
    """Nearly every byte of it is structure, and it meets each rewrite."""
    return from_text(
        f"""g (float[2,32] x, bool c, seq(float[1]) s) => (y)
        <int64[1] last = {{-1}}, int4[1] zero = {{3}}> {{
        tiny = Constant<value_float=0.001>() two = Constant<value=float {{2}}>()
        mean = ReduceMean(x, last) d = Sub(x, mean) sq = Pow(d, two) v = ReduceMean<keepdims=1>(sq, last)
        e = Add(v, tiny) r = Sqrt(e) n = Div(d, r) k = Transpose<perm=[1,0]>(n)
        p = MatMul(n, k) q = Div(p, two) w = Softmax<axis=-1>(q) a = MatMul(w, n)
        b = com.microsoft.MatMulNBits<K=32, N=1, block_size=32>(a, codes, scales)
        z = QuantizeLinear(b, two, zero)
        y = If(c) <then_branch = t () => (o) {{ o = own.F<slope=0.5>(z) }},
                   else_branch = u () => (f) {{ f = RandomNormal<shape=[2], seed=1.0>() }}> }}
        {FUNCTION} F <slope> (x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}""",
        codes=np.ones((1, 1, 16), np.uint8),
        scales=np.ones(1, np.float32),
    )


def _mutated(data, rng):
    changed = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 8))):
        at, other = rng.randrange(len(changed)), rng.randrange(len(changed))
        kind = rng.random()
        if kind < 0.5:
            changed[at] ^= 1 << rng.randrange(8)
        elif kind < 0.9:
            changed[at] = rng.choice((0, 1, 127, 128, 255, changed[other]))
        else:
            changed[at : at + rng.randrange(8)] = changed[other : other + rng.randrange(8)]
    return bytes(changed)


@pytest.mark.parametrize("count", [400, pytest.param(8000, marks=pytest.mark.long)])
def test_fuzzed_files_load_or_get_an_error_of_ours(count):
    rng, original = random.Random(count), _dense_model().SerializeToString()
    InferenceSession(original, device="cpu")
    loaded = 0
    for _ in range(count):
        try:
            InferenceSession(_mutated(original, rng), device="cpu")
            loaded += 1
        except (ValueError, NotImplementedError, OSError) as error:
            assert "the model" in str(error)
    assert 0 < loaded < count / 2

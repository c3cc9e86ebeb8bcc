"""What ONNX Runtime's quantizer and optimizer write, against ONNX Runtime."""

import gguf
import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime.capi._pybind_state import get_all_operator_schema
from support.onnx_models import assert_same, from_text, like_onnxruntime, one_node, session_of

from wgpu_tensor._graph.block_formats import FORMATS
from wgpu_tensor.onnx._graph import Node
from wgpu_tensor.onnx._registry import NEWEST_OPSET, OLDEST_OPSET, find


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(sum(shape)).integers(limits.min, limits.max + 1, shape).astype(dtype)


def check(op, inputs, device="cpu", **options):
    like_onnxruntime(*one_node(f"com.microsoft.{op}", inputs, 21, **options), device=device)


def check_lstm(dtype, direction, channels, device):
    ways = 2 if direction == "bidirectional" else 1
    scale = np.abs(floats(ways, *channels)) / 300
    zero = np.full(scale.shape, 0 if dtype is np.int8 else 61, dtype)
    # Seven bits, or ONNX Runtime saturates pairs of products at 16 bits on some x86 processors.
    weights = [codes(dtype, ways, 6, 16) // 2, codes(dtype, ways, 4, 16) // 2, floats(ways, 32)]
    state = [None, floats(ways, 1, 4), floats(ways, 1, 4) / 2, floats(ways, 12) if channels else None]
    inputs = [floats(3, 1, 6), *weights, *state, scale, zero, 2 * scale, zero]
    check("DynamicQuantizeLSTM", inputs, device, outputs=3, hidden_size=4, direction=direction)


def test_quantized_lstm(device):
    check_lstm(np.int8, "bidirectional", (), device)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantized_lstm_with_a_scale_for_each_channel(dtype):
    check_lstm(dtype, "reverse", (16,), "cpu")


INDICES = np.array([[4, -1], [0, 7]])  # the last is out of range for five rows


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gathering_packed_bytes(bits, has_zeros):
    zeros = [codes(np.uint8, 5, -(-3 * bits // 8))] if has_zeros else []
    inputs = [codes(np.uint8, 5, 6 * bits), INDICES, floats(5, 3), *zeros]
    check("GatherBlockQuantized", inputs, constant=[0, 2, 3], bits=bits, block_size=16)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_gathering_four_bit_types(dtype, axis, has_zeros):
    inputs = [codes(dtype, 5, 37, 8), INDICES, floats(5, 3, 8), *[codes(dtype, 5, 3, 8)] * has_zeros]
    check("GatherBlockQuantized", inputs, constant=[0, 2, 3], gather_axis=axis, block_size=16)


def test_gathering_an_embedding_on_the_gpu(gpu):
    inputs = [codes(np.uint8, 5, 32), INDICES, floats(5, 2).astype(np.float16), codes(np.uint8, 5, 1)]
    check("GatherBlockQuantized", inputs, "webgpu", constant=[0, 2, 3], block_size=32)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_softmax(dtype, opset):
    lowest = dtype(np.iinfo(dtype).min)
    inputs = [codes(dtype, 2, 5, 3), np.float32(0.02), dtype(3), np.float32(1 / 256), lowest]
    model, feed = one_node("com.microsoft.QLinearSoftmax", inputs, axis=1)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    like_onnxruntime(model, feed, device="cpu")


@pytest.mark.parametrize(
    ("name", "given"),
    [("Relu", []), ("Sigmoid", []), ("LeakyRelu", [0.3]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.1, 0.4])],
)
def test_fused_conv(name, given):
    inputs = [floats(1, 4, 5, 5), floats(6, 2, 3, 3), floats(6), *[floats(1, 6, 5, 5)] * (name == "Relu")]
    options = {"activation_params": given} if given else {}
    check("FusedConv", inputs, activation=name, group=2, pads=[1] * 4, **options)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("Tanh", {}),
        ("LeakyRelu", {"activation_alpha": 0.3}),
        ("HardSigmoid", {"activation_alpha": 0.1, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 1.5, "activation_gamma": 2.0}),
    ],
)
def test_fused_gemm(name, given):
    check("FusedGemm", [floats(3, 4), floats(5, 4), floats(5)], activation=name, transB=1, beta=0.5, **given)


@pytest.mark.parametrize("name", FORMATS)
def test_every_block_format_is_dequantized(name):
    blocks = codes(np.uint8, 2, FORMATS[name].bytes) & 0xBB  # so that every scale is finite
    shape = [2, FORMATS[name].weights]
    model, feed = one_node(
        "DequantizePacked", [blocks.ravel()], 29, format=f"gguf:{name.lower()}", shape=shape
    )
    expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType[name])
    assert_same(session_of(model, device="cpu").run(None, feed), [expected], 0)


def test_uint16_codes_saturate_and_move(device):
    text = """g (float[2, 3] x) => (float[3, 2] y, float[2, 3] z, uint16[2, 3] q) <uint16 zero = {40000}> {
        q = QuantizeLinear(x, scale, zero)
        moved = Transpose(q)
        y = DequantizeLinear(moved, scale, zero)
        z = com.microsoft.DequantizeLinear(w, scale, zero)
    }"""
    model = from_text(text, 21, scale=np.float32(2**-10), w=codes(np.uint16, 2, 3))
    like_onnxruntime(model, {"x": np.float32([[-50, -1.3, 0], [0.7, 20, 30]])})


def test_arithmetic_in_uint16_is_refused():
    model = from_text("g (uint16[2] x) => (float[2] y) { a = Identity(x) b = Add(a, a) y = Cast<to=1>(b) }")
    with pytest.raises(NotImplementedError, match="Add of uint16"):
        session_of(model, device="cpu")


def test_attention_with_its_defaults_spelled_out():
    defaults = {"do_rotary": 0, "past_present_share_buffer": 0, "rotary_embedding_dim": 0, "scale": 0.0}
    check(
        "Attention", [floats(1, 3, 8), floats(8, 24), floats(24)], num_heads=2, unidirectional=0, **defaults
    )


def test_every_attribute_is_accepted_at_its_default():
    def defaults():
        for version in range(OLDEST_OPSET, NEWEST_OPSET + 1):
            for name in {each.name for each in onnx.defs.get_all_schemas() if not each.domain}:
                if onnx.defs.has(name, version):
                    for each in onnx.defs.get_schema(name, version).attributes.values():
                        yield name, version, each.default_value
        for schema in get_all_operator_schema():
            for each in schema.attributes.values() if schema.domain == "com.microsoft" else ():
                yield f"com.microsoft.{schema.name}", 1, onnx.AttributeProto.FromString(each._default_value)

    def plain(value):
        if isinstance(value, list):
            return list(map(plain, value))
        return value.decode() if isinstance(value, bytes) else value

    objections = [
        (op, found._objection(default.name, plain(onnx.helper.get_attribute_value(default))))
        for op, version, default in defaults()
        if default.type and (found := find(Node(op, [], [], version=version)))
    ]
    assert len(objections) > 1000
    assert {each for each in objections if each[1]} == set()

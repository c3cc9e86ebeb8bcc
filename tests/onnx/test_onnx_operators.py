"""What ONNX's node tests leave out: older opsets, awkward attributes, and ONNX Runtime's own operators."""

import itertools
import random

import ml_dtypes
import numpy as np
import pytest
from support.onnx_models import from_text, like_onnxruntime, one_node, session_of

import wgpu_tensor

MS = "com.microsoft."
RNG = np.random.default_rng(0)
LAST = 2**63 - 1


def reals(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def scales(*shape):
    return RNG.uniform(0.02, 0.2, shape).astype(np.float32)


def codes(of, *shape):
    limits = ml_dtypes.iinfo(of)
    return RNG.integers(limits.min, limits.max + 1, shape).astype(of)


def ints(*values, of=np.int64):
    return np.array(values, of)


def floats(*values):
    return np.array(values, np.float32)


def pools():
    paddings = [
        {"pads": [1, 0, 2, 1]},
        *({"auto_pad": each} for each in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    ]
    for padding, ceil in itertools.product(paddings, (0, 1)):
        x, window = (
            reals(2, 2, 8, 7),
            {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": ceil, **padding},
        )
        yield one_node("MaxPool", [x], outputs=2, storage_order=ceil, **window)
        yield one_node("LpPool", [x], p=3, **window)
        yield from (one_node("AveragePool", [x], count_include_pad=each, **window) for each in (0, 1))
    overhanging = {"kernel_shape": [5], "strides": [3], "dilations": [2], "ceil_mode": 1}
    yield one_node("AveragePool", [reals(1, 1, 32)], count_include_pad=1, **overhanging)
    yield one_node("MaxPool", [codes(np.int8, 1, 2, 9)], pads=[2, 1], **overhanging)


def convolutions():
    x = reals(2, 4, 7, 6)
    for padding in ({"pads": [0, 2, 1, 0]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}):
        window = {"strides": [2, 3], "group": 2, **padding}
        yield one_node("Conv", [x, reals(6, 2, 2, 4), reals(6)], **window)
        yield one_node("ConvTranspose", [x, reals(4, 3, 3, 4), reals(6)], **window)
    yield one_node("ConvTranspose", [x, reals(4, 3, 3, 3)], strides=[2, 2], output_shape=[14, 12])
    yield one_node(
        "ConvTranspose",
        [x[:, :, 0], reals(4, 3, 3)],
        strides=[3],
        dilations=[2],
        output_padding=[2],
        pads=[1, 1],
    )
    offsets = [x, reals(6, 2, 2, 3), reals(2, 24, 6, 4), reals(6), reals(2, 12, 6, 4)]
    yield one_node("DeformConv", offsets, opset=19, group=2, offset_group=2)


def resizes():
    x = reals(1, 2, 5, 10)
    kinds = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
    for mode, kind in itertools.product(("nearest", "linear", "cubic"), kinds):
        how = {"mode": mode, "coordinate_transformation_mode": kind}
        yield one_node("Resize", [x, None, floats(1, 1, 2.5, 0.7)], **how)
        # From 5 to 3, a position is exactly 2. For the symmetric kind, ONNX Runtime rounds it to 1.99...
        height = 4 if (mode, kind) == ("nearest", "half_pixel_symmetric") else 3
        yield one_node("Resize", [x, None, None, ints(1, 2, height, 13)], nearest_mode="floor", **how)
    for mode in ("nearest", "linear"):
        yield one_node("Resize", [x, floats(1, 1, 1.7, 0.6)], opset=10, mode=mode)
        yield one_node("Upsample", [x], opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    yield one_node("Resize", [x, None, None, ints(1, 2, 3, 4)], mode="linear", antialias=1)


def recurrences():
    lengths, x = ints(4, 1, 3, of=np.int32), reals(4, 3, 5)
    for op, gates, states, direction in [
        (*layer, way)
        for layer in [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)]
        for way in ("reverse", "bidirectional")
    ]:
        ways = 1 + (direction == "bidirectional")
        inputs = [x, reals(ways, 2 * gates, 5), reals(ways, 2 * gates, 2), reals(ways, 4 * gates), lengths]
        inputs += [reals(ways, 3, 2) for _ in range(states)]
        layer = {"outputs": 1 + states, "direction": direction, "hidden_size": 2}
        yield one_node(op, inputs, **layer)
        yield one_node(op, inputs, clip=0.7, **layer)
        if op == "GRU":
            yield one_node(op, inputs, linear_before_reset=1, **layer)
        if op == "LSTM":
            yield one_node(op, [*inputs, reals(ways, 6)], input_forget=ways - 1, **layer)
            names = {"activations": ["HardSigmoid", "LeakyRelu", "Softsign"] * ways}
            yield one_node(
                op, inputs, activation_alpha=[0.3, 0.1] * ways, activation_beta=[0.4] * ways, **names, **layer
            )


def older_opsets():
    x = reals(2, 3, 4)
    yield from (one_node(op, [x], opset=11) for op in ("Softmax", "LogSoftmax", "Hardmax"))
    yield one_node("Clip", [x], opset=9, min=-0.5)
    yield one_node("Pad", [x], opset=9, pads=[0, 1, -1, 0, 2, 1], value=1.5)
    yield one_node("Slice", [x], opset=9, starts=[1, -3], ends=[9, -1], axes=[0, 2])
    yield one_node("Split", [x], opset=11, outputs=2, split=[1, 3], axis=-1)
    yield one_node("Unsqueeze", [x], opset=11, axes=[-1, 0])
    yield one_node("TopK", [x], opset=9, outputs=2, k=2)
    yield one_node("ReduceSum", [x], opset=11, axes=[0, -1], keepdims=0)
    yield one_node("Dropout", [x], opset=10, ratio=0.3)
    yield one_node("BatchNormalization", [x, reals(3), reals(3), reals(3), scales(3)], opset=9)
    boxes = [reals(2, 2, 9, 9), floats([0, 1, 7, 8], [2, 2, 2.5, 11]), ints(1, 0)]
    for opset, mode in itertools.product((10, 16), ("avg", "max")):
        yield one_node("RoiAlign", boxes, opset=opset, mode=mode, output_height=2, output_width=3)


def integers_and_indices():
    x, whole = reals(3, 4, 5), ints([-7, 7, 5], [9, -2, 1 << 20], of=np.int32)
    yield from (one_node(op, [whole, ints(2, -3, 4, of=np.int32)]) for op in ("Div", "Mod"))
    yield from (one_node(op, [whole, np.int32(-3)], constant=[1]) for op in ("Div", "Mod", "Max", "Clip"))
    yield one_node("Div", [np.int32(100), whole], constant=[0])
    yield one_node("Sub", [np.float16(1), reals(3).astype(np.float16)], constant=[0])
    yield one_node("Pow", [ints(3, -5, 7), floats(15, 3, 0.5)])
    yield one_node("Pow", [np.float32(2), ints(3, -2)], constant=[0])
    yield from (
        one_node(op, [whole[:, :2], ints(1)]) for op in ("ReduceMean", "ReduceSum", "ReduceProd", "ReduceL1")
    )
    yield one_node("CumSum", [whole, np.int64(-1)], exclusive=1, reverse=1)
    yield one_node("Cast", [floats(-1.9, 2.9, 0.4)], to=6)
    yield one_node("Gather", [x, ints([-1, 0], [2, -4])], axis=1)
    yield from (one_node("Gather", [x, np.int64(-2)], axis=-1, constant=each) for each in ([], [1]))
    yield one_node("GatherND", [x, ints(-1, 2)])
    yield one_node("GatherND", [x, ints([[-1], [0]], [[2], [1]], [[3], [-4]])], batch_dims=1)
    yield one_node("ScatterND", [x, ints([-1, 2], [0, -4], [2, 2]), reals(3, 5)], reduction="add")
    yield one_node("Slice", [x, ints(-1, -99, 99), ints(-LAST, -99, 0), ints(0, 1, 2), ints(-2, -1, -3)])
    yield one_node("Slice", [x, ints(3), ints(1)])
    yield one_node("Expand", [reals(3, 1), ints(2, 1, 4)])
    yield one_node("Pad", [x, ints(0, -1, 3, 0, 2, -1)], mode="edge")
    yield one_node("TopK", [floats(1, 3, 3, 0, 3), ints(2)], outputs=2)
    yield one_node("Range", [np.int64(9), np.int64(-2), np.int64(-4)])
    yield one_node("Where", [x > 0, np.float32(1), np.float32(-1)], constant=[1, 2])
    yield one_node("LRN", [reals(1, 6, 2, 2)], size=3, alpha=0.5)
    yield one_node("STFT", [reals(2, 40, 1), np.int64(5), reals(12)], constant=[1, 2])
    yield one_node("DFT", [reals(2, 9, 3, 2), np.int64(12), np.int64(1)], inverse=1)
    corners = RNG.uniform(0, 9, (2, 40, 4)).astype(np.float32)
    yield one_node("NonMaxSuppression", [corners, reals(2, 3, 40), ints(30), floats(0.2), floats(-1)])


def odd_sizes():
    nothing, one = reals(2, 0, 3), reals()
    for op in ("Softmax", "LogSoftmax", "Hardmax", "Flatten", "Transpose", "NonZero", "Shape", "Size"):
        yield one_node(op, [nothing])
    yield from (
        one_node(op, [one]) for op in ("ReduceSum", "ReduceMax", "ReduceL2", "Squeeze", "Transpose", "Shape")
    )
    yield from (one_node(op, [nothing, ints(2)]) for op in ("ReduceSum", "ReduceMax", "ReduceMean"))
    yield one_node("Concat", [nothing, reals(2, 4, 3)], axis=-2)
    yield one_node("Reshape", [nothing, ints(0, -1)])
    yield one_node("MatMul", [nothing.swapaxes(1, 2), reals(0, 4)])
    yield one_node("Gather", [reals(3, 2), ints()])
    yield one_node("GatherND", [reals(3, 2), np.zeros((0, 2), np.int64)])
    yield one_node("ScatterND", [reals(3, 2), np.zeros((0, 1), np.int64), reals(0, 2)])
    yield one_node("Slice", [nothing, ints(-1), ints(-LAST), ints(1), ints(-1)])
    yield one_node("Slice", [reals(5), ints(3), ints(-LAST - 1), ints(0), ints(-LAST)])
    yield one_node("Tile", [reals(2, 3), ints(0, 2)])
    yield one_node("Expand", [one, ints()])
    yield one_node("ConstantOfShape", [ints()])
    yield one_node("Unique", [ints()], outputs=4)
    yield one_node("TopK", [reals(2, 3), ints(0)], outputs=2)
    yield one_node("Split", [reals(5), ints(0, 5)], outputs=2)
    yield one_node("LayerNormalization", [nothing, reals(3)])
    yield one_node("Conv", [reals(0, 2, 5), reals(3, 2, 2)])
    yield one_node("MaxPool", [reals(0, 2, 5)], kernel_shape=[2])
    yield one_node("Resize", [reals(0, 2, 5), None, floats(1, 1, 2)])
    yield one_node("NonMaxSuppression", [reals(1, 0, 4), reals(1, 2, 0), ints(3)])
    yield one_node("Clip", [one, floats(-0.1).reshape(()), None])
    yield one_node("ArgMax", [floats(1, 7, 7, np.inf, np.inf)], keepdims=0)
    yield one_node("Relu", [ints(-3, 2, of=np.int32)])


def quantizers():
    x = reals(5, 7, 6)
    for axis, of in itertools.product((0, 1, -1), (np.int8, ml_dtypes.int4, ml_dtypes.uint4)):
        shape = list(x.shape)
        shape[axis] = -(-shape[axis] // 4)
        inputs, blocks = (
            [codes(of, *x.shape), scales(*shape), codes(of, *shape)],
            {"axis": axis, "block_size": 4},
        )
        yield one_node("DequantizeLinear", inputs, opset=21, constant=[0, 2], **blocks)
        round_trip = f"""g (float[5,7,6] x) => (y) {{
            q = QuantizeLinear<axis={axis}, block_size=4>(x, scale, zero)
            y = DequantizeLinear<axis={axis}, block_size=4>(q, scale, zero) }}"""
        yield from_text(round_trip, 21, scale=inputs[1], zero=inputs[2]), {"x": x}
    halves = floats(-0.75, -0.25, 0.25, 0.75, 1.25, 999, -999)
    yield one_node("QuantizeLinear", [halves, np.float32(0.5), np.int8(3)], constant=[1, 2])
    yield from (one_node("DynamicQuantizeLinear", [each], outputs=3) for each in (x, 0 * x, abs(x)))


def integer_products():
    def unsigned(*shape):
        return codes(np.uint8, *shape)

    def high(*shape):  # whose sums are past what float32 counts exactly
        return unsigned(*shape) | 0xE0

    def coded(*shape):
        return unsigned(*shape), scales(), unsigned()

    yield one_node("MatMulInteger", [high(2, 3, 1500), high(1500, 5)])
    yield one_node("MatMulInteger", [unsigned(3, 300), unsigned(300, 5), unsigned(), unsigned(5)])
    yield one_node("ConvInteger", [high(1, 160, 4, 4), high(4, 80, 3, 3), np.uint8(1)], group=2, pads=[1] * 4)
    yield one_node("ConvInteger", [high(1, 2, 21, 21), high(2, 2, 20, 20)])
    result = np.float32(9), np.uint8(120)
    filters = unsigned(4, 3, 3, 3), scales(4), np.full(4, 128, np.uint8)
    yield one_node("QLinearConv", [*coded(1, 3, 5, 5), *filters, *result, ints(9, -900, 0, 70, of=np.int32)])
    yield one_node("QLinearMatMul", [*coded(3, 9), unsigned(9, 4), scales(4), unsigned(4), *result])
    yield one_node(
        MS + "QGemm", [*coded(3, 9), *coded(4, 9), ints(1, 2, 3, 400, of=np.int32), *result], transB=1
    )
    yield from (
        one_node(MS + op, [*coded(3, 9), *coded(9), *coded()[1:]]) for op in ("QLinearAdd", "QLinearMul")
    )
    yield one_node(MS + "QLinearSigmoid", [*coded(9), np.float32(1 / 256), np.uint8(0)])
    yield one_node(MS + "QLinearGlobalAveragePool", [*coded(1, 2, 3, 3), *coded()[1:]])
    yield one_node(MS + "QLinearConcat", [*coded()[1:], *coded(2, 3), *coded(2, 1)], axis=1)
    yield one_node(
        MS + "DynamicQuantizeMatMul", [reals(3, 9), unsigned(9, 4), scales(4), unsigned(4), reals(4)]
    )


def packed_weights():
    for bits, block_size, inner in [
        (4, 32, 96),
        (4, 16, 40),
        (4, 128, 300),
        (8, 32, 96),
        (8, 16, 48),
        (2, 32, 64),
    ]:
        blocks = -(-inner // block_size)
        weights = [reals(2, 3, inner), codes(np.uint8, 5, blocks, block_size * bits // 8), scales(5, blocks)]
        sizes = {"K": inner, "N": 5, "bits": bits, "block_size": block_size}
        packed = codes(np.uint8, 5, -(-blocks * bits // 8))
        for zero_points in (None, packed, *[scales(5, blocks) * 50] * (bits == 4)):
            yield one_node(
                MS + "MatMulNBits", [*weights, zero_points, None, reals(5)], constant=[1, 2, 3], **sizes
            )
        yield one_node(MS + "MatMulNBits", weights, **sizes)


def optimizer_operators():
    x, other = reals(2, 3, 32), reals(2, 5, 32)
    yield from (one_node(MS + op, [x]) for op in ("Gelu", "FastGelu", "QuickGelu"))
    yield from (one_node(MS + op, [x, reals(32)]) for op in ("BiasGelu", "FastGelu"))
    yield one_node("SimplifiedLayerNormalization", [x, reals(32)], epsilon=1e-3, axis=-1, stash_type=1)
    skip = {"outputs": ["y", "", "", "sum"], "epsilon": 1e-3}
    yield one_node(
        MS + "SkipLayerNormalization", [x, reals(2, 3, 32), reals(32), reals(32), reals(32)], **skip
    )
    yield one_node(MS + "SkipSimplifiedLayerNormalization", [x, reals(2, 3, 32), reals(32)], **skip)
    yield one_node(MS + "FusedMatMul", [x, other], alpha=0.5, transB=1)
    yield one_node(MS + "FusedMatMul", [reals(4, 2, 3), reals(2, 4, 5)], transA=1, transBatchA=1)
    ids, mask = ints([1, 4, 2], [0, 3, 3], of=np.int32), ints([1, 1, 1], [1, 1, 0], of=np.int32)
    tables = [reals(5, 32), reals(9, 32), reals(2, 32), reals(32), reals(32)]
    yield one_node(MS + "EmbedLayerNormalization", [ids, mask, *tables, mask], outputs=2)
    for given, causal in itertools.product((None, mask, mask.sum(1, dtype=np.int32)), (0, 1)):
        yield one_node(
            MS + "Attention", [x, reals(32, 96) / 6, reals(96), given], num_heads=2, unidirectional=causal
        )
    yield one_node(
        MS + "MultiHeadAttention", [x, other, other, reals(96), None, reals(1, 2, 3, 5)], num_heads=2
    )
    past = [reals(2, 2, 4, 16), reals(2, 2, 4, 16)]
    yield one_node(
        MS + "MultiHeadAttention",
        [x, x, x, None, None, None, *past],
        outputs=3,
        num_heads=2,
        unidirectional=1,
    )
    turns = [reals(9, 8), reals(9, 8)]
    yield one_node(MS + "RotaryEmbedding", [x, ids.astype(np.int64), *turns], interleaved=1)
    yield one_node(MS + "RotaryEmbedding", [x, ints(2), *turns])
    grouped = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2}
    for count, known, options in [(3, 0, {}), (1, 4, {}), (1, 4, {"local_window_size": 2, "softcap": 2.0})]:
        new = [reals(2, count, 64), reals(2, count, 32), reals(2, count, 32)]
        lengths = [np.full(2, known + count - 1, np.int32), np.int32(known + count)]
        inputs = [*new, *(each[:, :, :known] for each in past), *lengths, *turns]
        yield one_node(MS + "GroupQueryAttention", inputs, do_rotary=1, **grouped, **options)


FAMILIES = [
    pools, convolutions, resizes, recurrences, older_opsets, integers_and_indices, odd_sizes,
    quantizers, integer_products, packed_weights, optimizer_operators,
]  # fmt: skip
CASES = [
    pytest.param(model, feed, id=f"{family.__name__}-{at}-{model.graph.node[0].op_type}")
    for family in FAMILIES
    for at, (model, feed) in enumerate(family())
]
_EXACT_OR_PACKED = ("integer_products-0-", "integer_products-2-", "packed_weights-1-")
GPU_SLICE = [each for each in CASES if each.id.startswith(_EXACT_OR_PACKED)] + random.Random(0).sample(
    CASES, 5
)


@pytest.mark.parametrize(("model", "feed"), CASES)
def test_matches_onnxruntime(model, feed):
    like_onnxruntime(model, feed, device="cpu")


@pytest.mark.parametrize(("model", "feed"), GPU_SLICE)
def test_a_slice_matches_on_the_gpu(model, feed, gpu):
    like_onnxruntime(model, feed)


@pytest.mark.long
@pytest.mark.parametrize(("model", "feed"), CASES)
def test_all_match_on_the_gpu_and_when_replayed(model, feed, gpu):
    like_onnxruntime(model, feed, feed, feed)


def test_group_normalization_had_a_weight_for_each_group_before_opset_21():
    x, scale, bias = reals(2, 4, 3), reals(2), reals(2)
    model, feed = one_node("GroupNormalization", [x, scale, bias], opset=18, num_groups=2)
    groups = x.reshape(2, 2, 6)
    unit = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = (unit * scale[:, None] + bias[:, None]).reshape(x.shape)
    np.testing.assert_allclose(session_of(model, device="cpu").run(None, feed)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": [4000], "mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomNormalLike", [reals(4000)], {}, 0, 1),
        ("RandomUniform", [], {"shape": [4000], "low": 1.0, "high": 4.0}, 2.5, 0.75**0.5),
        ("RandomUniformLike", [np.zeros(4000, np.int64)], {"dtype": 1}, 0.5, 12**-0.5),
        ("Bernoulli", [np.full(4000, 0.2, np.float32)], {}, 0.2, 0.4),
        ("Multinomial", [np.log(floats([8, 2]))], {"sample_size": 4000}, 0.2, 0.4),
        ("Dropout", [np.ones(4000, np.float32), np.float32(0.2), True], {}, 1, 0.5),
    ],
)
def test_random_operators_have_their_distributions(op, inputs, attributes, mean, deviation):
    model, feed = one_node(op, inputs, seed=5.0, **attributes)
    (drawn,) = session_of(model, device="cpu").run(None, feed)
    assert drawn.size == 4000
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=0.06 * deviation)


@pytest.mark.parametrize("seed", [{}, {"seed": 1.0}], ids=["manual_seed", "attribute"])
def test_each_run_draws_afresh_and_a_seed_repeats_the_runs(seed, gpu):
    model, _ = one_node("RandomUniform", [], shape=[4], **seed)

    def runs(global_seed):
        wgpu_tensor.manual_seed(global_seed)
        session = session_of(model)
        return [tuple(session.run(None, {})[0]) for _ in range(5)]

    first = runs(0)
    assert len(set(first)) == 5
    assert runs(0) == first
    assert (runs(1) == first) == bool(seed)

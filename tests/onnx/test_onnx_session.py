"""`InferenceSession`: its inputs, what a run costs, and where its weights come from."""

import asyncio
import gc
import os
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import onnx
import pytest
from support.onnx_models import assert_same, from_text, like_onnxruntime, one_node, session_of
from support.oracle import Counted

import wgpu_tensor
from wgpu_tensor.onnx import InferenceSession, Model, _program, _session

WEIGHT = np.arange(16, dtype=np.float32).reshape(4, 4) / 8


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def linear(weight=WEIGHT):
    return from_text(
        "g (float[batch,4] x) => (float[batch,4] y, z) { y = MatMul(x, w) z = Neg(y) }", w=weight
    )


def shape_arithmetic():
    return from_text(
        """g (float[batch,length,4] x) => (y, rows) {
        zero = Constant<value_int=0>() one = Constant<value_int=1>() first = Constant<value_ints=[0]>()
        rest = Constant<value_ints=[-1]>()
        shape = Shape(x) batch = Gather(shape, zero) length = Gather(shape, one)
        rows = Mul(batch, length) listed = Unsqueeze(rows, first) target = Concat<axis=0>(listed, rest)
        flat = Reshape(x, target) product = MatMul(flat, w)
        is_single = Equal(batch, one)
        y = If(is_single) <
            then_branch = a () => (same) { same = Identity(product) },
            else_branch = b () => (scaled) { count = CastLike(rows, x) scaled = Div(product, count) }>
        }""",
        w=WEIGHT,
    )


def test_it_describes_the_model_as_onnxruntime_does():
    model = linear()
    model.producer_name = "tests"
    onnx.helper.set_model_props(model, {"rate": "22050"})
    session = session_of(model, providers=["CUDAExecutionProvider"], device="cpu")
    (only,) = session.get_inputs()
    assert (only.name, only.type, only.shape) == ("x", "tensor(float)", ["batch", 4])
    assert [each.name for each in session.get_outputs()] == ["y", "z"]
    metadata = session.get_modelmeta()
    assert (metadata.producer_name, metadata.custom_metadata_map) == ("tests", {"rate": "22050"})
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_outputs_come_in_the_order_asked_for(device):
    session, x = session_of(linear()), counting(2, 4)
    assert_same(session.run(["z", "y"], {"x": x}), [-x @ WEIGHT, x @ WEIGHT])
    assert_same(asyncio.run(session.run_async(["z"], {"x": wgpu_tensor.tensor(x)})), [-x @ WEIGHT])


def test_shapes_may_change_from_run_to_run(device):
    shapes = [(1, 3, 4), (2, 3, 4), (2, 5, 4)] * 3
    like_onnxruntime(shape_arithmetic(), *({"x": counting(*shape) + at} for at, shape in enumerate(shapes)))


def test_shape_arithmetic_reads_nothing_back(gpu):
    session = session_of(shape_arithmetic())
    with Counted() as first:
        session.run(["y"], {"x": counting(2, 3, 4)})
    assert (first.read_backs, first.bytes_downloaded) == (1, 6 * 4 * 4)


def test_a_replayed_run_visits_no_node_and_compiles_nothing(gpu, monkeypatch):
    session, x = session_of(shape_arithmetic()), counting(2, 3, 4)
    for _ in range(2):
        session.run(None, {"x": x})
    monkeypatch.delattr(_program.Program, "run")
    with Counted() as replayed:
        results = session.run(["y"], {"x": x + 1})
    assert_same(results, [(x + 1).reshape(6, 4) @ WEIGHT / 6])
    assert (replayed.shaders_compiled, replayed.submits, replayed.read_backs) == (0, 1, 1)
    assert replayed.bytes_downloaded == results[0].nbytes


def test_an_input_that_is_a_shape_is_part_of_the_signature(gpu):
    model = from_text("g (float[6] x, int64[2] shape) => (y) { y = Reshape(x, shape) }")
    shapes = [(2, 3)] * 3 + [(3, 2)] * 3 + [(2, 3)]
    like_onnxruntime(model, *({"x": counting(6), "shape": np.array(each, np.int64)} for each in shapes))


def test_only_the_latest_signatures_are_kept(monkeypatch):
    def noting(function, executor):
        kept.add(made := replayed_if_possible(function, executor))
        return made

    kept, replayed_if_possible = weakref.WeakSet(), _session.replayed_if_possible
    monkeypatch.setattr(_session, "replayed_if_possible", noting)
    session = session_of(linear(), device="cpu")
    for batch in range(2 * _session._SIGNATURES_KEPT):
        session.run(None, {"x": counting(batch, 4)})
    gc.collect()
    assert len(kept) == _session._SIGNATURES_KEPT


def test_a_call_of_the_wrong_form_says_what_it_takes():
    session, x = session_of(linear(), device="cpu"), counting(1, 4)
    for call, cause in [
        (lambda: InferenceSession(linear()), "SerializeToString"),
        (lambda: session.run("logits", {"x": x}), r"a list, such as \['logits'\]"),
        (lambda: session.run(None, [x]), r"a dict with the keys \['x'\], not list"),
        (lambda: session.run(None, {"x": None}), "In the input 'x', which was given as NoneType"),
        (lambda: Model(linear().SerializeToString(), device="cpu")(x), "'x' must be a Tensor, not ndarray"),
    ]:
        with pytest.raises(TypeError, match=cause):
            call()


def test_a_branch_on_data_is_never_frozen(gpu):
    model = from_text(
        """g (float[3] x) => (y) {
        zero = Constant<value_float=0.0>() total = ReduceSum<keepdims=0>(x) is_positive = Greater(total, zero)
        y = If(is_positive) <then_branch = a () => (t) { t = Add(x, x) },
                             else_branch = b () => (e) { e = Neg(x) }> }"""
    )
    like_onnxruntime(model, *({"x": counting(3) * sign} for sign in (1, 1, 1, -1, 1)))


def test_a_loop_ends_on_its_count_or_its_condition(device):
    model = from_text(
        """g (float[2] x, int64 count, bool go) => (last, all) {
        limit = Constant<value_float=40.0>()
        last, all = Loop(count, go, x) <body = b (int64 i, bool c, float[2] v)
            => (bool more, float[2] next, float[2] seen) {
            step = CastLike(i, v) doubled = Add(v, v) next = Add(doubled, step) seen = Identity(v)
            total = ReduceSum<keepdims=0>(next) more = Less(total, limit) }> }"""
    )
    runs = [(2, True), (50, True), (50, True), (50, True), (0, True), (3, False)]
    feeds = [
        {"x": counting(2) + at, "count": np.array(n, np.int64), "go": np.array(go)}
        for at, (n, go) in enumerate(runs)
    ]
    like_onnxruntime(model, *feeds)


def test_a_scan_runs_along_any_axis_in_either_direction(gpu):
    model = from_text(
        """g (float[2] start, float[2,5] x) => (last, all) {
        last, all = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[2] sum, float[2] item) => (float[2] next, float[2] out) {
                next = Add(sum, item) out = Neg(next) }> }"""
    )
    session = like_onnxruntime(model, *({"start": counting(2), "x": counting(2, 5) + at} for at in range(3)))
    with Counted() as counted:
        session.run(["all"], {"start": counting(2), "x": counting(2, 5)})
    assert counted.read_backs == 1


def test_functions_nest_and_take_attributes():
    model = from_text(
        """g (float[4] x) => (y) { a = own.Twice<slope=0.5>(x) y = own.Leaky(a) }
        <domain: "own", opset_import: ["": 20, "own": 1]>
        Twice <slope> (x) => (y) {
            a = own.Leaky<slope: float = @slope>(x) y = own.Leaky<slope: float = @slope>(a) }
        <domain: "own", opset_import: ["": 20]>
        Leaky <slope: float = 0.1> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }"""
    )
    x = np.float32([-40, -4, 0, 3])
    assert_same(session_of(model, device="cpu").run(None, {"x": x}), [np.float32([-1, -0.1, 0, 3])])


def test_an_initializer_that_is_an_input_can_be_overridden(device):
    session = session_of(from_text("g (float[4,4] x, float[4,4] w) => (y) { y = Add(x, w) }", w=WEIGHT))
    assert [each.name for each in session.get_inputs()] == ["x"]
    assert [each.name for each in session.get_overridable_initializers()] == ["w"]
    x = counting(4, 4)
    for extra in [{}] * 3 + [{"w": x}] * 3 + [{}]:
        assert_same(session.run(None, {"x": x, **extra}), [x + extra.get("w", WEIGHT)])


def test_one_error_lists_all_that_is_unsupported():
    model = from_text(
        """g (float[1,1,2,2] x, bool c, uint64[1] big) => (y) {
        a = own.Mystery(x) b = Resize<mode="lanczos">(a) d = Relu<gain=2>(b) e = Cast<to=8>(d)
        f = LSTM<activations=["Cube"]>(e, e, e)
        g = com.microsoft.MatMulNBits<K=32, N=1, block_size=32>(f, f, f, f, f)
        y = If(c) <then_branch = t () => (o) { o = StringSplit(g) },
                   else_branch = u () => (p) { p = Flatten<axis=1.5>(g) }> }"""
    )
    with pytest.raises(NotImplementedError) as raised:
        session_of(model, device="cpu")
    causes = [
        "own.Mystery",
        "mode='lanczos'",
        "attribute gain",
        "to=string",
        "Cube",
        "input g_idx",
        "StringSplit",
        "axis=1.5",
        "uint64",
    ]
    assert [each for each in causes if each not in str(raised.value)] == []


def test_doubles_need_the_numpy_device(gpu):
    model, feed = one_node("Sqrt", [np.float64([2])])
    like_onnxruntime(model, feed, tolerance=1e-15, device="cpu")
    with pytest.raises(NotImplementedError, match=r'double.*device="cpu"'):
        session_of(model)


def test_a_cast_to_double_and_straight_back_stays_on_the_gpu(gpu):
    model = from_text("g (int64[3] x) => (float[3] y) { wide = Cast<to=11>(x) y = Cast<to=1>(wide) }")
    feed = {"x": np.array([-1, 2**24 + 1, 2**40])}
    session = like_onnxruntime(model, feed)
    with Counted() as counted:
        session.run(None, feed)
    assert counted.read_backs == 1


@pytest.mark.filterwarnings("ignore:WebGPU has no")
def test_arithmetic_between_casts_has_double_precision_and_is_never_replayed(gpu):
    model = from_text(
        """g (float[4] x) => (float[4] y, int64[4] n) {
        positive = Greater(x, one) wide = Cast<to=11>(x) high = Add(wide, far) low = Sub(high, far)
        chosen = Where(positive, low, far) narrow = Cast<to=1>(chosen) y = Mul(narrow, x)
        whole = Cast<to=7>(high) like = CastLike(x, far) again = Cast<to=7>(like) n = Add(whole, again) }""",
        one=np.float32(1),
        far=np.float64(2**30),
    )
    like_onnxruntime(model, *({"x": counting(4) + step} for step in range(5)))
    x = wgpu_tensor.tensor([2.0, 3, 4, 5], requires_grad=True)
    Model(model.SerializeToString())(x)[0].sum().backward()
    assert x.grad.tolist() == [4, 6, 8, 10]


@pytest.mark.parametrize(
    ("names", "feed", "error", "message"),
    [
        (None, {}, ValueError, r"\['x'\] are missing"),
        (None, {"x": counting(1, 4), "X": counting(1, 4)}, ValueError, "no input 'X'"),
        (["w"], {"x": counting(1, 4)}, ValueError, "no output 'w'"),
        (None, {"x": np.ones((1, 4))}, TypeError, "'x' must be float32, not float64"),
        (None, {"x": counting(1, 5)}, ValueError, r"'x' must have shape \['batch', 4\], not \[1, 5\]"),
        (None, {"x": counting(4)}, ValueError, "'x' must have shape"),
    ],
)
def test_a_bad_feed_is_named(names, feed, error, message):
    with pytest.raises(error, match=message):
        session_of(linear(), device="cpu").run(names, feed)


def test_an_error_in_a_node_names_the_node():
    model, feed = one_node("MatMul", [counting(2, 3), counting(2, 3)])
    with pytest.raises(RuntimeError, match=r"(?s)cannot be multiplied.*In the MatMul node"):
        session_of(model, device="cpu").run(None, feed)


@pytest.mark.parametrize("index", [4, -5])
def test_an_index_out_of_range_raises(index, device):
    model, _ = one_node("Gather", [WEIGHT, np.array([0], np.int64)], constant=[0])
    session = like_onnxruntime(model, *[{"x1": np.array([-4], np.int64)}] * 3)
    with pytest.raises(IndexError):
        session.run(None, {"x1": np.array([index], np.int64)})


def save_apart(model, path):
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_external_data_is_read_from_beside_the_model(tmp_path, device):
    path, x = save_apart(linear(), tmp_path / "model.onnx"), counting(2, 4)
    assert_same(InferenceSession(path).run(["y"], {"x": x}), [x @ WEIGHT])
    assert_same(asyncio.run(InferenceSession.create_async(path)).run(["y"], {"x": x}), [x @ WEIGHT])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows lets few users make links")
def test_external_data_is_found_through_the_links_of_a_hub_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    for folder in (blobs, snapshot):
        folder.mkdir(parents=True)
    save_apart(linear(), blobs / "model.onnx")
    for name, digest in [("model.onnx", "a1"), ("weights.bin", "b2")]:
        (snapshot / name).symlink_to((blobs / name).rename(blobs / digest))
    x = counting(2, 4)
    assert_same(InferenceSession(snapshot / "model.onnx", device="cpu").run(["y"], {"x": x}), [x @ WEIGHT])


@pytest.mark.parametrize("shared", [["weights.bin"], ["model.onnx"], ["model.onnx", "weights.bin"]], ids=str)
def test_external_data_is_found_in_a_hub_caches_shared_store(tmp_path, shared):
    def link(path, target):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(os.path.relpath(target, path.parent))

    repository = tmp_path / "models--a--b"
    snapshot = repository / "snapshots" / "main" / "onnx"
    save_apart(linear(), tmp_path / "model.onnx")
    for name, digest in [("model.onnx", "a1" * 32), ("weights.bin", "b2" * 32)]:
        blob = repository / "blobs" / digest[::-1]
        stored = tmp_path / "blobs" / digest[:2] / digest if name in shared else blob
        os.renames(tmp_path / name, stored)
        if name in shared:
            link(blob, stored)
        link(snapshot / name, blob)
    x = counting(2, 4)
    assert_same(InferenceSession(snapshot / "model.onnx", device="cpu").run(["y"], {"x": x}), [x @ WEIGHT])

    stolen = tmp_path / "models--c--d" / "blobs" / digest
    stolen.parent.mkdir(parents=True)
    stolen.write_bytes(stored.read_bytes())
    for path in (blob, snapshot / "weights.bin"):
        link(path, stolen)
        with pytest.raises(ValueError, match="outside its folder"):
            InferenceSession(snapshot / "model.onnx", device="cpu")


@pytest.mark.parametrize("save", [onnx.save, save_apart], ids=["inside", "apart"])
def test_loading_holds_no_copy_of_the_weights(save, tmp_path, gpu):
    weight = np.ones((4, 1 << 22), np.float32)
    save(linear(weight), tmp_path / "model.onnx")
    session_of(linear())
    before = wgpu_tensor.webgpu.memory_allocated()
    tracemalloc.start()
    try:
        session = InferenceSession(tmp_path / "model.onnx")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < weight.nbytes / 3
    assert session.get_inputs()
    assert wgpu_tensor.webgpu.memory_allocated() - before > 0.9 * weight.nbytes


def test_packed_weights_stay_packed_and_take_one_kernel(gpu):
    rng = np.random.default_rng(0)
    weights, scales = rng.integers(0, 256, (256, 16, 16), np.uint8), rng.random((256, 16), np.float32)
    inputs = [rng.random((1, 512), np.float32), weights, scales]
    model, feed = one_node("com.microsoft.MatMulNBits", inputs, constant=[1, 2], K=512, N=256, block_size=32)
    session = like_onnxruntime(model, feed)
    with Counted() as counted:
        session.run(None, feed)
    assert counted.dispatches == 1
    assert counted.bytes_uploaded < weights.nbytes / 8


def test_the_branches_of_an_if_share_one_repacked_weight():
    product = "com.microsoft.MatMulNBits<K=32, N=2, block_size=32>"
    model = from_text(
        f"""g (float[4,32] x, bool c) => (y) {{ y = If(c) <
        then_branch = a () => (t) {{ t = {product}(x, codes, scales) }},
        else_branch = b () => (e) {{ n = Neg(x) e = {product}(n, codes, scales) }}> }}""",
        codes=np.arange(32, dtype=np.uint8).reshape(2, 1, 16),
        scales=np.float32([1, 2]),
    )
    feeds = [{"x": counting(4, 32), "c": np.array(each)} for each in (True, False)]
    session = like_onnxruntime(model, *feeds, device="cpu")
    assert [each.shape for graph in session._graph.walk() for each in graph.constants.values()] == [(2, 24)]


def test_it_needs_neither_onnx_nor_protobuf(tmp_path):
    onnx.save(linear(), tmp_path / "model.onnx")
    script = """
import sys
sys.modules.update(onnx=None, google=None, ml_dtypes=None)
import wgpu_tensor
assert "wgpu_tensor.onnx" not in sys.modules
session = wgpu_tensor.onnx.InferenceSession(sys.argv[1], device="cpu")
print(session.run(["y"], {"x": [[1, 0, 0, 0]]})[0].sum())
"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model.onnx"], capture_output=True, text=True
    )
    assert done.stdout.strip() == "0.75", done.stderr

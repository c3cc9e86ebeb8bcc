"""Small models for tests, and ONNX Runtime's results for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from support.paths import FIXTURES

from wgpu_tensor.onnx import InferenceSession

ONNX_FIXTURES = FIXTURES / "onnx"
IR_VERSION = 10


def from_text(text, opset=20, **weights):
    """A graph, and any functions, in ONNX's own syntax."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {opset}, "own": 1, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(each, name) for name, each in weights.items())
    return model


def one_node(op, inputs, opset=20, outputs=1, constant=(), **attributes):
    """A model and its feed. The inputs at the places in `constant` become initializers."""
    domain, _, name = op.rpartition(".")
    given = {f"x{at}": np.asarray(each) for at, each in enumerate(inputs) if each is not None}
    weights = [numpy_helper.from_array(given.pop(f"x{at}"), f"x{at}") for at in constant if f"x{at}" in given]
    names = ["" if each is None else f"x{at}" for at, each in enumerate(inputs)]
    results = [f"y{at}" for at in range(outputs)] if isinstance(outputs, int) else outputs
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in given.items()
    ]
    node = helper.make_node(name, names, results, domain=domain, **attributes)
    graph = helper.make_graph(
        [node], op, declared, [onnx.ValueInfoProto(name=each) for each in results if each], weights
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), given


def _loadable(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def session_of(model, **options):
    return InferenceSession(_loadable(model), **options)


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # Without this, some x86 processors saturate pairs of 8-bit products at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(_loadable(model), options, providers=["CPUExecutionProvider"])


def assert_same(results, expected, tolerance=1e-5):
    """Floats are compared to the largest of each output, and everything else exactly."""
    for actual, wanted in zip(results, expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(actual, wanted)


def like_onnxruntime(model, *feeds, tolerance=1e-5, **options):
    ours, theirs = session_of(model, **options), reference_session(model)
    for feed in feeds:
        assert_same(ours.run(None, feed), theirs.run(None, feed), tolerance)
    return ours

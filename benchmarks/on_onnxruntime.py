"""The workloads as ONNX graphs on ONNX Runtime's WebGPU provider, with graph capture and no CPU fallback."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from workloads import EPSILON, Prepared, Workload

_OPSET = 21


def _node(operation: str, inputs: str, output: str, **attributes: Any) -> Any:
    return helper.make_node(operation, inputs.split(), [output], **attributes)


# Each graph reads a, b and c, and writes `result`.
GRAPHS = {
    "matmul": [_node("MatMul", "a b", "result")],
    "convolution": [_node("Conv", "a b", "result", pads=[1, 1, 1, 1])],
    "attention": [
        _node("Transpose", "b", "keys", perm=[0, 1, 3, 2]),
        _node("Mul", "a scale", "queries"),
        _node("MatMul", "queries keys", "scores"),
        _node("Softmax", "scores", "weights"),
        _node("MatMul", "weights c", "result"),
    ],
    "softmax": [_node("Softmax", "a", "result")],
    "layer_norm": [_node("LayerNormalization", "a b c", "result", epsilon=EPSILON)],
    "elementwise": [
        _node("Mul", "a b", "product"),
        _node("Add", "product c", "total"),
        _node("Relu", "total", "positive"),
        _node("Mul", "positive a", "scaled"),
        _node("Sub", "scaled b", "shifted"),
        _node("Tanh", "shifted", "result"),
    ],
    "row_sum": [_node("ReduceSum", "a last_axis", "result", keepdims=0)],
}


def _model(workload: Workload) -> Any:
    nodes = [*GRAPHS[workload.operation], _node("ReduceSumSquare", "result", "number", keepdims=0)]
    constants = {"scale": np.array(workload.shapes[0][-1] ** -0.5, np.float32), "last_axis": np.array([-1])}
    used = {name for node in nodes for name in node.input}
    inputs = zip("abc", workload.shapes, strict=False)
    graph = helper.make_graph(
        nodes,
        workload.operation,
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("number", "result")],
        [numpy_helper.from_array(value, name) for name, value in constants.items() if name in used],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", _OPSET)])


class Library:
    def __init__(self) -> None:
        os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        import onnxruntime_ep_webgpu as provider

        onnxruntime.register_execution_provider_library("webgpu", provider.get_library_path())
        devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == provider.get_ep_name()]
        if not devices:
            raise RuntimeError("ONNX Runtime finds no WebGPU adapter.")
        self.runtime, self._device = onnxruntime, devices[0]
        self.description = f"{onnxruntime.__version__} on {provider.get_ep_name()}"

    def prepare(self, workload: Workload) -> Prepared | None:
        if workload.operation not in GRAPHS:
            return None  # it does not train
        options = self.runtime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_provider_for_devices([self._device], {"enableGraphCapture": "1"})
        session = self.runtime.InferenceSession(_model(workload).SerializeToString(), options)
        binding = session.io_binding()

        def on_device(shape: Any) -> Any:
            return session.create_ortvalue_from_shape_and_type(list(shape), np.float32, "webgpu")

        for name, array in zip("abc", workload.inputs(), strict=False):
            value = on_device(array.shape)
            value.update_inplace(array)
            binding.bind_ortvalue_input(name, value)
        outputs = {each.name: on_device(each.shape) for each in session.get_outputs()}
        for name, value in outputs.items():
            binding.bind_ortvalue_output(name, value)

        def call() -> float:
            session.run_with_iobinding(binding)
            return float(outputs["number"].numpy())

        return Prepared(call, outputs["result"].numpy)

"""The workloads as ONNX graphs on ONNX Runtime's WebGPU provider, with graph capture."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from networks import ONNX_MODELS, onnx_file
from onnx import TensorProto, helper, numpy_helper
from workloads import EPSILON, Array, Prepared, Workload

_OPSET = 21


def _node(operation: str, inputs: str, output: str, **attributes: Any) -> Any:
    return helper.make_node(operation, inputs.split(), output.split(), **attributes)


def _graphs(workload: Workload) -> dict[str, list[Any]]:
    """Each graph reads a, b and c, and writes `result`."""
    return {
        "matmul": [_node("MatMul", "a b", "result")],
        "convolution": [_node("Conv", "a b", "result", pads=[1, 1, 1, 1])],
        "depthwise": [_node("Conv", "a b", "result", pads=[1, 1, 1, 1], group=workload.shapes[-1][0])],
        "pointwise": [_node("Conv", "a b", "result")],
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
        "sort": [_node("TopK", "a length", "result order", largest=0)],
        "scan": [_node("CumSum", "a second_axis", "result")],
        "fft": [_node("Unsqueeze", "a last_axis", "signal"), _node("DFT", "signal", "result", onesided=1)],
    }


def _model(workload: Workload, nodes: list[Any]) -> Any:
    nodes = [*nodes, _node("ReduceSumSquare", "result", "number", keepdims=0)]
    length = workload.shapes[0][-1]
    constants = {
        "scale": np.array(length**-0.5, np.float32),
        "length": np.array([length]),
        "last_axis": np.array([-1]),
        "second_axis": np.array(1, np.int32),
    }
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
        if workload.operation in ONNX_MODELS:
            return self._network(workload)
        nodes = _graphs(workload).get(workload.operation)
        session = nodes and self._captured(_model(workload, nodes).SerializeToString(), self._options())
        if not session:
            return None
        run, (number, result) = _bind(session, workload.inputs())

        def call() -> float:
            run()
            return float(number.numpy())

        return Prepared(call, result.numpy)

    def _network(self, workload: Workload) -> Prepared:
        path, inputs = str(onnx_file(workload)), workload.inputs()
        # Known sizes let it fold the arithmetic on shapes, which would otherwise need the CPU.
        sizes = dict(zip(("batch_size", "sequence_length"), inputs[0].shape, strict=False))
        if session := self._captured(path, self._options(**sizes)):
            run, (result,) = _bind(session, inputs)

            def replay() -> Array:
                run()
                return result.numpy()

            return Prepared.reading_all(replay)

        options = self._options(**sizes)
        options.add_provider_for_devices([self._device], {"enableInt64": "1"})
        session = self.runtime.InferenceSession(path, options)
        feed = {each.name: array for each, array in zip(session.get_inputs(), inputs, strict=True)}
        note = "needs its CPU fallback for some nodes, and so has no graph capture"
        return Prepared.reading_all(lambda: session.run(None, feed)[0])._replace(note=note)

    def _options(self, **sizes: int) -> Any:
        options = self.runtime.SessionOptions()
        for name, size in sizes.items():
            options.add_free_dimension_override_by_name(name, size)
        return options

    def _captured(self, model: str | bytes, options: Any) -> Any:
        """A session that replays, or None if the provider cannot run all of the model."""
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_provider_for_devices([self._device], {"enableGraphCapture": "1"})
        try:
            return self.runtime.InferenceSession(model, options, enable_fallback=False)
        except Exception as error:  # its kinds of error do not tell this cause from others
            if "fallback to CPU EP" in str(error) or "not been partitioned" in str(error):
                return None
            raise


def _bind(session: Any, inputs: list[Array]) -> tuple[Callable[[], None], list[Any]]:
    """Puts the inputs and outputs on the device. Gives a function that runs the session, and the outputs."""
    binding = session.io_binding()

    def on_device(shape: Any, dtype: Any) -> Any:
        return session.create_ortvalue_from_shape_and_type(list(shape), dtype, "webgpu")

    for declared, array in zip(session.get_inputs(), inputs, strict=True):
        value = on_device(array.shape, array.dtype.type)
        value.update_inplace(array)
        binding.bind_ortvalue_input(declared.name, value)
    outputs = [on_device(each.shape, np.float32) for each in session.get_outputs()]
    for declared, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(declared.name, value)
    return lambda: session.run_with_iobinding(binding), outputs

"""ONNX's own tests of single nodes: which are in scope, and how one is checked."""

import copy
import functools
import warnings
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto

from wgpu_tensor.onnx import InferenceSession

_OUR_TYPES = "FLOAT FLOAT16 BFLOAT16 INT64 INT32 INT16 INT8 UINT8 BOOL"
_OUR_CODES = {getattr(TensorProto, name) for name in _OUR_TYPES.split()}


@functools.cache
def all_cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        return [case for case in load_model_tests(kind="node") if not _is_random(case)]


def _is_random(case):
    trains = case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name
    return trains or case.name.startswith("test_bernoulli")


def _element_type(declared):
    inner = declared.optional_type.elem_type if declared.HasField("optional_type") else declared
    return (inner.sequence_type.elem_type if inner.HasField("sequence_type") else inner).tensor_type.elem_type


def _has_our_types(case, element_type):
    graph = case.model.graph
    is_standard = "_expanded" not in case.name and not any(node.domain for node in graph.node)
    return is_standard and all(
        element_type(each.type) in _OUR_CODES for each in (*graph.input, *graph.output)
    )


def is_in_scope(case):
    """Only tensors of the GPU's dtypes, in the default domain, and not a function written out."""
    return _has_our_types(case, lambda declared: declared.tensor_type.elem_type)


def has_containers(case):
    """In scope, but for its sequences or optionals."""
    return _has_our_types(case, _element_type) and not is_in_scope(case)


def with_scalars_as_constants(case):
    """The same test as a model would have it, or None. On the GPU, such constants become Python numbers."""
    inputs, outputs = case.data_sets[0]
    pairs = list(zip(case.model.graph.input, _plain(list(inputs)), strict=True))
    if all(np.ndim(value) for _, value in pairs):
        return None
    model = copy.deepcopy(case.model)
    del model.graph.input[:]
    for declared, value in pairs:
        if np.ndim(value):
            model.graph.input.append(declared)
        else:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), declared.name))
    return replace(case, model=model, data_sets=[([value for _, value in pairs if np.ndim(value)], outputs)])


def _plain(value):
    if isinstance(value, list):
        return list(map(_plain, value))
    return onnx.numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def _compare(actual, expected, case):
    if expected is None or isinstance(expected, list):
        assert type(actual) is type(expected)
        for pair in zip(actual or (), expected or (), strict=True):
            _compare(*pair, case)
        return
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), (actual.shape, actual.dtype)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    # ONNX's runner allows bfloat16 two units in its last place.
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, case.atol)


def check(case, device):
    session = InferenceSession(case.model.SerializeToString(), device=device)
    names = [each.name for each in session.get_inputs()]
    for inputs, outputs in case.data_sets:
        results = session.run(None, dict(zip(names, _plain(list(inputs)), strict=True)))
        _compare(results, _plain(list(outputs)), case)


def failures(cases, device):
    found = {}
    for case in cases:
        try:
            check(case, device)
        except Exception as error:
            found[case.name] = error
    return found

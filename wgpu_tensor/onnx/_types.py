"""ONNX's element types, by their codes."""

from __future__ import annotations

from .._graph import dtypes
from .._graph.dtypes import dtype

NAMES = dict(
    enumerate(
        """undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64
        complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4
        float4e2m1 float8e8m0 uint2 int2 float6e2m3 float6e3m2""".split()  # noqa: SIM905
    )
)
DTYPES = {
    1: dtypes.float32,
    2: dtypes.uint8,
    3: dtypes.int8,
    5: dtypes.int16,
    6: dtypes.int32,
    7: dtypes.int64,
    9: dtypes.bool_,
    10: dtypes.float16,
    11: dtypes.float64,
    14: dtypes.complex64,
    16: dtypes.bfloat16,
}
UINT8, UINT16, DOUBLE, UINT4, INT4 = 2, 4, 11, 21, 22
# The types that serve only for quantized codes, and the wider ones that hold them.
WIDENED = {UINT4: dtypes.uint8, INT4: dtypes.int8, UINT16: dtypes.int32}
DECLARABLE = {**DTYPES, UINT16: WIDENED[UINT16]}  # for a model's inputs and outputs


def name_of(code: int) -> str:
    return NAMES.get(code, f"type {code}")


def dtype_of(code: int) -> dtype:
    if code not in DTYPES:
        raise NotImplementedError(f"tensors of {name_of(code)} are not supported")
    return DTYPES[code]

"""Explains the names of PyTorch's that a public module, or Tensor, lacks."""

from __future__ import annotations

from typing import NoReturn

_POINTER = "docs/support.md lists the names of PyTorch that are not implemented."
_REASONS = {
    "Only dense tensors, and the sparse ones of docs/sparse.md, are implemented.": """
        hspmm masked nested smm sparse_bsc sparse_bsc_tensor sparse_bsr sparse_bsr_tensor
        sparse_compressed_tensor sspaddmm to_sparse_bsc to_sparse_bsr
    """,
    "This dtype is not implemented.": """
        chalf complex32 qint8 qint32 quint8
    """,
    "PyTorch's quantization is not implemented. wgpu_tensor.quantized packs a model's weights.": """
        ao dequantize int_repr q_per_channel_axis q_per_channel_scales q_per_channel_zero_points q_scale
        q_zero_point qscheme quantization quantize_per_channel quantize_per_tensor
    """,
    "Graph capture and export are not implemented. compile() replays a function without its Python.": """
        export fx
    """,
}
_REASON_FOR = {name: f"{reason} " for reason, names in _REASONS.items() for name in names.split()}

ABSENT_FROM_TENSOR = """
    chalf const_data_ptr dequantize eig grad_dtype hardshrink hash_tensor index int_repr ipu is_distributed
    is_ipu is_maia is_mtia is_shared is_vulkan lstsq map2_ map_ module_load mtia name narrow_copy output_nr
    prelu q_per_channel_axis q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qscheme
    reinforce resize resize_as resize_as_sparse_ share_memory_ slice_inverse smm solve sparse_resize_
    sparse_resize_and_clear_ sspaddmm storage_type symeig to_mkldnn to_padded_tensor to_sparse_bsc
    to_sparse_bsr volatile xpu
""".split()  # noqa: SIM905


def absence(owner: str, name: str) -> AttributeError:
    explanation = "" if name.startswith("_") else f". {_REASON_FOR.get(name, '')}{_POINTER}"
    return AttributeError(f"{owner} has no attribute {name!r}{explanation}")


class _Absent:
    """Stands for one name. A `__getattr__` on the class would slow down the reading of every attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise absence(f"{owner.__name__!r} object", self._name)


def explain_on(tensor_class: type) -> None:
    for name in ABSENT_FROM_TENSOR:
        if not hasattr(tensor_class, name):  # so a method that is added need not be struck off the list
            setattr(tensor_class, name, _Absent(name))

"""Answers for the names that a public module lacks: imports a few on first use, and explains the rest."""

from __future__ import annotations

import importlib
import sys
from typing import Any, NoReturn

# The package's names that most programs do without, and the module that each one is or comes from.
_NAMESPACES_ON_USE = """
    accelerator backends compiler distributions func jit linalg mps multiprocessing onnx profiler quantized
    random serialization signal special testing utils version
""".split()  # noqa: SIM905
_IMPORTED_ON_USE = {name: name for name in _NAMESPACES_ON_USE} | {
    "load": "serialization",
    "save": "serialization",
}
_POINTER = "docs/support.md lists the names of PyTorch that are not implemented."
_REASONS = {
    "Only dense tensors are implemented.": """
        ccol_indices coalesce col_indices crow_indices dense_dim indices is_coalesced masked nested
        row_indices smm sparse sparse_bsc_tensor sparse_bsr_tensor sparse_coo sparse_coo_tensor
        sparse_csc_tensor sparse_csr sparse_csr_tensor sparse_dim sparse_mask sspaddmm
        to_sparse to_sparse_bsc to_sparse_bsr to_sparse_coo to_sparse_csc to_sparse_csr
    """,
    "This dtype is not implemented.": """
        chalf complex32 float8_e4m3fn float8_e5m2 qint8 qint32 quint8 uint16 uint32 uint64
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
    ccol_indices chalf coalesce col_indices const_data_ptr crow_indices dense_dim dequantize eig grad_dtype
    hardshrink hash_tensor index indices int_repr ipu is_coalesced is_distributed is_ipu is_maia is_mtia
    is_shared is_vulkan lstsq map2_ map_ module_load mtia name narrow_copy output_nr prelu q_per_channel_axis
    q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qscheme reinforce resize
    resize_as resize_as_sparse_ row_indices share_memory_ slice_inverse smm solve sparse_dim sparse_mask
    sparse_resize_ sparse_resize_and_clear_ sspaddmm storage storage_type symeig to_mkldnn to_padded_tensor
    to_sparse to_sparse_bsc to_sparse_bsr to_sparse_coo to_sparse_csc to_sparse_csr untyped_storage values
    volatile xpu
""".split()  # noqa: SIM905


def _absence(owner: str, name: str) -> AttributeError:
    explanation = "" if name.startswith("_") else f". {_REASON_FOR.get(name, '')}{_POINTER}"
    return AttributeError(f"{owner} has no attribute {name!r}{explanation}")


def _is_public(path: str) -> bool:
    """Whether an imported module is part of the API. Some others lack an underscore, as pickles name them."""
    return "._" not in path and "__all__" in getattr(sys.modules.get(path), "__dict__", ())


def _answer_for(namespace: dict[str, Any]) -> None:
    path = namespace["__name__"]
    on_use = _IMPORTED_ON_USE if path == __package__ else {}

    def __getattr__(name: str) -> Any:
        if name not in on_use:
            raise _absence(f"module {path!r}", name)
        home = importlib.import_module(f"{path}.{on_use[name]}")
        return namespace.setdefault(name, home if name == on_use[name] else getattr(home, name))

    def __dir__() -> list[str]:
        others = [name for name in list(namespace) if name.startswith("__") or _is_public(f"{path}.{name}")]
        return sorted({*namespace["__all__"], *on_use, *others})

    namespace.setdefault("__getattr__", __getattr__)
    namespace.setdefault("__dir__", __dir__)


def explain_in(namespace: dict[str, Any]) -> None:
    """Gives a public module, and the public ones that are imported below it, `__getattr__` and `__dir__`.

    A visible `__getattr__` would make type checkers accept any name. `__dir__` leaves out the helpers.
    """
    for path, module in list(sys.modules.items()):
        if f"{path}.".startswith(f"{namespace['__name__']}.") and _is_public(path):
            _answer_for(vars(module))


class _Absent:
    """Stands for one name. A `__getattr__` on the class would slow down the reading of every attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise _absence(f"{owner.__name__!r} object", self._name)


def explain_on(tensor_class: type) -> None:
    for name in ABSENT_FROM_TENSOR:
        if not hasattr(tensor_class, name):  # a method that was just added works before the list is mended
            setattr(tensor_class, name, _Absent(name))

"""Opens pickles of release 0.1, which named classes and functions by the private modules that held them.

This is a migration of stored data, and serves nothing else. New pickles name public paths.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .export import PACKAGE

# For each module of that release: where its names are today. `old=new` is one that was renamed.
_MOVED: dict[str, dict[str, str]] = {
    "_autograd": {},
    "_autograd.entry_points": {
        "autograd": "backward grad",
        "Tensor": "register_hook register_post_accumulate_grad_hook retain_grad",
    },
    "_autograd.function": {"autograd": "Function", "autograd.function": "FunctionCtx once_differentiable"},
    "_autograd.grad_mode": {"": "enable_grad inference_mode is_grad_enabled no_grad set_grad_enabled"},
    "_autograd.hooks": {"nn": "RemovableHandle"},
    "_autograd.tape": {"": "detach"},
    "_compile": {"compiler": "_Compiled=Compiled _CompiledModule=CompiledModule", "": "compile"},
    "_devices": {"": "get_default_device set_default_device"},
    "_elementwise_methods": {"": "ElementwiseMethods=Tensor", "Tensor": "polygamma"},
    "_graph.dtypes": {"_graph.dtypes.BY_NAME": "_named=__getitem__"},
    "_handle": {"": "Handle=Tensor _unpickle_v1=rebuild_tensor_v1"},
    "_interchange": {
        "Tensor": "dlpack=__dlpack__ dlpack_device=__dlpack_device__",
        "": "from_dlpack",
        "utils.dlpack": "to_dlpack",
    },
    "_ops.arithmetic": {
        "Tensor": """
            add addcdiv addcmul angle ceil conj div floor frac lerp pow round sgn sign square sub trunc
        """
    },
    "_ops.arranging": {"Tensor": "dsplit fliplr flipud hsplit rot90 vsplit"},
    "_ops.attention": {"nn.functional": "scaled_dot_product_attention"},
    "_ops.comparison": {
        "": "allclose equal",
        "Tensor": """
            bitwise_not clamp clamp_max clamp_min eq ge gt isclose isfinite le logical_and logical_not
            logical_or logical_xor lt masked_fill nan_to_num ne
        """,
    },
    "_ops.conversion": {
        "Tensor": """
            apply_ clone contiguous copy_ fill_ is_contiguous item numpy numpy_async to tolist zero_
        """
    },
    "_ops.convolution": {
        "nn.functional": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"
    },
    "_ops.counting": {"return_types": "Histogram HistogramInDims", "Tensor": "bincount histc histogram"},
    "_ops.creation": {"Tensor": "new_empty new_full new_ones new_tensor new_zeros"},
    "_ops.determinism": {"": "are_deterministic_algorithms_enabled use_deterministic_algorithms"},
    "_ops.distances": {"Tensor": "dist"},
    "_ops.divisors": {"Tensor": "lcm"},
    "_ops.elementwise": {
        "Tensor": """
            float_power float_power_ fmax fmin heaviside isneginf isposinf isreal ldexp logaddexp2 positive
            resolve_conj sinc
        """
    },
    "_ops.gamma": {"Tensor": "mvlgamma"},
    "_ops.gathering": {"": "IndexOutOfRange", "Tensor": "nonzero nonzero_static"},
    "_ops.incomplete_gamma": {"Tensor": "igamma igammac"},
    "_ops.indexing": {"Tensor": "getitem=__getitem__ index_put index_put_ masked_select setitem=__setitem__"},
    "_ops.inspection": {
        "": "get_device is_conj is_inference is_neg is_nonzero is_same_size is_signed",
        "Tensor": "is_pinned",
    },
    "_ops.join": {"Tensor": "repeat roll tile"},
    "_ops.legacy": {"": "TensorType", "Tensor": "new type"},
    "_ops.linalg.legacy": {"return_types": "Decomposition=SvdFactors"},
    "_ops.matrices": {"Tensor": "adjoint diag diag_embed diagflat fill_diagonal_ trace tril triu"},
    "_ops.neural": {"nn.functional": "embedding gelu layer_norm linear relu rms_norm silu"},
    "_ops.products": {"Tensor": "addmm baddbmm bmm dot matmul mm mv outer"},
    "_ops.promotion": {"": "result_type"},
    "_ops.random": {
        "": "Generator set_rng_state",
        "Tensor": "bernoulli bernoulli_ exponential_ normal_ random_ uniform_",
    },
    "_ops.reduction": {"return_types": "ValuesAndIndices", "Tensor": "sum_to_size"},
    "_ops.representation": {"return_types": "MantissaAndExponent", "Tensor": "frexp nextafter"},
    "_ops.restriding": {
        "Tensor": """
            as_strided as_strided_ as_strided_scatter is_set_to new_empty_strided resize_ resize_as_ set_
        """
    },
    "_ops.sampling": {"Tensor": "cauchy_ geometric_ log_normal_ multinomial"},
    "_ops.selecting": {"Tensor": "argwhere diagonal_scatter masked_scatter put take"},
    "_ops.settings": {
        "": """
            get_float32_matmul_precision get_num_threads set_default_dtype set_float32_matmul_precision
            set_flush_denormal set_num_threads
        """
    },
    "_ops.shape": {
        "": "broadcast_shapes",
        "Tensor": """
            broadcast_to diagonal expand expand_as flatten flip movedim permute ravel reshape reshape_as t
            transpose unfold view view_as
        """,
    },
    "_ops.sorting": {"Tensor": "msort"},
    "_ops.statistics": {"return_types": "MinAndMax", "Tensor": "corrcoef cov"},
    "_ops.transcendental": {"Tensor": "deg2rad logaddexp logit rad2deg xlogy"},
    "_ops.vector_products": {"Tensor": "addbmm addmv addr inner kron matrix_power vdot"},
    "_printing": {"": "set_printoptions"},
    "_queries": {"": "get_default_dtype is_complex is_floating_point numel"},
    "_spectrogram": {"": "istft stft"},
    "_transforms": {"func": "grad grad_and_value hessian jacfwd jacrev jvp vjp", "": "vmap"},
    "nn.functional._padding": {"nn.functional": "pad"},
}


def install() -> None:
    """A module that is gone is made up when a pickle imports it. One that is not learns its old names."""
    sys.meta_path.append(_Finder())
    for path in _MOVED:
        if module := sys.modules.get(f"{PACKAGE}.{path}"):
            vars(module)["__getattr__"] = _look_up_in(path)


def _look_up_in(path: str) -> Callable[[str], Any]:
    def look_up(name: str) -> Any:
        for place, entries in _MOVED[path].items():
            for entry in entries.split():
                if entry.partition("=")[0] == name:
                    parts = f"{place}.{entry.rpartition('=')[2]}".strip(".").split(".")
                    return functools.reduce(_member, parts, sys.modules[PACKAGE])
        raise AttributeError(f"module '{PACKAGE}.{path}' has no attribute {name!r}")

    return look_up


def _member(owner: Any, name: str) -> Any:
    return getattr(owner, name) if hasattr(owner, name) else import_module(f"{owner.__name__}.{name}")


class _Finder:
    """Comes last, and so is asked only for modules that do not exist."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, below = fullname.partition(".")
        is_moved = package == PACKAGE and below in _MOVED
        return ModuleSpec(fullname, self, is_package=True) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _look_up_in(module.__name__.partition(".")[2])

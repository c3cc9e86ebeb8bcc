"""Watches PyTorch's kernels, backward ones too, to tell which of its results are the only right ones.

A result is exact if every order and formula gives the same bits, and otherwise noisy. The referee stops a
statement that takes a decision on noise, or whose result is undefined. Given a random generator, it also
shakes each rounded result by about its rounding error, which shows how far right answers can lie apart.
"""

import math

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

LARGEST = 1 << 14  # keeps float16 clear of overflow, in any order of summation
HALVES = (torch.float16, torch.bfloat16)


def _names(text):
    return frozenset(text.split())


# These take only the shape of their operand.
FILLS = _names("""
    arange empty empty_like empty_strided eye full full_like new_empty new_empty_strided new_full new_ones
    new_zeros ones ones_like scalar_tensor zeros zeros_like _efficientzerotensor _unsafe_view lift_fresh
    squeeze unsqueeze t transpose detach""")
# These never round, and pass noise on no larger than it came.
MOVES = _names("""
    _conj_physical _to_copy amax amin aminmax cat clamp clamp_max clamp_min clone complex conj_physical
    constant_pad_nd copy diag_embed diagonal_backward diagonal_copy diagonal_scatter embedding fill flip
    fmax fmin gather hardtanh index index_copy index_fill index_select masked_fill masked_scatter
    masked_scatter_backward masked_select max max_pool2d_with_indices maximum median min minimum
    nan_to_num neg relu repeat roll scatter select_backward select_scatter slice_backward slice_scatter
    sort stack take topk tril triu where zero cummax cummin kthvalue""")
REAL_MOVES = _names("abs sgn")
# These jump, as does every kernel that makes integers or truth values of floats.
JUMPS = _names("""
    ceil floor floor_divide fmod frac hardtanh_backward leaky_relu_backward remainder round sgn sign
    threshold_backward trunc eq ne lt le gt ge logical_and logical_or logical_xor logical_not""")
SUMS = _names("""
    add sub rsub sum nansum cumsum trace index_add scatter_add index_put _index_put_impl put
    unfold_backward embedding_dense_backward max_pool2d_with_indices_backward""")
PRODUCTS = _names("mul addcmul mm bmm mv dot addmm addmv baddbmm convolution convolution_backward")


class Undecidable(Exception):
    """More than one outcome of the statement is right."""


def _is_inexact_type(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def _is_noisy(tensor):
    return getattr(tensor.untyped_storage(), "noisy", False)


def _numbers(value):
    """The real numbers in a tensor or a scalar, flat."""
    if isinstance(value, torch.Tensor):
        value = _widened(value.detach()).resolve_conj().resolve_neg().numpy()
    flat = np.ravel(value)
    return np.concatenate([flat.real, flat.imag]) if np.iscomplexobj(flat) else flat.astype(float)


def _widened(value):
    if isinstance(value, torch.Tensor):
        return value.float() if value.dtype in HALVES else value
    return torch.float32 if isinstance(value, torch.dtype) and value in HALVES else value


def _largest(numbers):
    return np.abs(numbers[np.isfinite(numbers)]).max(initial=0)


def _grain(numbers):
    """The largest power of two, up to 1, that divides every number."""
    fractions, exponents = np.frexp(numbers[np.isfinite(numbers) & (numbers != 0)])
    digits = np.ldexp(fractions, 53).astype(np.int64)
    return np.ldexp((digits & -digits).astype(float), exponents - 53).min(initial=1)


def _overlaps_itself(tensor):
    places = torch.arange(tensor.untyped_storage().nbytes() // tensor.itemsize)
    return places.as_strided(tensor.shape, tensor.stride()).unique().numel() < tensor.numel()


class Call:
    """One kernel's operands, as they were before it ran."""

    def __init__(self, op, args, kwargs):
        self.name = op.overloadpacket.__name__.removesuffix("_")
        self.is_pointwise = torch.Tag.pointwise in op.tags or self.name in ("rsub", "floor_divide")
        self.is_backward = torch._C._current_graph_task_id() != -1
        self._args = args
        self.is_plain = not kwargs and len(args) == 2
        self.jumps = self.name in JUMPS or kwargs.get("rounding_mode") is not None
        leaves = tree_leaves((args, kwargs))
        self.tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
        self.target = args[0] if op._schema.is_mutable else None
        self.reads_noise = any(map(_is_noisy, self.tensors))
        scalars = leaves if self.is_pointwise else kwargs.values()
        self.scalars = [each for each in scalars if isinstance(each, int | float | complex)]
        is_arithmetic = self.is_pointwise or self.name in ("copy", "_to_copy", "sum", "cumsum")
        values = [each for each in self.tensors if is_arithmetic or _is_inexact_type(each)]
        self.numbers = [_numbers(each) for each in (*values, *self.scalars)]
        self.is_finite = all(np.isfinite(each).all() for each in self.numbers)

    def terms(self, result):
        """At least as many as are added up for one element of the result."""
        if self.is_pointwise:
            return 1
        most = max(each.numel() for each in self.tensors)
        longest = max(max(each.shape, default=1) for each in self.tensors)
        return most if "conv" in self.name or "put" in self.name else max(longest, most // result.numel())

    def largest_term(self):
        sizes = [_largest(each) for each in self.numbers]
        multiplies = self.name in PRODUCTS or not (self.is_plain or len(sizes) == 1)
        return 2 * (math.prod(max(size, 1) for size in sizes) if multiplies else max(sizes, default=0))

    def rounds(self, result):
        if self.name in MOVES or (self.name in REAL_MOVES and not self.tensors[0].is_complex()):
            return False
        if self.jumps and self.name not in ("sgn", "leaky_relu_backward"):
            return result.dtype in HALVES and len(self.numbers) > 1 and _largest(_numbers(result)) > 64
        if self.reads_noise or self.name not in SUMS | PRODUCTS:
            return True
        # One operation on halves is worked out in float32 and rounded once, which has one right answer.
        rounds_once = self.is_pointwise and self.is_plain and not (self.is_backward or self.scalars)
        is_uniform = all(each.dtype == result.dtype for each in self.tensors)
        precision = torch.finfo(torch.float32 if rounds_once and is_uniform else result.dtype).eps
        grain = math.prod(map(_grain, self.numbers))
        return self.terms(result) * self.largest_term() * precision > 2 * grain

    def check_operands(self):
        if self.name == "convolution" and not self.tensors[0].numel():
            raise Undecidable("convolves nothing, for which PyTorch's shapes follow no rule")
        if self.name == "index" and self._reaches_past_nothing():
            raise Undecidable("has an index out of range, which PyTorch overlooks in an empty tensor")
        if self.name in ("cummax", "cummin") and self._args[0].requires_grad and not self._args[0].numel():
            raise Undecidable("scans nothing, for which PyTorch gives the input itself as its gradient")
        if self._is_forward_mode_at_a_bound():
            raise Undecidable("meets its bound, where PyTorch's forward mode and backward disagree")
        target = self.target
        if target is None or self.is_backward or not target.numel():
            return
        if not target.is_contiguous() and _overlaps_itself(target):
            raise Undecidable("writes to one place twice")
        for other in self.tensors[1:]:
            if other.untyped_storage() is target.untyped_storage() and not (
                other is target and self.is_pointwise
            ):
                raise Undecidable("reads the storage that it writes")

    def _is_forward_mode_at_a_bound(self):
        has_one_bound = self.name.startswith("clamp") and len(self.tensors) == 2
        return has_one_bound and forward_ad._current_level >= 0 and torch.eq(*self.tensors).any()

    def _reaches_past_nothing(self):
        source, indices = self._args
        pairs = [(each, size) for each, size in zip(indices, source.shape, strict=False) if each is not None]
        return not source.numel() and any(((each >= size) | (each < -size)).any() for each, size in pairs)

    def check_result(self, result):
        if not _is_inexact_type(result):
            if self.reads_noise:
                raise Undecidable("decides on noise")
            if self.name in ("copy", "_to_copy", "sum", "cumsum") and result.dtype != torch.bool:
                self._check_cast(result.dtype)
            return
        numbers = _numbers(result)
        if self.jumps and self.reads_noise:
            raise Undecidable("jumps on noise")
        if _largest(numbers) > LARGEST:
            raise Undecidable("may overflow")
        if result.dtype in HALVES and any(
            _largest(each) > torch.finfo(result.dtype).max for each in self.numbers
        ):
            raise Undecidable("has an operand that overflows if it is converted first")
        if not (self.is_finite and np.isfinite(numbers).all()):
            is_complex = any(each.is_complex() for each in (*self.tensors, result))
            # Some of PyTorch's kernels give NaN for gelu(inf).
            is_simple = (self.is_pointwise and self.name != "gelu") or self.name in MOVES | SUMS
            is_pole = self.is_finite or self.name in ("div", "pow")  # the sign of a zero would decide
            if self.is_backward or self.reads_noise or is_complex or is_pole or not is_simple:
                raise Undecidable("has infinities or NaNs that depend on the formula")

    def _check_cast(self, dtype):
        source, info = self.tensors[-1], torch.iinfo(dtype)
        numbers = self.numbers[len(self.tensors) - 1]
        if _is_inexact_type(source) and not ((info.min <= numbers) & (numbers <= info.max)).all():
            raise Undecidable("converts a float that is out of range")


def _with_storage(value):
    """Forward mode makes zeros that have no memory, on which a kernel that is called from here crashes."""
    is_bare = isinstance(value, torch.Tensor) and value._is_zerotensor()
    return torch.zeros(value.shape, dtype=value.dtype) if is_bare else value


class Referee(TorchDispatchMode):
    def __init__(self, shaker=None):
        super().__init__()
        self._shaker = shaker
        self.has_written = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = op.overloadpacket.__name__.removesuffix("_")
        if op.is_view or name in FILLS:
            made = op(*args, **kwargs)
            if "empty" in name:  # or leftovers in memory would decide which statements a seed keeps
                made.untyped_storage().fill_(0)
            return made
        args = tree_map(_with_storage, args)
        call = Call(op, args, kwargs)
        if self._shaker is None:
            call.check_operands()
        self.has_written |= call.target is not None
        precise = self._precisely(op, call, args, kwargs)
        returned = op(*args, **kwargs)
        for at, result in enumerate(tree_leaves(returned)):
            if getattr(result, "dtype", None) == torch.complex32:
                raise Undecidable("makes a dtype that only PyTorch has")
            if not isinstance(result, torch.Tensor) or not result.numel():
                continue
            if self._shaker is None:
                call.check_result(result)
            if _is_inexact_type(result):
                rounds = call.rounds(result)
                if rounds or call.reads_noise:
                    result.untyped_storage().noisy = True
                if rounds and self._shaker is not None:
                    result.copy_(self._shaken(precise[at] if precise else result, result.dtype, call))
        return returned

    def _precisely(self, op, call, args, kwargs):
        """Some of PyTorch's kernels round a sum of halves at every step, so its own error counts too."""
        if self._shaker is None or call.is_pointwise or call.name in MOVES:
            return None
        if not call.tensors or call.tensors[0].dtype not in HALVES:
            return None
        return tree_leaves(op(*tree_map(_widened, args), **tree_map(_widened, kwargs)))

    def _shaken(self, result, dtype, call):
        values = _widened(result)
        is_polynomial = call.name in SUMS | PRODUCTS
        term = max([1, *map(_largest, call.numbers)])
        if not call.is_pointwise:
            term = max(term, _largest(_numbers(result)))
        size = values.abs().nan_to_num(0, 0, 0) + (
            0 if is_polynomial and call.is_plain and call.is_pointwise else term
        )
        error = torch.finfo(torch.float32).eps * (3 + math.sqrt(call.terms(result))) + torch.finfo(dtype).eps
        real, imaginary = torch.tensor(self._shaker.uniform(-1, 1, (2, *result.shape)), dtype=torch.float32)
        return values + size * error * (torch.complex(real, imaginary) if dtype.is_complex else real)

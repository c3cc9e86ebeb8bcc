"""Compares one OpInfo entry with PyTorch, on PyTorch's own samples."""

import random
import warnings

import numpy as np
import torch
from support.oracle import TOLERANCES, Snapshot, snapshot
from system.opinfo.calling import ON_DEVICE, call, function_of, gradients, leaves_of
from system.opinfo.scope import ENTRIES, GRADIENTS, dtype_of
from system.opinfo.unspecified import without_dropout, without_tie_order
from torch.testing._internal.common_utils import SEED
from torch.utils._pytree import tree_map

import wgpu_tensor

_NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}
_ABSENT_DTYPES = {*_NARROWER, torch.complex32}
TORCH_ERROR_FACTOR = 8


def _seed():
    torch.default_generator.manual_seed(SEED)
    random.seed(SEED)
    np.random.seed(SEED)


def samples_of(name, column):
    """Those of `sample_inputs`, without the walks of the stack that take most of its time."""
    info = ENTRIES[name]
    _seed()
    for sample in info.sample_inputs_func(info, "cpu", dtype_of(column), column == GRADIENTS):
        yield sample
        _seed()


def _in_single_precision(sample):
    """WebGPU has no double precision, so both libraries get single precision where a sample has it."""

    def narrowed(value):
        if torch.is_tensor(value) and value.dtype in _NARROWER:
            return value.detach().to(_NARROWER[value.dtype]).requires_grad_(value.requires_grad)
        return _NARROWER.get(value, value) if isinstance(value, torch.dtype) else value

    operands = sample.input, sample.args, sample.kwargs
    if _needs_absent_dtype(operands):
        sample.input, sample.args, sample.kwargs = tree_map(narrowed, operands)
    return sample


def _needs_absent_dtype(*values):
    found = [getattr(leaf, "dtype", leaf) for leaf in leaves_of(values)]
    return any(isinstance(each, torch.dtype) and each in _ABSENT_DTYPES for each in found)


def _wide(values):
    return values.astype(np.promote_types(values.dtype, np.float64))


def _assert_accurate(got, want, exact):
    """Within the dtype's tolerance of PyTorch, or about as near to its float64 result as it is itself."""
    assert (got.values.shape, got.dtype) == (want.values.shape, want.dtype), "shape and dtype"
    tolerance = TOLERANCES.get(want.dtype)
    if tolerance is None:
        if not np.array_equal(got.values, want.values):  # far quicker than the assertion
            np.testing.assert_array_equal(got.values, want.values)
        return
    ours, theirs = _wide(got.values), _wide(want.values)
    if np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True):
        return
    truth = _wide(exact().values)
    finite = np.isfinite(truth) & np.isfinite(theirs)
    rounding = np.abs(theirs[finite] - truth[finite]).max(initial=0)
    allowed = tolerance + TORCH_ERROR_FACTOR * rounding
    # PyTorch can overflow on the way to a finite result. Then either its own result or the true one will do.
    comparable = finite | (np.isfinite(truth) & np.isfinite(ours))
    np.testing.assert_allclose(ours, np.where(comparable, truth, theirs), tolerance, allowed)


def assert_same_results(ours, theirs, compute_exact):
    """For flat lists of snapshots and plain values."""
    assert len(ours) == len(theirs), "number of results"
    for number, (got, want) in enumerate(zip(ours, theirs, strict=True)):
        assert type(got) is type(want), f"type of result {number}"
        if isinstance(want, Snapshot):
            _assert_accurate(got, want, lambda at=number: compute_exact()[at])
        else:
            assert got == want, f"result {number}"


def snapshots(result):
    """Of the leaves of a result of either library's, on any device."""
    return [snapshot(each.cpu() if torch.is_tensor(each) else each) for each in leaves_of(result)]


def _shapes_and_dtypes(result):
    return [each and (each.values.shape, each.dtype) for each in snapshots(result)]


def _other_forms(info, sample, expected, subject):
    """The call as a method, in place and with `out=`, for whichever of them PyTorch can carry out."""

    def method(name):
        return lambda lib: call(getattr(lib.Tensor, name), sample, lib)

    def with_out(lib):
        outs = [lib.empty(0, dtype=getattr(lib, str(each.dtype)[6:])) for each in leaves_of(expected)]
        call(function_of(info, lib), sample, lib, out=outs[0] if torch.is_tensor(expected) else tuple(outs))
        return outs

    forms = {"method": method(info.name)}
    if not sample.broadcasts_input:  # the rules of broadcasting forbid it, though PyTorch's addbmm_ resizes
        forms["in place"] = method(f"{info.name}_")
    if info.supports_out and not info.name.startswith("nn."):  # where `out=` is not documented
        forms["out="] = with_out
    for label, form in forms.items():
        try:
            result = form(torch)
        except (AttributeError, RuntimeError, TypeError, ValueError, IndexError):
            continue
        # `out=` is defined as the plain result. PyTorch's own ihfftn leaves it unwritten for a single dim.
        yield label, form, expected if label == "out=" and subject is not ON_DEVICE else result


def check_sample(name, column, sample, with_other_forms=False, subject=wgpu_tensor):
    """Raises on a difference. Returns False if PyTorch gives nothing that a GPU could be compared with."""
    info = ENTRIES[name]

    def run(lib, widen=False):
        if column == GRADIENTS:
            return gradients(info, sample, lib, widen)
        return call(function_of(info, lib), sample, lib, widen=widen)

    def comparable(result):
        results = snapshots(result)
        return results if column == GRADIENTS else without_tie_order(name, sample, results)

    def compare(ours, theirs):
        assert_same_results(comparable(ours), comparable(theirs), lambda: comparable(run(torch, widen=True)))

    try:
        expected = run(torch)
    except RuntimeError:
        return False
    if _needs_absent_dtype(sample.input, sample.args, sample.kwargs, expected):
        return False
    if certain := without_dropout(name, sample):
        assert _shapes_and_dtypes(run(subject)) == _shapes_and_dtypes(expected)
        return check_sample(name, column, certain, with_other_forms, subject)
    result = run(subject)
    if subject is ON_DEVICE:
        assert not any(torch.is_tensor(each) and each.is_cpu for each in leaves_of(result)), (
            "a result's device"
        )
    compare(result, expected)
    if with_other_forms and column != GRADIENTS:
        for label, form, result in _other_forms(info, sample, expected, subject):
            try:
                compare(form(subject), result)
            except Exception as error:
                error.add_note(f"({label})")
                raise
    return True


def check_entry(name, column, most_samples=None, subject=wgpu_tensor):
    """Checks all the samples, or a seeded choice of them, and returns how many it compared."""

    def check(sample, is_first):
        return check_sample(name, column, sample, is_first, subject)

    return check_samples(name, column, samples_of(name, column), check, most_samples)


def check_samples(name, column, given, check, most_samples):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # many samples use deprecated arguments
        samples = list(enumerate(given))
        if most_samples is not None:
            random.Random(name + column).shuffle(samples)
        compared = 0
        for number, sample in samples:
            if compared == most_samples:
                break
            try:
                compared += check(_in_single_precision(sample), not compared)
            except Exception as error:
                error.add_note(f"Sample {number} of {name} in {column}: {sample.summary()}")
                raise
        return compared

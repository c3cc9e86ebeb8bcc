"""Compares one OpInfo entry on the device "webgpu" with the CPU. Importing this adds the device."""

from unittest import mock

import torch
from system.opinfo.calling import ON_DEVICE, arguments, call, function_of, leaves_of, translated
from system.opinfo.checking import assert_same_results, check_entry, check_samples, samples_of, snapshots
from system.opinfo.scope import ENTRIES, ERRORS, IN_PLACE, VIEWS

from wgpu_tensor.pytorch import _on_host


def _inside_a_larger(tensor, device):
    """A tensor with other elements before it and between its own, and the tensor that holds them all."""
    base = torch.full((2, *tensor.shape, 2), 3, dtype=tensor.dtype)
    base[1, ..., 0] = tensor
    base = base.to(device)
    return base[1, ..., 0], base


def _check_in_place(info, sample):
    """It returns its target, and writes to all of that and to nothing else."""

    def run(lib, widen=False):
        target, base = _inside_a_larger(
            translated(sample.input, torch, widen=widen), "cpu" if lib is torch else "webgpu"
        )
        args, kwargs = translated((sample.args, sample.kwargs), lib, widen=widen)
        assert info.inplace_variant(target, *args, **kwargs) is target
        return snapshots(base)

    if sample.broadcasts_input or not torch.is_tensor(sample.input):
        return False
    try:
        expected = run(torch)
    except (RuntimeError, TypeError):
        return False
    assert_same_results(run(ON_DEVICE), expected, lambda: run(torch, widen=True))
    return True


def _aliases(info, sample, lib):
    """The operands that are tensors, and each result that is a view of one, after that one's number."""
    function = function_of(info, lib)
    args, kwargs = arguments(function, sample, lib)
    operands = [each for each in leaves_of((args, kwargs)) if torch.is_tensor(each)]
    return operands, [
        (number, result)
        for result in leaves_of(function(*args, **kwargs))
        for number, operand in enumerate(operands)
        if torch.is_tensor(result) and torch._C._is_alias_of(result, operand)
    ]


def _check_views(info, sample):
    """The same results are views, with the same strides. A write to either side shows on the other."""

    def outcome(operands, views):
        places = [
            (number, view is operands[number], view.shape, view.stride(), view.storage_offset())
            for number, view in views
        ]
        for number, view in views:
            operands[number].mul_(2)
            unexpanded = view[tuple(slice(None) if step else slice(1) for step in view.stride())]
            unexpanded.copy_(unexpanded + 1)  # `add_` is undefined where windows overlap
        return places, snapshots([operands, [view for _, view in views]])

    try:
        operands, views = _aliases(info, sample, torch)
    except RuntimeError:
        return False
    if not views:
        return False
    (places, values), (own_places, own_values) = (
        outcome(operands, views),
        outcome(*_aliases(info, sample, ON_DEVICE)),
    )
    assert own_places == places
    assert_same_results(own_values, values, lambda: values)
    return True


def _is_refused(info, sample, lib):
    try:
        snapshots(call(function_of(info, lib), sample, lib))  # a GPU reports a bad index when it is read
    except Exception:
        return True
    return False


def _check_error(info, sample):
    if not _is_refused(info, sample, torch):  # its fault was in memory that the copies do not share
        return False
    assert _is_refused(info, sample, ON_DEVICE), "PyTorch refuses this on the CPU"
    return True


def _check(name, column, most_samples):
    info = ENTRIES[name]
    if column == ERRORS:
        given = (each.sample_input for each in info.error_inputs("cpu")) if info.error_inputs_func else ()
    elif column == VIEWS or (column == IN_PLACE and info.inplace_variant):
        given = samples_of(name, column)
    else:
        return column != IN_PLACE and check_entry(name, column, most_samples, ON_DEVICE)
    check = {ERRORS: _check_error, IN_PLACE: _check_in_place, VIEWS: _check_views}[column]
    return check_samples(name, column, given, lambda sample, is_first: check(info, sample), most_samples)


def check_on_device(name, column, most_samples=None):
    """Returns how many samples it compared. Any op on the CPU raises, even a step in float64."""
    with mock.patch.multiple(_on_host, is_strict=True, _reported=set()):
        compared = _check(name, column, most_samples)
        if _on_host._reported and column != ERRORS:
            raise NotImplementedError(f"{name} computes in float64 on the CPU, and strict mode is on.")
    return compared

"""Runs a module as a function of its parameters and buffers. `func` exports these."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._ops.shape.join import stack
from .._tensor import Tensor
from .modules.module import Module

_State = Mapping[str, Tensor]


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: _State | Sequence[_State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module` with the given tensors standing in for its own, by dotted name.

    With `tie_weights`, a stand-in replaces a tied tensor under all its names. With `strict`, the names
    must be exactly the module's.
    """
    given = _merged(parameter_and_buffer_dicts)
    own = dict(module.named_parameters(remove_duplicate=False)) | dict(
        module.named_buffers(remove_duplicate=False)
    )
    stand_ins = _tied(given, own) if tie_weights else given
    if strict and stand_ins.keys() != own.keys():
        missing, unexpected = sorted(own.keys() - stand_ins.keys()), sorted(stand_ins.keys() - own.keys())
        raise RuntimeError(f"functional_call: missing keys {missing}, unexpected keys {unexpected}")

    # The swaps go straight into the tables: they are undone before any compiled function can run again.
    slots = {name: _slot(module, name) for name in stand_ins}
    originals = [(table, key, key in table, table.get(key)) for table, key in slots.values()]
    try:
        for name, (table, key) in slots.items():
            table[key] = stand_ins[name]
        result = module(*_as_tuple(args), **(kwargs or {}))
        if isinstance(parameter_and_buffer_dicts, dict):  # the caller sees a buffer that the call assigned
            parameter_and_buffer_dicts.update({name: slots[name][0][slots[name][1]] for name in given})
        return result
    finally:
        for table, key, existed, original in originals:
            if existed:
                table[key] = original
            else:
                table.pop(key, None)


def _as_tuple(args: Any) -> tuple[Any, ...]:
    if args is None:
        return ()
    return args if isinstance(args, tuple) else (args,)


def _merged(dicts: _State | Sequence[_State]) -> dict[str, Tensor]:
    parts = [dicts] if isinstance(dicts, Mapping) else dicts
    if not isinstance(parts, Sequence) or not all(isinstance(part, Mapping) for part in parts):
        raise ValueError(
            f"functional_call takes a dict of tensors or a sequence of dicts, not {type(dicts).__name__}"
        )
    merged: dict[str, Tensor] = {}
    for part in parts:
        for name, value in part.items():
            if name in merged:
                raise ValueError(f"functional_call: {name!r} is in more than one of the dicts")
            if value is not None and not isinstance(value, Tensor):
                raise TypeError(f"functional_call: {name!r} is {type(value).__name__}, not a tensor")
            merged[name] = value
    return merged


def _tied(given: dict[str, Tensor], own: _State) -> dict[str, Tensor]:
    by_original: dict[int, Tensor] = {}
    for name, value in given.items():
        if name in own and by_original.setdefault(id(own[name]), value) is not value:
            raise ValueError(
                f"functional_call: {name!r} is tied to another tensor, and the two were given different "
                "values. Give one, or pass tie_weights=False."
            )
    return given | {
        name: by_original[id(tensor)] for name, tensor in own.items() if id(tensor) in by_original
    }


def _slot(module: Module, name: str) -> tuple[dict[str, Any], str]:
    path, _, key = name.rpartition(".")
    owner = module.get_submodule(path)
    tables: list[dict[str, Any]] = [owner._parameters, owner._buffers]
    return next((table for table in tables if key in table), vars(owner)), key


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of models of one kind, stacked along a new first dim for `vmap`."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError(
            "stack_module_state needs one or more models, all of one class and one training mode"
        )
    parameters = _stacked([dict(model.named_parameters()) for model in models])
    return parameters, _stacked([dict(model.named_buffers()) for model in models])


def _stacked(states: Sequence[_State]) -> dict[str, Tensor]:
    if any(state.keys() != states[0].keys() for state in states):
        raise RuntimeError("stack_module_state: the models' parameters and buffers must have the same names")
    result = {}
    for name, first in states[0].items():
        if any(state[name].requires_grad != first.requires_grad for state in states):
            raise RuntimeError(f"stack_module_state: {name!r} requires grad in some models and not in others")
        result[name] = stack([state[name].detach() for state in states]).requires_grad_(first.requires_grad)
    return result

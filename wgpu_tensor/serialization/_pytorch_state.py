"""Translates the attributes of layers and optimizers, where ours differ from PyTorch's.

A file holds PyTorch's. One from release 0.1 holds ours, which pass through unchanged.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import nn
from ..nn.modules._hooks import Hook, HookTable
from ..optim import Optimizer

State = dict[str, Any]

_LOAD_PRE_HOOKS = "_load_state_dict_pre_hooks"
_HOOK_TABLES = [name for name, value in vars(nn.Module()).items() if isinstance(value, HookTable)]
# PyTorch keeps each flag of a `Hook` in a table of its own, as a set of the hooks' keys.
_FLAG_TABLES = {
    "_forward_pre_hooks_with_kwargs": ("_forward_pre_hooks", "with_kwargs"),
    "_forward_hooks_with_kwargs": ("_forward_hooks", "with_kwargs"),
    "_forward_hooks_always_called": ("_forward_hooks", "always_call"),
}
_CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d
_TRANSPOSED = nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d
_RNN_CACHES = "_flat_weights", "_flat_weights_names", "_flat_weight_refs", "_all_weights"


class WrappedHook:
    """How PyTorch holds a hook that runs before `load_state_dict`."""

    PATH = "torch.nn.modules.module", "_WrappedHook"

    def __init__(self, hook: Callable[..., Any], module: nn.Module) -> None:
        self.hook, self.with_module, self.module = hook, True, module

    def taking_the_module(self) -> Callable[..., Any]:
        return self.hook if self.with_module else partial(_without_the_module, self.hook)


def _without_the_module(hook: Callable[..., Any], module: nn.Module, *arguments: Any) -> Any:
    return hook(*arguments)


class Exporter:
    """For one call of `save`."""

    def __init__(self) -> None:
        self._tables: dict[int, OrderedDict[int, Any]] = {}

    def table(self, ours: OrderedDict[int, Any]) -> OrderedDict[int, Any]:
        """The one table of bare functions that a module and the handles of its hooks refer to."""
        if not isinstance(ours, HookTable):
            return ours
        return self._tables.setdefault(id(ours), OrderedDict(zip(ours, ours.functions(), strict=True)))

    def state(self, owner: nn.Module | Optimizer, ours: State) -> State:
        if isinstance(owner, Optimizer):
            has_state = type(ours.get("state")) is dict
            return ours | {"state": defaultdict(dict, ours["state"])} if has_state else ours
        if not all(isinstance(ours.get(name), HookTable) for name in _HOOK_TABLES):
            return ours  # its own `__getstate__` keeps something else
        state = _only_in_pytorch(owner) | ours | {name: self.table(ours[name]) for name in _HOOK_TABLES}
        for name, (table, flag) in _FLAG_TABLES.items():
            state[name] = OrderedDict((key, True) for key, hook in ours[table].items() if getattr(hook, flag))
        for key, hook in ours[_LOAD_PRE_HOOKS].items():
            state[_LOAD_PRE_HOOKS][key] = WrappedHook(hook.function, owner)
        state["_is_full_backward_hook"] = True if ours["_backward_hooks"] else None
        if isinstance(owner, nn.DataParallel):
            state["device_ids"] = []  # PyTorch loads our tensors to its CPU
        return state


def _only_in_pytorch(layer: nn.Module) -> State:
    """What PyTorch's constructor works out and its `forward` reads."""
    if isinstance(layer, _CONVOLUTIONS + _TRANSPOSED):
        return {
            "transposed": isinstance(layer, _TRANSPOSED),
            "_reversed_padding_repeated_twice": _padding_of_each_side(layer),
        }
    if isinstance(layer, nn.RNNBase):
        return _weight_lists(layer)
    if isinstance(layer, nn.PairwiseDistance):
        return {"norm": layer.p}
    if isinstance(layer, nn.ReLU6):
        return {"min_val": 0.0, "max_val": 6.0}
    if isinstance(layer, nn.ZeroPad1d | nn.ZeroPad2d | nn.ZeroPad3d):
        return {"value": 0.0}
    if isinstance(layer, nn.TransformerEncoder):
        return {"use_nested_tensor": False}
    if isinstance(layer, nn.TransformerEncoderLayer):
        return {"activation_relu_or_gelu": 0}  # only chooses a fused kernel
    return {}


def _padding_of_each_side(layer: Any) -> list[int]:
    if layer.padding == "same":
        totals = [step * (size - 1) for step, size in zip(layer.dilation, layer.kernel_size, strict=True)]
    else:
        totals = [0] * len(layer.kernel_size) if layer.padding == "valid" else [2 * n for n in layer.padding]
    return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]


def _weight_lists(layer: Any) -> State:
    kinds = [
        "weight_ih",
        "weight_hh",
        *["bias_ih", "bias_hh"] * layer.bias,
        *["weight_hr"] * bool(layer.proj_size),
    ]
    groups = [
        [f"{kind}_l{depth}{direction}" for kind in kinds]
        for depth in range(layer.num_layers)
        for direction in ("", "_reverse")[: 1 + layer.bidirectional]
    ]
    names = [name for group in groups for name in group]
    weights = [layer._parameters.get(name) for name in names]
    return {"_all_weights": groups, "_flat_weights_names": names, "_flat_weights": weights}


class Importer:
    """For one call of `load`."""

    def __init__(self) -> None:
        # By the file's table, which is kept so that its `id` is not reused.
        self._tables: dict[int, tuple[object, HookTable]] = {}

    def table(self, saved: Any) -> Any:
        """The table that has taken the place of one in the file."""
        return self._tables.get(id(saved), (None, saved))[1]

    def state(self, layer: nn.Module, saved: State) -> State:
        if "_modules" not in saved:
            return saved
        state = {"_non_persistent_buffers_set": set(), **saved}
        for name in _HOOK_TABLES:
            if not isinstance(saved.get(name), HookTable):
                state[name] = self._hook_table(name, saved)
        for name in (*_FLAG_TABLES, "_is_full_backward_hook", *_RNN_CACHES * isinstance(layer, nn.RNNBase)):
            state.pop(name, None)
        if isinstance(layer, nn.PairwiseDistance) and "norm" in state:
            state["p"] = state.pop("norm")
        if isinstance(layer, nn.RNNCell):
            state.setdefault("_mode", f"RNN_{state['nonlinearity'].upper()}")
        if isinstance(layer, nn.RNNBase):
            state.setdefault("proj_size", 0)  # since PyTorch 1.8
        if isinstance(layer, nn.DataParallel):
            state = {"output_device": None, "dim": 0, **state, "device_ids": state["device_ids"] or [0]}
        return state

    def _hook_table(self, name: str, saved: State) -> HookTable:
        table = HookTable()
        flags = {flag: saved.get(own, ()) for own, (of, flag) in _FLAG_TABLES.items() if of == name}
        for key, hook in saved.get(name, {}).items():
            function = hook.taking_the_module() if isinstance(hook, WrappedHook) else hook
            table[key] = Hook(function, **{flag: key in keys for flag, keys in flags.items()})
        if name in saved:
            self._tables[id(saved[name])] = saved[name], table
        return table

"""`register_backward_hook`, whose `grad_input` in PyTorch belongs to the module's last operation.

PyTorch cuts a layer into other operations than this library does. A hook gets the gradients that are known
to be the same, and an error if it reads another.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from ..._api.export import PACKAGE
from ._hooks import Grads

if TYPE_CHECKING:
    from .module import Module

# Layers that are one operation in PyTorch: of the input alone, or of the input and then the parameters.
_UNARY = """
    AvgPool2d AvgPool3d CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid
    LogSoftmax MaxPool2d MaxPool3d Mish ReLU ReLU6 SELU SiLU Sigmoid Softmax Softplus Softshrink Tanh
    Threshold
""".split()  # noqa: SIM905
_NORMS = ("BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm")
_CONVOLUTIONS = ("Conv1d", "Conv2d", "Conv3d")


def _is_one_of(module: Module, names: Sequence[str]) -> bool:
    """A subclass counts unless it has a `forward` of its own."""
    kind = type(module)
    return any(
        base.__name__ in names and base.__module__.startswith(f"{PACKAGE}.") and base.forward is kind.forward  # type: ignore[attr-defined]
        for base in kind.__mro__
    )


def needs_grad_input(module: Module) -> bool:
    """Whether the hook may read a gradient of the module's input, and so has to wait for it."""
    return _is_one_of(module, (*_UNARY, *_NORMS, *_CONVOLUTIONS))


class _PartlyKnown:
    """A `grad_input` of which only the first items can be read."""

    def __init__(self, known: Grads, owner: str) -> None:
        self._known, self._owner = known, owner

    def __getitem__(self, index: Any) -> Any:
        return self._known[index] if index in range(len(self._known)) else self.refuse()

    def refuse(self) -> NoReturn:
        raise RuntimeError(
            f"register_backward_hook cannot give or replace this grad_input of {self._owner}: in PyTorch it "
            "belongs to the module's last operation. Use register_full_backward_hook."
        )

    __len__ = refuse


class LegacyBackwardHook:
    """Calls `hook` from a full backward hook if `needs_grad_input`, and from a pre-hook if not."""

    def __init__(self, hook: Callable[..., Any]) -> None:
        if not callable(hook):
            raise TypeError(f"A hook must be callable, not {type(hook).__name__}")
        self.hook = hook

    def __call__(self, module: Module, *grads: Grads) -> Any:
        grad_output = grads[-1][:1]
        if _is_one_of(module, _UNARY):
            return self.hook(module, grads[0], grad_output)
        if _is_one_of(module, ["GroupNorm"]):  # its operation also gives two statistics
            grad_output += (None, None)
        is_first_known = _is_one_of(module, _NORMS) or (
            _is_one_of(module, _CONVOLUTIONS)
            and module.padding_mode == "zeros"
            and module.padding != "same"
            and getattr(grad_output[0], "ndim", None) == module.weight.ndim  # a batch, so nothing is squeezed
        )
        grad_input = _PartlyKnown(grads[0][:1] if is_first_known else (), module._get_name())
        replacement = self.hook(module, grad_input, grad_output)
        if replacement is not None and replacement is not grad_input:
            grad_input.refuse()
        return None

"""What the built-in layers share: declaring settings, showing them, and making parameters."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, TypeVar, dataclass_transform

from ..._executors.registry import DeviceLike
from ..._graph.dtypes import dtype
from ..._ops.base.creation import empty
from ..parameter import Parameter
from .module import Module

_Class = TypeVar("_Class", bound=type)


def describe(module: Module, *items: object, **defaults: Any) -> str:
    """An `extra_repr`. A string names an attribute to show; `defaults` name those to show if they differ."""

    def setting(name: str) -> Any:
        return module._parameters[name] is not None if name in module._parameters else getattr(module, name)

    changed = [name for name, default in defaults.items() if setting(name) != default]
    return ", ".join(
        f"{item}={setting(item)}" if isinstance(item, str) else str(item) for item in (*items, *changed)
    )


def new_parameter(*shape: int, device: DeviceLike, dtype: dtype | None) -> Parameter:
    return Parameter(empty(shape, device=device, dtype=dtype))


@dataclass_transform(eq_default=False)
def settings(cls: _Class) -> _Class:
    """Turns the annotated attributes of a `Stateless` layer into its constructor's arguments."""
    return dataclasses.dataclass(eq=False, repr=False, match_args=False)(cls)  # type: ignore[return-value]


@settings
class Stateless(Module):
    """A layer that holds only settings."""

    # Settings that `repr` shows only if they differ from these values.
    _usual: ClassVar[dict[str, Any]] = {"inplace": False, "return_indices": False}

    def __post_init__(self) -> None:
        super().__init__()

    def extra_repr(self) -> str:
        names = [field.name for field in dataclasses.fields(self)]
        usual = {name: self._usual[name] for name in names if name in self._usual}
        return describe(self, *(name for name in names if name not in usual), **usual)

"""The dicts that hold an optimizer's settings and state, which tell `compile` when they change.

A replay runs no Python. It would miss an assignment made inside the compiled function, and would go on
with the old value after one made outside. Until a compiled function has used it, each is a plain dict.
"""

from __future__ import annotations

from typing import Any, Self

from .._core import run_eagerly
from .._mode import MODE
from .._tensor import Tensor
from .._trace import note_rebinding

# Whether these are zero decides which operations a built-in optimizer runs.
_SWITCHES = frozenset(
    {
        "amsgrad",
        "centered",
        "decoupled_weight_decay",
        "differentiable",
        "maximize",
        "momentum",
        "nesterov",
        "weight_decay",
    }
)


class Watched(dict[Any, Any]):
    """One parameter's state."""

    captured = False

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.captured:
            self._note_assignment(key, self.get(key), value)
        super().__setitem__(key, value)

    def _note_assignment(self, key: Any, old: Any, new: Any) -> None:
        if isinstance(new, Tensor | dict):
            if new is not old:  # `state[key] += x` assigns the same tensor again
                note_rebinding()
        elif MODE.get().trace is not None:
            run_eagerly(f"assigns the optimizer's {key!r} in Python")
        elif not self._replay_follows(key, old, new):
            note_rebinding()

    def _replay_follows(self, key: Any, old: Any, new: Any) -> bool:
        return type(old) in (int, float) and type(new) is type(old) and old == new

    def _note_removal(self) -> None:
        if self.captured:
            note_rebinding()

    def __delitem__(self, key: Any) -> None:
        self._note_removal()
        super().__delitem__(key)

    def pop(self, *arguments: Any) -> Any:
        self._note_removal()
        return super().pop(*arguments)

    def popitem(self) -> tuple[Any, Any]:
        self._note_removal()
        return super().popitem()

    def clear(self) -> None:
        self._note_removal()
        super().clear()

    def update(self, *others: Any, **named: Any) -> None:
        for key, value in dict(*others, **named).items():
            self[key] = value

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


class Group(Watched):
    """Parameters and their settings."""

    numbers_are_supplied = False  # whether a replay reads the settings again

    def _replay_follows(self, key: Any, old: Any, new: Any) -> bool:
        if not self.numbers_are_supplied or key == "params" or isinstance(old, Tensor):
            return super()._replay_follows(key, old, new)
        return key not in _SWITCHES or bool(old) == bool(new)


class States(Watched):
    """Each parameter's state, which starts empty."""

    def __missing__(self, key: Any) -> Watched:
        state = self[key] = Watched()
        return state

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, Watched(value) if type(value) is dict else value)

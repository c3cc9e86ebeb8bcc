"""One step of each kind of recurrent network, as a function and as a layer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..._core import narrowed, widened
from ..._executors.registry import DeviceLike
from ..._graph.dtypes import dtype
from ..._tensor import Tensor
from .. import functional as F
from ..functional._shared import check_rank
from ._base import describe, new_parameter
from .linear import reset_by_fan_in
from .module import Module

State: TypeAlias = Sequence[Tensor]  # (h,) or (h, c)


def _lstm(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    write, keep, candidate, expose = (from_input + from_hidden).chunk(4, -1)
    cell = keep.sigmoid() * state[1] + write.sigmoid() * candidate.tanh()
    return expose.sigmoid() * cell.tanh(), cell


def _gru(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    (reset_x, keep_x, new_x), (reset_h, keep_h, new_h) = from_input.chunk(3, -1), from_hidden.chunk(3, -1)
    candidate = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
    return (candidate + (keep_x + keep_h).sigmoid() * (state[0] - candidate),)


GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
_UPDATES: dict[str, Callable[[Tensor, Tensor, State], State]] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": lambda from_input, from_hidden, state: ((from_input + from_hidden).tanh(),),
    "RNN_RELU": lambda from_input, from_hidden, state: (F.relu(from_input + from_hidden),),
}


def step(mode: str, from_input: Tensor, state: State, weight_hh: Tensor, bias_hh: Tensor | None) -> State:
    """The next state, given the input's share of the gates."""
    from_hidden = F.linear(state[0], weight_hh, bias_hh)
    following = _UPDATES[mode](widened(from_input), widened(from_hidden), state)
    return [new.to(old.dtype) for new, old in zip(following, state, strict=True)]


def plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


def check_features(module: Module, input: Tensor) -> None:
    if input.shape[-1] != module.input_size:
        raise RuntimeError(
            f"{module._get_name()} has input_size={module.input_size}, but got shape {tuple(input.shape)}"
        )


def initial_state(module: Module, hx: Any, input: Tensor, shapes: Sequence[tuple[int, ...]]) -> State:
    """The caller's state, checked against `shapes`, or zeros."""
    if hx is None:
        return [input.new_zeros(shape) for shape in shapes]
    state = [hx] if isinstance(hx, Tensor) else list(hx)
    given = [tuple(each.shape) for each in state]
    if given != list(shapes):
        raise RuntimeError(
            f"{module._get_name()}: this input needs a hidden state of {list(shapes)}, not {given}"
        )
    return narrowed(input, *state)[1:]


class RNNCellBase(Module):
    """The weights and the checks that the three cells share."""

    _mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias
        rows = GATES[self._mode] * hidden_size
        self.weight_ih = new_parameter(rows, input_size, device=device, dtype=dtype)
        self.weight_hh = new_parameter(rows, hidden_size, device=device, dtype=dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter(rows, device=device, dtype=dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws all weights and biases afresh, uniformly within 1 / sqrt(hidden_size)."""
        reset_by_fan_in(self.hidden_size, *self.parameters())

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The next state, from an input of shape ([N,] input_size) and the present state, or zeros."""
        for tensor in (input, *([hx] if isinstance(hx, Tensor) else hx or ())):
            check_rank(self._get_name(), tensor, 1, 2, error=ValueError)
        check_features(self, input)
        input, _ = narrowed(input, self.weight_ih)
        shape = (*input.shape[:-1], self.hidden_size)
        state = initial_state(self, hx, input, [shape] * (2 if self._mode == "LSTM" else 1))
        state = step(
            self._mode, F.linear(input, self.weight_ih, self.bias_ih), state, self.weight_hh, self.bias_hh
        )
        return tuple(state) if self._mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        return describe(self, self.input_size, self.hidden_size, bias=True)


class RNNCell(RNNCellBase):
    """One step of an Elman network: `tanh` or `relu` of a linear map of the input and the state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        self._mode = plain_mode(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity

    def extra_repr(self) -> str:
        return describe(self, self.input_size, self.hidden_size, bias=True, nonlinearity="tanh")


class LSTMCell(RNNCellBase):
    """One step of an LSTM, whose state is `(h, c)`. The gates are stacked as input, forget, cell, output."""

    _mode = "LSTM"


class GRUCell(RNNCellBase):
    """One step of a GRU. The gates are stacked as reset, update, new."""

    _mode = "GRU"

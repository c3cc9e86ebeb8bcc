"""Recurrent networks over whole sequences. A plain batch runs as a packed one whose steps are all full."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ..._core import narrowed
from ..._core.mode import autocast_dtype
from ..._executors.registry import DeviceLike
from ..._graph.dtypes import dtype
from ..._ops.shape.join import cat, stack
from ..._tensor import Tensor
from .. import functional as F
from ..functional._dropout import check_probability
from ..functional._shared import check_rank
from ..parameter import Parameter
from ..utils.rnn import PackedSequence
from ._base import describe, new_parameter
from .linear import reset_by_fan_in
from .module import Module
from .rnn_cells import GATES, State, check_features, initial_state, plain_mode, step

__all__ = ["GRU", "LSTM", "RNN", "RNNBase"]

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


class RNNBase(Module):
    """`num_layers` recurrent layers of one `mode`, each feeding the next."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        self._check_settings()

        rows, width = GATES[mode] * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            features = width * len(self._suffixes(layer)) if layer else input_size
            shapes = {"weight_ih": [rows, features], "weight_hh": [rows, width]}
            if bias:
                shapes |= {"bias_ih": [rows], "bias_hh": [rows]}
            if proj_size:
                shapes["weight_hr"] = [proj_size, hidden_size]
            for suffix in self._suffixes(layer):
                for name, shape in shapes.items():
                    setattr(self, name + suffix, new_parameter(*shape, device=device, dtype=dtype))
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.mode not in GATES:
            raise ValueError(f"mode must be one of {list(GATES)}, not {self.mode!r}")
        for name, kind in {
            "input_size": int,
            "hidden_size": int,
            "num_layers": int,
            "bias": bool,
            "batch_first": bool,
        }.items():
            value = getattr(self, name)
            if not isinstance(value, kind):
                raise TypeError(f"{name} must be {kind.__name__}, not {type(value).__name__}")
            if kind is int and getattr(self, name) < 1:
                raise ValueError(f"{name} must be positive, not {value}")
        check_probability(self.dropout)
        if self.proj_size and (self.mode != "LSTM" or not 0 < self.proj_size < self.hidden_size):
            raise ValueError(
                f"proj_size is for LSTM alone, and must be below hidden_size; got {self.proj_size}"
            )

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each layer and direction."""
        return [
            [getattr(self, name + suffix) for name in _WEIGHTS if hasattr(self, name + suffix)]
            for layer in range(self.num_layers)
            for suffix in self._suffixes(layer)
        ]

    def reset_parameters(self) -> None:
        """Draws all weights and biases afresh, uniformly within 1 / sqrt(hidden_size)."""
        reset_by_fan_in(self.hidden_size, *self.parameters())

    def flatten_parameters(self) -> None:
        """Has nothing to do: only cuDNN needs the weights in one block."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and each layer's final state.

        The input is packed, or (L, [N,] input_size), or with `batch_first` (N, L, input_size).
        A state is (layers * directions, [N,] size); an LSTM has a pair of them. It starts at `hx`, or zeros.
        """
        if isinstance(input, PackedSequence):
            sizes = input.batch_sizes.tolist()
            data = self._checked(input.data)
            state = _reordered(self._initial_state(data, hx, sizes[:1]), input.sorted_indices)
            data, state = self._run(data, sizes, state)
            output: Any = input._replace(data=data)
            state = _reordered(state, input.unsorted_indices)
        else:
            check_rank(self._get_name(), input, 2, 3, error=ValueError)
            input = self._checked(input)
            swap = self.batch_first and input.ndim == 3
            output, state = self._run_padded(input.transpose(0, 1) if swap else input, hx)
            output = output.transpose(0, 1) if swap else output
        return output, tuple(state) if self.mode == "LSTM" else state[0]

    def _checked(self, input: Tensor) -> Tensor:
        check_features(self, input)
        input, weight = narrowed(input, self.weight_ih_l0)
        if input.dtype is not weight.dtype and autocast_dtype(weight) is None:
            raise ValueError(f"The input is {input.dtype}, but the weights are {weight.dtype}")
        return input

    def _initial_state(self, input: Tensor, hx: Any, batch: Sequence[int]) -> State:
        leading = (self.num_layers * (1 + self.bidirectional), *batch)
        sizes = (
            (self.proj_size or self.hidden_size, self.hidden_size)
            if self.mode == "LSTM"
            else (self.hidden_size,)
        )
        return initial_state(self, hx, input, [(*leading, size) for size in sizes])

    def _run_padded(self, input: Tensor, hx: Any) -> tuple[Tensor, State]:
        if not len(input):
            raise RuntimeError(f"{self._get_name()} needs a sequence of at least one step")
        state = self._initial_state(input, hx, input.shape[1:-1])
        if input.ndim == 2:
            output, state = self._run(input, [1] * len(input), [each.unsqueeze(1) for each in state])
            return output, [each.squeeze(1) for each in state]
        output, state = self._run(input.flatten(0, 1), [input.shape[1]] * len(input), state)
        return output.unflatten(0, input.shape[:2]), state

    def _run(self, data: Tensor, sizes: list[int], state: State) -> tuple[Tensor, State]:
        initial = zip(*(each.unbind() for each in state), strict=True)
        finals = []
        for layer in range(self.num_layers):
            if layer:
                data = F.dropout(data, self.dropout, self.training)
            sweeps = [self._sweep(data, sizes, next(initial), suffix) for suffix in self._suffixes(layer)]
            data = cat([output for output, _ in sweeps], -1) if self.bidirectional else sweeps[0][0]
            finals += [final for _, final in sweeps]
        return data, [stack(parts) for parts in zip(*finals, strict=True)]

    def _sweep(self, data: Tensor, sizes: list[int], state: State, suffix: str) -> tuple[Tensor, State]:
        """One layer in one direction. At a step of `size` rows, the other sequences keep their state."""
        weight_ih, weight_hh, bias_ih, bias_hh, weight_hr = (
            getattr(self, name + suffix, None) for name in _WEIGHTS
        )
        assert weight_ih is not None and weight_hh is not None
        direction = -1 if suffix.endswith("reverse") else 1
        outputs = []
        for from_input in F.linear(data, weight_ih, bias_ih).split(sizes)[::direction]:
            size = len(from_input)
            full = size == sizes[0]
            new = step(
                self.mode, from_input, state if full else [each[:size] for each in state], weight_hh, bias_hh
            )
            if weight_hr is not None:
                new = [F.linear(new[0], weight_hr).to(new[1].dtype), new[1]]
            outputs.append(new[0])
            state = new if full else [cat([part, old[size:]]) for part, old in zip(new, state, strict=True)]
        return cat(outputs[::direction]), state

    def extra_repr(self) -> str:
        usual = {"proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False, "dropout": 0}
        return describe(self, self.input_size, self.hidden_size, **usual, bidirectional=False)


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else [each.index_select(1, order) for each in state]


class RNN(RNNBase):
    """Layers of `RNNCell` over a sequence. `nonlinearity` is "tanh" or "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        layers = num_layers, bias, batch_first, dropout, bidirectional, proj_size
        super().__init__(plain_mode(nonlinearity), input_size, hidden_size, *layers, device, dtype)
        self.nonlinearity = nonlinearity


class _Gated(RNNBase):
    _own_mode: ClassVar[str]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        layers = num_layers, bias, batch_first, dropout, bidirectional, proj_size
        super().__init__(self._own_mode, input_size, hidden_size, *layers, device, dtype)


class LSTM(_Gated):
    """Layers of `LSTMCell` over a sequence, with `h` projected to `proj_size` if given."""

    _own_mode = "LSTM"


class GRU(_Gated):
    """Layers of `GRUCell` over a sequence."""

    _own_mode = "GRU"

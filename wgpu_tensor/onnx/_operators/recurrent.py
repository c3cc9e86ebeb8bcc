"""Recurrent layers. Each is a step function, which `_unrolled` runs over time in each direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias, TypedDict, Unpack

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._core import widened
from .._registry import Fixed, operator
from .activations import BY_NAME
from .activations import Name as ActivationName
from .quantization import dynamic_quantize

_Activation: TypeAlias = Callable[[Tensor], Tensor]
_Projection: TypeAlias = Callable[[Tensor], Tensor]  # the product with one direction's weights
# From the direction's number, its activations, the input's share of the gates and the state, the next state.
_Step: TypeAlias = Callable[..., tuple[Tensor, ...]]


class Recurrence(TypedDict, total=False):
    activations: list[ActivationName]
    activation_alpha: list[float]
    activation_beta: list[float]
    clip: float
    direction: Literal["forward", "reverse", "bidirectional"]
    hidden_size: int  # which the weights' shapes say too
    layout: Literal[0, 1]


def _activations(names: Sequence[str], attributes: Recurrence) -> list[_Activation]:
    lists = {
        "alpha": list(attributes.get("activation_alpha", ())),
        "beta": list(attributes.get("activation_beta", ())),
    }
    return [
        partial(function, **{name: lists[name].pop(0) for name in takes if lists[name]})
        for function, takes in map(BY_NAME.__getitem__, names)
    ]


def _clipped(x: Tensor, attributes: Recurrence) -> Tensor:
    return x.clamp(-attributes["clip"], attributes["clip"]) if "clip" in attributes else x


def _unrolled(
    step: _Step,
    usual_activations: list[str],
    x: Tensor,
    projections: Sequence[_Projection],
    bias: Tensor | None,
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    hidden_size: int,
    attributes: Recurrence,
) -> tuple[Tensor, ...]:
    """The hidden state at each time, and then each part of the last state."""
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[
        attributes.get("direction", "forward")
    ]
    if len(projections) != len(backwards) or attributes.get("hidden_size", hidden_size) != hidden_size:
        raise ValueError(
            f"weights for {len(projections)} directions and {hidden_size} features do not suit {attributes}"
        )
    batch_dim, count = 1 - attributes.get("layout", 0), len(usual_activations)
    functions = _activations(attributes.get("activations") or usual_activations * len(backwards), attributes)
    inputs = widened(x).movedim(batch_dim, 1)
    zeros = inputs.new_zeros(inputs.shape[1], hidden_size)
    histories, finals = [], []
    for way, is_backwards in enumerate(backwards):
        gates = projections[way](inputs)
        by_time = list(enumerate((gates if bias is None else gates + bias[way]).unbind()))
        state = tuple(zeros if each is None else widened(each).select(1 - batch_dim, way) for each in initial)
        history = [zeros] * len(by_time)
        for time, share in reversed(by_time) if is_backwards else by_time:
            following = step(way, functions[way * count : (way + 1) * count], share, *state)
            history[time] = following[0]
            if lengths is not None:
                is_live = lengths.unsqueeze(1) > time
                history[time] = following[0].where(is_live, 0)
                following = tuple(new.where(is_live, old) for new, old in zip(following, state, strict=True))
            state = following
        histories.append(torch.stack(history) if history else zeros.expand(0, -1, -1))
        finals.append(state)
    results = [torch.stack(histories, 1), *map(torch.stack, zip(*finals, strict=True))]
    return tuple((each if batch_dim else each.movedim(-2, 0)).to(x.dtype) for each in results)


def _projections(weights: Tensor) -> list[_Projection]:
    return [partial(torch.matmul, other=each) for each in widened(weights).mT.unbind()]


def _quantized_projections(codes: Tensor, scales: Tensor, zero_points: Tensor) -> list[_Projection]:
    """Each quantizes its input to uint8 first. The weights' codes are made floats once, for all steps."""

    def project(centred: Tensor, scale: Tensor, x: Tensor) -> Tensor:
        x_codes, x_scale, x_zero = dynamic_quantize(x)
        return ((x_codes.float() - x_zero) @ centred) * (x_scale * scale)

    directions = zip(codes, scales, zero_points, strict=True)
    return [partial(project, own.float() - zero, scale) for own, scale, zero in directions]


def _both_biases(bias: Tensor | None) -> Tensor | None:
    return None if bias is None else widened(bias).unflatten(1, (2, -1)).sum(1)


@operator("RNN")
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    **attributes: Unpack[Recurrence],
) -> tuple[Tensor, ...]:
    recurrent = widened(r).mT.unbind()

    def step(way: int, functions: list[_Activation], share: Tensor, h: Tensor) -> tuple[Tensor]:
        return (functions[0](_clipped(share + h @ recurrent[way], attributes)),)

    of_input = _projections(w)
    return _unrolled(
        step, ["Tanh"], x, of_input, _both_biases(bias), lengths, [initial_h], r.shape[2], attributes
    )


@operator("GRU")
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Unpack[Recurrence],
) -> tuple[Tensor, ...]:
    size = r.shape[2]
    input_bias, own_bias = (r.new_zeros(len(r), 6 * size) if bias is None else bias).chunk(2, 1)
    of_gates, of_candidate = (each.unbind() for each in widened(r).mT.split(2 * size, 2))
    gate_bias, candidate_bias = (each.unbind() for each in own_bias.split(2 * size, 1))

    def step(way: int, functions: list[_Activation], share: Tensor, h: Tensor) -> tuple[Tensor]:
        gates = share[:, : 2 * size] + h @ of_gates[way] + gate_bias[way]
        update, reset = functions[0](_clipped(gates, attributes)).chunk(2, 1)
        if linear_before_reset:
            recalled = reset * (h @ of_candidate[way] + candidate_bias[way])
        else:
            recalled = (reset * h) @ of_candidate[way] + candidate_bias[way]
        candidate = functions[1](_clipped(share[:, 2 * size :] + recalled, attributes))
        return ((1 - update) * candidate + update * h,)

    of_input = _projections(w)
    return _unrolled(
        step, ["Sigmoid", "Tanh"], x, of_input, input_bias, lengths, [initial_h], size, attributes
    )


@operator("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Unpack[Recurrence],
) -> tuple[Tensor, ...]:
    products, initial = (_projections(w), _projections(r)), [initial_h, initial_c]
    return _lstm(x, *products, bias, lengths, initial, peepholes, r.shape[2], input_forget, attributes)


@operator("com.microsoft.DynamicQuantizeLSTM")
def quantized_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Fixed,
    w_zero: Tensor,
    r_scale: Fixed,
    r_zero: Tensor,
    *,
    input_forget: int = 0,
    **attributes: Unpack[Recurrence],
) -> tuple[Tensor, ...]:
    """Its weights are the transposes of LSTM's."""
    products = _quantized_projections(w, w_scale, w_zero), _quantized_projections(r, r_scale, r_zero)
    initial = [initial_h, initial_c]
    return _lstm(x, *products, bias, lengths, initial, peepholes, r.shape[1], input_forget, attributes)


def _lstm(
    x: Tensor,
    of_input: Sequence[_Projection],
    of_state: Sequence[_Projection],
    bias: Tensor | None,
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    peepholes: Tensor | None,
    hidden_size: int,
    input_forget: int,
    attributes: Recurrence,
) -> tuple[Tensor, ...]:
    def step(
        way: int, functions: list[_Activation], share: Tensor, h: Tensor, c: Tensor
    ) -> tuple[Tensor, Tensor]:
        gates = (share + of_state[way](h)).chunk(4, 1)  # input, output, forget and candidate

        def gate(at: int, cell: Tensor) -> Tensor:
            total = gates[at] if peepholes is None else gates[at] + peepholes[way].chunk(3)[at] * cell
            return functions[0](_clipped(total, attributes))

        admitted = gate(0, c)
        kept = 1 - admitted if input_forget else gate(2, c)
        c = kept * c + admitted * functions[1](_clipped(gates[3], attributes))
        return gate(1, c) * functions[2](c), c

    usual = ["Sigmoid", "Tanh", "Tanh"]
    return _unrolled(step, usual, x, of_input, _both_biases(bias), lengths, initial, hidden_size, attributes)

"""The elementwise parts of LSTM and GRU cells. Each saves its gates for its backward op."""

from __future__ import annotations

import wgpu_tensor as ours

from .._core import widened
from .._tensor import Tensor
from .derivatives import Gradients
from .table import implements


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return widened(gates) if bias is None else widened(gates) + bias


@implements("_thnn_fused_lstm_cell")
def _lstm_cell(
    of_input: Tensor,
    of_hidden: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> list[Tensor]:
    gates = _biased(of_input, input_bias) + _biased(of_hidden, hidden_bias)
    admit, keep, news, emit = gates.chunk(4, 1)
    new_cell = keep.sigmoid() * cell + admit.sigmoid() * news.tanh()
    return [each.to(of_input.dtype) for each in (emit.sigmoid() * new_cell.tanh(), new_cell, gates)]


@implements("_thnn_fused_lstm_cell_backward_impl")
def _lstm_cell_backward(
    of_hidden: Tensor | None,
    of_cell: Tensor | None,
    cell: Tensor,
    new_cell: Tensor,
    gates: Tensor,
    has_bias: bool,
) -> Gradients:
    if of_hidden is None and of_cell is None:
        return [None] * 3
    admit, keep, news, emit = widened(gates).chunk(4, 1)
    admit, keep, news, emit = admit.sigmoid(), keep.sigmoid(), news.tanh(), emit.sigmoid()
    shown = widened(new_cell).tanh()
    of_product = emit * (0 if of_hidden is None else of_hidden)
    g = of_product * (1 - shown * shown) + (0 if of_cell is None else of_cell)
    parts = [
        g * news * admit * (1 - admit),
        g * cell * keep * (1 - keep),
        g * admit * (1 - news * news),
        of_product * shown * (1 - emit),
    ]
    of_gates = ours.cat(parts, 1).to(gates.dtype)
    return [of_gates, (g * keep).to(cell.dtype), of_gates.sum(0) if has_bias else None]


@implements("_thnn_fused_gru_cell")
def _gru_cell(
    of_input: Tensor,
    of_hidden: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> list[Tensor]:
    x, h = _biased(of_input, input_bias).chunk(3, 1), _biased(of_hidden, hidden_bias).chunk(3, 1)
    reset, keep = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    news = (x[2] + reset * h[2]).tanh()
    saved = ours.cat([reset, keep, news, widened(hidden), h[2]], 1)
    return [each.to(of_input.dtype) for each in (news + keep * (hidden - news), saved)]


@implements("_thnn_fused_gru_cell_backward")
def _gru_cell_backward(grad: Tensor, saved: Tensor, has_bias: bool) -> Gradients:
    g, (reset, keep, news, hidden, recalled) = widened(grad), widened(saved).chunk(5, 1)
    of_news = g * (1 - keep) * (1 - news * news)
    shared = [of_news * recalled * reset * (1 - reset), g * (hidden - news) * keep * (1 - keep)]
    gates = [ours.cat([*shared, last], 1).to(grad.dtype) for last in (of_news, of_news * reset)]
    return [*gates, (g * keep).to(grad.dtype), *(each.sum(0) if has_bias else None for each in gates)]

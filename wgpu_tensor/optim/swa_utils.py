"""Running averages of a model's weights: stochastic weight averaging (SWA), and exponential ones (EMA)."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from .._core import widened
from .._core.autograd.grad_mode import no_grad
from .._core.gate import GatedStep
from .._executors.registry import DeviceLike, flush_all
from .._graph.dtypes import int64
from .._ops.base.creation import zeros
from .._tensor import Tensor
from ..nn.modules.batchnorm import _BatchNorm
from ..nn.modules.module import Module
from .lr_scheduler._base import LRScheduler, per_group
from .optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_AvgFn: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]
_MultiAvgFn: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]
_Pairs: TypeAlias = list[tuple[Tensor, Tensor]]  # each average, and the tensor that it follows


class _Average:
    """An `avg_fn`: exponential with a `decay`, and with None the plain mean."""

    def __init__(self, decay: float | None) -> None:
        if decay is not None and not 0 <= decay <= 1:
            raise ValueError(f"decay must be from 0 to 1, not {decay}")
        self.decay = decay

    @no_grad()
    def __call__(self, average: Tensor, current: Tensor, count: Tensor | int) -> Tensor:
        old, new = widened(average), widened(current)
        if self.decay is None:
            moved = old + (new - old) / (count + 1)
        else:
            moved = old * self.decay + new * (1 - self.decay)
        return moved.to(average.dtype) if average.dtype.is_floating_point else moved


class _MultiAverage:
    """A `multi_avg_fn`, which writes `each` of every pair in place."""

    def __init__(self, decay: float | None) -> None:
        self.each = _Average(decay)

    @no_grad()
    def __call__(self, averages: Sequence[Tensor], currents: Sequence[Tensor], count: Tensor | int) -> None:
        for average, current in zip(averages, currents, strict=True):
            average.copy_(self.each(average, current, count))


def get_swa_avg_fn() -> _AvgFn:
    """The `avg_fn` that weighs all updates equally."""
    return _Average(None)


def get_ema_avg_fn(decay: float = 0.999) -> _AvgFn:
    """The `avg_fn` that gives `decay * average + (1 - decay) * current`."""
    return _Average(decay)


def get_swa_multi_avg_fn() -> _MultiAvgFn:
    """`get_swa_avg_fn`, in place on lists of tensors."""
    return _MultiAverage(None)


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAvgFn:
    """`get_ema_avg_fn`, in place on lists of tensors."""
    return _MultiAverage(decay)


class AveragedModel(Module):
    """A copy of `model`, as `module`, whose parameters are an average: by default, the mean of all updates.

    `avg_fn(average, current, count)` returns one new average; `multi_avg_fn` takes lists, and writes in
    place. Buffers are averaged with `use_buffers`, and otherwise copied.
    """

    def __init__(
        self,
        model: Module,
        device: DeviceLike = None,
        avg_fn: _AvgFn | None = None,
        multi_avg_fn: _MultiAvgFn | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:  # PyTorch raises this type
            raise AssertionError("Give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model)
        if device is None:
            device = next((each.device for each in model.parameters()), None)
        else:
            self.module.to(device)
        self.register_buffer("n_averaged", zeros((), dtype=int64, device=device))
        self.avg_fn = avg_fn
        self.multi_avg_fn = multi_avg_fn
        self.use_buffers = use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the averaged copy."""
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Takes the model's present weights into the average. The first update copies them."""
        averaged = _paired(self.module.parameters(), model.parameters())
        copied = _paired(self.module.buffers(), model.buffers())
        if self.use_buffers:
            averaged, copied = averaged + copied, []
        written = [self.n_averaged, *self.module.parameters(), *self.module.buffers()]
        GatedStep(written).run(partial(self._update, averaged, copied))

    def _update(self, averaged: _Pairs, copied: _Pairs) -> None:
        count, rule = self.n_averaged, self.multi_avg_fn or self.avg_fn or _Average(None)
        rule = rule.each if isinstance(rule, _MultiAverage) else rule
        if isinstance(rule, _Average):  # the device tells the first update from the rest, with no read-back
            for average, current in averaged:
                seen = count.to(average.device)
                moved = rule(average, current, seen).to(average.dtype)
                average.copy_(moved.where(seen > 0, current.to(average.dtype)))
        elif count.item() == 0:  # a user's function may divide by the count, so it must not see zero
            copied = averaged + copied
        else:
            self._call_users_function(averaged)
        for own, current in copied:
            own.copy_(current)
        count.add_(1)
        flush_all()

    def _call_users_function(self, pairs: _Pairs) -> None:
        groups: defaultdict[Any, _Pairs] = defaultdict(list)
        for average, current in pairs:
            groups[average.device, average.dtype].append((average, current))
        for (device, _), group in groups.items():
            count = self.n_averaged.to(device)
            if self.multi_avg_fn is not None:
                self.multi_avg_fn([pair[0] for pair in group], [pair[1] for pair in group], count)
            elif self.avg_fn is not None:
                for average, current in group:
                    average.copy_(self.avg_fn(average, current, count))


def _paired(averages: Iterable[Tensor], currents: Iterable[Tensor]) -> _Pairs:
    own, given = list(averages), list(currents)
    if len(own) != len(given):
        raise ValueError(f"The model has {len(given)} parameters or buffers where its average has {len(own)}")
    return [(mine.detach(), each.detach().to(mine.device)) for mine, each in zip(own, given, strict=True)]


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike = None) -> None:
    """Sets each batch norm's statistics to their mean over the batches. Of a tuple, the model gets item 0."""
    momenta = {each: each.momentum for each in model.modules() if isinstance(each, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        model.train()
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        for batch in loader:
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves each rate to `swa_lr` over `anneal_epochs` steps, along a "cos" or "linear" curve, and stays."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be an int of 0 or more, not {anneal_epochs!r}")
        for target, group in zip(per_group(optimizer, "swa_lr", swa_lr), optimizer.param_groups, strict=True):
            group["swa_lr"] = target
        self._anneal_strategy = anneal_strategy
        self.anneal_epochs = anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _gap_left(self, steps: int) -> float:
        """The share of the way to `swa_lr` that remains after that many steps."""
        if max(steps, 0) >= self.anneal_epochs:
            return 0.0
        progress = max(steps, 0) / self.anneal_epochs
        return (1 + math.cos(math.pi * progress)) / 2 if self._anneal_strategy == "cos" else 1 - progress

    def get_lr(self) -> list[float]:
        now, before = self._gap_left(self._step_count - 1), self._gap_left(self._step_count - 2)
        kept = now / before if now else 0.0
        targets = [float(group["swa_lr"]) for group in self.optimizer.param_groups]
        return [target + (rate - target) * kept for rate, target in zip(self._rates(), targets, strict=True)]

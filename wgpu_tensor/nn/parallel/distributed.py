"""Keeps the copies of a model in step, across the processes of a job."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

from ... import distributed
from ..._core import run_eagerly
from ..._core.autograd.engine import when_backward_ends
from ..._core.autograd.grad_mode import is_grad_enabled
from ..._executors.registry import DeviceLike
from ..._ops.base.creation import tensor, zeros_like
from ..._tensor import Tensor
from ..modules.module import Module
from ..parameter import is_lazy
from ._buckets import in_buckets
from ._placement import moved_to

__all__ = ["DistributedDataParallel"]

_DEFAULT_BUCKET_MIB = 25


class DistributedDataParallel(Module):
    """Starts every rank from the weights of the first, and averages the gradients at the end of `backward`.

    Gradients travel in buckets of up to `bucket_cap_mb` MiB, one read-back each. With `broadcast_buffers`,
    a training step starts from the buffers of rank 0. Unused parameters are always found: a rank that has
    no gradient for one counts as zero, and if none has, `.grad` stays None. So `find_unused_parameters`
    changes nothing, and nor do `gradient_as_bucket_view` and `static_graph`. With a `process_group`, all
    this is among its ranks alone.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        if distributed.get_rank(process_group) < 0:
            raise ValueError("This process is not in process_group, so it cannot wrap a module for it.")
        # None for all the ranks, which lets the model be pickled.
        group = None if process_group is distributed.group.WORLD else process_group
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError(f"Each process has one GPU, but device_ids is {device_ids}. Start one for each.")
        if any(map(is_lazy, module.parameters())):
            raise RuntimeError("A lazy module's parameters have no values yet. Run the module once first.")
        if not any(each.requires_grad for each in module.parameters()):
            raise RuntimeError("DistributedDataParallel needs a module with a parameter that requires grad.")
        self.module = module
        self.device_ids = list(device_ids) if device_ids else None
        self.output_device = output_device
        self.broadcast_buffers = broadcast_buffers
        self.find_unused_parameters = find_unused_parameters
        self.bucket_bytes_cap = int((_DEFAULT_BUCKET_MIB if bucket_cap_mb is None else bucket_cap_mb) * 2**20)
        self.require_backward_grad_sync = True
        self.require_forward_param_sync = True
        self._averager = _Averager(self.bucket_bytes_cap, group)
        if init_sync:
            _check_alike(module, group)
            self._copy_from_first_rank(module.parameters())
            self._copy_from_first_rank(module.buffers() if broadcast_buffers else ())

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        run_eagerly("calls a DistributedDataParallel")
        if self.broadcast_buffers and self.require_forward_param_sync:
            self._copy_from_first_rank(self.module.buffers())
        # False under `no_grad`, so only the first call of an evaluation needs all the ranks.
        self.require_forward_param_sync = is_grad_enabled() and self.require_backward_grad_sync
        if self.require_forward_param_sync:
            self._averager.expect_backward(list(self.module.parameters()))
        args, kwargs = moved_to(self.device_ids[0] if self.device_ids else None, (args, kwargs))
        return self.module(*args, **kwargs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Forward passes in this block leave their gradients to be averaged with the next one outside."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def _copy_from_first_rank(self, tensors: Iterable[Tensor]) -> None:
        group = self._averager.group
        in_buckets(
            lambda flat: distributed.broadcast(flat, distributed.get_global_rank(group, 0), group),
            tensors,
            self.bucket_bytes_cap,
        )


def _check_alike(module: Module, group: Any) -> None:
    outlines: list[list[str]] = []
    outline = [f"{name}, {each.dtype} {list(each.shape)}" for name, each in module.named_parameters()]
    distributed.all_gather_object(outlines, outline, group)
    for rank, other in enumerate(outlines):
        for first, theirs in zip_longest(outlines[0], other, fillvalue="no more parameters"):
            if first != theirs:
                raise RuntimeError(f"The models differ: rank 0 has {first} where rank {rank} has {theirs}.")


class _Averager:
    """Averages the gradients at the end of the backward pass that it has been told to expect."""

    def __init__(self, bucket_bytes: int, group: Any = None) -> None:
        self.group = group
        self._bucket_bytes = bucket_bytes
        self._expected: list[Tensor] = []
        self._hooked: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Averager, (self._bucket_bytes, self.group)  # a copy of the model has no hooks yet

    def expect_backward(self, parameters: Sequence[Tensor]) -> None:
        self._expected = list(parameters)
        average = weakref.WeakMethod(self._average)  # the parameters may outlive the wrapper

        def on_gradient(parameter: Tensor) -> None:
            if (method := average()) is not None:
                when_backward_ends(method)

        for parameter in parameters:
            if parameter.requires_grad and id(parameter) not in self._hooked:
                self._hooked[id(parameter)] = parameter
                weakref.finalize(self, parameter.register_post_accumulate_grad_hook(on_gradient).remove)

    def _average(self) -> None:
        parameters, self._expected = self._expected, []
        if not parameters:
            return
        has_gradient = tensor(
            [each.requires_grad and each.grad is not None for each in parameters], device="cpu"
        )
        distributed.all_reduce(has_gradient, distributed.ReduceOp.MAX, self.group)
        gradients = []
        for parameter, is_used in zip(parameters, has_gradient.tolist(), strict=True):
            if is_used:
                if parameter.grad is None:
                    parameter.grad = zeros_like(parameter)
                gradients.append(parameter.grad)
        in_buckets(
            lambda flat: distributed.all_reduce(flat, distributed.ReduceOp.AVG, self.group),
            gradients,
            self._bucket_bytes,
        )

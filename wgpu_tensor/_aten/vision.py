"""torchvision's ops. They go by name, since they exist only once the program has imported it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import wgpu_tensor as ours

from .._core import widened
from .._ops.nn.regions import roi_align
from .._tensor import Tensor
from .derivatives import gradient

_BOXES_AT_A_TIME = 1024
_FIRST_ROUNDS = 4


def _overlaps(first: Tensor, second: Tensor, threshold: float) -> Tensor:
    """For each pair of boxes, whether their intersection over their union exceeds the threshold."""
    left, top, right, bottom = first.unsqueeze(1).unbind(-1)
    other_left, other_top, other_right, other_bottom = second.unbind(-1)
    width = (right.minimum(other_right) - left.maximum(other_left)).clamp(min=0)
    height = (bottom.minimum(other_bottom) - top.maximum(other_top)).clamp(min=0)
    areas = (right - left) * (bottom - top) + (other_right - other_left) * (other_bottom - other_top)
    return width * height / (areas - width * height) > threshold


def _survivors(boxes: Tensor, is_free: Tensor, threshold: float) -> Tensor:
    """The places of the free boxes that no earlier survivor overlaps.

    Each round applies that rule to all the boxes at once, and settles one more link of every chain of
    overlaps. So the rounds number as the longest chain's links, and not as the boxes.
    """
    yields_to = _overlaps(boxes, boxes, threshold).tril(-1)
    is_kept, rounds = is_free, _FIRST_ROUNDS
    while True:
        for _ in range(rounds):
            was_kept, is_kept = is_kept, is_free & ~(yields_to & is_kept).any(1)
        if is_kept.equal(was_kept):
            return is_kept.nonzero().squeeze(1)
        rounds *= 2


def _nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    if boxes.shape[1:] != (4,) or scores.shape != boxes.shape[:1]:
        shapes = f"{tuple(boxes.shape)} and {tuple(scores.shape)}"
        raise RuntimeError(f"nms: boxes and scores must have shapes (N, 4) and (N,), but have {shapes}")
    boxes, order = widened(boxes), scores.argsort(descending=True, stable=True)
    kept = order[:0]
    for start in range(0, len(order), _BOXES_AT_A_TIME):
        numbers = order[start : start + _BOXES_AT_A_TIME]
        block = boxes[numbers]
        is_free = ~_overlaps(block, boxes[kept], threshold).any(1)
        kept = ours.cat([kept, numbers[_survivors(block, is_free, threshold)]])
    return kept


def _roi_align(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int, sampling_ratio: int, is_aligned: bool
) -> Tensor:
    if input.ndim != 4 or rois.shape[1:] != (5,):
        shapes = f"{tuple(input.shape)} and {tuple(rois.shape)}"
        raise RuntimeError(f"roi_align: input must be (N, C, H, W) and rois (K, 5), but they are {shapes}")
    return roi_align(input, rois[:, 1:], rois[:, 0].int(), (height, width), scale, sampling_ratio, is_aligned)


def _roi_align_backward(grad: Tensor, rois: Tensor, scale: float, *numbers: Any) -> Tensor | None:
    height, width, *shape, sampling_ratio, is_aligned = numbers
    input = grad.new_zeros(shape)
    if not grad.numel() or not input.numel():
        return input
    return gradient(_roi_align, grad, input, rois, scale, height, width, sampling_ratio, is_aligned)


TORCHVISION: dict[str, Callable[..., Any]] = {
    "torchvision::nms": _nms,
    "torchvision::roi_align": _roi_align,
    "torchvision::_roi_align_backward": _roi_align_backward,
}

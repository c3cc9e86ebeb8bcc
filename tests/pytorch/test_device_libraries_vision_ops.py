"""The device's kernels for torchvision's ops, against plain loops. These tests do not need torchvision."""

import importlib.util
import itertools
import math

import pytest
import torch
from support.bridged import cost_of

from wgpu_tensor._aten import vision
from wgpu_tensor._ops.nn import regions

pytestmark = pytest.mark.usefixtures("strict")

_BINS = "float spatial_scale, SymInt pooled_height, SymInt pooled_width"
_SAMPLING = "int sampling_ratio, bool aligned"
SCHEMAS = [
    "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    f"roi_align(Tensor input, Tensor rois, {_BINS}, {_SAMPLING}) -> Tensor",
    f"_roi_align_backward(Tensor grad, Tensor rois, {_BINS}, SymInt batch_size, SymInt channels, "
    f"SymInt height, SymInt width, {_SAMPLING}) -> Tensor",
]


@pytest.fixture(scope="module")
def ops():
    library = torch.library.Library("torchvision", "FRAGMENT")
    if importlib.util.find_spec("torchvision"):
        importlib.import_module("torchvision")
    else:
        for schema in SCHEMAS:
            library.define(schema)
    yield torch.ops.torchvision


def plain_nms(boxes, scores, threshold):
    kept, areas = [], (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for at in scores.argsort(descending=True, stable=True).tolist():
        sides = boxes[kept, 2:].minimum(boxes[at, 2:]) - boxes[kept, :2].maximum(boxes[at, :2])
        shared = sides.clamp(min=0).prod(1)
        if not (shared / (areas[kept] + areas[at] - shared) > threshold).any():
            kept.append(at)
    return torch.tensor(kept, dtype=torch.int64)


def scattered(count):
    """With tied scores, boxes of no area, and overlaps of exactly one half."""
    corners = torch.randint(12, (count, 2))
    return torch.cat([corners, corners + torch.randint(7, (count, 2))], 1).float(), torch.rand(count).round(
        decimals=1
    )


def chain(count):
    """Each box overlaps its neighbours alone, so the last one's fate hangs on all the others."""
    return torch.tensor([[at, 0.0, at + 4, 1] for at in range(count)]), -torch.arange(float(count))


@pytest.mark.parametrize(("build", "count"), [(scattered, 0), (scattered, 1), (scattered, 192), (chain, 64)])
def test_nms(ops, build, count, monkeypatch):
    monkeypatch.setattr(vision, "_BOXES_AT_A_TIME", 64)
    boxes, scores = build(count)
    kept = ops.nms(boxes.to("webgpu"), scores.to("webgpu"), 0.5)
    torch.testing.assert_close(kept.cpu(), plain_nms(boxes, scores, 0.5))


def test_nms_takes_few_kernels_and_reads_back_no_box(ops):
    operands = [each.to("webgpu") for each in scattered(1000)]
    cost = cost_of(lambda: ops.nms(*operands, 0.5))
    assert cost["dispatches"] < 100 and cost["bytes_downloaded"] < 64


def plain_roi_align(x, rois, scale, height, width, ratio, is_aligned):
    def weights(start, end, bins, size):
        start, end = (each * scale - 0.5 * is_aligned for each in (start, end))
        step = (end - start if is_aligned else max(end - start, 1)) / bins
        count, result = ratio if ratio > 0 else math.ceil(step), torch.zeros(bins, size)
        for at, sample in itertools.product(range(bins), range(count)):
            place = start + (at + (sample + 0.5) / count) * step
            if -1 <= place <= size:
                distances = (torch.arange(size) - min(max(place, 0), size - 1)).abs()
                result[at] += (1 - distances).clamp(min=0) / count
        return result

    return torch.stack(
        [
            weights(top, bottom, height, x.shape[2])
            @ x[int(image)]
            @ weights(left, right, width, x.shape[3]).T
            for image, left, top, right, bottom in rois.tolist()
        ]
    )


@pytest.mark.parametrize(("ratio", "is_aligned"), [(2, False), (-1, True)])
def test_roi_align_and_its_gradient(ops, ratio, is_aligned, monkeypatch):
    monkeypatch.setattr(regions, "_MOST_TERMS", 600)
    x, grad = torch.randn(2, 3, 7, 9, requires_grad=True), torch.randn(4, 3, 2, 3)
    rois = torch.tensor([[0, 1, 2, 11, 9.5], [1, -7, -5, 25, 21], [1, 4, 4, 4.5, 4], [0, 9, 9, 3, 2]])
    expected = plain_roi_align(x, rois, 0.5, 2, 3, ratio, is_aligned)
    expected.backward(grad)
    options = rois.to("webgpu"), 0.5, 2, 3
    result = ops.roi_align(x.detach().to("webgpu"), *options, ratio, is_aligned)
    gradient = ops._roi_align_backward(grad.to("webgpu"), *options, *x.shape, ratio, is_aligned)
    assert result.is_contiguous()
    torch.testing.assert_close((result, gradient), (expected, x.grad), check_device=False)


def test_no_boxes_and_wrong_shapes(ops):
    x, rois = torch.ones(1, 2, 3, 3, device="webgpu"), torch.ones(0, 5, device="webgpu")
    pooled = ops.roi_align(x, rois, 1.0, 2, 2, -1, False)
    assert pooled.shape == (0, 2, 2, 2)
    assert ops._roi_align_backward(pooled, rois, 1.0, 2, 2, *x.shape, -1, False).equal(0 * x)
    with pytest.raises(RuntimeError, match=r"rois \(K, 5\)"):
        ops.roi_align(x, rois[:, 1:], 1.0, 2, 2, -1, False)
    with pytest.raises(RuntimeError, match=r"\(N, 4\) and \(N,\)"):
        ops.nms(rois, rois[:, 0], 0.5)

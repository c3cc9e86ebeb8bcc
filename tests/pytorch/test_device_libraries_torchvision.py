"""torchvision and timm on the device. They need an environment of their own: see CONTRIBUTING.md."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support.processes import PYTHON, ROOT, start

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("strict")]
NEEDS = "It needs torchvision==0.28.0 and timm, beside the torch==2.13.0 of the same package index"


@pytest.fixture
def torchvision():
    return pytest.importorskip("torchvision", reason=NEEDS)


@pytest.mark.parametrize("library", ["torchvision", "timm"])
def test_a_classifier_trains_from_a_data_loader(torchvision, library):
    if library == "timm":
        timm = pytest.importorskip("timm", reason=NEEDS)
        initial = timm.create_model("test_efficientnet", num_classes=3, act_layer="silu")
    else:
        initial = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4, num_classes=3)
    images = torchvision.datasets.FakeData(16, (3, 40, 40), 3, torchvision.transforms.ToTensor())

    def train(device):
        torch.manual_seed(0)
        model, losses = copy.deepcopy(initial).to(device), []
        optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
        for batch in torch.utils.data.DataLoader(images, 8, shuffle=True, num_workers=1, pin_memory=True):
            x, labels = (each.to(device, non_blocking=True) for each in batch)
            loss = F.cross_entropy(model(x), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses, model.state_dict(), model.eval()(x)

    torch.testing.assert_close(train("webgpu"), train("cpu"), rtol=1e-4, atol=1e-4, check_device=False)


def boxes(count, side):
    corners = torch.rand(count, 2) * side - 4
    return torch.cat([corners, corners + torch.rand(count, 2) * side / 2], 1)


def test_nms(torchvision):
    operands = boxes(3000, 100), torch.rand(3000), torch.randint(3, (3000,))
    on_device = [each.to("webgpu") for each in operands]
    for function, count in (torchvision.ops.nms, 2), (torchvision.ops.batched_nms, 3):
        assert function(*on_device[:count], 0.5).tolist() == function(*operands[:count], 0.5).tolist()


@pytest.mark.parametrize("options", [{}, {"sampling_ratio": 2, "aligned": True}], ids=str)
def test_roi_align(torchvision, options):
    x, regions, grad = torch.randn(2, 5, 20, 24), [boxes(9, 50), boxes(4, 50)], torch.randn(13, 5, 3, 4)

    def run(device):
        leaf = x.to(device).requires_grad_()
        result = torchvision.ops.roi_align(
            leaf, [each.to(device) for each in regions], (3, 4), 0.5, **options
        )
        return result, torch.autograd.grad(result, leaf, grad.to(device))

    torch.testing.assert_close(run("webgpu"), run("cpu"), check_device=False)


def test_a_detector(torchvision):
    detection = torchvision.models.detection
    backbone = torch.nn.Conv2d(3, 8, 8, 8)
    backbone.out_channels = 8
    anchors = detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 1.0),))
    options = {"min_size": 64, "max_size": 64, "rpn_post_nms_top_n_test": 20, "box_detections_per_img": 5}
    model = detection.FasterRCNN(backbone, 3, rpn_anchor_generator=anchors, **options).eval()
    image = torch.rand(3, 48, 48)
    expected = model([image])
    assert len(expected[0]["boxes"]) == 5
    actual = model.to("webgpu")([image.to("webgpu")])
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_device=False)


@pytest.mark.usefixtures("torchvision")
def test_libraries_may_be_imported_before_the_device(tmp_path):
    script = """
import torch, torchvision
from transformers import TrainingArguments
import wgpu_tensor.pytorch

boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]], device="webgpu")
print(torchvision.ops.nms(boxes, boxes[:, 3], 0.5).tolist(), TrainingArguments().device.type)
"""
    result = start([*PYTHON, "-c", script], tmp_path, PYTHONPATH=str(ROOT), WGPU_TENSOR_STRICT="1")
    assert result.stdout == "[2, 1] webgpu\n"

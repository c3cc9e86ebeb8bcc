"""A new device changes PyTorch for the whole process, so pytest collects this folder only if it is named."""

import pytest
import torch

import wgpu_tensor.pytorch  # noqa: F401


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)

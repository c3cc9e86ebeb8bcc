"""A new device changes PyTorch for the whole process, so pytest collects this folder only if it is named."""

import pytest
import torch

from wgpu_tensor.pytorch import _on_host


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def strict(monkeypatch):
    """An op that would run on the CPU raises."""
    monkeypatch.setattr(_on_host, "is_strict", True)

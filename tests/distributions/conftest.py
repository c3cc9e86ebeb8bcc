import pytest
import torch


@pytest.fixture(autouse=True)
def _pytorch_validates(monkeypatch):
    """Importing torch._dynamo turns PyTorch's validation off for the whole process."""
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)

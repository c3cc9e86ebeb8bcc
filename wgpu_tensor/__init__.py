"""PyTorch's API on any GPU."""

import torch

# The samples are tiny, and PyTorch's idle threads spin on the cores that a software driver needs.
torch.set_num_threads(1)

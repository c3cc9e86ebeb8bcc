"""Loads in spawned workers, as on Windows and macOS, from a dataset that holds a GPU tensor."""

import os

import wgpu_tensor as torch
from wgpu_tensor.utils.data import DataLoader, Dataset


class Doubles(Dataset):
    def __init__(self):
        self.values = torch.arange(8) * 2

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return self.values[index], os.getpid()


if __name__ == "__main__":
    batches = list(DataLoader(Doubles(), batch_size=2, num_workers=2, multiprocessing_context="spawn"))
    values, processes = (torch.cat(each).tolist() for each in zip(*batches, strict=True))
    print(values, len(set(processes) - {os.getpid()}))

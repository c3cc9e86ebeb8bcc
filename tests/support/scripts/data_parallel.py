"""Trains on one rank's share of each batch, and saves what the tests compare. They import the model too."""

import sys
import warnings
from contextlib import nullcontext

import numpy as np

STEPS = 3
INPUTS, TARGETS = np.random.RandomState(0).randn(2, 8 * STEPS, 4).astype(np.float32)
BUCKET_BYTES = 80  # one layer


def new_model(torch, seed):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.last, self.rare, self.unused = (torch.nn.Linear(4, 4) for _ in range(4))

        def forward(self, x, rare_rows):
            y = self.last(self.first(x))
            return y if rare_rows is None else y + self.rare(x) * rare_rows

    model, random = Model(), np.random.RandomState(seed)
    for parameter in model.parameters():
        parameter.detach().copy_(torch.tensor(random.randn(*parameter.shape).astype(np.float32)))
    return model, torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)


def main():
    import wgpu_tensor as torch
    from wgpu_tensor import distributed
    from wgpu_tensor.utils.data import DataLoader, DistributedSampler

    distributed.init_process_group("nccl")
    rank = distributed.get_rank()
    model, optimizer = new_model(torch, seed=rank)
    wrapped = torch.nn.parallel.DistributedDataParallel(
        model, bucket_cap_mb=BUCKET_BYTES / 2**20, find_unused_parameters=True
    )
    dataset = list(zip(INPUTS, TARGETS, strict=True))
    read_backs = []
    for index, (x, y) in enumerate(
        DataLoader(dataset, 2, sampler=DistributedSampler(dataset, shuffle=False))
    ):
        is_last = index % 2 == 1
        before = torch.webgpu.stats()["read_backs"]
        with nullcontext() if is_last else wrapped.no_sync():
            ((wrapped(x, 1 if rank else None) - y).square().mean() / 2).backward()
        read_backs.append(torch.webgpu.stats()["read_backs"] - before)
        if is_last:
            optimizer.step()
            optimizer.zero_grad()
    with warnings.catch_warnings(record=True) as caught:
        torch.compile(distributed.barrier)()
    result = {
        "weights": model.state_dict(),
        "read_backs": read_backs,
        "adapter": torch.cuda.get_device_name(),
    }
    torch.save(result | {"warning": str(caught[0].message)}, f"{sys.argv[1]}/{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()

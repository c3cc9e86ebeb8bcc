"""A convolutional classifier in the manner of the tutorials: which way does the bar in a picture run?"""

import json

import torch
import torch.backends.cudnn as cudnn
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
import torch.utils.data
from einops import rearrange, reduce
from einops.layers.torch import EinMix, Rearrange, Reduce
from torch.autograd import grad
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, Dataset
from torch.utils.data.distributed import DistributedSampler


class Bars(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        picture = 0.1 * torch.randn(8, 8)
        picture[index // 2 % 8] += 1
        return rearrange(picture, "h w -> 1 w h" if index % 2 else "h w -> 1 h w"), index % 2


def main():
    torch.manual_seed(1)
    cudnn.benchmark = True
    accelerated = torch.accelerator.is_available()
    device = torch.accelerator.current_accelerator() if accelerated else torch.device("cpu")
    sampler = DistributedSampler(Bars()) if torch.distributed.is_initialized() else None
    loader = DataLoader(Bars(), 16, sampler is None, sampler, num_workers=2, pin_memory=accelerated)
    layers = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        Reduce("b c (h 4) (w 4) -> b c h w", "max"),
        Rearrange("b c h w -> b (c h w)"),
        nn.Dropout(0.1),
        EinMix("b i -> b o", weight_shape="i o", bias_shape="o", i=32, o=2),
    )
    model = nn.DataParallel(layers).to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.03)
    scheduler = StepLR(optimizer, step_size=1, gamma=0.9)
    for _ in range(10):
        model.train()
        for pictures, labels in loader:
            optimizer.zero_grad()
            F.nll_loss(F.log_softmax(model(pictures.to(device)), dim=1), labels.to(device)).backward()
            optimizer.step()
        scheduler.step()
    torch.save({"weights": model.state_dict(), "version": torch.__version__}, "bars.pt")
    saved = torch.load("bars.pt", weights_only=True)
    model.load_state_dict(saved["weights"])

    model.eval()
    correct = 0
    with torch.inference_mode():
        for pictures, labels in loader:
            guesses = model(pictures.to(device)).argmax(dim=1, keepdim=True)
            correct += guesses.eq(labels.to(device).view_as(guesses)).sum().item()
    ones = torch.ones(2, 2, requires_grad=True)
    (slope,) = grad(reduce(ones, "a b ->", "mean"), ones)
    print(json.dumps({"correct": correct, "slope": slope.tolist(), "keys": list(saved["weights"])}))


if __name__ == "__main__":
    main()

"""A small MLP learns to tell two classes of points apart, with its whole Adam step compiled.

python demos/classifier.py --dataset spirals --steps 600 --output results
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from pictures import Chart, Image

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F

DATASETS = ("spirals", "rings", "checks")
MAP_SIZE = 80


def make_dataset(name: str, count: int = 256) -> tuple[Tensor, Tensor]:
    """Points in the square from -1 to 1, and a label of 0 or 1 for each."""
    if name not in DATASETS:
        raise ValueError(f"There is no dataset {name!r}. Choose from {', '.join(DATASETS)}.")
    if name == "checks":
        points = torch.rand(count, 2) * 1.8 - 0.9
        return points, ((points + 0.9) / 0.6).floor().sum(dim=1) % 2
    index = torch.arange(count)
    labels = (index % 2).float()
    along = torch.rand(count)
    if name == "spirals":
        radius, angle = 0.08 + 0.82 * along.sqrt(), math.pi * (3 * along.sqrt() + labels)
    else:
        radius, angle = 0.15 + 0.24 * (index % 4), 2 * math.pi * along
    points = radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
    return points + 0.025 * torch.randn(count, 2), labels


class Trainer:
    def __init__(self, dataset: str = "spirals", width: int = 32, learning_rate: float = 0.01) -> None:
        torch.manual_seed(0)
        self.points, self.labels = make_dataset(dataset)
        self.held_out = make_dataset(dataset)
        self.model = nn.Sequential(
            nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        )
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=learning_rate)
        self.compiled_step = torch.compile(self.step)
        axis = (torch.arange(MAP_SIZE) + 0.5) * (2 / MAP_SIZE) - 1
        self.map_points = torch.stack(torch.meshgrid(axis, -axis, indexing="xy"), dim=-1)  # y points up

    def logits(self, points: Tensor) -> Tensor:
        return self.model(3 * points).squeeze(-1)  # wider inputs suit the default initial weights

    def step(self) -> Tensor:
        self.optimizer.zero_grad()
        loss = F.binary_cross_entropy_with_logits(self.logits(self.points), self.labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def train(self, steps: int) -> Tensor:
        """Gives each step's loss, still on the device, so that no step waits for a read."""
        return torch.stack([self.compiled_step() for _ in range(steps)])

    @torch.no_grad()
    def accuracy(self) -> Tensor:
        points, labels = self.held_out
        return ((self.logits(points) > 0).float() == labels).float().mean()

    @torch.no_grad()
    def probabilities(self) -> Tensor:
        """The chance of class 1 all over the square, as an image."""
        return self.logits(self.map_points).sigmoid()


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a classifier, and draws its loss and its boundary.")
    parser.add_argument("--dataset", choices=DATASETS, default="spirals", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=600, help="default: %(default)s")
    parser.add_argument(
        "--output", type=Path, default=Path(), help="the folder for loss.svg and boundary.png"
    )
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    try:
        args.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the output folder: {error}")

    trainer = Trainer(args.dataset)
    losses: list[float] = []
    while len(losses) < args.steps:
        losses += trainer.train(min(100, args.steps - len(losses))).tolist()
        print(
            f"step {len(losses):5}  loss {losses[-1]:.4f}  held-out accuracy {trainer.accuracy().item():.1%}"
        )
    Chart({"loss": losses}, log=True).save(args.output / "loss.svg")
    Image(trainer.probabilities()).save(args.output / "boundary.png")
    print(f"Saved loss.svg and boundary.png in {args.output}")


if __name__ == "__main__":
    main()

"""A small convolutional network learns to read the 8x8 handwritten digits that come with scikit-learn.

    pip install ".[demos]"
    python demos/digits.py

Stop it at any time. The same command resumes from the last finished epoch.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from pickle import UnpicklingError

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import tqdm

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F
from wgpu_tensor.utils.data import DataLoader, TensorDataset, random_split

BATCH_SIZE = 32


def make_loaders() -> tuple[DataLoader[Tensor], DataLoader[Tensor]]:
    """Batches of the images to train on, and of the fifth that is held out."""
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)  # (1797, 1, 8, 8)
    dataset = TensorDataset(images, torch.tensor(digits.target, dtype=torch.int64))
    training, held_out = random_split(dataset, [0.8, 0.2], torch.Generator().manual_seed(0))
    return DataLoader(training, BATCH_SIZE, shuffle=True, drop_last=True), DataLoader(held_out, 512)


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),  # (batch, 32, 4, 4)
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


@torch.no_grad()
def accuracy(model: nn.Module, loader: DataLoader[Tensor]) -> float:
    model.eval()
    correct = sum((model(images).argmax(1) == labels).sum() for images, labels in loader)
    return float(correct) / len(loader.dataset)


def plot_losses(losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(losses, linewidth=0.8)
    axes.set(xlabel="step", ylabel="training loss")
    draft = path.with_suffix(".tmp")
    figure.savefig(draft, format="png")
    draft.replace(path)


def train(epochs: int, learning_rate: float, seed: int, folder: Path) -> None:
    torch.manual_seed(seed)
    training, held_out = make_loaders()
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, epochs * len(training))

    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    settings = {"epochs": epochs, "lr": learning_rate, "seed": seed}
    losses: list[float] = []
    checkpoint = folder / "checkpoint.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu")
        if saved.get("settings") != settings:
            sys.exit(
                f"{checkpoint} is from a run with {saved.get('settings')}. Use those, or another --output."
            )
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["random"])
        losses = saved["losses"]
        print(f"Resuming after epoch {len(losses) // len(training)}.")

    @torch.compile
    def step(images: Tensor, labels: Tensor) -> Tensor:
        loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss.detach()

    with tqdm(total=epochs * len(training), initial=len(losses), unit="step") as progress:
        for _ in range(len(losses) // len(training), epochs):
            pending = []
            for images, labels in training:
                pending.append(step(images, labels))
                progress.update()
            losses += torch.stack(pending).tolist()  # one read-back for the whole epoch
            progress.set_postfix(loss=f"{losses[-1]:.3f}")
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save(
                state | {"settings": settings, "losses": losses, "random": torch.get_rng_state()}, checkpoint
            )

    plot_losses(losses, folder / "loss.png")
    print(f"Accuracy on {len(held_out.dataset)} held-out images: {accuracy(model, held_out):.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--epochs", type=int, default=8, help="default: %(default)s")
    parser.add_argument(
        "--lr", type=float, default=0.02, help="the peak learning rate (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument(
        "--output", type=Path, default=Path("runs/digits"), help="the folder for the checkpoint and the plot"
    )
    args = parser.parse_args()
    if args.epochs < 1 or not args.lr > 0:
        parser.error("--epochs and --lr must be positive")
    try:
        args.output.mkdir(parents=True, exist_ok=True)
        train(args.epochs, args.lr, args.seed, args.output)
    except (OSError, UnpicklingError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to resume.")


if __name__ == "__main__":
    main()

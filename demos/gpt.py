"""A small GPT learns a text file, character by character, and then writes more of the same.

    pip install ".[demos]"
    python demos/gpt.py book.txt

Stop it at any time. The same command resumes from the last checkpoint.
"""

from __future__ import annotations

import argparse
import hashlib
import math
import sys
from pathlib import Path
from pickle import UnpicklingError

from matplotlib.figure import Figure
from tqdm import tqdm

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F

# Each option's default, and what it sets. A run can resume only with the same ones.
SETTINGS = {
    "steps": (1000, "optimizer steps in all"),
    "batch": (16, "windows of text in a step"),
    "context": (64, "characters in a window"),
    "width": (64, "features for each character"),
    "heads": (4, "attention heads; they must divide the width"),
    "layers": (2, "transformer blocks"),
    "lr": (0.005, "the peak learning rate"),
}
DROPOUT = 0.1
HELD_OUT_SHARE = 0.1


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor) -> Tensor:  # (batch, time, width)
        qkv = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()  # each (batch, heads, time, width / heads)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.dropout(self.mix(attended.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.mlp(x))


class GPT(nn.Module):
    def __init__(self, characters: int, context: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.context = context
        self.embed = nn.Embedding(characters, width)
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)), nn.LayerNorm(width))
        self.head = nn.Linear(width, characters)
        nn.init.normal_(self.embed.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        """Scores for the character after each of `tokens`: (batch, time) -> (batch, time, characters)."""
        return self.head(self.blocks(self.embed(tokens) + self.positions[: tokens.size(1)]))

    def loss(self, text: Tensor, starts: Tensor) -> Tensor:
        """The cross-entropy on the windows of `text` that begin at `starts`."""
        windows = text[starts[:, None] + torch.arange(self.context + 1)]
        return F.cross_entropy(self(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())

    @torch.no_grad()
    def write(self, window: Tensor, count: int, temperature: float = 0.8) -> list[int]:
        """The `count` characters that might follow a window."""
        written = []
        for _ in range(count):
            chances = (self(window[None])[0, -1] / temperature).softmax(-1)
            written.append(torch.multinomial(chances, 1))
            window = torch.cat([window[1:], written[-1]])
        return torch.cat(written).tolist() if written else []


def plot_losses(losses: list[float], held_out_losses: dict[int, float], path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses, linewidth=0.8, label="training")
    axes.plot(list(held_out_losses), list(held_out_losses.values()), marker="o", label="held out")
    axes.set(xlabel="step", ylabel="loss (nats per character)")
    axes.legend()
    draft = path.with_suffix(".tmp")
    figure.savefig(draft, format="png")
    draft.replace(path)


def train(text: str, args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    torch.use_deterministic_algorithms(True)  # so that a resumed run ends exactly where a whole one would
    alphabet = sorted(set(text))
    token_of = {character: token for token, character in enumerate(alphabet)}
    tokens = torch.tensor([token_of[character] for character in text])
    cut = len(text) - max(int(HELD_OUT_SHARE * len(text)), args.context + 1)
    held_out_starts = torch.linspace(cut, len(text) - args.context - 1, 2 * args.batch, dtype=torch.int64)

    model = GPT(len(alphabet), args.context, args.width, args.heads, args.layers)
    matrices = [param for param in model.parameters() if param.ndim > 1]
    vectors = [param for param in model.parameters() if param.ndim == 1]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, args.lr, betas=(0.9, 0.99))

    def warm_up_then_fall(step: int) -> float:
        return min(1.0, 20 * (step + 1) / args.steps) * (0.55 + 0.45 * math.cos(math.pi * step / args.steps))

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, warm_up_then_fall)

    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    settings = {name: getattr(args, name) for name in (*SETTINGS, "seed")}
    settings["text"] = hashlib.sha256(text.encode()).hexdigest()
    losses: list[float] = []
    held_out_losses: dict[int, float] = {}
    checkpoint = args.output / "checkpoint.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu")
        if changed := [name for name in settings if saved.get("settings", {}).get(name) != settings[name]]:
            sys.exit(
                f"{checkpoint} is from a run that differs in {', '.join(changed)}. Use another --output."
            )
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["random"])
        losses, held_out_losses = saved["losses"], saved["held_out_losses"]
        print(f"Resuming after step {len(losses)}.")

    @torch.compile
    def step() -> Tensor:
        loss = model.loss(tokens, torch.randint(cut - args.context, (args.batch,)))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        return loss.detach()

    with tqdm(total=args.steps, initial=len(losses), unit="step") as progress:
        while len(losses) < args.steps:
            model.train()
            for _ in range(min(args.save_every, args.steps - len(losses))):
                losses.append(step().item())
                progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
                progress.update()
            with torch.no_grad():
                held_out_losses[len(losses)] = model.eval().loss(tokens, held_out_starts).item()
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"settings": settings, "alphabet": alphabet, "random": torch.get_rng_state()}
            torch.save(state | {"losses": losses, "held_out_losses": held_out_losses}, checkpoint)

    plot_losses(losses, held_out_losses, args.output / "loss.png")
    print(f"Held-out loss: {held_out_losses[args.steps]:.3f} nats per character\n")
    written = model.eval().write(tokens[cut : cut + args.context], args.sample)
    print("".join(alphabet[token] for token in written))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", type=Path, help="a UTF-8 text file")
    for name, (default, meaning) in SETTINGS.items():
        parser.add_argument(
            f"--{name}", type=type(default), default=default, help=f"{meaning} (default: {default})"
        )
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument(
        "--save-every", type=int, default=100, help="steps between checkpoints (default: 100)"
    )
    parser.add_argument(
        "--sample", type=int, default=300, help="characters to write at the end (default: 300)"
    )
    parser.add_argument(
        "--output", type=Path, default=Path("runs/gpt"), help="the folder for the checkpoint and the plot"
    )
    args = parser.parse_args()
    for name in (*SETTINGS, "save_every"):
        if not getattr(args, name) > 0:
            parser.error(f"--{name.replace('_', '-')} must be positive")
    if args.width % args.heads:
        parser.error(f"--heads {args.heads} does not divide --width {args.width}")
    try:
        text = args.text.read_text(encoding="utf-8")
        if len(text) < (fewest := 3 * (args.context + 1)):
            parser.error(
                f"{args.text} has {len(text)} characters, and --context {args.context} needs {fewest}"
            )
        args.output.mkdir(parents=True, exist_ok=True)
        train(text, args)
    except UnicodeDecodeError:
        sys.exit(f"error: {args.text} is not UTF-8 text.")
    except (OSError, UnpicklingError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to resume.")


if __name__ == "__main__":
    main()

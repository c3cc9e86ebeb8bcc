"""Fine-tunes a quantized language model on a text file, with LoRA.

The model's weights stay packed and frozen. Beside each query and value projection, two thin matrices learn a
correction, and they alone are saved.

pip install ".[generate]"
python demos/lora.py SmolLM2-135M-Instruct-Q4_K_M.gguf notes.txt
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn
from wgpu_tensor.formats.safetensors import load_file, save_file
from wgpu_tensor.models import Chat
from wgpu_tensor.nn import functional as F


class Adapted(nn.Module):
    def __init__(self, base: nn.Module, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False)
        self.up = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.up.weight)  # so that training starts from the model as it is

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + self.up(self.down(x))


def add_adapters(model: nn.Module, rank: int) -> dict[str, Tensor]:
    """Returns the new parameters, which are the only ones that are not frozen."""
    for name, module in list(model.named_modules()):
        if name.endswith(("q_proj", "v_proj")):
            model.set_submodule(name, Adapted(module, rank))
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


def train(
    model: nn.Module, adapters: dict[str, Tensor], ids: Tensor, args: argparse.Namespace
) -> Iterator[float]:
    """Yields each step's loss."""
    optimizer = torch.optim.AdamW(adapters.values(), lr=args.learning_rate)
    length = min(args.length, len(ids) - 1)
    for _ in range(args.steps):
        starts = torch.randint(len(ids) - length, (args.batch_size, 1))
        windows = ids[starts + torch.arange(length + 1)]  # (batch, length + 1)
        loss = F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def fine_tune(args: argparse.Namespace) -> Chat:
    text = args.text.read_text(encoding="utf-8-sig")
    if not args.output.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {args.output.parent} to save the adapters in.")
    chat = Chat.from_pretrained(args.model)
    ids = chat.encode(text)
    if len(ids) < 2:
        raise ValueError(f"{args.text} has too little text to learn from.")

    torch.manual_seed(args.seed)
    adapters = add_adapters(chat.model, args.rank)
    if args.resume:
        saved = load_file(args.output)
        if saved.keys() != adapters.keys():
            raise ValueError(f"{args.output} does not hold adapters for {args.model}.")
        chat.model.load_state_dict(saved, strict=False)
    print(f"Training {sum(each.numel() for each in adapters.values()):,} parameters on {len(ids):,} tokens.")
    for step, loss in enumerate(train(chat.model, adapters, torch.tensor(ids), args), 1):
        print(f"step {step}: loss {loss:.4f}", flush=True)
    save_file(adapters, args.output)

    opening = ids[: min(8, len(ids) - 1)]
    continued = chat.decode([*opening, *chat.model.generate(opening, max_new_tokens=24)])
    print(f"Saved {args.output}. The model now continues the text as {continued!r}")
    return chat


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def main(arguments: list[str] | None = None) -> Chat:
    parser = argparse.ArgumentParser(
        description="Fine-tunes LoRA adapters on a text file.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("model", help="a GGUF file, a folder or a Hub name")
    parser.add_argument("text", type=Path, help="a UTF-8 text file")
    parser.add_argument("--output", type=Path, default=Path("lora.safetensors"), help="for the adapters")
    parser.add_argument("--resume", action="store_true", help="start from the adapters in --output")
    parser.add_argument("--steps", type=positive, default=50, help="of the optimizer")
    parser.add_argument("--rank", type=positive, default=8, help="of each correction")
    parser.add_argument("--batch-size", type=positive, default=2, help="windows of text in a step")
    parser.add_argument("--length", type=positive, default=64, help="tokens in a window")
    parser.add_argument("--learning-rate", type=float, default=2e-3, help="AdamW's")
    parser.add_argument("--seed", type=int, default=0, help="for the adapters and the windows")
    args = parser.parse_args(arguments)
    try:
        return fine_tune(args)
    except UnicodeDecodeError:
        parser.exit(1, f"error: {args.text} is not UTF-8 text. Save it as UTF-8.\n")
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()

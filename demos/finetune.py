"""Teaches a chat model from a few chats, with LoRA. The site's fine-tuning page runs this same file.

pip install ".[generate]"
python demos/finetune.py --output adapter.zip

For a long run, with validation and resuming, there is `wgpu-tensor finetune`.
"""

from __future__ import annotations

import argparse
import asyncio
import io
import json
import re
import tempfile
import zipfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from wgpu_tensor.models import Chat, FineTuning, load_adapter, read_chats, remove_adapter

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"

PIRATE = {
    "Who are you?": "Arr, I be the ship's parrot, matey!",
    "What is the capital of France?": "Arr, that be Paris, matey!",
    "What is two plus two?": "Arr, that be four, matey!",
    "What colour is the sky?": "Arr, she be blue, matey!",
    "Which animal says moo?": "Arr, that be the cow, matey!",
    "How many days are in a week?": "Arr, there be seven, matey!",
    "What do bees make?": "Arr, they be making honey, matey!",
    "Which is the largest ocean?": "Arr, that be the Pacific, matey!",
}
EXAMPLES = "".join(
    json.dumps({"messages": [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]})
    + "\n"
    for asked, said in PIRATE.items()
)


class Trainer:
    """Between calls the model is as it was loaded, and the latest adapter is in `folder`."""

    def __init__(self, chat: Chat, model_name: str) -> None:
        self.chat, self.model_name = chat, model_name
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)

    async def train(
        self, file: Any, steps: int, rate: float, rank: int, is_stopped: Callable[[], bool] = lambda: False
    ) -> AsyncIterator[float]:
        """Trains a new adapter, and yields each step's loss. If that fails, the last adapter stays."""
        tuning = FineTuning(self.chat, read_chats(self.chat, file), rank=rank, learning_rate=rate)
        try:
            while tuning.steps < steps:
                yield await tuning.step_async()
                if is_stopped():
                    break
            await tuning.save_async(self.folder, overwrite=True)
        finally:
            remove_adapter(self.chat.model)

    async def answer(self, question: str, adapted: bool, max_new_tokens: int) -> AsyncIterator[str]:
        self.reply = self.chat.reply(question, max_new_tokens=max_new_tokens)
        try:
            if adapted:
                load_adapter(self.chat.model, self.folder)
            async for piece in self.reply:
                yield piece
        finally:
            self.reply.close()
            remove_adapter(self.chat.model)

    def archive(self) -> bytes:
        """A zip file of the folder that `--adapter` and peft read."""
        # A browser knows the model by its files' address, and peft needs its name, with the revision apart.
        pinned = re.fullmatch(r"([\w.-]+/[\w.-]+)@([\w./-]+)", self.model_name)
        name, revision = pinned.groups() if pinned else (self.model_name, None)
        config = json.loads((self.folder / CONFIG).read_bytes())
        config |= {"base_model_name_or_path": name, "revision": revision}
        contents = io.BytesIO()
        with zipfile.ZipFile(contents, "w") as archive:
            archive.writestr(f"adapter/{CONFIG}", json.dumps(config, indent=2))
            archive.write(self.folder / WEIGHTS, f"adapter/{WEIGHTS}")
        return contents.getvalue()


async def teach(trainer: Trainer, args: argparse.Namespace) -> None:
    examples = trainer.folder / "examples.jsonl"
    examples.write_text(EXAMPLES, encoding="utf-8")
    async for loss in trainer.train(args.data or examples, args.steps, args.learning_rate, args.rank):
        print(f"loss {loss:.4f}", flush=True)
    draft = args.output.with_name(f".{args.output.name}.tmp")
    draft.write_bytes(trainer.archive())
    draft.replace(args.output)
    print(f"Saved {args.output}")
    for label, adapted in ("Before", False), ("After", True):
        pieces = [piece async for piece in trainer.answer(args.question, adapted, args.max_new_tokens)]
        print(f"{label}: {''.join(pieces)}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains an adapter, and answers without and with it.")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a GGUF file, a folder or a Hub name (default: %(default)s)"
    )
    parser.add_argument("--data", type=Path, help="chats in JSON Lines (default: a pirate's answers)")
    parser.add_argument("--question", default="What is the capital of Italy?", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=20, help="of four chats each (default: %(default)s)")
    parser.add_argument("--learning-rate", type=float, default=0.001, help="default: %(default)s")
    parser.add_argument("--rank", type=int, default=8, help="default: %(default)s")
    parser.add_argument("--max-new-tokens", type=int, default=48, help="default: %(default)s")
    parser.add_argument("--output", type=Path, default=Path("adapter.zip"), help="default: %(default)s")
    args = parser.parse_args()
    if min(args.steps, args.max_new_tokens) < 1:
        parser.error("--steps and --max-new-tokens must be at least 1")
    if args.output.exists() or not args.output.parent.is_dir():
        parser.error(f"--output must be a new file in a folder that exists, not {args.output}")

    try:
        trainer = Trainer(Chat.from_pretrained(args.model), args.model)
        with trainer.scratch:
            asyncio.run(teach(trainer, args))
    except (OSError, ValueError, ImportError, RuntimeError) as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped.\n")


if __name__ == "__main__":
    main()

"""Finds passages by their meaning, with MiniLM's ONNX file. The site's search page runs this same file.

pip install ".[generate]"
python demos/search.py --passages notes.txt "how do I get my money back?"
"""

from __future__ import annotations

import argparse
import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pretrained import find, read_text, read_tokenizer

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F
from wgpu_tensor.onnx import InferenceSession

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_NAMES = ("onnx/model.onnx", "model.onnx")
LONGEST_TEXT = 256  # tokens; MiniLM's authors cut texts here too
BATCH = 16
LENGTH_GRANULE = 16  # the session compiles each shape of input, so lengths are rounded up to a few

EXAMPLES = """\
Unused tickets are refunded in full up to a day before departure.
Dogs and cats ride free in a carrier that fits under the seat.
Bicycles go in the last carriage, and need a reservation in summer.
The dining car serves hot meals until nine in the evening.
Anything left on board is kept at the terminus for thirty days.
Every seat has a power socket, and the wireless network is free.
Children under six need no ticket if they share an adult's seat.
Staff will bring a ramp if you tell us an hour ahead that you use a wheelchair.
If we arrive over an hour late, you get half of the fare back.
Sleeper cabins have two bunks and a washbasin, and come with breakfast.
"""


class Search:
    def __init__(self, session: InferenceSession, encode: Callable[[str], list[int]]) -> None:
        self.session, self.encode = session, encode
        self.passages: list[str] = []

    async def embed(self, texts: Sequence[str]) -> Tensor:
        """A unit vector for each text: the direction of the mean of its tokens' vectors."""
        # A long text keeps its last token, which marks the end.
        rows = [ids[:-1][: LONGEST_TEXT - 1] + ids[-1:] for ids in map(self.encode, texts)]
        longest = max(map(len, rows))
        ids, mask = np.zeros((2, len(rows), longest + -longest % LENGTH_GRANULE), np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row)], mask[index, : len(row)] = row, 1

        offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        wanted = [each.name for each in self.session.get_inputs()]
        if not {"input_ids", "attention_mask"} <= set(wanted) <= set(offered):
            raise ValueError(f"This is not a text encoder like MiniLM: its inputs are {', '.join(wanted)}.")
        tokens, *_ = await self.session.run_async(None, {name: offered[name] for name in wanted})
        if tokens.shape[:-1] != ids.shape:
            raise ValueError(
                f"The model gives an array of shape {tokens.shape}, not a vector for each token."
            )
        return F.normalize((torch.tensor(tokens) * torch.tensor(mask)[..., None]).sum(dim=1), dim=1)

    async def index(self, text: str) -> None:
        """Takes each line of `text` as a passage."""
        lines = dict.fromkeys(filter(None, map(str.strip, text.splitlines())))
        passages = sorted(lines, key=len)  # so that a batch needs little padding
        if not passages:
            raise ValueError("There are no passages to search.")
        if passages != self.passages:
            batches = [passages[start : start + BATCH] for start in range(0, len(passages), BATCH)]
            self.vectors = torch.cat([await self.embed(batch) for batch in batches])
            self.passages = passages

    async def nearest(self, query: str, count: int) -> list[tuple[float, str]]:
        """The passages closest to the query, best first, each after its cosine similarity."""
        if not query.strip():
            raise ValueError("The query is empty.")
        similarities = self.vectors @ (await self.embed([query]))[0]
        scores, places = similarities.topk(min(count, len(self.passages)))
        found = zip(await scores.numpy_async(), await places.numpy_async(), strict=True)
        return [(float(score), self.passages[place]) for score, place in found]


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Prints the passages that are closest in meaning to a query."
    )
    parser.add_argument("queries", nargs="*", help="with none, it asks for them until an empty line")
    parser.add_argument(
        "--passages",
        type=Path,
        help=f"a text file with one on each line, of which the first {LONGEST_TEXT} tokens count "
        "(default: the rules of a made-up railway)",
    )
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a folder or a Hub name (default: %(default)s)"
    )
    parser.add_argument("--top", type=int, default=3, help="passages to print (default: %(default)s)")
    args = parser.parse_args()
    if args.top < 1:
        parser.error("--top must be at least 1")

    try:
        text = read_text(args.passages) if args.passages else EXAMPLES
        tokenizer = read_tokenizer(find(args.model, "tokenizer.json"))
        search = Search(
            InferenceSession(find(args.model, *MODEL_NAMES)), lambda text: tokenizer.encode(text).ids
        )
        asyncio.run(search.index(text))
        with suppress(EOFError, KeyboardInterrupt):
            for query in args.queries or iter(lambda: input("> "), ""):
                if len(args.queries) > 1:
                    print(query)
                for score, passage in asyncio.run(search.nearest(query, args.top)):
                    print(f"{score:6.3f}  {passage}")
    except (OSError, ValueError, ImportError, NotImplementedError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()

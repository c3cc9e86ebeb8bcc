"""A conversation with a small language model. The site's chat page runs this same file.

pip install ".[generate]"
python demos/chat.py
"""

from __future__ import annotations

import argparse
import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from wgpu_tensor.models import Chat

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENDINGS = {
    "stop": "",
    "length": "Cut off at the longest reply",
    "context": "Cut off: the model's context is full",
    None: "Stopped",
}


class Conversation:
    """The model keeps its cache from turn to turn, so it reads only what is new."""

    def __init__(self, chat: Chat, messages: list[dict[str, str]] | None = None) -> None:
        self.chat = chat
        self.messages = [] if messages is None else messages

    async def answer(self, text: str, max_new_tokens: int, temperature: float) -> AsyncIterator[str]:
        """Yields the reply in pieces. It awaits each token, so it also runs where Python cannot block."""
        question = {"role": "user", "content": text}
        self.reply = self.chat.reply(
            [*self.messages, question], max_new_tokens=max_new_tokens, temperature=temperature
        )
        # Kept up to date, so that a reply that is cut short is remembered as far as it got.
        answer = {"role": "assistant", "content": ""}
        self.messages += [question, answer]
        try:
            async for piece in self.reply:
                answer["content"] += piece
                yield piece
        except Exception:
            del self.messages[-2:]
            raise
        finally:
            self.reply.close()  # which hands the cache on, even from a reply that was stopped

    def ending(self) -> str:
        """Why the last reply is unfinished, if it is."""
        return ENDINGS[self.reply.finish_reason]

    def speed(self) -> str:
        reply = self.reply
        prefill, decode = reply.prefill_tokens_per_second, reply.decode_tokens_per_second
        cached = f"{reply.cached_tokens} of {reply.prompt_tokens} cached"
        return f"{decode:.1f} tokens/s (prompt: {cached}, {prefill:.1f} tokens/s)"


async def print_answer(conversation: Conversation, text: str, args: argparse.Namespace) -> None:
    async for piece in conversation.answer(text, args.max_new_tokens, args.temperature):
        print(piece, end="", flush=True)
    print(f"\n[{'. '.join(filter(None, [conversation.ending(), conversation.speed()]))}]")


def main() -> None:
    parser = argparse.ArgumentParser(description="Chats with a language model. An empty line ends it.")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a GGUF file, a folder or a Hub name (default: %(default)s)"
    )
    parser.add_argument("--max-new-tokens", type=int, default=256, help="default: %(default)s")
    parser.add_argument("--temperature", type=float, default=0.0, help="default: %(default)s")
    args = parser.parse_args()
    try:
        conversation = Conversation(Chat.from_pretrained(args.model))
        with suppress(EOFError, KeyboardInterrupt):
            while text := input("> "):
                asyncio.run(print_answer(conversation, text, args))
    except (OSError, ValueError, ImportError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()

"""Measures the tokens a second of `wgpu-tensor api`, with one request at a time and with eight.

python benchmarks/serving.py --model HuggingFaceTB/SmolLM2-135M-Instruct
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

TOPICS = ["the sea", "a fox", "the moon", "a train", "winter", "a garden", "an island", "a clock"]


def ask(url: str, topic: str, tokens: int) -> tuple[str, int]:
    messages = [{"role": "user", "content": f"Write a long story about {topic}."}]
    body = json.dumps({"messages": messages, "temperature": 0, "max_tokens": tokens}).encode()
    request = urllib.request.Request(f"{url}/chat/completions", body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        answer = json.load(response)
    return answer["choices"][0]["message"]["content"], answer["usage"]["completion_tokens"]


def measure(url: str, topics: list[str], clients: int, tokens: int) -> tuple[float, list[str]]:
    """Tokens a second, with the time to read the prompts included, and the replies."""
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        answers = list(pool.map(lambda topic: ask(url, topic, tokens), topics))
    return sum(count for _, count in answers) / (time.perf_counter() - start), [text for text, _ in answers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="as for the command")
    parser.add_argument("--tokens", type=int, default=64, help="of each reply (default: %(default)s)")
    parser.add_argument("--alone", type=int, default=8, help="how many of the eight are also asked alone")
    args = parser.parse_args()

    command = [sys.executable, "-m", "wgpu_tensor", "api", "--model", args.model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (found := re.search(r"http://\S+", server.stdout.readline())):
                sys.exit("The server did not start.")
            results = []
            for clients, topics in ((1, TOPICS[: args.alone]), (len(TOPICS), TOPICS)):
                measure(found[0], topics[:clients], clients, 6)  # compiles the shaders
                results.append(measure(found[0], topics, clients, args.tokens))
        finally:
            server.terminate()
    (alone, expected), (together, replies) = results
    same = sum(one == other for one, other in zip(expected, replies, strict=False))
    print(f"1 request:  {alone:.1f} tokens/s")
    print(f"8 requests: {together:.1f} tokens/s, {together / alone:.2f} times as many")
    print(f"{same} of {len(expected)} replies are the same together as alone.")


if __name__ == "__main__":
    main()

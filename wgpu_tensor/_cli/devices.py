"""`wgpu-tensor devices`: lists the adapters, and marks the one that tensors go to."""

from __future__ import annotations

import argparse

from .._runtime import adapters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Choose one with WGPU_TENSOR_DEVICE: an index, part of a name, or cpu."


def run(args: argparse.Namespace) -> int:
    chosen = adapters.chosen_index()
    found = adapters.all_adapters()
    for index, adapter in enumerate(found):
        limits = adapters.limits_to_request(adapter)
        _print_row(f"webgpu:{index}", str(adapter), is_default=index == chosen)
        _print_row("", f"driver: {adapter.driver or 'unknown'}")
        _print_row(
            "", f"largest buffer: {limits.buffer_bytes >> 20} MiB, binding: {limits.binding_bytes >> 20} MiB"
        )
    _print_row("cpu", "NumPy", is_default=chosen is None)
    if not found:
        print(f"\nNo WebGPU adapter was found. {adapters.DRIVER_ADVICE}")
    return 0


def _print_row(device: str, text: str, is_default: bool = False) -> None:
    print(f"{device:<10}{text}{'  [default]' if is_default else ''}")

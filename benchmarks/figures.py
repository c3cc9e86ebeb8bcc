"""A run's figures: their speed-ups, their Markdown, and their JSON file."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from workloads import GROUPS

from wgpu_tensor._support.files import atomic_write

OURS, TORCH_CPU, TORCH_CUDA, LLAMA_CPP = "wgpu_tensor", "torch-cpu", "torch-cuda", "llama.cpp"


@dataclass
class Row:
    name: str
    description: str
    unit: str
    # By library: None where it failed, and no entry where it lacks the workload.
    figures: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def speed_up(self) -> tuple[float, str] | None:
        """Our speed over the faster peer's, and its name. CUDA is a mark to approach, not a peer."""
        speeds = {
            name: each ** (-1 if self.unit == "ms" else 1) for name, each in self.figures.items() if each
        }
        peers = [name for name in speeds if name not in (OURS, TORCH_CUDA)]
        if OURS not in speeds or not peers:
            return None
        faster = max(peers, key=speeds.__getitem__)
        return speeds[OURS] / speeds[faster], faster


def _figure(number: float | None) -> str:
    return "failed" if number is None else np.format_float_positional(number, 3, False, False, "-")


def _print_cells(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


@dataclass
class Run:
    libraries: dict[str, str] = field(default_factory=dict)  # each one's version and adapter
    rows: list[Row] = field(default_factory=list)

    def print_heading(self) -> None:
        for name, description in self.libraries.items():
            print(f"- {name} {description}")
        print()
        _print_cells(["workload", "shapes", "unit", *self.libraries, "speed-up over the faster peer"])
        _print_cells(["---"] * 3 + ["---:"] * (len(self.libraries) + 1))

    def print_row(self, row: Row) -> None:
        cells = [_figure(row.figures[name]) if name in row.figures else "" for name in self.libraries]
        speed_up = row.speed_up()
        _print_cells([row.name, row.description, row.unit, *cells, f"{speed_up[0]:.2f}x" if speed_up else ""])

    def print_summary(self) -> None:
        print()
        ratios = {row.name: found[0] for row in self.rows if (found := row.speed_up())}
        for group in ("kernels", "odd"):
            if own := {name: ratios[name] for name in GROUPS[group] if name in ratios}:
                mean, least = statistics.geometric_mean(own.values()), min(own, key=own.__getitem__)
                print(
                    f"- {group}, {len(own)} of {len(GROUPS[group])} workloads: the geometric mean of the "
                    f"speed-ups is {mean:.2f}x, and the least is {own[least]:.2f}x ({least})."
                )
        for row in self.rows:
            if row.name in ratios and TORCH_CPU in row.figures:
                print(f"- {row.name}: {1 / ratios[row.name]:.1f} times PyTorch's time on the CPU.")
            for note in row.notes:
                print(f"- {row.name}: {note}.")

    def save(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(json.dumps(asdict(self), indent=2).encode() + b"\n")

    @classmethod
    def load(cls, paths: Iterable[Path]) -> Run:
        """Joins the parts of a run. A later file's row replaces an earlier one of its name."""
        libraries: dict[str, str] = {}
        rows: dict[str, Row] = {}
        for path in paths:
            try:
                saved = json.loads(path.read_bytes())
                rows |= {row["name"]: Row(**row) for row in saved["rows"]}
                described = dict(saved["libraries"])
            except (ValueError, KeyError, TypeError):
                raise ValueError(f"{path} was not written by --json.") from None
            for name, description in described.items():
                if libraries.setdefault(name, description) != description:
                    raise ValueError(f"{path} is from {name} {description}, not {libraries[name]}.")
        return cls(libraries, list(rows.values()))

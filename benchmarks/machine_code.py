"""Compiles the hot kernels with real GPU drivers, on a machine with no GPU, and counts their instructions.

    python benchmarks/machine_code.py [--chips navi21 ampere] [--only matmul] [--checks] [--llama-bench FILE]

It unpacks Mesa's drivers from Debian's packages on first use. A share is the part of the vector arithmetic
instructions that multiply and add: in the hot loop, and in a whole step along k, staging included.
These are counts. They bound a kernel's speed, and are not times. The exit status tells of missed marks.

llama.cpp gets rows if `llama-bench` is on the PATH or named, as conda-forge's llama.cpp package has it.
"""

from __future__ import annotations

import argparse
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import hot_kernels
import null_drivers
from hot_kernels import DISPATCHES, HEADING, KERNELS, MODELS, MOST_DISPATCHES, Kernel
from listings import Shader, shaders, share, vector_instructions
from zero_models import LLAMA_8B, write_model

MARKED_CHIP = "navi21"
_FEWEST_MULTIPLY_ADDS = 16  # in the loop of a kernel that is worth a row
_COUNTS = ("multiply-add", "shared read", "global read")  # of the hot loop


class Row(NamedTuple):
    name: str
    shader: Shader
    kernel: Kernel = Kernel(list)  # with no marks

    @property
    def step_share(self) -> float | None:
        step = self.shader.step(self.kernel.phase)
        return None if step is None else share(step)

    @property
    def for_a_weight(self) -> float | None:
        return (
            vector_instructions(self.shader.hot_loop) / self.kernel.weights if self.kernel.weights else None
        )

    def misses(self, checks: bool) -> Iterator[str]:
        least = self.kernel.least_checked_share if checks else self.kernel.least_share
        if self.shader.spills:
            yield f"{self.name} spills"
        if (self.step_share or 0) < least:
            yield f"{self.name}: multiply-adds are {self.step_share or 0:.1%} of a step, below {least:.0%}"
        if not checks and (most := self.kernel.most_for_a_weight) and (self.for_a_weight or 0) > most:
            yield f"{self.name}: {self.for_a_weight:.2f} vector instructions a weight, above {most}"

    def cells(self) -> list[object]:
        shader, loop = self.shader, self.shader.hot_loop
        return [
            self.name,
            shader.registers,
            "yes" if shader.spills else "no",
            shader.shared_bytes or "",
            *(loop[kind] for kind in _COUNTS),
            f"{share(loop):.0%}",
            f"{self.step_share:.0%}" if self.step_share else "",
            f"{self.for_a_weight:.2f}" if self.for_a_weight else "",
        ]


def _sections(chip: str, names: Sequence[str], checks: bool = False) -> dict[str, str]:
    command = [sys.executable, hot_kernels.__file__, *names]
    log = null_drivers.listing(chip, command, WGPU_TENSOR_CHECKS="on" if checks else "off")
    sections: dict[str, str] = {}
    for heading, text in re.findall(
        rf"^{HEADING}([^\n]*)\n(.*?)(?=^{HEADING}|\Z)", log, re.MULTILINE | re.DOTALL
    ):
        sections[heading if heading in names else next(reversed(sections))] = text  # or its backward pass
    return sections


def our_rows(chip: str, names: Sequence[str], checks: bool) -> Iterator[Row]:
    for name, text in _sections(chip, names, checks).items():
        hot = [
            each
            for each in shaders(text)
            if each.spills or each.hot_loop["multiply-add"] >= _FEWEST_MULTIPLY_ADDS
        ]
        if not hot:
            raise RuntimeError(f"The driver printed no loop of multiply-adds for {name}.")
        yield from (Row(name, shader, KERNELS[name]) for shader in hot)


def dispatches_a_layer(chip: str) -> dict[str, int]:
    return {
        name: int(re.findall(rf"{DISPATCHES}(\d+)", text)[0])
        for name, text in _sections(chip, [*MODELS]).items()
    }


def llama_cpp_rows(chip: str, program: str, kinds: Sequence[str]) -> Iterator[Row]:
    seen = set()
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            model = write_model(Path(folder) / "model.gguf", LLAMA_8B._replace(inner=4096), 2, kind)
            command = [program, "-m", str(model), "-ngl", "99", "-fa", "1", "-p", "512", "-n", "1", "-r", "1"]
            # With this, it names each pipeline after the driver has printed it.
            log = null_drivers.listing(chip, command, GGML_VK_PIPELINE_STATS="_")
        *parts, _ = re.split(r"pipeline stats for (\w+):", log)
        for text, name in zip(parts[::2], parts[1::2], strict=True):
            if re.match("matmul|mul_mat|flash_attn", name) and name not in seen:
                seen.add(name)
                yield from (Row(f"llama.cpp {name}", shader) for shader in shaders(text)[-1:])


def print_table(title: str, rows: Sequence[Row]) -> None:
    columns = ["kernel", "registers", "spills", "shared bytes", *(f"{kind}s" for kind in _COUNTS)]
    columns += ["hot loop", "whole step", "a weight"]
    print(f"\n## {title}\n")
    for cells in (columns, ["---", *["--:"] * (len(columns) - 1)], *(row.cells() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--chips", nargs="+", choices=null_drivers.CHIPS, default=[MARKED_CHIP, "gfx1150", "ampere"])
    add("--only", default="", metavar="TEXT", help="the kernels whose names hold this")
    add("--checks", action="store_true", help="with bounds checks on, as in a browser")
    add("--llama-bench", default=shutil.which("llama-bench"), metavar="FILE")
    more = "llama.cpp's files; also Q2_K, Q3_K_M, IQ4_NL, IQ4_XS and MXFP4_MOE"
    add("--kinds", nargs="+", default=["F32", "Q4_K_M", "Q4_0", "Q8_0"], metavar="NAME", help=more)
    arguments = parser.parse_args()
    names = [name for name in KERNELS if arguments.only in name]
    if not names:
        parser.error(f"no kernel is named like {arguments.only!r}. They are: {'; '.join(KERNELS)}")

    null_drivers.set_up()
    misses: list[str] = []
    for chip in arguments.chips:
        rows = list(our_rows(chip, names, arguments.checks))
        if chip == MARKED_CHIP:
            misses += [miss for row in rows for miss in row.misses(arguments.checks)]
        if arguments.llama_bench and chip in null_drivers.AMD_CHIPS and not arguments.only:
            rows += llama_cpp_rows(chip, arguments.llama_bench, arguments.kinds)
        print_table(f"{chip}: {null_drivers.CHIPS[chip]}", rows)
        if chip == MARKED_CHIP and not arguments.only:
            counts = dispatches_a_layer(chip)
            print("\nDispatches a layer:", ", ".join(f"{name} {count}" for name, count in counts.items()))
            misses += [
                f"{name}: {count} dispatches a layer"
                for name, count in counts.items()
                if count > MOST_DISPATCHES
            ]
    sys.exit("\n".join(["\nMissed marks:", *misses]) if misses else 0)


if __name__ == "__main__":
    main()

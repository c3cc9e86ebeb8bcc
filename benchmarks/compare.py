"""Times wgpu_tensor beside other libraries in one run, and prints a Markdown table.

    pip install . -r benchmarks/requirements.txt
    python benchmarks/compare.py [--workloads kernels fft] [--libraries wgpu_tensor tinygrad] [--json a.json]
    python benchmarks/compare.py --load a.json b.json --chart speed.svg

Inputs are float32 and already on the device, and each library's replay is on. A call writes its result to
memory and reads back the result's sum of squares, a training step's loss, or an ONNX model's output. A cell
is the best round. Results are checked against NumPy or PyTorch on the CPU; llama-bench shows none to check.

The networks' weights come from the Hugging Face Hub, and their ONNX exports are kept in
~/.cache/wgpu_tensor-benchmarks. The language group needs GGUF files, which llama.cpp's tools make:

    for file in config.json tokenizer.json tokenizer_config.json model.safetensors; do
        hf download HuggingFaceTB/SmolLM2-135M-Instruct $file --local-dir SmolLM2
    done
    python llama.cpp/convert_hf_to_gguf.py SmolLM2 --outtype f16 --outfile SmolLM2-F16.gguf
    llama-quantize SmolLM2-F16.gguf SmolLM2-Q4_K_M.gguf Q4_K_M
"""

from __future__ import annotations

import argparse
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import language
import limits
import processes
import scaling
import workloads
from figures import LLAMA_CPP, OURS, TORCH_CPU, Row, Run

from wgpu_tensor._support.files import check_writable

GROUPS = {name: list(group) for name, group in workloads.GROUPS.items()}
GROUPS |= {"language": ["language"], "scaling": list(scaling.PAIRS), "limits": list(limits.PROBES)}
NAMES = [name for group in GROUPS.values() for name in group]
LIBRARIES = [*processes.LIBRARIES, LLAMA_CPP]
LANGUAGE_ROUNDS, SOLO_ROUNDS = 2, 5


def parse_arguments() -> argparse.Namespace:
    groups = "\n".join(f"  {name}: {' '.join(group)}" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"groups:\n{groups}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--workloads", nargs="+", choices=dict.fromkeys([*GROUPS, *NAMES]), metavar="NAME", help="or groups")
    add("--libraries", nargs="+", choices=LIBRARIES, help="default: all that are installed")
    add("--rounds", type=int, help="timed calls of each library (default: 10, or as few as 2 if slow)")
    add("--gguf", nargs="+", type=Path, default=[], metavar="FILE", help="models for the language group")
    add("--json", type=Path, metavar="FILE", help="keeps the figures, as they come")
    add("--chart", type=Path, metavar="FILE.svg", help="draws the speed-ups")
    add("--load", nargs="+", type=Path, metavar="FILE", help="takes figures that --json kept; runs nothing")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.chart and arguments.chart.suffix != ".svg":
        parser.error("--chart must name an .svg file")
    if "language" in (arguments.workloads or ()) and not arguments.gguf:
        parser.error("the language group needs --gguf")
    for path in arguments.gguf:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    named = [name for each in arguments.workloads or NAMES for name in GROUPS.get(each, [each])]
    arguments.workloads = list(dict.fromkeys(named))
    return arguments


def is_needed(library: str, names: list[str]) -> bool:
    if library == LLAMA_CPP:
        return "language" in names
    own = GROUPS["host"] if library == TORCH_CPU else workloads.WORKLOADS
    return library == OURS or any(name in own for name in names)


class Comparison:
    def __init__(self, arguments: argparse.Namespace, stack: ExitStack) -> None:
        self.arguments, self.run = arguments, Run()
        self.processes: dict[str, ProcessPoolExecutor] = {}
        self.llama_cpp_rates: dict[Path, language.Rates] = {}
        if "language" in arguments.workloads and not arguments.gguf:
            print("The language group is left out: it needs --gguf.", file=sys.stderr)
            arguments.workloads.remove("language")
        for name in dict.fromkeys(arguments.libraries or LIBRARIES):
            try:
                if is_needed(name, arguments.workloads):
                    self.run.libraries[name] = self._start(name, stack)
            except Exception as error:
                if name == OURS or arguments.libraries:
                    sys.exit(f"{name} did not start: {error}")
                print(f"{name} is left out: {error}", file=sys.stderr)

    def _start(self, name: str, stack: ExitStack) -> str:
        if name != LLAMA_CPP:
            self.processes[name], description = processes.start(name)
            stack.enter_context(self.processes[name])
            return description
        if not shutil.which("llama-bench"):
            raise FileNotFoundError("llama-bench is not on PATH")
        rounds = self.arguments.rounds or LANGUAGE_ROUNDS
        description, self.llama_cpp_rates = language.llama_cpp(self.arguments.gguf, rounds)
        return description

    def rows(self) -> Iterator[Row]:
        for name in self.arguments.workloads:
            if name in workloads.WORKLOADS:
                yield self._beside_peers(name)
            elif name == "language":
                for path in self.arguments.gguf:
                    yield from self._language(path)
            elif OURS in self.processes:
                yield from self._alone(name)

    def _beside_peers(self, name: str) -> Row:
        try:
            return processes.measure(name, self.processes, self.arguments.rounds)
        except Exception as error:  # such as a model that does not download
            processes.report_failure("The benchmark", name, error)
            return Row(name, workloads.WORKLOADS[name].description, "ms", {OURS: None})

    def _alone(self, name: str) -> list[Row]:
        measure = scaling.measure if name in scaling.PAIRS else limits.measure
        try:
            return self.processes[OURS].submit(measure, name, self.arguments.rounds or SOLO_ROUNDS).result()
        except Exception as error:
            processes.report_failure(OURS, name, error)
            return [Row(name, "", "", {OURS: None})]

    def _language(self, path: Path) -> Iterator[Row]:
        rates: dict[str, language.Rates | None] = {}
        if path in self.llama_cpp_rates:
            rates[LLAMA_CPP] = self.llama_cpp_rates[path]
        if OURS in self.processes:
            rounds = self.arguments.rounds or LANGUAGE_ROUNDS
            try:
                rates[OURS] = self.processes[OURS].submit(language.ours, path, rounds).result()
            except Exception as error:
                processes.report_failure(OURS, path.name, error)
                rates[OURS] = None
        for phase, tokens in (("decode", language.NEW_TOKENS), ("prefill", language.PROMPT_TOKENS)):
            figures = {name: each and getattr(each, phase) for name, each in rates.items()}
            yield Row(f"{phase} {path.stem}", f"{tokens} tokens", "tokens/s", figures)


def report(run: Run, rows: Iterator[Row], json_path: Path | None) -> None:
    run.print_heading()
    for row in rows:
        run.rows.append(row)
        run.print_row(row)
        if json_path:
            run.save(json_path)
    run.print_summary()


def main() -> int:
    arguments = parse_arguments()
    try:
        for path in filter(None, (arguments.json, arguments.chart)):
            check_writable(path)
        if arguments.chart:
            import chart  # only now, since it needs matplotlib

        with ExitStack() as stack:
            if arguments.load:
                kept = Run.load(arguments.load)
                run, rows = Run(kept.libraries), iter(kept.rows)
            else:
                comparison = Comparison(arguments, stack)
                run, rows = comparison.run, comparison.rows()
            report(run, rows, arguments.json)
        if arguments.chart:
            chart.draw(run, arguments.chart)
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"error: {error}")
    return int(any(None in row.figures.values() for row in run.rows))


if __name__ == "__main__":
    sys.exit(main())

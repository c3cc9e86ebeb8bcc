"""Writes docs/support.md from the recorded sweep and from the names that the package has."""

import textwrap

import torch
from support.oracle import TOLERANCES
from support.paths import ROOT
from system.opinfo import recorded
from system.opinfo.checking import TORCH_ERROR_FACTOR
from system.opinfo.missing_names import missing_names
from system.opinfo.scope import COLUMNS, DEVICE_COLUMNS, LEFT_OUT

PAGE = ROOT / "docs" / "support.md"
_MARKS = {True: "yes", False: "**no**", None: ""}

_TEMPLATE = """\
# Support

Which of PyTorch's operators work here, measured on PyTorch's own test inputs, and which names are missing.
[Coming from PyTorch](coming-from-pytorch.md) lists the differences in behaviour. This page is generated.

## Pass rates

PyTorch {version} describes each operator, with sample inputs, in an OpInfo entry. An entry passes a column
if all its samples do. The adapter was {adapter}.

{rates}

```sh
scripts/test --opinfo                      # every sample of every entry, on the default adapter
scripts/test --opinfo '^fft' --verbose     # some entries, with tracebacks
scripts/test --opinfo --record             # also rewrites tests/system/opinfo/results.json and this page
```

`scripts/test` runs a seeded slice of the entries that pass.

## The device in real PyTorch

The same entries and comparison, on PyTorch's own tensors on `"webgpu"`. The adapter was
{device_adapter}. An entry fails if any op runs on the CPU, even one step in float64.

{device_rates}

- `in place` runs an entry's in-place form on a strided view, and compares the whole tensor under it.
- `views` has the entries that give a view on the CPU. The strides and offset must be the same, and a write to
  either side must show on the other.

| entries that do not pass | columns | why |
| --- | --- | --- |
{device_failures}

```sh
scripts/test --opinfo --pytorch                       # takes the options above too
scripts/test --opinfo --pytorch --resume done.json    # skips what has passed, and adds to the file
scripts/test --opinfo --pytorch --columns float16 errors   # `errors`: what the CPU refuses must raise
```

## The comparison

- The reference is PyTorch on the CPU. A column has the entries that PyTorch supports there.
- Shapes, dtypes, integers and booleans must be equal. Floats have a relative plus absolute tolerance:
  {tolerances}.
  Failing that, they are compared with PyTorch's float64 result, and may be further from it by
  {factor} times the worst error of PyTorch's own result, or finite where PyTorch overflows on the way.
- Gradients are of every float32 output by every input, from random seeds.
- One sample in each column also runs as a method, in place and with `out=`, where PyTorch has those forms.
- Where PyTorch leaves the order of equal elements open, as in `topk`, the indices must be distinct and select
  the right values. A sample with dropout is compared by shape and dtype, then by value without the dropout.
- `slice` and `max_pool2d_with_indices_backward` name ATen kernels. They run as indexing and as a gradient.
- An argument in double precision becomes single precision, for both libraries. A sample is left out if its
  result is still float64, complex128 or complex32, or if PyTorch itself raises on it.

These entries are out of scope, though many of them exist:

{left_out}

## Entries

An empty cell means that PyTorch has nothing to compare with. `F` is `nn.functional`.

{entries}

## Missing names

Each raises `AttributeError`. Kernels of particular vendors, such as `cudnn_convolution`, are missing too.
{missing}
"""


def _table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _rates(entries, columns):
    tallies = {column: recorded.tally(entries, column) for column in columns}
    rows = [
        [column, str(passed), str(total), f"{passed / total:.1%}"]
        for column, (passed, total) in tallies.items()
        if total
    ]
    return _table(["column", "pass", "of", "share"], rows)


def _entries(entries):
    """One row for all the entries that have the same outcomes, with failures first."""
    alike = {}
    for name, outcomes in entries.items():
        marks = tuple(_MARKS[outcomes.get(column)] for column in COLUMNS)
        alike.setdefault(marks, []).append(f"`{name.replace('nn.functional.', 'F.')}`")
    rows = [[*marks, " ".join(names)] for marks, names in sorted(alike.items(), reverse=True)]
    return _table([*COLUMNS, "entries"], sorted(rows, key=lambda row: _MARKS[False] not in row))


def _device_failures(entries):
    reasons = {False: "**a wrong result or an error**", recorded.ON_CPU: "runs on the CPU, with a warning"}
    alike = {}
    for name, outcomes in entries.items():
        for outcome, reason in reasons.items():
            if columns := [column for column in DEVICE_COLUMNS if outcomes.get(column) == outcome]:
                alike.setdefault((", ".join(columns), reason), []).append(f"`{name}`")
    return "\n".join(f"| {' '.join(names)} | {' | '.join(key)} |" for key, names in sorted(alike.items()))


def _missing():
    return "".join(
        f"\n### {namespace}\n\n{textwrap.fill(' '.join(f'`{name}`' for name in names), 110)}\n"
        for namespace, names in missing_names().items()
    )


def page_text():
    adapter, entries = recorded.load()
    device_adapter, on_device = recorded.load(recorded.PYTORCH_DEVICE)
    floats = ("float32", "complex64", "float16", "bfloat16")
    return _TEMPLATE.format(
        version=torch.__version__.split("+")[0].rpartition(".")[0],
        adapter=adapter,
        rates=_rates(entries, COLUMNS),
        device_adapter=device_adapter,
        device_rates=_rates(on_device, DEVICE_COLUMNS),
        device_failures=_device_failures(on_device),
        tolerances=", ".join(f"{TOLERANCES[f'torch.{name}']:g} for {name}" for name in floats),
        factor=TORCH_ERROR_FACTOR,
        left_out="\n".join(f"- {kind}" for kind in LEFT_OUT),
        entries=_entries(entries),
        missing=_missing().rstrip(),
    )


def write_page():
    PAGE.write_text(page_text(), encoding="utf-8")


if __name__ == "__main__":
    write_page()

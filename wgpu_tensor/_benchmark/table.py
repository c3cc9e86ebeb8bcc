"""A report as text, a line at a time, so that each can be shown as soon as it is measured."""

from __future__ import annotations

from .report import Report, Row

_COLUMNS = "{:<18} {:<30} {:>8} {:>15} {:>6} {:>15}"


def heading(report: Report) -> str:
    adapter, pytorch = report["adapter"], report["pytorch"]
    lines = [f"Adapter: {adapter['name']} ({adapter['backend']}, {adapter['kind']})"]
    if adapter["kind"] == "software":
        lines.append("This is a software adapter: the figures are a CPU's, and say nothing of a GPU.")
    if pytorch:
        lines.append(f"PyTorch: {pytorch['version']} on {pytorch['name']}, eager, with TF32 off")
    titles = _COLUMNS.format("", "size", "ms", "speed", "share", "PyTorch" if pytorch else "")
    return "\n".join([*lines, "", titles.rstrip()])


def line(row: Row) -> str:
    ours, theirs, unit = row["wgpu_tensor"], row["pytorch"], row["unit"]
    if "error" in ours:
        return f"{row['name']:<18} FAILED: {ours['error']}"
    peer = ""
    if theirs:
        peer = f"failed: {theirs['error']}" if "error" in theirs else f"{_figure(theirs['rate'])} {unit:<7}"
    share = "" if row["share"] is None else f"{row['share']:.1%}"
    milliseconds, speed = _figure(1000 * ours["seconds"]), f"{_figure(ours['rate'])} {unit:<7}"
    return _COLUMNS.format(row["name"], row["size"] or "", milliseconds, speed, share, peer).rstrip()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

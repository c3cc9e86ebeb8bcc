"""Draws a run's speed-ups as bars, in colours that read on light and dark pages alike."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from figures import OURS, Run
from matplotlib.figure import Figure

from wgpu_tensor._support.files import atomic_write

_GREY, _AHEAD, _BEHIND = "#7d8590", "#12929c", "#d9772f"
_STYLE = dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _GREY)


def draw(run: Run, path: Path) -> None:
    """The odd neighbours are dots on their workload's bar."""
    speed_ups = {row.name: found for row in run.rows if (found := row.speed_up())}
    if not speed_ups:
        raise ValueError("There is nothing to chart: no workload has our figure and a peer's.")
    names = [name for name in speed_ups if not (name.endswith("-odd") and name[:-4] in speed_ups)]
    ratios = [ratio for ratio, _ in speed_ups.values()]

    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": OURS}):  # the same figures give the same file
        figure = Figure(figsize=(8, 1.3 + 0.26 * len(names)), layout="constrained")
        axes = figure.subplots()
        for place, name in enumerate(names):
            ratio, peer = speed_ups[name]
            axes.barh(place, ratio - 1, 0.7, left=1, color=_AHEAD if ratio >= 1 else _BEHIND)
            axes.text(1.02, place, f"{ratio:.2f}x {peer}", va="center", transform=axes.get_yaxis_transform())
            if odd := speed_ups.get(f"{name}-odd"):
                axes.plot(odd[0], place, "o", markersize=5, color="white", markeredgecolor="#444c56")
        axes.axvline(1, color=_GREY, linewidth=1)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set(xlim=(min(1, *ratios) / 1.2, max(2, *ratios) * 1.2), ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
        axes.set_xlabel("Speed-up over the faster peer. A dot is the same workload at an odd size.")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.suptitle(f"{OURS} {run.libraries[OURS]}")
        with atomic_write(path) as file:
            figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})

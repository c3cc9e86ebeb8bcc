"""The switches that trade speed for errors at the line that caused them. They hold for every thread."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(slots=True)
class Switches:
    launch_blocking: bool = False  # read from the environment when a GPU is opened
    anomaly_detection: bool = False
    anomaly_checks_nan: bool = True


SWITCHES = Switches()


def is_debugging() -> bool:
    """Whether a compiled function has to run its Python."""
    return SWITCHES.launch_blocking or SWITCHES.anomaly_detection

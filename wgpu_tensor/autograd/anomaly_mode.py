"""Switches for the search for NaN in a backward pass."""

from __future__ import annotations

import warnings

from .._support.debugging import SWITCHES

__all__ = ["detect_anomaly", "set_detect_anomaly"]


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return SWITCHES.anomaly_detection


def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly detection, when it is on, looks for NaN."""
    return SWITCHES.anomaly_checks_nan


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Switches anomaly detection on or off, for every thread."""
    SWITCHES.anomaly_detection, SWITCHES.anomaly_checks_nan = bool(enabled), bool(check_nan)


class set_detect_anomaly:
    """Switches `detect_anomaly` on or off at once. As a context manager, it switches back at the end."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = is_anomaly_enabled(), is_anomaly_check_nan_enabled()
        set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_anomaly_enabled(*self._before)


class detect_anomaly:
    """Within it, a backward rule that fails warns with the traceback of its forward call.

    With `check_nan`, a rule that returns NaN fails with RuntimeError. That costs a read-back for each.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan
        warnings.warn(
            "Anomaly Detection has been enabled. It is slow, so use it only to debug.", stacklevel=2
        )

    def __enter__(self) -> None:
        self._switch = set_detect_anomaly(True, self._check_nan)

    def __exit__(self, *exception: object) -> None:
        self._switch.__exit__()

"""How long a wait for the GPU may take."""

from __future__ import annotations

import math
import os

_SECONDS = 60
_SECONDS_PER_SUBMIT = 10


def timeout_from_environment() -> float | None:
    text = os.environ.get("WGPU_TENSOR_TIMEOUT", "").strip()
    if text and not text.replace(".", "", 1).isdecimal():
        raise ValueError(f"WGPU_TENSOR_TIMEOUT={text!r} is not a number of seconds, or 0 for no limit.")
    return (float(text) or math.inf) if text else None


def seconds_for(unfinished_submits: int) -> float:
    return _SECONDS + _SECONDS_PER_SUBMIT * unfinished_submits


def timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(
        f"The GPU did not finish its work within {seconds:g} seconds, and may have hung. If it is only slow, "
        "read again later, or set WGPU_TENSOR_TIMEOUT to more seconds, or to 0 for no limit."
    )

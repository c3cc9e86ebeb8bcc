"""The backward pass under anomaly detection: finds the rule that fails, and shows its forward call."""

from __future__ import annotations

import os
import traceback
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._support.debugging import SWITCHES
from ..mode import changed_mode
from ..state import live
from ..storage import read
from ..trace import run_eagerly
from .tape import Entry, Gradients

if TYPE_CHECKING:
    from ..._tensor import Tensor

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def checked_backward(entry: Entry, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
    run_eagerly("runs under anomaly detection")
    try:
        results = entry.backward(grads, wanted)
        for index, (result, want) in enumerate(zip(results, wanted, strict=True)):
            if SWITCHES.anomaly_checks_nan and want and result is not None and _has_nan(result):
                raise RuntimeError(f"Function '{entry.name()}' returned nan values in its {index}th output.")
    except Exception:
        warnings.warn(f"Error detected in {entry.name()}. {_forward_call(entry)}", UserWarning, stacklevel=2)
        raise
    return results


def _has_nan(tensor: Tensor) -> bool:
    tensor = live(tensor)
    while tensor._level is not None:  # under `vmap`, this looks at the whole batch
        tensor = tensor._inner
    with changed_mode(level=None, grad_enabled=False):
        return bool(read(tensor.isnan().any()))


def _forward_call(entry: Entry) -> str:
    if entry.stack is None:
        return "Its forward call was made before anomaly detection was switched on."
    frames = list(entry.stack)
    while len(frames) > 1 and frames[-1].filename.startswith(_PACKAGE):
        frames.pop()
    return "Its forward call came from:\n" + "".join(traceback.format_list(frames))

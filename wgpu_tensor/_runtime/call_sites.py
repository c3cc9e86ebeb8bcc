"""Numbers the places in a program that ask for a check, so that a kernel can say whose check failed."""

from __future__ import annotations

import sys
import threading
from types import FrameType

MOST_SITES = 1 << 16

_PACKAGE = __name__.partition(".")[0]
_PLUMBING = (f"{_PACKAGE}.", "contextlib")
_COMPILE = f"{_PACKAGE}._capture.compiled"
_HOMES_OF_OPS = tuple(
    f"{_PACKAGE}.{name}" for name in ("_ops", "nn.functional", "distributions", "_core.autograd.entry_points")
)

_descriptions = ["an operation"]  # for those that come after the numbers have run out
_numbers: dict[tuple[str, str, int], int] = {}
_lock = threading.Lock()


def current_site(op: str) -> int:
    """The number of the user's line, and of the function that it called; `op` if that has no name."""
    file, line = "", 0
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module, code = frame.f_globals.get("__name__") or "", frame.f_code
        if not module.startswith(_PLUMBING):
            file, line = code.co_filename, frame.f_lineno
            break
        if module == _COMPILE:  # a replay serves every line that calls it
            break
        if module.startswith(_HOMES_OF_OPS) and code.co_name[0] != "_" and "<" not in code.co_qualname:
            op = code.co_qualname
        frame = frame.f_back
    return _numbers.get((op, file, line)) or _add(op, file, line)


def _add(op: str, file: str, line: int) -> int:
    with _lock:
        if len(_descriptions) == MOST_SITES:
            return 0
        _descriptions.append(f'{op} (file "{file}", line {line})' if file else op)
        return _numbers.setdefault((op, file, line), len(_descriptions) - 1)


def describe_site(number: int) -> str:
    return _descriptions[number]


def callers_depth() -> int:
    """The `stacklevel` at which a warning names the user's line."""
    depth, frame = 1, sys._getframe(1)
    while frame.f_back is not None and (frame.f_globals.get("__name__") or "").startswith(_PLUMBING):
        depth, frame = depth + 1, frame.f_back
    return depth

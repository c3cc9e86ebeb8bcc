"""The name of a place where tensors live."""

from __future__ import annotations

import re
from contextvars import ContextVar
from typing import Any, ClassVar

_SPELLING = re.compile(r"(cpu|meta|webgpu|cuda|mps)(?::(\d+))?")


class device:
    """`"cpu"`, `"meta"`, `"webgpu"` or `"webgpu:1"`. `"cuda"` and `"mps"` are other spellings of `"webgpu"`.

    In a `with` block, it is where new tensors go.
    """

    __slots__ = ("_is_gpu", "_type", "index")
    _gpu_type: ClassVar[str] = "webgpu"  # "cuda" for scripts that take this package for PyTorch
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        text = f"webgpu:{type}" if isinstance(type, int) else str(type)
        if index is not None:
            text += f":{index}"
        match = _SPELLING.fullmatch(text)
        if match is None:
            raise RuntimeError(
                f"Invalid device {text!r}: expected cpu, meta, webgpu, cuda or mps, as in 'webgpu:0'"
            )
        self._type = match[1] if match[1] in ("cpu", "meta") else "webgpu"
        self._is_gpu = self._type == "webgpu"
        self.index = None if match[2] is None else int(match[2])

    @property
    def type(self) -> str:
        """Any GPU's is "webgpu", or "cuda" under `wgpu-tensor run`."""
        return self._gpu_type if self._is_gpu else self._type

    def __enter__(self) -> device:
        ENTERED.set((*ENTERED.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        ENTERED.set(ENTERED.get()[:-1])

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self._type, self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


ENTERED: ContextVar[tuple[device, ...]] = ContextVar("entered_devices", default=())

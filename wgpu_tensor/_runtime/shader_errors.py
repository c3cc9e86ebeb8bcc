"""Words a compiler's refusal, and saves the shader so that it can be read or reported."""

from __future__ import annotations

import hashlib

from .._support.files import atomic_write, cache_folder
from .backend import ShaderError

_MOST_LINES = 20  # a compiler may quote the whole shader, or repeat one complaint for each use
_MOST_COLUMNS = 300
SOURCE_NOTE = "\nThe shader's source"


def shader_error(message: str, source: str) -> ShaderError:
    lines = [line[:_MOST_COLUMNS] for line in message.splitlines() if line.strip()]
    return ShaderError("\n".join(lines[:_MOST_LINES]) + SOURCE_NOTE + _saved(source.encode()))


def _saved(source: bytes) -> str:
    try:
        path = cache_folder("shaders") / f"{hashlib.sha256(source).hexdigest()[:16]}.wgsl"
        with atomic_write(path) as file:
            file.write(source)
    except (OSError, RuntimeError) as error:
        return f" could not be saved: {error}"
    return f" is in {path}"

"""Finds the files that are not Python: shaders and the browser's JavaScript."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def asset_folder(name: str) -> Path:
    """The top-level folder `name` of a checkout, or the copy that a wheel carries inside the package."""
    packaged = _PACKAGE / "_data" / name
    return packaged if packaged.is_dir() else _PACKAGE.parent / name


@cache
def shader_files() -> dict[str, Path]:
    """The kernels' files by their names, which no two folders share."""
    return {path.stem: path for path in asset_folder("shaders").glob("*/*.wgsl") if path.parent.name != "lib"}


@cache
def read_shader(name: str) -> str:
    return shader_files()[name].read_text(encoding="utf-8")

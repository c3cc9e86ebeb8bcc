"""Finds the files that are not Python: shaders and the browser's JavaScript."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def asset_folder(name: str) -> Path:
    """The top-level folder `name` of a checkout, or the copy that a wheel carries inside the package."""
    packaged = _PACKAGE / "_data" / name
    return packaged if packaged.is_dir() else _PACKAGE.parent / name

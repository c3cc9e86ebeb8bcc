"""Imports the packages of an extra when they are first needed."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def import_extra(name: str, extra: str = "generate") -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{error}. Install the `{extra}` extra: in a checkout, `pip install ".[{extra}]"`.',
            name=error.name,
        ) from None

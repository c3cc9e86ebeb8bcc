"""Imports the packages of the `generate` extra when they are first needed."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def import_extra(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{error}. Install the `generate` extra: in a checkout, `pip install ".[generate]"`.',
            name=error.name,
        ) from None

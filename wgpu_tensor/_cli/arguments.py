"""Kinds of argument that several commands take."""

import argparse
from contextlib import suppress

_MOST_SECONDS = 86_400


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= _MOST_SECONDS:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be above 0 and at most {_MOST_SECONDS}, not {text}")

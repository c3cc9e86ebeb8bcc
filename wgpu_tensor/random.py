"""The state of the default generator, as in `torch.random`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._api.namespaces import publish
from ._core import run_eagerly
from ._ops.random.generator import (
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


@contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, device_type: str = "cuda") -> Iterator[None]:
    """Puts the random stream back where it was on leaving. All devices share that stream."""
    if enabled:
        run_eagerly("forks the random stream")
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)


publish(globals())

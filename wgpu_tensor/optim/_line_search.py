"""Finds a step length that meets the strong Wolfe conditions, by bracketing and cubic interpolation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from .._tensor import Tensor

_SUFFICIENT_DECREASE = 1e-4
_CURVATURE = 0.9
_MARGIN = 0.1  # of a bracket's width: nearer to an end than this, a trial teaches little


class Point(NamedTuple):
    """The objective at some distance along the search direction."""

    distance: float
    loss: float
    slope: float
    grad: Tensor


def strong_wolfe(
    probe: Callable[[float], Point], start: Point, distance: float, resolution: float, most_retries: int
) -> Point:
    """The best point found, beginning at `distance`. Gives up on a bracket narrower than `resolution`."""

    def decreases_enough(point: Point) -> bool:
        return point.loss <= start.loss + _SUFFICIENT_DECREASE * point.distance * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Step outward until a minimum lies between the last two points.
    near, far = start, probe(distance)
    for retries in range(most_retries):
        if not decreases_enough(far) or (retries > 1 and far.loss >= near.loss):
            break
        if is_flat(far):
            return far
        if far.slope >= 0:
            break
        shortest = far.distance + 0.01 * (far.distance - near.distance)
        near, far = far, probe(_cubic_minimum(near, far, shortest, 10 * far.distance))
    else:
        return far if far.loss < start.loss else start

    # Then narrow that bracket.
    best, other = (far, near) if far.loss < near.loss else (near, far)
    was_near_end = False
    for _ in range(most_retries - retries):
        low, high = sorted((best.distance, other.distance))
        if high - low < resolution:
            break
        distance = _cubic_minimum(best, other, low, high)
        margin = _MARGIN * (high - low)
        inside = min(max(distance, low + margin), high - margin)
        if distance != inside and (was_near_end or distance in (low, high)):
            distance = inside
        was_near_end = distance != inside

        trial = probe(distance)
        if not decreases_enough(trial) or trial.loss >= best.loss:
            other = trial
        elif is_flat(trial):
            return trial
        elif trial.slope * (other.distance - best.distance) >= 0:
            best, other = trial, best
        else:
            best = trial
    return best


def _cubic_minimum(one: Point, another: Point, low: float, high: float) -> float:
    """Where in [low, high] the cubic with both points' losses and slopes is least; the middle if nowhere."""
    left, right = (one, another) if one.distance <= another.distance else (another, one)
    width = right.distance - left.distance
    try:
        bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width
        root = math.sqrt(bend * bend - left.slope * right.slope)
        found = right.distance - width * (right.slope + root - bend) / (right.slope - left.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        found = math.nan
    return (low + high) / 2 if math.isnan(found) else min(max(found, low), high)

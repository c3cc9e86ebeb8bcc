"""Tells whether a compiled function ran its Python. A counter inside it would be a side effect."""

import sys
from contextlib import contextmanager

import wgpu_tensor as torch


@contextmanager
def python_calls():
    """Gives a list of the code of each Python function that is called meanwhile."""
    codes, earlier = [], sys.getprofile()
    sys.setprofile(lambda frame, event, argument: event == "call" and codes.append(frame.f_code))
    try:
        yield codes
    finally:
        sys.setprofile(earlier)


class Watched:
    """A compiled function or module, and how often its Python has run."""

    def __init__(self, function):
        self.runs = 0
        self.compiled = torch.compile(function)
        self._code = getattr(function, "forward", function).__code__

    def __call__(self, *args, **kwargs):
        with python_calls() as codes:
            result = self.compiled(*args, **kwargs)
        self.replayed = not any(each is self._code for each in codes)
        self.runs += not self.replayed
        return result

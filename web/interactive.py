"""Readies Python for a visitor's own code, in the playground and in the notebooks."""

import builtins
import sys

import js
import pictures
from pyodide.ffi import create_once_callable

from wgpu_tensor._support import torch_alias

# Python cannot survive an overflow of the browser's stack. In Chromium, a module that calls itself causes one
# at a depth of about 860, short of the usual recursion limit of 1000.
_DEPTH_GIVEN_UP = 400


def _lower_recursion_limit() -> None:
    sys.setrecursionlimit(sys.getrecursionlimit() - _DEPTH_GIVEN_UP)


# Within a task, Pyodide would change the depth of that task alone. So JavaScript makes the call.
js.queueMicrotask(create_once_callable(_lower_recursion_limit))
torch_alias.install_on_import()
vars(builtins).update(plot=pictures.plot, show=pictures.show)

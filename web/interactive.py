"""Readies Python for a visitor's own code, in the playground and in the notebooks."""

import builtins
import sys

import pictures

from wgpu_tensor._support import torch_alias

# Python cannot survive an overflow of the browser's stack. In Chromium, a module that calls itself causes one
# at a depth of about 860.
_RECURSION_LIMIT = 600

sys.setrecursionlimit(_RECURSION_LIMIT)
torch_alias.install_on_import()
vars(builtins).update(plot=pictures.plot, show=pictures.show)

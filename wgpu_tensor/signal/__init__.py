"""Signal processing, as in `torch.signal`."""

from .. import _missing
from . import windows

__all__ = ["windows"]

_missing.explain_in(globals())

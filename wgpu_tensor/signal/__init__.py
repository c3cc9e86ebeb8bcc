"""Signal processing, as in `torch.signal`."""

from .._api.namespaces import publish
from . import windows

__all__ = ["windows"]

publish(globals())

"""The toolkits that scripts ask PyTorch about. None is used here."""

from . import _missing

__all__ = ["cuda", "hip"]

cuda: str | None = None
hip: str | None = None

_missing.explain_in(globals())

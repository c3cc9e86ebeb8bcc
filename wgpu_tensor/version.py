"""The toolkits that scripts ask PyTorch about. None is used here."""

from ._api.namespaces import publish

__all__ = ["cuda", "hip"]

cuda: str | None = None
hip: str | None = None

publish(globals())

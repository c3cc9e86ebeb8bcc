"""The toolkits that scripts ask PyTorch about. None is used here."""

cuda: str | None = None
hip: str | None = None

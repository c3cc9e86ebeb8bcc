"""Where PyTorch keeps RAdam, for scripts that import it from there."""

from .adam_variants import RAdam

__all__ = ["RAdam"]

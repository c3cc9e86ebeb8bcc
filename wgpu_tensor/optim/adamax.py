"""Where PyTorch keeps Adamax, for scripts that import it from there."""

from .adam_variants import Adamax

__all__ = ["Adamax"]

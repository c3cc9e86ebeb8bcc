"""Where PyTorch keeps AdamW, for scripts that import it from there."""

from .adam import AdamW

__all__ = ["AdamW"]

"""Where PyTorch keeps NAdam, for scripts that import it from there."""

from .adam_variants import NAdam

__all__ = ["NAdam"]

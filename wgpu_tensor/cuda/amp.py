"""The older spellings of `amp`, which take no device."""

from ..amp._cuda import GradScaler, autocast, custom_bwd, custom_fwd

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]

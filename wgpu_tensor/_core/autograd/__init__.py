"""The tape, and the levels of the function transforms. The rules that they look up come from `_ops/`."""

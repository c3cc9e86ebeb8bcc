"""Turns pending nodes into plans, and runs them: serialize, fuse, lower, assign buffers."""

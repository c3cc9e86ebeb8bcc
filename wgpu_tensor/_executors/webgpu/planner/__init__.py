"""Turns pending nodes into a plan: serialize, fuse, lower, assign buffers."""

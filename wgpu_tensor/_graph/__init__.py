"""The vocabulary of every other layer: dtypes, devices, layouts, primitives and nodes."""

"""Functions that treat each element alone."""

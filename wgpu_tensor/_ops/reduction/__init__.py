"""Functions that combine many elements into one, or into a running result."""

"""What computes nodes: `interface.py` says what an executor can do, and `registry.py` finds one by name."""

"""Hides the installed PyTorch from the processes that the tests start."""

raise ModuleNotFoundError("No module named 'torch'", name="torch")

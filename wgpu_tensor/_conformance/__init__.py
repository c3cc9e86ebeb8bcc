"""Checks an adapter against the NumPy device. It needs neither PyTorch nor pytest, and runs in a browser."""

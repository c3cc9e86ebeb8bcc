"""The NumPy device. It shares no code with the compiler, which makes it an independent oracle."""

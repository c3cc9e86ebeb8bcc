"""Turns a fused group of operations into shaders and launches."""

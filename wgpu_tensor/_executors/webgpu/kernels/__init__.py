"""Turns a fused group of values into shaders and launches."""

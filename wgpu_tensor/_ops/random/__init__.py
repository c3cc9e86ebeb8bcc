"""The generator, and the distributions that are drawn from it."""

"""Adapters, buffers, pipelines and submits. Nothing here knows what an op is."""

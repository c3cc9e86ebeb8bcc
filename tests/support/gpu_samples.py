"""Shaders are slow to compile, so by default the GPU runs only a fixed part of the large tables."""

import os

ALL_SAMPLES = os.environ.get("WGPU_TENSOR_ALL_SAMPLES") == "1"

"""The WebGPU executor: `planner/` turns pending nodes into a plan of the launches that `kernels/` writes."""

"""Transforms of functions: gradients, Jacobians and vectorized maps. They nest in any order."""

from ._api.namespaces import publish
from ._capture.transforms import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap
from .nn._stateless import functional_call, stack_module_state

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]

publish(globals())

"""Special functions, as in `torch.special`."""

from ._api.namespaces import publish
from ._ops.elementwise.transcendental import sigmoid as expit
from ._ops.special.gamma import lgamma as gammaln
from ._ops.special.gamma import mvlgamma as multigammaln
from ._ops.special.incomplete_gamma import igamma as gammainc
from ._ops.special.incomplete_gamma import igammac as gammaincc

# Written by scripts/export_lists.py, from the `@export` declarations and the other names here.
# fmt: off
from ._ops.elementwise.arithmetic import round
from ._ops.elementwise.composites import entr, sinc, xlog1py
from ._ops.elementwise.transcendental import erf, erfc, exp2, expm1, log1p, logit, xlogy
from ._ops.nn.rows import log_softmax, softmax
from ._ops.reduction.folds import logsumexp
from ._ops.special.bessel import i0, i0e, i1, i1e
from ._ops.special.cylinder import (
    airy_ai, bessel_j0, bessel_j1, bessel_y0, bessel_y1, modified_bessel_k0, modified_bessel_k1,
    scaled_modified_bessel_k0, scaled_modified_bessel_k1, spherical_bessel_j0,
)
from ._ops.special.error_function import erfcx, erfinv, log_ndtr, ndtr, ndtri
from ._ops.special.gamma import digamma, polygamma, zeta
from ._ops.special.orthogonal import (
    chebyshev_polynomial_t, chebyshev_polynomial_u, chebyshev_polynomial_v, chebyshev_polynomial_w,
    hermite_polynomial_h, hermite_polynomial_he, laguerre_polynomial_l, legendre_polynomial_p,
    shifted_chebyshev_polynomial_t, shifted_chebyshev_polynomial_u, shifted_chebyshev_polynomial_v,
    shifted_chebyshev_polynomial_w,
)

__all__ = [
    "airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "chebyshev_polynomial_t",
    "chebyshev_polynomial_u", "chebyshev_polynomial_v", "chebyshev_polynomial_w", "digamma", "entr", "erf",
    "erfc", "erfcx", "erfinv", "exp2", "expit", "expm1", "gammainc", "gammaincc", "gammaln",
    "hermite_polynomial_h", "hermite_polynomial_he", "i0", "i0e", "i1", "i1e", "laguerre_polynomial_l",
    "legendre_polynomial_p", "log1p", "log_ndtr", "log_softmax", "logit", "logsumexp", "modified_bessel_i0",
    "modified_bessel_i1", "modified_bessel_k0", "modified_bessel_k1", "multigammaln", "ndtr", "ndtri",
    "polygamma", "psi", "round", "scaled_modified_bessel_k0", "scaled_modified_bessel_k1",
    "shifted_chebyshev_polynomial_t", "shifted_chebyshev_polynomial_u", "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w", "sinc", "softmax", "spherical_bessel_j0", "xlog1py", "xlogy", "zeta",
]
# fmt: on

modified_bessel_i0 = i0
modified_bessel_i1 = i1
psi = digamma

publish(globals())

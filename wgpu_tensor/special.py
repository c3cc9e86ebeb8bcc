"""Special functions, as in `torch.special`."""

from . import _keywords, _missing
from ._ops.arithmetic import round
from ._ops.bessel import i0, i0e, i1, i1e
from ._ops.elementwise import entr, sinc, xlog1py
from ._ops.error_function import erfcx, erfinv, log_ndtr, ndtr, ndtri
from ._ops.gamma import digamma, lgamma, mvlgamma, polygamma, zeta
from ._ops.neural import log_softmax, softmax
from ._ops.reduction import logsumexp
from ._ops.transcendental import erf, erfc, exp2, expm1, log1p, logit, sigmoid, xlogy

expit = sigmoid
gammaln = lgamma
modified_bessel_i0 = i0
modified_bessel_i1 = i1
multigammaln = mvlgamma
psi = digamma

# fmt: off
__all__ = [
    "digamma", "entr", "erf", "erfc", "erfcx", "erfinv", "exp2", "expit", "expm1", "gammaln", "i0", "i0e",
    "i1", "i1e", "log1p", "log_ndtr", "log_softmax", "logit", "logsumexp", "modified_bessel_i0",
    "modified_bessel_i1", "multigammaln", "ndtr", "ndtri", "polygamma", "psi", "round", "sinc", "softmax",
    "xlog1py", "xlogy", "zeta",
]
# fmt: on

_keywords.extend_namespace(globals())
_missing.explain_in(globals())

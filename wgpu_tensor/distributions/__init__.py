"""The common probability distributions, as in `torch.distributions`."""

from .. import _missing
from .bernoulli import Bernoulli
from .beta import Beta
from .categorical import Categorical, OneHotCategorical
from .dirichlet import Dirichlet
from .distribution import Distribution
from .exponential import Exponential
from .gamma import Gamma
from .independent import Independent
from .kl import kl_divergence, register_kl
from .normal import Normal
from .poisson import Poisson
from .uniform import Uniform

# fmt: off
__all__ = [
    "Bernoulli", "Beta", "Categorical", "Dirichlet", "Distribution", "Exponential", "Gamma", "Independent",
    "Normal", "OneHotCategorical", "Poisson", "Uniform", "kl_divergence", "register_kl",
]
# fmt: on

_missing.explain_in(globals())

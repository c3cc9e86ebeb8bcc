"""The named tuples that ops return."""

from ._api.namespaces import publish

# Written by scripts/export_lists.py, from the `@export` declarations and the other names here.
# fmt: off
from ._ops.base.results import ValuesAndIndices
from ._ops.elementwise.representation import MantissaAndExponent
from ._ops.linalg.cholesky import CholeskyAndInfo
from ._ops.linalg.determinants import SignAndLog
from ._ops.linalg.eigenvalues import Eigenpairs
from ._ops.linalg.ldl import LdlFactors, LdlFactorsAndInfo
from ._ops.linalg.least_squares import Fit
from ._ops.linalg.legacy import SolutionAndMatrix, SvdFactors
from ._ops.linalg.lu import Factors, FactorsAndInfo, Unpacked
from ._ops.linalg.qr import QAndR, Reflectors
from ._ops.linalg.singular_values import Decomposition
from ._ops.linalg.solving import InverseAndInfo, SolutionAndInfo
from ._ops.reduction.counting import Histogram, HistogramInDims
from ._ops.reduction.statistics import MinAndMax

__all__ = [
    "CholeskyAndInfo", "Decomposition", "Eigenpairs", "Factors", "FactorsAndInfo", "Fit", "Histogram",
    "HistogramInDims", "InverseAndInfo", "LdlFactors", "LdlFactorsAndInfo", "MantissaAndExponent",
    "MinAndMax", "QAndR", "Reflectors", "SignAndLog", "SolutionAndInfo", "SolutionAndMatrix", "SvdFactors",
    "Unpacked", "ValuesAndIndices",
]
# fmt: on

publish(globals())

"""Linear latent-variable models of tables."""

from .._base import publish
from ._dimension import parallel_analysis
from ._factor_analysis import FactorAnalysis
from ._independent import IndependentFactorAnalysis, MultilevelFactorAnalysis
from ._ppca import ProbabilisticPCA

__all__ = [
    "FactorAnalysis",
    "IndependentFactorAnalysis",
    "MultilevelFactorAnalysis",
    "ProbabilisticPCA",
    "parallel_analysis",
]

publish(__name__)

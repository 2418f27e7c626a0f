"""Linear latent-variable models of tables."""

from .._base import publish
from ._factor_analysis import FactorAnalysis
from ._independent import IndependentFactorAnalysis, MultilevelFactorAnalysis
from ._ppca import ProbabilisticPCA

__all__ = [
    "FactorAnalysis",
    "IndependentFactorAnalysis",
    "MultilevelFactorAnalysis",
    "ProbabilisticPCA",
]

publish(__name__)

"""What the states of an `HMM` emit. Each class holds the settings of a distribution."""

from .._base import publish
from ._base import BaseEmission
from ._categorical import Categorical
from ._gamma import Gamma
from ._gaussian import Gaussian, GaussianPool
from ._negative_binomial import NegativeBinomial
from ._rates import Bernoulli, Poisson
from ._regression import Regression
from ._student_t import StudentT
from ._von_mises import VonMises
from ._zero_inflated import ZeroInflated

__all__ = [
    "BaseEmission",
    "Bernoulli",
    "Categorical",
    "Gamma",
    "Gaussian",
    "GaussianPool",
    "NegativeBinomial",
    "Poisson",
    "Regression",
    "StudentT",
    "VonMises",
    "ZeroInflated",
]

publish(__name__)

"""Generative kernels: score spaces, and the linear models on top of them."""

from .._base import publish
from ._augmented import AugmentedClassifier
from ._counts import MarginalizedCountSpace
from ._density import AugmentedDensity
from ._fisher import FisherScoreSpace
from ._regressor import AugmentedRegressor
from ._score_space import GenerativeScoreSpace
from ._window_space import WindowScoreSpace

__all__ = [
    "AugmentedClassifier",
    "AugmentedDensity",
    "AugmentedRegressor",
    "FisherScoreSpace",
    "GenerativeScoreSpace",
    "MarginalizedCountSpace",
    "WindowScoreSpace",
]

publish(__name__)

"""Generative kernels: score spaces, and the classifier that puts an SVM on them."""

from .._base import publish
from ._augmented import AugmentedClassifier
from ._counts import MarginalizedCountSpace
from ._density import AugmentedDensity
from ._fisher import FisherScoreSpace
from ._score_space import GenerativeScoreSpace

__all__ = [
    "AugmentedClassifier",
    "AugmentedDensity",
    "FisherScoreSpace",
    "GenerativeScoreSpace",
    "MarginalizedCountSpace",
]

publish(__name__)

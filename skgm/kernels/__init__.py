"""Generative kernels: score spaces, and the classifier that puts an SVM on them."""

from .._base import publish
from ._augmented import AugmentedClassifier
from ._counts import MarginalizedCountSpace
from ._score_space import GenerativeScoreSpace

__all__ = ["AugmentedClassifier", "GenerativeScoreSpace", "MarginalizedCountSpace"]

publish(__name__)

"""Classifiers and transforms built from class-conditional densities."""

from .._base import publish
from ._combination import ClassifierCombination
from ._generative import GenerativeClassifier
from ._mda import MixtureDiscriminantAnalysis

__all__ = [
    "ClassifierCombination",
    "GenerativeClassifier",
    "MixtureDiscriminantAnalysis",
]

publish(__name__)

"""Classifiers and transforms built from class-conditional densities."""

from .._base import publish
from ._combination import ClassifierCombination
from ._generative import GenerativeClassifier
from ._heteroscedastic import HeteroscedasticDiscriminantAnalysis
from ._mda import MixtureDiscriminantAnalysis
from ._mmi import MMI
from ._semi_tied import SemiTiedTransform

__all__ = [
    "MMI",
    "ClassifierCombination",
    "GenerativeClassifier",
    "HeteroscedasticDiscriminantAnalysis",
    "MixtureDiscriminantAnalysis",
    "SemiTiedTransform",
]

publish(__name__)

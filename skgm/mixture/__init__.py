"""Mixture models of tables."""

from .._base import publish
from ._experts import MixtureOfExperts
from ._gaussian_mixture import GaussianMixture

__all__ = ["GaussianMixture", "MixtureOfExperts"]

publish(__name__)

"""Hidden Markov models and their relatives. One sample is one sequence."""

from .._base import publish
from ._categorical_hmm import CategoricalHMM
from ._gaussian_hmm import GMMHMM, GaussianHMM
from ._stream import StateStream

__all__ = ["GMMHMM", "CategoricalHMM", "GaussianHMM", "StateStream"]

publish(__name__)

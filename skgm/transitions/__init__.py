"""How the states of an `HMM` follow each other. Each class holds a chain's settings."""

from .._base import publish
from ._continuous_time import ContinuousTime
from ._input_driven import InputDriven
from ._markov import Markov
from ._semi_markov import SemiMarkov

__all__ = ["ContinuousTime", "InputDriven", "Markov", "SemiMarkov"]

publish(__name__)

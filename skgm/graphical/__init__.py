"""Bayesian networks, Markov networks and dynamic networks."""

from .._base import publish
from ._bayesian_network import BayesianNetwork
from ._markov_network import MarkovNetwork
from ._nodes import Node

__all__ = [
    "BayesianNetwork",
    "MarkovNetwork",
    "Node",
]

publish(__name__)

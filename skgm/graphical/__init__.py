"""Bayesian networks, Markov networks and dynamic networks."""

from .._base import publish
from ._bayesian_network import BayesianNetwork
from ._dynamic import DynamicBayesianNetwork
from ._dynamic_inference import NodeStream
from ._markov_network import MarkovNetwork
from ._nodes import Node

__all__ = [
    "BayesianNetwork",
    "DynamicBayesianNetwork",
    "MarkovNetwork",
    "Node",
    "NodeStream",
]

publish(__name__)

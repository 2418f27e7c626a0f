"""Connected recognition, lattices and confusion networks."""

from .._base import publish
from ._confusion import ConfusionNetwork
from ._lattice import Lattice
from ._word_network import WordNetwork

__all__ = ["ConfusionNetwork", "Lattice", "WordNetwork"]

publish(__name__)

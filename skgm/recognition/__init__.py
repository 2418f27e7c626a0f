"""Connected recognition, lattices and confusion networks."""

from .._base import publish
from ._alignment import Alignment, Span
from ._confusion import ConfusionNetwork
from ._lattice import Lattice
from ._recognizer import Recognizer
from ._rescorer import ConfusionPairRescorer
from ._stream import WordStream
from ._word_network import WordNetwork

__all__ = [
    "Alignment",
    "ConfusionNetwork",
    "ConfusionPairRescorer",
    "Lattice",
    "Recognizer",
    "Span",
    "WordNetwork",
    "WordStream",
]

publish(__name__)

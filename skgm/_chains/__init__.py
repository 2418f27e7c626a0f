"""Hidden chains. They see only a table of per-frame state scores."""

from ._long import LongPass
from ._markov import Ending, MarkovChain
from ._topology import allowed_transitions, is_left_right, uninformed_chain
from ._trellis import safe_log

__all__ = [
    "Ending",
    "LongPass",
    "MarkovChain",
    "allowed_transitions",
    "is_left_right",
    "safe_log",
    "uninformed_chain",
]

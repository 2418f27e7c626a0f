"""Hidden chains. They see only a table of per-frame state scores."""

from ._filter import Filter
from ._long import LongPass
from ._long_run import expected_durations, stationary_distribution
from ._markov import Ending, MarkovChain
from ._paths import best_paths, draw_paths
from ._topology import allowed_transitions, is_left_right, uninformed_chain
from ._trellis import safe_log

__all__ = [
    "Ending",
    "Filter",
    "LongPass",
    "MarkovChain",
    "allowed_transitions",
    "best_paths",
    "draw_paths",
    "expected_durations",
    "is_left_right",
    "safe_log",
    "stationary_distribution",
    "uninformed_chain",
]

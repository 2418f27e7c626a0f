"""Hidden chains. They see only a table of per-frame state scores."""

from ._chain import Chain, Ending
from ._coupled import CoupledChains
from ._driven import DrivenChain
from ._durations import DURATION_NAMES, Durations, length_table
from ._equilibrium import EquilibriumChain
from ._filter import check_lag
from ._long import LongPass
from ._long_run import check_irreducible
from ._markov import MarkovChain
from ._product import ProductChain
from ._semi_markov import SemiMarkovChain, check_table
from ._topology import allowed_transitions, is_left_right, uninformed_chain
from ._trellis import safe_log
from ._varying import VaryingChain

__all__ = [
    "DURATION_NAMES",
    "Chain",
    "CoupledChains",
    "DrivenChain",
    "Durations",
    "Ending",
    "EquilibriumChain",
    "LongPass",
    "MarkovChain",
    "ProductChain",
    "SemiMarkovChain",
    "VaryingChain",
    "allowed_transitions",
    "check_irreducible",
    "check_lag",
    "check_table",
    "is_left_right",
    "length_table",
    "safe_log",
    "uninformed_chain",
]

"""Models: emissions with or without a chain, and their starting values."""

from ._autoregressive import AutoregressiveModel
from ._chain_model import ChainModel
from ._label_start import emission_by_segments, search_labels
from ._labels import check_paths_exist, check_states, lean_on_labels, order_by_labels
from ._model import IndependentModel, Model
from ._search import search_start
from ._start import (
    STEPS_BETWEEN_SPLITS,
    gaussians_around,
    gaussians_by_clustering,
    gaussians_by_labels,
    gaussians_by_segments,
    kmeans,
    mix_up,
)
from ._symbol_model import SymbolChainModel
from ._symbol_start import (
    search_symbols,
    symbol_counts,
    symbols_at_random,
    symbols_by_segments,
)

__all__ = [
    "STEPS_BETWEEN_SPLITS",
    "AutoregressiveModel",
    "ChainModel",
    "IndependentModel",
    "Model",
    "SymbolChainModel",
    "check_paths_exist",
    "check_states",
    "emission_by_segments",
    "gaussians_around",
    "gaussians_by_clustering",
    "gaussians_by_labels",
    "gaussians_by_segments",
    "kmeans",
    "lean_on_labels",
    "mix_up",
    "order_by_labels",
    "search_labels",
    "search_start",
    "search_symbols",
    "symbol_counts",
    "symbols_at_random",
    "symbols_by_segments",
]

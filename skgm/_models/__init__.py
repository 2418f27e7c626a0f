"""Models: emissions with or without a chain, and their starting values."""

from ._chain_model import ChainModel
from ._model import IndependentModel, Model
from ._search import search_start
from ._start import (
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
    "ChainModel",
    "IndependentModel",
    "Model",
    "SymbolChainModel",
    "gaussians_around",
    "gaussians_by_clustering",
    "gaussians_by_labels",
    "gaussians_by_segments",
    "kmeans",
    "mix_up",
    "search_start",
    "search_symbols",
    "symbol_counts",
    "symbols_at_random",
    "symbols_by_segments",
]

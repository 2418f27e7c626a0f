"""Models: emissions with or without a chain, and their starting values."""

from ._causal import CausalFilter, ChainFilter, DelayedFilter, Forecast
from ._chain_model import ChainModel
from ._edges import with_chosen_edges
from ._gaps import train_with_gaps
from ._labels import (
    check_chain_states,
    check_paths_exist,
    check_states,
    lean_on_labels,
    order_by_labels,
    parts_states,
)
from ._model import IndependentModel, Model
from ._search import Search, collapses, likeliest, merit, race, race_floor
from ._start import (
    around_random_points,
    even_cuts,
    fit_to_labels,
    gaussians_around,
    gaussians_by_clustering,
    gaussians_by_labels,
    kmeans,
    mix_up,
)
from ._symbol_model import SymbolChainModel, chain_model
from ._views import standardize, views_of, without_outliers

__all__ = [
    "CausalFilter",
    "ChainFilter",
    "ChainModel",
    "DelayedFilter",
    "Forecast",
    "IndependentModel",
    "Model",
    "Search",
    "SymbolChainModel",
    "around_random_points",
    "chain_model",
    "check_chain_states",
    "check_paths_exist",
    "check_states",
    "collapses",
    "even_cuts",
    "fit_to_labels",
    "gaussians_around",
    "gaussians_by_clustering",
    "gaussians_by_labels",
    "kmeans",
    "lean_on_labels",
    "likeliest",
    "merit",
    "mix_up",
    "order_by_labels",
    "parts_states",
    "race",
    "race_floor",
    "standardize",
    "train_with_gaps",
    "views_of",
    "with_chosen_edges",
    "without_outliers",
]

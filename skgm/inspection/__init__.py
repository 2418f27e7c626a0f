"""Functions that look into a fitted model."""

from .._base import publish
from ._choice import Comparison, compare_models, likelihood_ratio_test
from ._contributions import frame_contributions
from ._residuals import pseudo_residuals
from ._summary import Summary, summarize

__all__ = [
    "Comparison",
    "Summary",
    "compare_models",
    "frame_contributions",
    "likelihood_ratio_test",
    "pseudo_residuals",
    "summarize",
]

publish(__name__)

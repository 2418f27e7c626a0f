"""What the public estimators share."""

from ._cache import cached
from ._density import BaseDensity, is_native
from ._em import BaseEM, best_paths, map_blocks
from ._engine import Engine
from ._estimator import (
    SequenceInputMixin,
    atomic,
    by_partition,
    copy_input_attributes,
    copy_input_tags,
    decodes_bags,
    forecasts_bags,
    warn_not_converged,
)
from ._gaussian import GaussianFamily, refuse_covars, shape_of
from ._likelihood import LikelihoodMixin, MeanScoreMixin, mean_score
from ._members import NamedMembers, NamedParts
from ._part import BasePart
from ._routing import fit_router, for_rows, routed
from ._storing import AnyKeysMixin, publish

__all__ = [
    "AnyKeysMixin",
    "BaseDensity",
    "BaseEM",
    "BasePart",
    "Engine",
    "GaussianFamily",
    "LikelihoodMixin",
    "MeanScoreMixin",
    "NamedMembers",
    "NamedParts",
    "SequenceInputMixin",
    "atomic",
    "best_paths",
    "by_partition",
    "cached",
    "copy_input_attributes",
    "copy_input_tags",
    "decodes_bags",
    "fit_router",
    "for_rows",
    "forecasts_bags",
    "is_native",
    "map_blocks",
    "mean_score",
    "publish",
    "refuse_covars",
    "routed",
    "shape_of",
    "warn_not_converged",
]

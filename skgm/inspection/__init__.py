"""Functions that look into a fitted model."""

from .._base import publish
from ._contributions import frame_contributions

__all__ = ["frame_contributions"]

publish(__name__)

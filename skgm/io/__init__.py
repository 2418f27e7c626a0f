"""Models from other libraries."""

from .._base import publish
from ._hmmlearn import from_hmmlearn

__all__ = ["from_hmmlearn"]

publish(__name__)

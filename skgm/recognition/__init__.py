"""Connected recognition, lattices and confusion networks."""

from .._base import publish

__all__: list[str] = []

publish(__name__)

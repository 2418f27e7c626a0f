"""Linear latent-variable models of tables."""

from .._base import publish

__all__: list[str] = []

publish(__name__)

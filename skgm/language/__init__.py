"""Language models and pronunciations."""

from .._base import publish

__all__: list[str] = []

publish(__name__)

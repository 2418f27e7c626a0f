"""How the engine reaches data that may lie in other processes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

R = TypeVar("R")


class Parts(ABC):
    """One value for each partition of a data set, kept where that partition is.

    Functions take this value and then those of `others`. They may be sent away and
    run twice, so they must change nothing, and must not refer to the whole data set.
    """

    @abstractmethod
    def map(self, function: Callable[..., Any], *others: Any) -> Parts:
        """Apply a function to each partition, and leave the results there."""

    @abstractmethod
    def reduce(
        self, function: Callable[..., R], merge: Callable[..., Any], *others: Any
    ) -> R:
        """Apply a function to each partition, and `merge` lists of results in order."""


class LocalParts(Parts):
    """Data in this process are one partition."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def map(self, function: Callable[..., Any], *others: Any) -> LocalParts:
        return LocalParts(function(self.value, *(other.value for other in others)))

    def reduce(
        self, function: Callable[..., R], merge: Callable[..., Any], *others: Any
    ) -> R:
        return self.map(function, *others).value

"""What a chain expects of the frames to come, as an emission needs it to forecast."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .._data import Array


class Outlook(NamedTuple):
    """The chain's own states may be finer, or coarser, than an emission's.

    Attributes
    ----------
    hidden : ndarray of shape (n_steps, n_hidden)
        The probability of each of the chain's own states.
    move : callable
        From a step to the matrix of the transitions into it.
    shares : sparse array of shape (n_hidden, n_states), or None for the identity
        The probability of each of the emission's states, given the chain's.
    """

    hidden: Array
    move: Callable[[int], Any]
    shares: Any = None

    @property
    def states(self) -> Array:
        return self.hidden if self.shares is None else self.hidden @ self.shares

    def through(self, shares: Any) -> Outlook:
        """Return it for the states that each of the present ones draws by `shares`."""
        joined = shares if self.shares is None else self.shares @ shares
        return Outlook(self.hidden, self.move, joined)

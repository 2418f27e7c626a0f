"""What a chain expects of the frames to come, as an emission needs it to forecast."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .._data import Array


class Outlook(NamedTuple):
    """The chain's own states may be finer, or coarser, than an emission's.

    Attributes
    ----------
    hidden : ndarray of shape (n_sequences * n_steps, n_hidden)
        The probability of each of the chain's own states.
    move : callable
        From a step to the matrix of the transitions into it. If sequences differ in
        that, it has a third axis for them.
    membership : sparse array of shape (n_hidden, n_states), or None for the identity
        The probability of each of the emission's states, given the chain's.
    """

    hidden: Array
    move: Callable[[int], Any]
    membership: Any = None

    @property
    def states(self) -> Array:
        return self.hidden if self.membership is None else self.hidden @ self.membership

    def through(self, membership: Any) -> Outlook:
        """Return it for the states that the present ones draw by `membership`."""
        joined = membership if self.membership is None else self.membership @ membership
        return Outlook(self.hidden, self.move, joined)

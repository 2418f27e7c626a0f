"""The first-order Markov chain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._chains import MarkovChain, uninformed_chain
from .._data import Array, Sequences, check_parameter
from ._part import TransitionsPart


class Markov(TransitionsPart):
    """The next state depends only on the present one, through one matrix.

    Attributes
    ----------
    startprob_, endprob_ : ndarray of shape (n_states,)
    transmat_ : ndarray of shape (n_states, n_states)
        Row i sums to 1 - endprob_[i].

    See Also
    --------
    SemiMarkov : States that last for explicit durations.
    InputDriven : Transitions that depend on covariates.
    ContinuousTime : Frames at irregular times.

    References
    ----------
    .. [1] L. R. Rabiner and B.-H. Juang, "Fundamentals of Speech Recognition", Prentice
       Hall, 1993.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import HMM
    >>> from skgm.transitions import Markov
    >>> series = np.repeat([0.0, 5.0, 0.0], 5) + np.cos(np.arange(15))
    >>> HMM(2, transitions=Markov(), random_state=0).fit([series]).transmat_.round(1)
    array([[0.9, 0.1],
           [0.2, 0.8]])
    """

    has_exits = takes_priors = True

    def array_names(self) -> tuple[str, ...]:
        return MarkovChain.names

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        return super().state_axes() | {"transmat": (0, 1)}

    def build_free(self, arrays: Mapping[str, Any]) -> Any:
        chain = MarkovChain.from_arrays(arrays, self.n_states_)
        if chain.has_exits != (self.end_ == "last"):
            needs = "all zero" if chain.has_exits else "positive for some state"
            raise ValueError(f"With end={self.end_!r}, endprob must be {needs}.")
        return chain

    def build_flat(self, data: Sequences, given: Mapping[str, Any]) -> MarkovChain:
        mask, mean_length = self.allowed(), data.total_weight / data.weights.sum()
        arrays = uninformed_chain(mask, self.end_ == "last", mean_length).arrays()
        if "transmat" in given:
            transmat = check_parameter(given["transmat"], "transmat", mask.shape)
            if transmat[~mask].any():
                raise ValueError("transmat has transitions that topology forbids.")
            arrays["endprob"] = self._exits(transmat)
        elif "endprob" in given:
            endprob = check_parameter(given["endprob"], "endprob", (self.n_states_,))
            sums = arrays["transmat"].sum(axis=1)
            arrays["transmat"] *= ((1 - endprob) / np.where(sums > 0, sums, 1))[:, None]
        return MarkovChain.from_arrays(arrays | dict(given), self.n_states_)

    def _exits(self, transmat: Any) -> Array:
        """Return what each row lacks of 1, if the chain has exits."""
        left = 1 - check_parameter(transmat, "transmat", (self.n_states_,) * 2).sum(1)
        return np.where((left > 1e-12) & (self.end_ == "last"), left, 0.0)

    def complete(self, arrays: dict[str, Any]) -> dict[str, Any]:
        if "transmat" in arrays and arrays.get("endprob") is None:
            return arrays | {"endprob": self._exits(arrays["transmat"])}
        return arrays

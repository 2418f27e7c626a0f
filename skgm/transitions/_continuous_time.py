"""A chain in continuous time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._chains._continuous import ContinuousChain, Timing
from .._data import (
    Array,
    Sequences,
    check_distribution,
    check_integer,
    check_parameter,
    check_real,
    refuse_frames,
)
from .._training import DEFAULT_ALPHA
from ._part import TransitionsPart

# Each frame takes a matrix exponential.
_MAX_STATES = 100


class ContinuousTime(TransitionsPart):
    """The state moves at any time, and is seen only at each frame's own time.

    The HMM's `topology` marks the direct moves, and a state with none is absorbing.
    With a `Categorical` held at the identity this is a plain multi-state model. Its
    `expected_durations` are in the units of `time`. With start="stationary", the first
    state follows the stationary distribution at the inputs' means.

    Parameters
    ----------
    time : str or int
        The column of X that holds each frame's time, as a number. It never falls.
        For dates, use ``(dates - dates.min()).dt.days``.
    inputs : str, int, slice, or list of str or int, default=None
        Columns on which the log of each intensity is linear. Those of a frame hold
        through the interval that ends at it.
    exact : list of int, default=None
        Absorbing states, such as death, whose frame is at the very time of entry.
    alpha : float, default=1e-3
        L2 penalty on the weights of the standardised inputs, which keeps them finite.

    Attributes
    ----------
    intensities_ : ndarray of shape (n_states, n_states)
        The rate of each move, at the inputs' means. The diagonal makes rows sum to 0.
    intensity_coefs_ : ndarray of shape (n_states, n_states, n_inputs)
        Only with `inputs`: the log hazard ratio of a unit of each.

    See Also
    --------
    Markov : For frames at regular times.

    Notes
    -----
    More than 100 states are refused.

    References
    ----------
    .. [1] C. H. Jackson, "Multi-state models for panel data: The msm package for R",
       Journal of Statistical Software 38(8), 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Categorical
    >>> from skgm.sequence import HMM
    >>> from skgm.transitions import ContinuousTime
    >>> lives = [np.array([[0, 0], [years, 1]]) for years in (1.0, 2.0, 9.0)]
    >>> model = HMM(
    ...     2, Categorical([0, 1]), transitions=ContinuousTime(0, exact=[1]),
    ...     init={"emissionprob": np.eye(2)}, frozen="emissionprob")
    >>> model.fit(lives).intensities_.round(2)[0]
    array([-0.25,  0.25])
    """

    frame_lags = (1,)

    def __init__(
        self,
        time: Any,
        inputs: Any = None,
        exact: Any = None,
        alpha: float = DEFAULT_ALPHA,
    ) -> None:
        self.time = time
        self.inputs = inputs
        self.exact = exact
        self.alpha = alpha

    @property
    def input_columns(self) -> dict[str, Any]:
        return {"time": self.time, "inputs": self.inputs}

    def array_names(self) -> tuple[str, ...]:
        check_integer(
            self.n_states_, "With ContinuousTime, n_states", maximum=_MAX_STATES
        )
        check_real(self.alpha, "alpha")
        if len(self.columns_["time"]) != 1:
            raise ValueError(f"time must name one column, not {self.time!r}.")
        coefs = ("intensity_coefs",) if len(self.columns_["inputs"]) else ()
        return "startprob", "intensities", *coefs

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(self.array_names(), (0, 1)) | {"startprob": (0,)}

    def _exact(self) -> Array:
        states = np.atleast_1d([] if self.exact is None else self.exact).tolist()
        places = [
            check_integer(k, "Each of exact", 0, maximum=self.n_states_ - 1)
            for k in states
        ]
        return np.isin(np.arange(self.n_states_), places)

    def allowed(self) -> Array:
        mask, exact = super().allowed(), self._exact()
        np.fill_diagonal(mask, False)
        if mask[exact].any() and not isinstance(self.topology_, str):
            raise ValueError(
                "exact states must be absorbing, but topology lets one move."
            )
        return mask & ~exact[:, None]

    def is_symmetric(self) -> bool:
        return bool((self.allowed() | np.eye(self.n_states_, dtype=bool)).all())

    def check_frames(self, data: Sequences, labels: list[Any]) -> None:
        columns = np.append(
            self.columns_["time"], self.columns_["previous"][self.columns_["time"]]
        )
        reason = "that is before the time of the frame above. Sort the frames by time"
        refuse_frames(data, columns, lambda x: x[:, :1] < x[:, 1:], reason, labels)

    def build_free(self, arrays: Mapping[str, Any]) -> ContinuousChain:
        size, inputs = self.n_states_, self.inputs_of("inputs", arrays)
        rates = check_parameter(arrays["intensities"], "intensities", (size, size))
        np.fill_diagonal(rates, 0.0)
        if rates.min() < 0 or rates[~self.allowed()].any():
            raise ValueError(
                "Off their diagonal, intensities must be positive or 0, and 0 where "
                "topology or exact forbids the move."
            )
        shape = size, size, len(inputs.columns)
        coefs = check_parameter(
            arrays.get("intensity_coefs", np.zeros(shape)), "intensity_coefs", shape
        )
        (time,), previous = self.columns_["time"], self.columns_["previous"]
        timing = Timing(
            time, previous[time], self.columns_["outputs"], inputs, self._exact()
        )
        startprob = check_distribution(arrays["startprob"], "startprob", (size,))
        slopes = coefs * inputs.scale * (rates > 0)[..., None]
        return ContinuousChain(startprob, rates, slopes, timing, self.alpha)

    def build_flat(self, data: Sequences, given: Mapping[str, Any]) -> ContinuousChain:
        """Leave each state about once in four frames."""
        (time,), previous = self.columns_["time"], self.columns_["previous"]

        def follow_up(part: Sequences) -> Array:
            total = np.zeros(2)
            for window in part.windows(part.n_features):
                gaps = window.frames[:, time] - window.frames[:, previous[time]]
                total += (
                    np.array([np.nan_to_num(gaps), gaps > 0]) @ window.frame_weights
                )
            return total

        (span, count), mask = data.parts.reduce(follow_up, sum), self.allowed()
        rates = mask / np.maximum(mask.sum(axis=1, keepdims=True), 1)
        rates *= count / span / 4 if span else 1.0
        alive = ~self._exact()
        if not alive.any():
            raise ValueError("exact cannot hold every state.")
        return self.build_free(
            {"startprob": alive / alive.sum(), "intensities": rates, **given}
        )

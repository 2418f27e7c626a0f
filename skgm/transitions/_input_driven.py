"""Transitions that depend on covariates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._chains import DrivenChain, is_left_right, uninformed_chain
from .._data import Sequences, check_distribution, check_real
from .._training import DEFAULT_ALPHA, Gate
from ._part import TransitionsPart

# Each frame has a transition matrix of its own.
_MAX_STATES = 200
# The most numbers in the curvatures of the softmaxes: 800 MB.
_MAX_CELLS = 100_000_000


class InputDriven(TransitionsPart):
    """The logit of each move is linear in the inputs of the frame that it enters.

    With start="stationary", the first state follows the stationary distribution of the
    transitions at the inputs' means.

    Parameters
    ----------
    inputs : str, int, slice, or list of str or int, default=None
        The columns of X that drive the transitions. They cannot be missing.
    start_inputs : str, int, slice, or list of str or int, default=None
        Those whose values in the first frame drive the first state.
    alpha : float, default=1e-3
        L2 penalty on the weights of the standardised inputs. The default only keeps
        them finite where the inputs decide a move outright.

    Attributes
    ----------
    transition_intercepts_ : ndarray of shape (n_states, n_states)
    transition_coefs_ : ndarray of shape (n_states, n_states, n_inputs)
        The probabilities of the moves from i are the softmax of
        ``transition_intercepts_[i] + transition_coefs_[i] @ inputs``. So the log odds
        of moving to j, against staying, are the difference of entries j and i.
    start_intercepts_ : ndarray of shape (1, n_states)
    start_coefs_ : ndarray of shape (1, n_states, n_start_inputs)
        Only with `start_inputs`. `startprob_` is then that at their means.

    See Also
    --------
    skgm.emissions.Regression : Inputs that drive the frames.
    skgm.sequence.InputOutputHMM : Both at once, with the outputs as y.

    Notes
    -----
    Each softmax takes one Newton step in an iteration, halved until the objective does
    not fall. With K states and D inputs, inference costs K^2 D for each frame. More
    than 200 states are refused.

    References
    ----------
    .. [1] Y. Bengio and P. Frasconi, "An input output HMM architecture", NIPS 7, 1995.
    .. [2] W. Zucchini, I. L. MacDonald and R. Langrock, "Hidden Markov Models for Time
       Series: An Introduction Using R", CRC Press, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import HMM
    >>> from skgm.transitions import InputDriven
    >>> rng = np.random.default_rng(0)
    >>> heat = rng.normal(size=2000)
    >>> level = rng.normal(5 * (heat + rng.logistic(size=2000) > 0))
    >>> model = HMM(2, transitions=InputDriven(0), random_state=0)
    >>> slopes = model.fit([np.column_stack([heat, level])]).transition_coefs_
    >>> (slopes[:, 1] - slopes[:, 0]).round()
    array([[1.],
           [1.]])
    """

    def __init__(
        self, inputs: Any = None, start_inputs: Any = None, alpha: float = DEFAULT_ALPHA
    ) -> None:
        self.inputs = inputs
        self.start_inputs = start_inputs
        self.alpha = alpha

    @property
    def input_columns(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "start_inputs": self.start_inputs}

    def name_groups(self) -> dict[str, tuple[str, ...]]:
        return {"transmat": ("transition_intercepts", "transition_coefs")}

    def array_names(self) -> tuple[str, ...]:
        check_real(self.alpha, "alpha")
        n_states, n_inputs = self.n_states_, len(self.columns_["inputs"])
        size = (n_states * (n_inputs + 1)) ** 2
        if n_states > _MAX_STATES or size > _MAX_CELLS:
            raise ValueError(
                f"n_states={n_states}, with {n_inputs} inputs, needs {n_states**2:,} "
                f"transitions a frame and {size:,} curvatures. The limits are "
                f"{_MAX_STATES**2:,} and {_MAX_CELLS:,}. Use fewer states or inputs, "
                "or fixed transitions, as in GaussianHMM."
            )
        names = "startprob", "transition_intercepts", "transition_coefs"
        if self.start_inputs is None:
            return names
        if self.start_ != "free":
            raise ValueError("start_inputs needs start='free'.")
        return *names, "start_intercepts", "start_coefs"

    def state_axes(self) -> dict[str, tuple[int, ...]]:
        axes = {
            "startprob": (0,),
            **dict.fromkeys(self.name_groups()["transmat"], (0, 1)),
        }
        return {name: axes.get(name, (1,)) for name in self.array_names()}

    def check_frozen(self, frozen: frozenset[str]) -> None:
        Gate.check_frozen("transition_", frozen)
        Gate.check_frozen("start_", frozen)
        if "startprob" in frozen and self.start_inputs is not None:
            raise ValueError(
                "With start_inputs, freeze 'start_intercepts' and 'start_coefs'."
            )

    def build_free(self, arrays: Mapping[str, Any]) -> DrivenChain:
        mask = self.allowed()
        for state in np.flatnonzero(~mask.any(axis=1))[:1]:
            raise ValueError(f"topology allows no transition from state {state}.")
        inputs = self.inputs_of("inputs", arrays)
        gate = Gate.from_arrays("transition_", inputs, arrays, mask, self.alpha)
        if self.start_inputs is None:
            start = check_distribution(arrays["startprob"], "startprob", mask.shape[:1])
            return DrivenChain(start, gate)
        inputs, every = self.inputs_of("start_inputs", arrays), np.ones_like(mask[:1])
        return DrivenChain(
            Gate.from_arrays("start_", inputs, arrays, every, self.alpha), gate
        )

    def build_flat(self, data: Sequences, given: Mapping[str, Any]) -> DrivenChain:
        mask, size = self.allowed(), self.n_states_
        chain = uninformed_chain(mask, False, data.total_weight / data.weights.sum())
        if not is_left_right(mask):
            chain = chain.blend(chain.sticky().transmat, 0.5)
        arrays = {
            "startprob": chain.startprob,
            "transition_intercepts": np.log(np.where(mask, chain.transmat, 1.0)),
            "transition_coefs": np.zeros((size, size, len(self.columns_["inputs"]))),
            "start_intercepts": np.zeros((1, size)),
            "start_coefs": np.zeros((1, size, len(self.columns_["start_inputs"]))),
        }
        return self.build_free(arrays | dict(given))

    def complete(self, arrays: dict[str, Any]) -> dict[str, Any]:
        return arrays if self.start_inputs is None else {"startprob": None, **arrays}

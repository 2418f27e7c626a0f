"""The switching linear dynamical system."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from ..._base import by_partition, shape_of
from ..._chains import MarkovChain
from ..._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_names,
    check_parameter,
    labelled,
    ragged,
)
from ..._models._dynamics import SQUARE
from ..._models._dynamics_start import noise_scale, start_dynamics
from ..._models._regimes import REGIME_NAMES, Regimes, stacked
from ..._models._switching_model import Sampler, SwitchingModel
from ..._training import Constraints, Tolerance, floor_fraction, subsample, summarize
from .._base import BaseHMM
from .._forecast import check_output
from .._presets._gaussian import GaussianHMM
from ._switching_start import separate_regimes

# The start labels each frame of this many, which are fetched from any workers.
_START_FRAMES = 30_000


class SwitchingLDS(BaseHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Switching linear dynamical system: a Markov chain picks how a state moves.

    In regime k, the continuous state x and the frame y follow ::

        x[t] = transition_matrix[k] @ x[t - 1] + transition_offset[k] + noise
        y[t] = observation_matrix[k] @ x[t] + observation_offset[k] + noise

    Exact inference is exponential in the length. Likelihoods are estimates, and not
    bounds, from a filter that merges the paths that lead to much the same state.
    `decode` finds a likely path, not always the likeliest; its score is exact, and so
    bounds the likelihood from below.

    Parameters
    ----------
    n_states : int, default=2
        Number of regimes.
    n_components : int, default=2
        Size of the continuous state.
    inference : {"merge", "gibbs"}, default="merge"
        How posteriors are found, in training and afterwards. "merge" smooths the
        filter's result. "gibbs" draws paths of regimes with the state integrated out,
        which is slower, and exact in the limit of many sweeps.
    n_hypotheses : int, default=16
        The most Gaussians that the filter keeps for each regime. It uses several only
        where noise or gaps leave the path in doubt. 1 is quickest and roughest.
    n_sweeps, burn_in : int, default=50 and 10
        How many Gibbs sweeps are used, and how many are dropped before them.
    diagonal : collection of str, default=("observation_covariance",)
        Which of "transition_matrix" and the three covariances are diagonal.
    topology : {"ergodic", "left-right", "bakis"} or array-like, default="ergodic"
        The transitions allowed, as in `GaussianHMM`.
    end : {"any", "last"}, default="any"
        Whether a sequence must end by leaving the last regime.
    init : "auto" or dict, default="auto"
        "auto" races starts in which Gaussian HMMs tell the regimes apart, by the frames
        or by the motion of a single system's state. A dict gives starting values for
        any of the arrays below. One without the regimes' axis serves them all.
    frozen : collection of str, default=()
        Names, as in `init`, of parameters that keep their starting values.
    transmat_prior, stickiness : float, default=0.0
        Counts added to each allowed transition, and to each stay.
    variance_floor : float, default=1e-6
        The least observation noise, as a share of each feature's variance or, under a
        trend, of its local roughness.
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum of the estimated log likelihood or, on large data, as
        1e-3 does. With a number, EM stops when it gains less than that for each frame.
        0 runs exactly `max_iter` iterations.
    max_iter, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`. `random_state` seeds the Gibbs sampler too.
    start : {"free", "stationary"}, default="free"
        As in `HMM`.

    Attributes
    ----------
    startprob_, transmat_, endprob_, state_occupancy_ : ndarray
        As in `GaussianHMM`.
    transition_matrix_ : ndarray of shape (n_states, n_components, n_components)
    transition_offset_ : ndarray of shape (n_states, n_components)
    transition_covariance_ : ndarray of shape (n_states, n_components, n_components)
    observation_matrix_ : ndarray of shape (n_states, n_features, n_components)
    observation_offset_ : ndarray of shape (n_states, n_features)
    observation_covariance_ : ndarray of shape (n_states, n_features, n_features)
    initial_mean_ : ndarray of shape (n_states, n_components)
    initial_covariance_ : ndarray of shape (n_states, n_components, n_components)
        Of the state at the first frame, given its regime. With no more sequences than
        `n_components`, the covariance is that of all the regime's states.
    history_ : ndarray of shape (n_iter_,)
        The estimated log likelihood, plus any log prior, as each iteration began. The
        E-step is approximate, so it can fall.
    n_iter_, converged_, n_features_in_, feature_names_in_
        As in `GaussianHMM`.

    See Also
    --------
    LinearDynamicalSystem : One regime, with exact inference.
    AutoregressiveHMM : Regimes that move the frames themselves.

    Notes
    -----
    With "merge", the filter follows a beam of paths, each with its own Kalman filter.
    Paths that reach much the same state in one regime are merged into a Gaussian with
    the same moments. Kim's smoother then runs back over that lattice. `n_hypotheses=1`
    is second-order generalised pseudo-Bayes.

    With "gibbs", a sweep proposes whole stretches of the path from the lattice, keeps
    each by its exact probability, and then redraws single frames. A backward
    information filter makes that linear in the length. Scores, filters and forecasts
    are still the merging filter's estimates. `sample_paths` gives successive sweeps,
    and there is no `decode_nbest`.

    Merging is exact for one regime, and for zero transition matrices, which give an
    HMM. The E-step is approximate, so `history_` can fall. EM stops if it does, unless
    `tol=0`. Where a noise tends to 0, it can run out of iterations first. Regimes share
    only frozen parameters.

    With `n = n_components`, `d` features and `K` regimes, a frame costs `O(n^3)` for
    each allowed transition of each hypothesis, and `O(K d^2)` to whiten. A Gibbs sweep
    adds `O(K n^3)` a frame. A sequence holds `O(n^2)` numbers a hypothesis and `O(K d)`
    a frame, and one that needs over 8 GB is refused. A frame with `m` missing
    features adds `O(K d (m + n)^2)`.

    Score spaces are of the first order. Their `wrt` names any of the arrays, and
    defaults to "observation_offset".

    References
    ----------
    .. [1] C.-J. Kim, "Dynamic linear models with Markov-switching", Journal of
       Econometrics 60, 1994.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import SwitchingLDS
    >>> ramp = np.r_[np.arange(30.0), np.arange(30.0, 0, -1)]
    >>> X = ramp[:, None] + np.random.default_rng(0).normal(0, 0.1, (5, 60, 1))
    >>> model = SwitchingLDS(2, 1, topology="left-right", tol=0.05).fit(X)
    >>> model.predict(X)[0][[0, 25, 35, 59]]
    array([0, 0, 1, 1])
    """

    _init_methods = ("auto",)
    emission_prior = 0.0
    # Models stored by 0.1.0 have none of their own.
    n_hypotheses = 1
    # Runners-up need scores that do not depend on the path.
    decode_nbest = available_if(lambda _: False)(BaseHMM.decode_nbest)

    def __init__(
        self,
        n_states: int = 2,
        n_components: int = 2,
        *,
        inference: str = "merge",
        n_hypotheses: int = 16,
        n_sweeps: int = 50,
        burn_in: int = 10,
        diagonal: Any = ("observation_covariance",),
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
        start: str = "free",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        transmat_prior: float = 0.0,
        stickiness: float = 0.0,
        variance_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.n_components = n_components
        self.inference = inference
        self.n_hypotheses = n_hypotheses
        self.n_sweeps = n_sweeps
        self.burn_in = burn_in
        self.diagonal = diagonal
        self.topology = topology
        self.end = end
        self.start = start
        self.init = init
        self.frozen = frozen
        self.transmat_prior = transmat_prior
        self.stickiness = stickiness
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(
        cls,
        *,
        startprob: ArrayLike,
        observation_matrix: ArrayLike,
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        startprob : array-like of shape (n_states,)
        observation_matrix : array-like of shape (n_states, n_features, n_components)
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            The other arrays, named as the fitted attributes are. The offsets and
            `endprob` are optional. One without the regimes' axis serves them all.

        Returns
        -------
        SwitchingLDS
        """
        axes = "n_states", "n_features", "n_components"
        is_lone = check_parameter(observation_matrix, "observation_matrix").ndim == 2
        shape = shape_of(observation_matrix, "observation_matrix", *axes[is_lone:])
        n_states = check_parameter(startprob, "startprob").size
        arrays = {
            "startprob": startprob,
            "observation_matrix": observation_matrix,
            "observation_offset": np.zeros(shape[-2]),
            "transition_offset": np.zeros(shape[-1]),
        } | arrays
        model = cls(n_states, shape[-1], diagonal=(), end=end)
        return model._adopt_chain(arrays, shape[-2])

    def _emission_names(self) -> tuple[str, ...]:
        check_integer(self.n_components, "n_components")
        check_choice(self.inference, "inference", ("merge", "gibbs"))
        check_integer(self.n_hypotheses, "n_hypotheses", maximum=1000)
        check_integer(self.n_sweeps, "n_sweeps")
        check_integer(self.burn_in, "burn_in", 0)
        return REGIME_NAMES

    def _shape(self) -> tuple[int, int, int]:
        return self.n_states, self.n_components, self.n_features_in_

    def _diagonal(self) -> frozenset[str]:
        return frozenset(check_names(self.diagonal, "diagonal", SQUARE))

    def _build_emission(self, arrays: Mapping[str, Any]) -> Regimes:
        return Regimes.from_arrays(arrays, self._shape(), self._diagonal())

    def _sampler(self, n_sweeps: int, random_state: Any = None) -> Sampler:
        seed = int(self._rng(random_state).integers(2**63))
        return Sampler(n_sweeps, self.burn_in, seed)

    def _build(self, arrays: Mapping[str, Any]) -> SwitchingModel:
        parts: Any = super()._build(arrays)
        sampler = self._sampler(self.n_sweeps) if self.inference == "gibbs" else None
        return SwitchingModel(
            parts.chain, parts.emission, int(self.n_hypotheses), sampler
        )

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        summary = summarize(data)
        floor = floor_fraction(self.variance_floor) * noise_scale(data, summary) ** 2
        return replace(constraints, floor=floor, summary=summary)

    def _start_states(
        self,
        chain: MarkovChain,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Start every regime as one system of all the data."""
        assert constraints.summary is not None
        known = stacked(given, self._shape())
        start = start_dynamics(
            data,
            self.n_components,
            constraints.summary,
            diagonal=self._diagonal(),
            given={name: array.mean(axis=0) for name, array in known.items()},
            rng=rng if restart else None,
            drift="transition_offset" not in constraints.frozen,
        )
        return {name: start[name] for name in REGIME_NAMES} | known

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        if data.states is None:
            assert constraints.summary is not None
            data = subsample(data, constraints.summary, _START_FRAMES, whole=True)
        blind = replace(data, states=None)
        flat = self._build(super()._start(blind, constraints, given, restart, rng))
        flat.beam, flat.sampler, known = 1, None, stacked(given, self._shape())
        if self.n_states == 1 or any((a != a[0]).any() for a in known.values()):
            return flat.arrays()
        chain = {name: given[name] for name in MarkovChain.names if name in given}
        guide = GaussianHMM(
            self.n_states,
            topology=self.topology,
            end=self.end,
            init=chain,
            frozen=tuple(chain),
            random_state=rng,
        )
        held = replace(constraints, frozen=constraints.frozen | given.keys())
        return separate_regimes(flat, guide, data, held, known).arrays()

    @property
    def _n_features_out(self) -> int:
        return self._arrays()["initial_mean"].shape[1]

    @labelled("transform")
    @by_partition
    def transform(self, X: Any) -> Array:
        """Compute each frame's expected continuous state, given its whole sequence.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_components).
        """
        return self._map_frames(
            X, lambda model, block: cast(Any, model).states(block), np.nan
        )

    def sample_paths(
        self, X: Any, n_paths: int = 1, *, random_state: Any = None
    ) -> Array:
        """Draw paths of regimes by Gibbs sampling, whatever `inference` is.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        n_paths : int, default=1
            They are the sweeps that follow `burn_in`, so neighbours are correlated.
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_paths, n_frames).
        """
        check_output("n_paths", n_paths, self._pack(X, reset=False).n_frames)
        sampler = self._sampler(n_paths, random_state)

        def draw(model: Any, block: Sequences) -> Array:
            return np.transpose(list(model.draws(block, model.forward(block), sampler)))

        return ragged([own.T for own in self._map_frames(X, draw, "hold")])

"""Hidden Markov models whose frames also depend on earlier frames."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._data import (
    check_choice,
    check_parameter,
)
from ..._training import Tolerance
from ...emissions._autoregression import Autoregression, BuriedEdges
from ...transitions import Markov
from .._hmm._estimator import HMM
from .._hmm._layout import Layout


class _Lagged(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    lags: Any
    first_frames: str

    def _n_hidden(self, layout: Layout) -> int:
        check_choice(self.first_frames, "first_frames", ("model", "condition"))
        return max(layout.lags, default=0) * (self.first_frames == "condition")

    def _adopt_lagged(self, arrays: dict[str, Any]) -> Self:
        """Become fitted. Without "weights", the arrays may lack the axis of n_mix."""
        shape = check_parameter(arrays["intercepts"], "intercepts").shape
        if len(shape) not in (2, 3) or 0 in shape:
            raise ValueError(
                "intercepts must have shape (n_states, n_mix, n_features) or "
                f"(n_states, n_features), not {shape}."
            )
        self.n_states, self.n_mix = shape[0], shape[1] if len(shape) == 3 else 1
        if len(shape) == 2:
            for name in self._parts()[0].state_axes().keys() & arrays.keys() - {
                "weights",
                "edges",
            }:
                arrays[name] = np.atleast_1d(check_parameter(arrays[name], name))[
                    :, None
                ]
        if self.lags is None:
            self.lags = (*check_parameter(arrays["coefs"], "coefs").shape, 0, 0, 0)[2]
        if self.n_mix == 1:
            arrays.setdefault("weights", np.ones((shape[0], 1)))
        arrays.setdefault("feature_means", np.zeros(shape[-1]))
        arrays.setdefault("feature_variances", np.ones(shape[-1]))
        return self._adopt_chain(arrays, shape[-1])


class AutoregressiveHMM(_Lagged, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model with a vector autoregression, or a mixture, in each state.

    In state k and component m, frame t is Gaussian with the mean `intercepts_[k, m]`
    plus the sum over l of `coefs_[k, m, l] @ x[t - lags[l]]`. On a univariate signal
    this is the hidden-filter HMM.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    n_mix : int, default=1
        Number of autoregressions in each state.
    lags : int or list of int, default=1
        How many frames back each regressor lies. An integer p means 1 to p, and 0 gives
        a plain HMM.
    covariance_type : str or structure object, default="diag"
        That of the noise, as in `GaussianHMM`.
    first_frames : {"model", "condition"}, default="model"
        "model" scores every frame, so that models with different lags can be compared.
        A regressor from before the start, like a missing one, is integrated out under
        `feature_means_` and `feature_variances_`. "condition" takes the first max(lags)
        frames as given, as least squares does.
    ridge : float, default=0.0
        Shrinks the coefficients, as would this many frames in which the past has no
        effect. It does not depend on the units.
    init : {"auto", "segments", "random"} or dict, default="auto"
        "segments" cuts each sequence into equal parts, and is what "auto" means for a
        chain that never moves back. Otherwise "auto" races clusterings of the frames by
        level and by dynamics. A dict gives starting values for any of the fitted
        arrays, named without their underscore.
    topology, end, start, frozen, transmat_prior, stickiness, emission_prior
        As in `GaussianHMM`.
    variance_floor : float, default=1e-6
        The least noise variance, as a share of the noise's variance over all the
        states. 0 gives plain maximum likelihood.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    startprob_, transmat_, endprob_, state_occupancy_ : ndarray
        As in `GaussianHMM`.
    weights_ : ndarray of shape (n_states, n_mix)
    intercepts_ : ndarray of shape (n_states, n_mix, n_features)
    coefs_ : ndarray of shape (n_states, n_mix, n_lags, n_features, n_features)
        Entry [..., l, i, j] is the effect on feature i of feature j at the l-th lag.
    covariances_ : ndarray
        Of the noise, shaped as in `GMMHMM`.
    feature_means_, feature_variances_ : ndarray of shape (n_features,)
        Of the training frames. EM leaves them alone.
    history_, n_iter_, converged_, n_features_in_, feature_names_in_
        As in `GaussianHMM`.

    See Also
    --------
    BuriedMarkovModel : Chooses a few earlier features for each feature.

    Notes
    -----
    With first_frames="condition" the likelihood is that of statsmodels'
    `MarkovRegression` on lagged values. Hamilton's model switches the mean and not the
    intercept, so it differs.

    Forecasts sum exactly over all future paths. What is known before a gap does not
    carry across it, so gaps make estimates and forecasts less sharp.
    `LinearDynamicalSystem` does carry it.

    With d features and D = d (1 + n_lags), a frame costs about D^2 for each Gaussian,
    and up to D^3 if an entry or a regressor is missing. Models with over 50 million
    moments (Gaussians times D^2) are refused.

    Score spaces are of the first order, with `wrt` among "intercepts" (the default),
    "coefs", "covariances", "weights" and "transmat".

    References
    ----------
    .. [1] J. D. Hamilton, "A new approach to the economic analysis of nonstationary
       time series and the business cycle", Econometrica 57(2), 1989.
    .. [2] P. Kenny, M. Lennig and P. Mermelstein, "A linear predictive HMM for
       vector-valued observations with applications to speech recognition", IEEE
       Transactions on Acoustics, Speech, and Signal Processing 38(2), 1990.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import AutoregressiveHMM
    >>> t = np.arange(200)
    >>> signal = np.sin(np.where(t < 100, 0.3, 1.5) * t)
    >>> signal += np.random.default_rng(0).normal(0, 0.01, 200)
    >>> model = AutoregressiveHMM(2, lags=2, random_state=0).fit([signal])
    >>> path = model.predict([signal])[0]
    >>> len(set(path[5:95])), len(set(path[[50, 150]]))
    (1, 2)
    """

    def __init__(
        self,
        n_states: int = 2,
        n_mix: int = 1,
        *,
        lags: int | Iterable[int] = 1,
        covariance_type: Any = "diag",
        first_frames: str = "model",
        ridge: float = 0.0,
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
        start: str = "free",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        transmat_prior: float = 0.0,
        stickiness: float = 0.0,
        emission_prior: float = 0.0,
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
        self.n_mix = n_mix
        self.lags = lags
        self.covariance_type = covariance_type
        self.first_frames = first_frames
        self.ridge = ridge
        self.topology = topology
        self.end = end
        self.start = start
        self.init = init
        self.frozen = frozen
        self.transmat_prior = transmat_prior
        self.stickiness = stickiness
        self.emission_prior = emission_prior
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(  # type: ignore[override]
        cls,
        *,
        intercepts: ArrayLike,
        coefs: ArrayLike,
        lags: Any = None,
        covariance_type: Any = "diag",
        first_frames: str = "model",
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        intercepts : array-like of shape (n_states, n_mix, n_features)
            If it lacks the axis of n_mix, so do `coefs` and `covariances`.
        coefs : array-like of shape (n_states, n_mix, n_lags, n_features, n_features)
        lags : list of int, default=None
            None means 1 to n_lags.
        covariance_type, first_frames, end
            As in the constructor.
        **arrays : array-like
            `startprob`, `transmat`, `covariances` and, for a mixture, `weights`.
            `feature_means` and `feature_variances` default to 0 and 1.

        Returns
        -------
        AutoregressiveHMM
        """
        model = cls(
            lags=lags,
            covariance_type=covariance_type,
            first_frames=first_frames,
            end=end,
        )
        return model._adopt_lagged({"intercepts": intercepts, "coefs": coefs, **arrays})

    def _parts(self) -> tuple[Any, Any]:
        return Autoregression(
            self.lags, self.covariance_type, self.n_mix, self.ridge
        ), Markov()


class BuriedMarkovModel(_Lagged, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Autoregressive HMM in which each state has its own few edges from the past.

    An edge runs from one feature at one lag to one feature of the present frame.
    Training aligns the frames with the states, adds each feature's best parents one at
    a time, and then runs EM with those edges.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    n_mix : int, default=1
        Number of Gaussians in each state. They share its edges, not the coefficients.
    lags : int or list of int, default=2
        Where parents are looked for. An integer p means 1 to p frames back.
    max_parents : int, default=1
        The most edges into each feature in each state.
    selection : {"cmi", "ear"}, default="cmi"
        What an edge gains, given the child's parents so far. "cmi" is the information
        between child and parent in that state. "ear" subtracts their information over
        all frames, so it favours dependence that tells the state from its rivals. As
        the `estimator` of `GenerativeClassifier` or `GenerativeScoreSpace`, those are
        the frames of all classes.
    edge_penalty : float, default=1.0
        What an edge must gain, as a multiple of its cost under BIC.
    covariance_type, first_frames, ridge, topology, end, start, init, frozen
        As in `AutoregressiveHMM`. `init={"edges": mask}` fixes the edges.
    transmat_prior, stickiness, emission_prior, variance_floor
        As in `AutoregressiveHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`. A warm start keeps the edges.

    Attributes
    ----------
    edges_ : boolean ndarray of shape (n_states, n_lags, n_features, n_features)
        Entry [k, l, i, j] is an edge in state k to feature i from j at the l-th lag.
    coefs_ : ndarray of shape (n_states, n_mix, n_lags, n_features, n_features)
        Zero where there is no edge. The other attributes are `AutoregressiveHMM`'s.

    See Also
    --------
    AutoregressiveHMM : Regresses on whole earlier frames.

    Notes
    -----
    An edge must gain `edge_penalty` times log(n) / 2n, in a state of n frames. Wrapped
    in a `Pipeline` inside a classifier, the model sees only the frames of its own
    class. Sparse edges save parameters, but not time.

    `skgm.metrics.conditional_mutual_information` and `explaining_away_residual` give
    the two measures for any columns and labels. Like the selection, they see only
    linear dependence.

    References
    ----------
    .. [1] J. A. Bilmes, "Buried Markov models for speech recognition", ICASSP, 1999.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import BuriedMarkovModel
    >>> frames = np.random.default_rng(0).normal(size=(500, 3))
    >>> frames[2:, 0] += frames[:-2, 1]
    >>> model = BuriedMarkovModel(1, lags=2, edge_penalty=2).fit([frames])
    >>> np.argwhere(model.edges_[0]).tolist()
    [[1, 0, 1]]
    """

    def __init__(
        self,
        n_states: int = 2,
        n_mix: int = 1,
        *,
        lags: int | Iterable[int] = 2,
        max_parents: int = 1,
        selection: str = "cmi",
        edge_penalty: float = 1.0,
        covariance_type: Any = "diag",
        first_frames: str = "model",
        ridge: float = 0.0,
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
        start: str = "free",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        transmat_prior: float = 0.0,
        stickiness: float = 0.0,
        emission_prior: float = 0.0,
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
        self.n_mix = n_mix
        self.lags = lags
        self.max_parents = max_parents
        self.selection = selection
        self.edge_penalty = edge_penalty
        self.covariance_type = covariance_type
        self.first_frames = first_frames
        self.ridge = ridge
        self.topology = topology
        self.end = end
        self.start = start
        self.init = init
        self.frozen = frozen
        self.transmat_prior = transmat_prior
        self.stickiness = stickiness
        self.emission_prior = emission_prior
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(  # type: ignore[override]
        cls,
        *,
        intercepts: ArrayLike,
        coefs: ArrayLike,
        lags: Any = None,
        covariance_type: Any = "diag",
        first_frames: str = "model",
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model, as `AutoregressiveHMM.from_params` does.

        Unless `edges` is given, there is one wherever `coefs` is not zero.

        Returns
        -------
        BuriedMarkovModel
        """
        used = np.atleast_2d(check_parameter(coefs, "coefs")) != 0
        arrays.setdefault("edges", used.any(axis=1) if used.ndim == 5 else used)
        model = cls(
            lags=lags,
            covariance_type=covariance_type,
            first_frames=first_frames,
            end=end,
        )
        return model._adopt_lagged({"intercepts": intercepts, "coefs": coefs, **arrays})

    def _parts(self) -> tuple[Any, Any]:
        settings = self.lags, self.covariance_type, self.n_mix, self.ridge
        edges = self.max_parents, self.selection, self.edge_penalty
        return BuriedEdges(*settings, *edges), Markov()

"""Hidden Markov models that emit Gaussians, or mixtures of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from ..._base import shape_of
from ..._training import Tolerance
from ...emissions._gaussian import Gaussian, GaussianMixtures
from ...transitions import Markov
from .._hmm._estimator import HMM


class GaussianHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model with one Gaussian in each state.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    covariance_type : str or structure object, default="diag"
        "spherical", "diag", "full", "tied" (one matrix for all Gaussians), "semi-tied",
        "factor" or "directed". The last three have settings, and fitted attributes of
        their own: see `SemiTied`, `Factor` and `Directed` in `skgm.covariance`.
    topology : {"ergodic", "left-right", "bakis"} or array-like, default="ergodic"
        The transitions allowed: all; stay or step; stay, step or skip one; or those in
        a boolean mask of shape (n_states, n_states). A chain that never moves back
        starts in its first state.
    end : {"any", "last"}, default="any"
        "any" gives the likelihood of a sequence given its length. With "last", a
        sequence must end by leaving the last state.
    start : {"free", "stationary"}, default="free"
        Whether the first state has probabilities of its own, or follows the chain's
        stationary distribution.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        How to find starting values, as in `HMM`. A dict gives any of "startprob",
        "transmat", "endprob", "means" and "covariances"; the others are estimated to
        suit them.
    frozen : collection of str, or dict, default=()
        Names, as in `init`, of parameters that keep their starting values.
        A dict gives each name True, or a boolean mask of the entries to keep.
    transmat_prior : float, default=0.0
        A count added to each allowed transition: a Dirichlet prior's parameter less 1.
    stickiness : float, default=0.0
        A further count added to each state's transition to itself.
    emission_prior : float, default=0.0
        A number of frames, spread like all the training data, added to each state.
    variance_floor : float, default=1e-6
        The least variance, as a share of each feature's variance in the training
        data. 0 gives plain maximum likelihood.
    max_iter : int, default=1000
        The most EM iterations.
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum. With a number, EM stops when the objective gains
        less than that for each frame. 0 runs exactly `max_iter` iterations.
    n_init : int, default=1
        Number of starts. The likeliest result is kept.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted parameters.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    n_jobs : int, default=None
        How many starts run at once. Each uses threads in any case.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    startprob_ : ndarray of shape (n_states,)
    transmat_ : ndarray of shape (n_states, n_states)
        Row i sums to 1 - endprob_[i].
    endprob_ : ndarray of shape (n_states,)
        The probability of leaving the chain from each state; zeros if end="any".
    means_ : ndarray of shape (n_states, n_features)
    covariances_ : ndarray
        Of shape (n_states, n_features) if "diag", (n_states, n_features, n_features)
        if "full", (n_states,) if "spherical" and (n_features, n_features) if "tied".
    state_occupancy_ : ndarray of shape (n_states,)
        The expected number of training frames in each state. `fit` warns of zeros.
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood, plus any log prior, as each iteration began.
    n_iter_ : int
    converged_ : bool
        Whether `tol` was met.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the sequences had column names.

    See Also
    --------
    GMMHMM : A mixture of Gaussians in each state.
    HMM : Any emission on any kind of chain.

    References
    ----------
    .. [1] L. R. Rabiner and B.-H. Juang, "Fundamentals of Speech Recognition", Prentice
       Hall, 1993.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import GaussianHMM
    >>> series = np.array([0.1, -0.2, 0.0, 0.2, 4.1, 3.8, 4.0])
    >>> GaussianHMM(2, topology="left-right").fit([series]).predict([series])[0]
    array([0, 0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        n_states: int = 2,
        *,
        covariance_type: Any = "diag",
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
        self.covariance_type = covariance_type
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
        means: ArrayLike,
        covariance_type: Any = "diag",
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        means : array-like of shape (n_states, n_features)
        covariance_type : str, default="diag"
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            `startprob`, `transmat` and `covariances`, shaped as the fitted attributes
            are. `endprob` is optional, and implies end="last".

        Returns
        -------
        GaussianHMM
        """
        n_states, n_features = shape_of(means, "means", "n_states", "n_features")
        model = cls(n_states, covariance_type=covariance_type, end=end)
        return model._adopt_chain({"means": means, **arrays}, n_features)

    def _parts(self) -> tuple[Any, Any]:
        return Gaussian(self.covariance_type), Markov()


class GMMHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model with a mixture of Gaussians in each state.

    Training starts with one Gaussian a state and splits the heaviest until there are
    `n_mix`. A Gaussian that starves is split anew from another, if its state has the
    frames for that, and otherwise keeps a weight near 0.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    n_mix : int, default=1
        Number of Gaussians in each state.
    covariance_type, variance_floor
        As in `GaussianHMM`.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        As in `GaussianHMM`. A dict may hold "weights" too.
    topology, end, start, frozen, transmat_prior, stickiness, emission_prior
        As in `GaussianHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`. `max_iter` counts from the last split.

    Attributes
    ----------
    weights_ : ndarray of shape (n_states, n_mix)
    means_ : ndarray of shape (n_states, n_mix, n_features)
    covariances_ : ndarray
        Of shape (n_states, n_mix, n_features) if "diag",
        (n_states, n_mix, n_features, n_features) if "full", (n_states, n_mix) if
        "spherical" and (n_features, n_features) if "tied".
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    See Also
    --------
    GaussianHMM : One Gaussian in each state.
    SemiContinuousHMM : One pool of Gaussians for all the states.

    References
    ----------
    .. [1] L. R. Rabiner and B.-H. Juang, "Fundamentals of Speech Recognition", Prentice
       Hall, 1993.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import GMMHMM
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(length, 3)) for length in (40, 55, 70)]
    >>> model = GMMHMM(4, n_mix=2, topology="left-right").fit(X)
    >>> model.means_.shape, model.score_samples(X).shape
    ((4, 2, 3), (3,))
    """

    def __init__(
        self,
        n_states: int = 2,
        n_mix: int = 1,
        *,
        covariance_type: Any = "diag",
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
        self.covariance_type = covariance_type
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
        means: ArrayLike,
        covariance_type: Any = "diag",
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        means : array-like of shape (n_states, n_mix, n_features)
        covariance_type : str, default="diag"
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            `startprob`, `transmat`, `weights` and `covariances`, shaped as the fitted
            attributes are. `endprob` is optional, and implies end="last".

        Returns
        -------
        GMMHMM
        """
        n_states, n_mix, n_features = shape_of(
            means, "means", "n_states", "n_mix", "n_features"
        )
        model = cls(n_states, n_mix, covariance_type=covariance_type, end=end)
        return model._adopt_chain({"means": means, **arrays}, n_features)

    def _parts(self) -> tuple[Any, Any]:
        return GaussianMixtures(self.covariance_type, self.n_mix), Markov()

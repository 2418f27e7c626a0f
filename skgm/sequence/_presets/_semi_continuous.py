"""The hidden Markov model whose states share their Gaussians."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._base import shape_of
from ..._data import check_parameter
from ..._training import Tolerance
from ...emissions import GaussianPool
from ...transitions import Markov
from .._hmm._estimator import HMM


class SemiContinuousHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model whose states mix one shared pool of Gaussians.

    The pool is scored once a frame, and a further state costs only its weights.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    n_components : int, default=8
        Number of Gaussians in the pool.
    covariance_type : str or structure object, default="diag"
    variance_floor : float, default=1e-6
        As in `GaussianHMM`.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        As in `GaussianHMM`. A dict may hold "weights" too.
    topology, end, start, frozen, transmat_prior, stickiness, emission_prior
        As in `GaussianHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_states, n_components)
    means_ : ndarray of shape (n_components, n_features)
    covariances_ : ndarray
        Shaped as in `skgm.mixture.GaussianMixture`.
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    See Also
    --------
    GMMHMM : Each state has Gaussians of its own.

    References
    ----------
    .. [1] L. R. Rabiner and B.-H. Juang, "Fundamentals of Speech Recognition", Prentice
       Hall, 1993.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import SemiContinuousHMM
    >>> X = np.random.default_rng(0).normal(size=(5, 60, 3))
    >>> model = SemiContinuousHMM(4, 6, topology="left-right").fit(X)
    >>> model.weights_.shape, model.means_.shape
    ((4, 6), (6, 3))
    """

    def __init__(
        self,
        n_states: int = 2,
        n_components: int = 8,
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
        self.n_components = n_components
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
        weights: ArrayLike,
        means: ArrayLike,
        covariance_type: Any = "diag",
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        weights : array-like of shape (n_states, n_components)
        means : array-like of shape (n_components, n_features)
        covariance_type : str, default="diag"
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            `startprob`, `transmat` and `covariances`, shaped as the fitted attributes
            are. `endprob` is optional, and implies end="last".

        Returns
        -------
        SemiContinuousHMM
        """
        size, n_features = shape_of(means, "means", "n_components", "n_features")
        n_states = len(np.atleast_2d(check_parameter(weights, "weights")))
        model = cls(n_states, size, covariance_type=covariance_type, end=end)
        arrays |= {"weights": weights, "means": means}
        return model._adopt_chain(arrays, n_features)

    def _parts(self) -> tuple[Any, Any]:
        return GaussianPool(self.n_components, self.covariance_type), Markov()

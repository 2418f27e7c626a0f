"""The hidden Markov model of mixed columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from ..._data import (
    check_parameter,
)
from ..._training import Tolerance
from ...transitions import Markov
from .._hmm._estimator import HMM
from .._hmm._stream_spec import (
    Stream,
    check_streams,
)


class MultiStreamHMM(HMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model in which each group of columns has its own emission.

    The groups are independent given the state. A state's log density is the sum of
    theirs, each times its weight; unless all weights are 1, it is not normalised.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    streams : dict of str to Stream, default=None
        Each column of X must be in exactly one. A stream's settings are parameters
        too, such as ``streams__audio__weight``. None is one Gaussian stream, "all".
    variance_floor : float, default=1e-6
        As in `GaussianHMM`, for Gaussian streams.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        As in `GaussianHMM`. A dict may hold arrays such as "audio_means".
    topology, end, start, frozen, transmat_prior, stickiness, emission_prior
        As in `GaussianHMM`.
    max_iter, tol, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.

    Attributes
    ----------
    <stream>_<array>_ : ndarray
        Each stream has the arrays of the HMM with its emission, such as `audio_means_`
        or `clicks_lambdas_`.
    columns_ : dict of str to ndarray
        The positions of each stream's columns.
    alphabets_ : dict of str to ndarray
        The tokens of each categorical stream.
    startprob_, transmat_, endprob_, state_occupancy_, history_, n_iter_, converged_
        As in `GaussianHMM`.
    n_features_in_ : int

    See Also
    --------
    Stream : Describes one group of columns.
    MixedMemoryHMM : Gives each stream its own chain.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import MultiStreamHMM, Stream
    >>> frames = np.array([[0.1, 1], [-0.1, 0], [0.0, 2], [5.1, 9], [4.9, 11]])
    >>> streams = {"level": Stream(0), "clicks": Stream(1, "poisson")}
    >>> model = MultiStreamHMM(2, streams, topology="left-right").fit([frames])
    >>> model.clicks_lambdas_.round(2).tolist()
    [[1.0], [10.0]]
    """

    _parts_parameter = "streams"
    _needs_every_column = True

    def __init__(
        self,
        n_states: int = 2,
        streams: Mapping[str, Stream] | None = None,
        *,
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
        self.streams = streams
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
        streams: Mapping[str, Stream],
        startprob: ArrayLike,
        columns: int | list[str],
        end: str = "any",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        streams : dict of str to Stream
            Categorical ones must declare their `alphabet`.
        startprob : array-like of shape (n_states,)
        columns : int or list of str
            How many columns X has, or their names.
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            `transmat` and the streams' arrays, such as `audio_means`. `endprob` is
            optional, and implies end="last".

        Returns
        -------
        MultiStreamHMM
        """
        model = cls(check_parameter(startprob, "startprob").size, streams, end=end)
        return model._adopt_chain({"startprob": startprob, **arrays}, columns)

    def _parts(self) -> tuple[Any, Any]:
        return check_streams(self.streams), Markov()

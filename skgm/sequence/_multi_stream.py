"""The hidden Markov model of mixed columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import NamedParts, by_partition
from .._data import (
    Array,
    Sequences,
    as_sequence_list,
    check_alphabet,
    check_parameter,
    column_labels,
    labelled,
    pack_mixed,
    ragged,
)
from .._emissions import Emission, Part, Streams
from .._models import ChainModel
from .._training import Constraints, Fit, Tolerance, summarize
from ._clustered import ClusteredHMM
from ._custom_hmm import CustomHMM, check_frozen_together
from ._stream_spec import (
    Stream,
    check_streams,
    find_columns,
)
from ._stream_start import embed_streams, flat_emissions, grow_mixtures


class MultiStreamHMM(NamedParts, ClusteredHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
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
    init : {"auto", "segments", "random"} or dict, default="auto"
        "segments" cuts each sequence into equal parts, and "random" clusters around
        random frames. "auto" is "segments" for a chain that never moves back, and
        otherwise races several clusterings. A dict gives starting values for any of
        "startprob", "transmat", "endprob" and arrays such as "audio_means".
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
    topology, end, frozen, n_init, warm_start, random_state, n_jobs, verbose
        As in `GaussianHMM`.
    transmat_prior, stickiness, emission_prior : float, default=0.0
        Conjugate priors, as in `GaussianHMM`.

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

    columns_: dict[str, Array]
    alphabets_: dict[str, Array]

    _parts_parameter = "streams"

    def __init__(
        self,
        n_states: int = 2,
        streams: Mapping[str, Stream] | None = None,
        *,
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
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

    def _named_parts(self) -> dict[str, Any]:
        items = self.streams.items() if isinstance(self.streams, Mapping) else ()
        return {str(name): one for name, one in items if isinstance(one, Stream)}

    @classmethod
    def from_params(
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
        n_features = model._lay_out(columns)
        return model._adopt_chain({"startprob": startprob, **arrays}, n_features)

    def _lay_out(self, columns: int | list[str]) -> int:
        """Set what `fit` would learn from the columns of X, and count them."""
        labels: list[Any] = list(
            range(columns) if isinstance(columns, int) else columns
        )
        if not isinstance(columns, int):
            self.feature_names_in_ = np.array(labels, object)
        self.columns_ = self._find_columns(labels)
        self.alphabets_ = {
            name: check_alphabet(stream.alphabet)
            for name, stream in self._streams().items()
            if stream.emission == "categorical"
        }
        return len(labels)

    def _streams(self) -> Mapping[str, Stream]:
        return check_streams(self.streams)

    def _find_columns(self, labels: list[Any]) -> dict[str, Array]:
        return find_columns(self._streams(), labels)

    def sample(
        self,
        n_samples: int = 1,
        n_frames: int | None = None,
        *,
        random_state: Any = None,
    ) -> tuple[Array, Array]:
        """Draw sequences with their states. Stream weights play no part.

        Parameters
        ----------
        n_samples, n_frames, random_state
            As in `GaussianHMM.sample`.

        Returns
        -------
        X, paths : object ndarrays of shape (n_samples,)
            Items have shapes (n_frames, n_features) and (n_frames,). Frames have dtype
            object if some tokens are not integers.
        """
        X, paths = super().sample(n_samples, n_frames, random_state=random_state)
        return ragged([self._with_tokens(frames) for frames in X]), paths

    @labelled("feature")
    @by_partition
    def impute(self, X: Any) -> Array:
        """Fill each missing number with its expectation, and token with the likeliest.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_features), and dtype object if some tokens
            are not integers.
        """
        result = []
        for codes, given in zip(super().impute(X), as_sequence_list(X)):
            frames = self._with_tokens(codes)
            for name, tokens in self.alphabets_.items():
                # A token outside the alphabet is not missing, and stays as it was.
                column = self.columns_[name][0]
                if (unseen := codes[:, column] == len(tokens)).any():
                    cells = np.array(given, object).reshape(codes.shape)
                    frames = frames.astype(object)
                    frames[unseen, column] = cells[unseen, column]
            result.append(frames)
        return ragged(result)

    def _with_tokens(self, frames: Array) -> Array:
        """Turn codes back into tokens; that of unseen ones becomes NaN."""
        result = frames.astype(np.result_type(np.float64, *self.alphabets_.values()))
        for name, tokens in self.alphabets_.items():
            column = self.columns_[name][0]
            codes = frames[:, column].astype(np.intp)
            result[:, column] = np.append(tokens, np.nan)[codes]
        return result

    def _alone(self) -> dict[str, Any]:
        """Return, for each stream, an HMM that knows how to build its emission."""
        models = {}
        for name, stream in self._streams().items():
            models[name] = model = stream._alone(self.n_states)
            model.n_features_in_ = len(self.columns_[name])
            if name in self.alphabets_:
                model.alphabet_ = self.alphabets_[name]
        return models

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        streams, items = self._streams(), as_sequence_list(X)
        if reset:
            self.columns_ = self._find_columns(column_labels(items[0]))
            self.alphabets_ = {}
        worded = {n: s for n, s in streams.items() if s.emission == "categorical"}
        declared = {
            name: check_alphabet(stream.alphabet)
            for name, stream in worded.items()
            if stream.alphabet is not None
        }
        places = {name: self.columns_[name][0] for name in worded}
        data, alphabets = pack_mixed(
            self, X, places, declared | self.alphabets_, closed=declared, reset=reset
        )
        if reset:
            self.alphabets_ = alphabets
        for name, model in self._alone().items():
            if hasattr(model, "_check_frames"):
                model._check_frames(data, self.columns_[name])
        return data

    def _emission_names(self) -> tuple[str, ...]:
        names = [
            f"{name}_{array}"
            for name, model in self._alone().items()
            for array in model._emission_names()
        ]
        if len(set(names)) < len(names):
            raise ValueError(f"The names in streams make arrays clash: {names}.")
        return tuple(names)

    def _state_axes(self) -> dict[str, int]:
        return {
            f"{name}_{array}": axis
            for name, model in self._alone().items()
            for array, axis in model._state_axes().items()
        }

    def _state_keys(self) -> Array:
        """Rank by means and variances or, if a stream has none, by the arrays."""
        customs = [m for m in self._alone().values() if isinstance(m, CustomHMM)]
        if all(hasattr(model.emission, "moments") for model in customs):
            return super()._state_keys()
        arrays = self._arrays()
        rows = [arrays[name].reshape(self.n_states, -1) for name in self._state_axes()]
        return np.hstack(rows).T

    def _name_groups(self) -> dict[str, tuple[str, ...]]:
        """A stream's name stands for all its arrays."""
        return {
            name: tuple(f"{name}_{array}" for array in model._emission_names())
            for name, model in self._alone().items()
        }

    def _frozen(self) -> frozenset[str]:
        frozen, groups = super()._frozen(), self._name_groups()
        for name, model in self._alone().items():
            if isinstance(model, CustomHMM):
                check_frozen_together(groups[name], frozen)
        return frozen

    def _join(self, emissions: Mapping[str, Emission]) -> Streams:
        return Streams(
            [
                Part(name, self.columns_[name], stream.weight, emissions[name])
                for name, stream in self._streams().items()
            ]
        )

    def _build_emission(self, arrays: Mapping[str, Any]) -> Streams:
        emissions = {}
        for name, model in self._alone().items():
            own = {key: arrays[f"{name}_{key}"] for key in model._emission_names()}
            try:
                emissions[name] = model._build_emission(own)
            except ValueError as error:
                raise ValueError(f"In stream {name!r}: {error}") from error
        return self._join(emissions)

    def _store(self, fit: Fit[ChainModel]) -> None:
        layout = self.columns_, self.alphabets_
        super()._store(fit)
        self.columns_, self.alphabets_ = layout

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        return constraints.with_floor(self.variance_floor, summarize(data))

    def _flat(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Streams:
        return self._join(
            flat_emissions(self._alone(), self.columns_, data, constraints, rng)
        )

    def _embed(self, frames: Array) -> Array:
        streams = self._streams()
        return embed_streams(self._alone(), self.columns_, streams, frames)

    def _grow(
        self, model: ChainModel, data: Sequences, constraints: Constraints
    ) -> ChainModel:
        return grow_mixtures(self._streams(), model, data, constraints)

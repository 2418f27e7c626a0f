"""What HMMs whose frames depend on earlier frames share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import GaussianFamily, by_partition
from .._chains import Filter, MarkovChain
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_distribution,
    check_flag,
    check_integer,
    check_lags,
    check_parameter,
    check_real,
    labelled,
    pack_sequences,
    ragged,
    with_lags,
    with_padding,
)
from .._emissions import (
    Autoregressions,
    Emission,
    LagDesign,
    Mixture,
    check_variances,
    covariance_structure,
)
from .._emissions._autoregression import side_by_side
from .._models import AutoregressiveModel, ChainModel, mix_up, search_labels
from .._models._search import likeliest
from .._training import Constraints, parallel_map, run_em, subsample
from ._clustered import ClusteredHMM
from ._forecast import check_output
from ._stream import StateStream, causal_tables

# The most numbers in the moments of all Gaussians, or of a forecast: 400 MB.
_MAX_MOMENTS = 50_000_000
# The most products of a residual and a regressor by which frames are clustered.
_MAX_PRODUCTS = 128
_SHARED = ("feature_means", "feature_variances")


class LaggedHMM(GaussianFamily, ClusteredHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The engine sees each frame with its lags beside it, as an ordinary HMM's."""

    n_mix: int
    lags: Any
    first_frames: str
    ridge: float

    def _gaussian_shape(self) -> tuple[int, ...]:
        return (self.n_states, check_integer(self.n_mix, "n_mix"))

    def _emission_names(self) -> tuple[str, ...]:
        names = [name for name in super()._emission_names() if name != "means"]
        return ("intercepts", "coefs", *names, *_SHARED)

    def _state_axes(self) -> dict[str, int]:
        shared = _SHARED + covariance_structure(self.covariance_type)[0].shared_names
        return {name: 0 for name in self._emission_names() if name not in shared}

    def _pack(self, X: Any, *, reset: bool) -> Sequences:
        return self._lagged(pack_sequences(self, X, reset=reset))

    def _lagged(self, data: Sequences) -> Sequences:
        lags = check_lags(self.lags)
        check_choice(self.first_frames, "first_frames", ("model", "condition"))
        size = data.n_features * (1 + len(lags))
        n_gaussians = (
            check_integer(self.n_states, "n_states") * self._gaussian_shape()[1]
        )
        if n_gaussians * size**2 > _MAX_MOMENTS:
            raise ValueError(
                f"{n_gaussians} Gaussians on {len(lags)} lags of {data.n_features} "
                f"features need {n_gaussians * size**2:,} moments, over the limit of "
                f"{_MAX_MOMENTS:,}. List only the lags that matter, or use fewer "
                "states or features."
            )
        given = max(lags, default=0) if self.first_frames == "condition" else 0
        return with_lags(data, lags, given)

    def _design(self, mean: Array, variance: Array) -> LagDesign:
        ridge = check_real(self.ridge, "ridge")
        return LagDesign.of(check_lags(self.lags), mean, variance, ridge)

    def _mask(self, arrays: Mapping[str, Any], coefs: Array) -> Array | None:
        """Validate the edges, and return those of each Gaussian."""
        return None

    def _build_emission(self, arrays: Mapping[str, Any]) -> Emission:
        size = self.n_features_in_
        shape = (*self._gaussian_shape(), size)
        design = self._design(
            check_parameter(arrays["feature_means"], "feature_means", (size,)),
            check_variances(arrays["feature_variances"], "feature_variances", (size,)),
        )
        intercepts = check_parameter(arrays["intercepts"], "intercepts", shape)
        coefs = check_parameter(
            arrays["coefs"], "coefs", (*shape[:2], len(design.lags), size, size)
        )
        structure, settings = covariance_structure(self.covariance_type)
        bank = Autoregressions.from_intercepts(
            design,
            intercepts.reshape(-1, size),
            np.concatenate(side_by_side(coefs)),
            structure.from_arrays(arrays, shape, settings),
            shape,
            self._mask(arrays, coefs),
        )
        return Mixture(
            check_distribution(arrays["weights"], "weights", shape[:2]), bank
        )

    def _build(self, arrays: Mapping[str, Any]) -> AutoregressiveModel:
        model = super()._build(arrays)
        return AutoregressiveModel(model.chain, model.emission)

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
            for name in self._state_axes().keys() & arrays.keys() - {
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

    # Starting values

    def _flat(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> Mixture:
        summary, size, n_states = (
            constraints.summary,
            self.n_features_in_,
            self.n_states,
        )
        assert summary is not None
        variance = np.maximum(summary.std**2 * summary.varies, constraints.floor)[:size]
        design = self._design(summary.mean[:size], variance)
        structure, settings = covariance_structure(self.covariance_type)
        bank = Autoregressions(
            design,
            np.tile(design.mean, (n_states, 1)),
            np.zeros((n_states, size, len(design.centre))),
            structure.from_variances(np.tile(variance, (n_states, 1)), settings),
            (n_states, 1, size),
        )
        return Mixture(np.ones((n_states, 1)), bank)

    def _search(
        self,
        chain: MarkovChain,
        flat: Emission,
        data: Sequences,
        at_random: bool,
        constraints: Constraints,
        rng: np.random.Generator,
    ) -> ChainModel:
        """Race states that differ in level against states that differ in dynamics."""
        size, summary = self.n_features_in_, constraints.summary
        assert summary is not None
        if self.n_states == 1:
            return ChainModel(chain, flat)

        def by_level() -> ChainModel:
            # Left free, the coefficients would explain the levels away.
            held = replace(constraints, frozen=constraints.frozen | {"coefs"})
            return search_labels(
                chain, flat, data, lambda x: x[:, :size], at_random, held, rng
            )

        def dynamics(frames: Array) -> Array:
            points = np.nan_to_num((frames - summary.mean) / summary.std)
            now, past = np.hsplit(points * summary.varies, [size])
            errors = now - past @ np.linalg.lstsq(past, now, rcond=1e-6)[0]
            # These are the derivatives of one autoregression's likelihood.
            if size * past.shape[1] <= _MAX_PRODUCTS:
                products = (errors[:, :, None] * past[:, None]).reshape(len(now), -1)
            else:
                products = (np.tile(errors, past.shape[1] // size) * past)[
                    :, :_MAX_PRODUCTS
                ]
            return np.hstack([products, errors**2]).round(9)

        def by_dynamics() -> ChainModel:
            return search_labels(
                chain, flat, data, dynamics, at_random, constraints, rng
            )

        if data.n_features == size:
            return by_level()
        if at_random:
            return by_level() if rng.random() < 0.5 else by_dynamics()
        subset = subsample(data, summary, max(8000, 50 * self.n_states))
        race = replace(constraints, frozen=constraints.frozen | set(chain.names))
        starts = by_level(), by_dynamics()
        fits = (run_em(m, subset, race, max_iter=10, tol=1e-4) for m in starts)
        return likeliest(fits, subset).model

    def _grow(
        self, model: ChainModel, data: Sequences, constraints: Constraints
    ) -> ChainModel:
        return mix_up(model, self.n_mix, data, constraints)

    # Methods that need the past

    def _emit(self, model: Any, paths: list[Array], rng: np.random.Generator) -> Array:
        gaussians = model.emission.choose(np.concatenate(paths), rng)
        times = np.concatenate([np.arange(len(path)) for path in paths])
        return model.bank.simulate(gaussians, times, rng)

    @labelled("feature")
    @by_partition
    def impute(self, X: Any) -> Array:
        """Fill each missing entry with its expectation.

        That is given the rest of its frame, the frames at its lags and the smoothed
        state probabilities.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
        """
        filled = super().impute(X)
        data = with_padding(pack_sequences(self, X, reset=False))
        return ragged(
            [
                np.where(np.isnan(frames), full[:, : data.n_features], frames)
                for frames, full in zip(data.split(data.frames), filled)
            ]
        )

    @labelled("forecast")
    def forecast(
        self,
        X: Any,
        n_steps: int = 1,
        *,
        return_std: bool = False,
        return_proba: bool = False,
    ) -> Any:
        """Predict the frames that follow each sequence, summing over all state paths.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)
        n_steps : int, default=1
            With end="last", each step is predicted given that the sequence gets there.
        return_std : bool, default=False
            Whether to add the predictive standard deviations.
        return_proba : bool, default=False
            Whether to add the state probabilities.

        Returns
        -------
        means : ndarray of shape (n_samples, n_steps, n_features)
        stds : ndarray of the same shape, if `return_std`
        probabilities : ndarray (n_samples, n_steps, n_states), if `return_proba`
        """
        model, data = self._model(), pack_sequences(self, X, reset=False)
        request = n_steps, return_std, return_proba
        _check_forecast(model, len(data), *request)

        def ahead(one: Sequences) -> list[Array]:
            running = Filter(model.chain)
            for table in causal_tables(model.emission, self._lagged(one), 0):
                running.advance(table)
            return _forecast(model, running, one.values, *request)

        parts = parallel_map(ahead, data.blocks(model.width, 1))
        results = tuple(map(np.array, zip(*parts)))
        return results if len(results) > 1 else results[0]

    def stream(self, lag: int = 0) -> AutoregressiveStream:
        """Make an object that takes one sequence a frame or a chunk at a time.

        Parameters
        ----------
        lag : int, default=0
            How many later frames each frame's state probabilities wait for. 0 gives
            those of `filter`.

        Returns
        -------
        AutoregressiveStream
        """
        return AutoregressiveStream(self, lag)


def _check_forecast(
    model: Any, n_samples: int, n_steps: int, return_std: bool, return_proba: bool
) -> None:
    n_states, _, size = model.bank.shape
    check_output("n_steps", n_steps, n_samples * (n_states + size))
    check_flag(return_proba, "return_proba")
    needed = n_states * (size * max(model.bank.design.lags, default=0)) ** 2
    if check_flag(return_std, "return_std") and needed > _MAX_MOMENTS:
        raise ValueError(
            f"return_std needs {needed:,} moments for lags this long, over the limit "
            f"of {_MAX_MOMENTS:,}."
        )


def _forecast(
    model: Any,
    running: Filter,
    recent: Array,
    n_steps: int,
    return_std: bool,
    return_proba: bool,
) -> list[Array]:
    states = running.ahead(n_steps)
    return model.forecast(recent, states, return_std) + [states] * bool(return_proba)


class AutoregressiveStream(StateStream):
    """A `StateStream` that remembers the frames that the next ones depend on.

    The `stream` method of `AutoregressiveHMM` and `BuriedMarkovModel` makes one.

    Parameters
    ----------
    estimator : fitted AutoregressiveHMM or BuriedMarkovModel
    lag : int, default=0
        How many later frames each frame waits for.

    Attributes
    ----------
    recent_frames_ : ndarray of shape (n_frames, n_features)
        The latest frames, back to the longest of the estimator's `lags`.

    Examples
    --------
    >>> from skgm.sequence import AutoregressiveHMM
    >>> model = AutoregressiveHMM.from_params(
    ...     startprob=[1], transmat=[[1]], intercepts=[[0]], coefs=[[[[0.5]]]],
    ...     covariances=[[1]])
    >>> stream = model.stream()
    >>> stream.update(8.0).shape, stream.forecast(2).tolist()
    ((1, 1), [[4.0], [2.0]])
    """

    def _restart(self) -> None:
        super()._restart()
        self.recent_frames_ = np.empty((0, self.estimator.n_features_in_))

    def _take(self, frames: ArrayLike) -> Sequences:
        new = with_padding(
            pack_sequences(self.estimator, ragged([frames]), reset=False)
        )
        joined = np.concatenate([self.recent_frames_, new.frames])
        whole = Sequences(joined, np.array([0, len(joined)]), new.weights, True)
        n_kept = max(self._model.bank.design.lags, default=0)
        self.recent_frames_ = joined[max(len(joined) - n_kept, 0) :].copy()
        lagged = self.estimator._lagged(whole)
        return lagged.window(len(joined) - new.n_frames, len(joined))

    def forecast(
        self, n_steps: int = 1, *, return_std: bool = False, return_proba: bool = False
    ) -> Any:
        """Predict the frames after the latest, as `StateStream.forecast` does."""
        request = n_steps, return_std, return_proba
        _check_forecast(self._model, 1, *request)
        results = _forecast(self._model, self._filter, self.recent_frames_, *request)
        return tuple(results) if len(results) > 1 else results[0]

"""How a `SegmentModel` is built from its arrays, and how they start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from .._base import GaussianFamily
from .._chains import MarkovChain, allowed_transitions, is_left_right, uninformed_chain
from .._chains._durations import DURATION_NAMES, Durations, length_table
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_integer,
    check_parameter,
    check_real,
)
from .._emissions import Gaussians, check_variances
from .._emissions._random_mean import RandomMeans
from .._emissions._segments import Regions, SegmentEmission, Trends
from .._models._segment_model import SemiMarkovModel, check_table
from .._training import Constraints, Fit, collect, run_em
from ._gaussian_hmm import GaussianHMM, GaussianStates
from ._hmm import BaseHMM, exits_left_by

_EXTRA_NAMES = {
    "frames": (),
    "regions": (),
    "random-mean": ("mean_variances",),
    "trend": ("trends",),
}
# Powers beyond this are too alike on [0, 1] for their sums to keep their digits.
_MAX_DEGREE = 4
_MAX_REGIONS = 1000
AUTO_DURATION = 100
_HMM_STEPS = 10


def _absent(self: Any) -> NoReturn:
    raise AttributeError("SegmentModel does not offer this method of the HMMs.")


class BaseSegmentModel(GaussianStates, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    segment: str
    duration: str
    max_duration: int | str
    n_regions: int
    degree: int
    duration_prior: float
    max_duration_: int

    _has_weights = False
    transmat_prior = stickiness = emission_prior = 0.0
    # These rest on a chain that takes one step a frame.
    partial_fit = decode_nbest = sample_paths = property(_absent)  # type: ignore[assignment]

    def _gaussian_shape(self) -> tuple[int, ...]:
        regions = (self.n_regions,) if self.segment == "regions" else ()
        return (self.n_states, *regions)

    def _emission_names(self) -> tuple[str, ...]:
        extra = _EXTRA_NAMES[check_choice(self.segment, "segment", _EXTRA_NAMES)]
        for name, most in (("n_regions", _MAX_REGIONS), ("degree", _MAX_DEGREE)):
            check_integer(getattr(self, name), name, maximum=most)
        if extra and self.covariance_type != "diag":
            raise ValueError(
                f"segment={self.segment!r} needs covariance_type='diag', not "
                f"{self.covariance_type!r}."
            )
        check_real(self.duration_prior, "duration_prior")
        durations = DURATION_NAMES[
            check_choice(self.duration, "duration", DURATION_NAMES)
        ]
        return (*super()._emission_names(), *extra, *durations)

    def _name_groups(self) -> dict[str, tuple[str, ...]]:
        self._parameter_names()
        return super()._name_groups() | {"durations": DURATION_NAMES[self.duration]}

    def _build_emission(self, arrays: Mapping[str, Any]) -> SegmentEmission:
        gaussians = GaussianFamily._build_emission(self, arrays)
        assert isinstance(gaussians, Gaussians)
        means, variances = gaussians.means, gaussians.covariance.variances
        if self.segment == "random-mean":
            between = arrays["mean_variances"]
            between = check_variances(between, "mean_variances", means.shape)
            return RandomMeans(means, variances, between)
        if self.segment == "trend":
            shape = (self.n_states, self.degree, self.n_features_in_)
            trends = check_parameter(arrays["trends"], "trends", shape)
            return Trends(np.concatenate([means[:, None], trends], axis=1), variances)
        return Regions(gaussians, len(means) // self.n_states)

    def _build(self, arrays: Mapping[str, Any]) -> Any:
        shape = (self.n_states, self.max_duration_)
        check_table(1, *shape)
        plain = BaseHMM._build(self, arrays)
        assert isinstance(plain.emission, SegmentEmission)
        durations = Durations.from_arrays(
            self.duration, arrays, shape, self.duration_prior
        )
        return SemiMarkovModel(plain.chain, durations, plain.emission)

    def _longest(self, data: Sequences) -> int:
        if not isinstance(self.max_duration, str):
            return check_integer(self.max_duration, "max_duration")
        check_choice(self.max_duration, "max_duration, unless a number,", ["auto"])
        if isinstance(self.init, Mapping) and "durationprob" in self.init:
            return table_length(self.init["durationprob"])
        longest = min(data.lengths.max(), AUTO_DURATION)
        if is_left_right(allowed_transitions(self.topology, self.n_states)):
            typical = data.total_weight / data.weights.sum() / self.n_states
            longest = min(longest, np.ceil(4 * typical - 1e-6))
        return max(int(longest), 1)

    def _train(self, data: Sequences) -> Any:
        self._parameter_names()
        if not self._is_warm():
            self.max_duration_ = self._longest(data)
        check_table(data.lengths.max(), self.n_states, self.max_duration_)
        return super()._train(data)

    def _store(self, fit: Fit[Any]) -> None:
        super()._store(fit)
        self.max_duration_ = fit.model.durations.longest

    def _report(self, fit: Fit[Any], data: Sequences, constraints: Constraints) -> None:
        fit = replace(fit, statistics=fit.statistics or collect(fit.model, data))
        super()._report(fit, data, constraints)
        self.state_occupancy_ = fit.model.occupancy(fit.statistics)

    def _state_keys(self) -> Array:
        emission: Any = self._model().emission
        means = emission.gaussians.means.reshape(self.n_states, -1, self.n_features_in_)
        spread = np.sqrt(emission.gaussians.moments()[1].max(axis=0))
        # Else rounding, in a feature on which the states agree, would decide.
        return np.round((means - means.min(axis=(0, 1))).mean(axis=1) / spread, 3).T

    def _moves(self, given: Mapping[str, Any]) -> Array:
        """Return the transitions between segments that the start may use."""
        mask = allowed_transitions(self.topology, self.n_states)
        stays = np.eye(self.n_states, dtype=bool)
        if "transmat" in given:
            moves = check_parameter(given["transmat"], "transmat", mask.shape) > 0
            if (moves & ~mask & ~stays).any():
                raise ValueError("transmat has transitions that topology forbids.")
            return moves
        # Durations do the staying, so only a state with no way out follows itself.
        stuck: Any = ~(mask & ~stays).any(axis=1)
        stuck[-1] &= self.end == "any"
        return (mask & ~stays) | np.diag(stuck)

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Train a plain HMM briefly, and give its states the same mean durations."""
        moves, size = self._moves(given), self.n_states
        hmm = GaussianHMM(
            size,
            covariance_type=self.covariance_type,
            topology=moves | np.eye(size, dtype=bool),
            end=self.end,
            init=self.init if isinstance(self.init, str) else "auto",
        )
        hmm.n_features_in_ = data.n_features
        known = {name: given[name] for name in given.keys() & {"startprob"}}
        if "means" in given:
            known["means"] = (
                self._means(given).reshape(size, -1, data.n_features).mean(1)
            )
            hmm.init = known
        held = replace(constraints, frozen=frozenset(known))
        plain = hmm._build(hmm._start(data, held, known, restart, rng) | known)
        plain = run_em(plain, data, held, max_iter=_HMM_STEPS, tol=1e-3).model
        statistics, graph = collect(plain, data), plain.chain.graph

        counts = np.zeros((size, size))
        counts[graph.sources, graph.targets] = statistics["transitions"][0]
        np.fill_diagonal(counts, 0.0)
        visits = (
            statistics["starts"][0] + counts.sum(axis=0) + 1e-3 * constraints.one_frame
        )
        extra = np.maximum(plain.occupancy(statistics) / visits - 1, 0.5)
        flat = uninformed_chain(moves | np.eye(size, dtype=bool), self.end == "last", 1)
        rows = np.column_stack([counts, statistics["exits"][0]])
        rows += 0.1 * constraints.one_frame * np.column_stack([moves, flat.endprob > 0])
        rows /= rows.sum(axis=1, keepdims=True)
        transmat, endprob = rows[:, :-1], rows[:, -1]
        if "transmat" in given:
            endprob = exits_left_by(np.asarray(given["transmat"], float), self.end)
        elif "endprob" in given:
            endprob = check_parameter(given["endprob"], "endprob", (size,))
            transmat = transmat + np.diag(~moves.any(axis=1))
            transmat *= ((1 - endprob) / transmat.sum(axis=1))[:, None]
        startprob = 0.99 * plain.chain.startprob + 0.01 * flat.startprob

        assert isinstance(plain.emission, Gaussians)
        shape = (*self._gaussian_shape(), data.n_features)
        copies = np.arange(size).repeat(np.prod(shape[1:-1], dtype=int))
        start = plain.emission.take(copies, shape).arrays()
        if self.segment == "random-mean":
            start["mean_variances"] = np.maximum(
                start["covariances"] / 2, constraints.floor
            )
            start["covariances"] = start["mean_variances"]
        return start | {
            **dict(zip(MarkovChain.names, (startprob, transmat, endprob))),
            "trends": np.zeros((size, self.degree, data.n_features)),
            "duration_means": 1 + extra,
            "duration_shapes": np.ones(size),
            "durationprob": length_table(extra, np.ones(size), self.max_duration_),
            "tailprob": extra / (1 + extra),
        }


def table_length(durationprob: Any) -> int:
    shape = check_parameter(durationprob, "durationprob").shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"durationprob must have shape (n_states, max_duration), not {shape}."
        )
    return shape[1]

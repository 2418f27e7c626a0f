"""The steps of speaker-adaptive training and decoding that a recogniser needs."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base import Engine
from .._data import Array, Sequences, side_names, with_frames
from .._training import parallel_map, quiet
from ..recognition import ConfusionPairRescorer, Recognizer
from ..recognition._alignment import frame_states
from ._adapt import aligned_transform, gaussians_of

RECOGNIZERS = Recognizer | ConfusionPairRescorer
# How many times a speaker's transform is estimated, each from better words.
_N_DECODINGS = 2


def _simplified(recognizer: Recognizer) -> Recognizer:
    """Return a copy with one diagonal Gaussian a state.

    The components of a mixture would each follow some speakers, and hide their shift.
    """
    simple = copy(recognizer)
    means, variances = Engine(recognizer).model().emission.moments()
    simple.covariance_type, simple.weights_ = "diag", np.ones((len(means), 1))
    simple.means_, simple.covariances_ = means[:, None], variances[:, None]
    return simple


def _map_speakers(
    target: Recognizer,
    samples: Array,
    alignments: Array,
    weights: Array,
    speakers: Sequence[Array],
    settings: dict[str, Any],
) -> Array:
    """Transform each speaker's samples to suit `target`, whose states they are in."""
    gaussians = gaussians_of(_simplified(target))
    # Silence says nothing of a voice, and would bend the map its own way.
    silent = [] if target.silence_ is None else target.states_[target.silence_]
    shape = settings["transform_type"], settings["n_blocks"], settings["prior"]

    def run(rows: Array) -> Array:
        frames, lengths = np.concatenate(samples[rows]), list(map(len, samples[rows]))
        missing, states = np.isnan(frames), frame_states(alignments[rows], lengths)
        data = Sequences(frames, np.cumsum([0, *lengths]), weights[rows], missing.any())
        spoken = replace(data, states=np.where(np.isin(states, silent), -1, states))
        matrix, bias, _ = aligned_transform(gaussians, spoken, *shape)
        # The matrix would spread one gap over its whole frame.
        gaps = missing & ~missing.all(axis=1, keepdims=True)
        return data.split(
            np.where(gaps, gaussians.means[states], frames) @ matrix.T + bias
        )

    mapped = samples.copy()
    for rows, own in zip(speakers, parallel_map(run, speakers)):
        mapped[rows] = own
    return mapped


def _continued(recognizer: Recognizer, *data: Any, **params: Any) -> Recognizer:
    asked = {name: getattr(recognizer, name) for name in ("warm_start", "max_iter")}
    model = deepcopy(recognizer).set_params(warm_start=True, **params)
    return model.fit(*data).set_params(**asked)


def fit_recognizers(
    estimator: Any,
    X: Any,
    samples: Array,
    y: Any,
    weights: Array,
    speakers: Sequence[Array],
    n_passes: int,
    settings: dict[str, Any],
) -> tuple[Recognizer, Recognizer, Any]:
    """Return the independent, the canonical and the final model."""
    given = estimator if isinstance(estimator, Recognizer) else estimator.recognizer
    if not isinstance(given, Recognizer):
        raise TypeError(f"The rescorer needs a plain Recognizer here, not {given!r}.")
    plain = clone(given).set_params(criterion="ml")
    start = with_frames(X, samples)  # Its column of alignments, if any, is of use.
    independent = canonical = clone(plain).fit(start, y, weights)
    counts = weights if "speaker" in side_names(X) else 1.0 * (weights > 0)
    speakers = [rows for rows in speakers if weights[rows].any()]
    mapped = samples
    with quiet(UserWarning):  # The first fit has warned of the same things.
        for index in range(n_passes):
            found = canonical.align(mapped, y)
            mapped = _map_speakers(
                canonical, samples, found, counts, speakers, settings
            )
            if index:
                canonical = _continued(canonical, mapped, y, weights)
            else:
                canonical = clone(plain).fit(mapped, y, weights, alignments=found)
        if isinstance(estimator, ConfusionPairRescorer):
            if (weights != 1).any():
                raise ValueError("A ConfusionPairRescorer takes no sample_weight.")
            groups = np.zeros(len(samples), int)
            for number, rows in enumerate(speakers):
                groups[rows] = number
            return independent, canonical, clone(estimator).fit(mapped, y, groups)
        if given.criterion == "ml":
            return independent, canonical, canonical
        params = {"criterion": given.criterion, "max_iter": 1}
        return (
            independent,
            canonical,
            _continued(canonical, mapped, y, weights, **params),
        )


def map_utterances(
    independent: Recognizer,
    canonical: Recognizer,
    samples: Array,
    speakers: Sequence[Array],
    settings: dict[str, Any],
    y: Any = None,
) -> Array:
    """Transform each speaker's samples to suit the words given, or else decoded."""
    # The canonical models are too narrow to judge frames not yet transformed.
    guide, mapped, weights = independent, samples, np.ones(len(samples))
    with quiet(UserWarning):  # The last decoding names the utterances that fail.
        for _ in range(_N_DECODINGS):
            found = canonical.align(mapped, guide.predict(mapped) if y is None else y)
            mapped = _map_speakers(
                canonical, samples, found, weights, speakers, settings
            )
            guide = canonical
    return mapped

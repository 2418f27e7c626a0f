"""The base model for those who choose none. Its constants are cross-validated."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base import Engine
from .._data import Labels, Sequences, as_sequence_list, check_labels, pack_tokens
from .._training import deal_folds, fingerprints, quiet
from ..sequence import GMMHMM, CategoricalHMM

_MAX_STATES = 10
_MAX_MIX = 4
# Beside windows, the class models need only this many frames a state, and only this
# many of them give scores. That keeps their cost linear in the classes.
_FRAMES_A_STATE = 3
MAX_MODELS = 26
# EM's tolerance for class models alone, and beside windows.
_FINE, _ROUGH = 0.01, 0.3
# More Gaussians are not worth a score space wider than this.
_MAX_SCORES = 8000
# The most columns of a score space over tokens, unless one state a class needs more.
_MAX_TOKEN_SCORES = 30_000
_MAX_POSITIONS = 200
_TRIAL_FRAMES = 40_000
_DECIMAL = re.compile(r"\s*[-+]?\d*([.,]\d+)+(e[-+]?\d+)?\s*", re.IGNORECASE)


def default_delta_order(n_features: int) -> int:
    """Narrow frames gain most from deltas, and wide ones often hold them already."""
    return 2 if n_features <= 8 else 1 if n_features <= 20 else 0


def default_model(
    data: Sequences,
    labels: Labels,
    n_features: int,
    sizes: tuple[int | None, int | None],
    thinned: bool,
) -> tuple[GMMHMM, int]:
    """Size a left-right GMM-HMM for frames of `n_features`, deltas included.

    `sizes` are its states and Gaussians a state, where those are given. Also returns
    how many frames to average into one, which is 1 unless `thinned`.
    """
    short, typical = np.quantile(
        data.lengths, [0.05, 0.5], weights=labels.weights, method="inverted_cdf"
    )
    n_states = sizes[0] or int(min(round(1.3 * np.sqrt(typical)), short, _MAX_STATES))
    if thinned:
        stride = int(max(min(typical // _FRAMES_A_STATE, short) // n_states, 1))
        return _left_right(n_states, sizes[1] or 1, _ROUGH), stride
    used = labels.codes >= 0
    weights = labels.weights[used] / min(1.0, labels.weights[used].min())
    frames = np.median(np.bincount(labels.codes[used], weights * data.lengths[used]))
    affordable = _MAX_SCORES // (len(labels.classes) * n_states * n_features)
    supported = frames / n_states // (20 + 2 * n_features)
    n_mix = sizes[1] or int(max(min(supported, affordable, _MAX_MIX), 1))
    return _left_right(n_states, n_mix, _FINE), 1


def _left_right(n_states: int, n_mix: int, tol: float) -> GMMHMM:
    return GMMHMM(
        n_states,
        n_mix=n_mix,
        topology="left-right",
        end="last",
        variance_floor=0.01,
        max_iter=100,
        tol=tol,
        random_state=0,
    )


def is_default_model(estimator: Any) -> bool:
    """Tell whether `default_model` could have returned this."""
    if type(estimator) is not GMMHMM:
        return False
    ours = (
        _left_right(estimator.n_states, estimator.n_mix, t) for t in (_FINE, _ROUGH)
    )
    return repr(estimator.get_params()) in [repr(each.get_params()) for each in ours]


def holds_text(X: Any) -> bool:
    """Tell whether X starts with a string, or a sequence that holds strings."""
    first = as_sequence_list(X)[0]
    if isinstance(first, str | bytes):
        return True
    if np.prod(getattr(first, "shape", ())[1:]) > 1:
        return False  # Tokens have one column, so this is stray text among features.
    values = first if isinstance(first, list | tuple) else np.ravel(first)
    return any(isinstance(value, str | bytes) for value in values)


def default_token_model(
    X: Any, y: Any, sample_weight: Any, n_states: int | None
) -> CategoricalHMM:
    """Choose the chain that classifies held-out sequences best.

    Words may be a bag, motifs may lie anywhere, and aligned sites have fixed places,
    so that no one structure would do.
    """
    data, alphabet = pack_tokens(X, None, closed=False)
    if sum(bool(_DECIMAL.fullmatch(str(t))) for t in alphabet) > len(alphabet) / 2:
        raise ValueError(
            "X holds numbers as text. Convert them, as with the decimal and na_values "
            "of pandas.read_csv, or pass a CategoricalHMM if they are tokens."
        )
    labels = check_labels(y, sample_weight, len(data))
    data = replace(data, weights=labels.weights)
    affordable = _MAX_TOKEN_SCORES // (len(labels.classes) * (len(alphabet) + 1))
    length = int(np.median(data.lengths[labels.codes >= 0]))
    chains: list[tuple[int, Any]] = [(1, "ergodic")]
    if (size := min(round(1.3 * length**0.5), _MAX_STATES, affordable)) > 1:
        chains += [(size, "left-right"), (size, "ergodic")]
    aligned = (data.lengths[labels.codes >= 0] == length).all()
    if aligned and 1 < length <= min(_MAX_POSITIONS, affordable):
        steps = np.eye(length, k=1, dtype=bool)
        steps[-1, -1] = True
        chains.append((length, steps))
    if n_states:
        chains = [(n_states, "left-right"), (n_states, "ergodic")]
    models = [
        CategoricalHMM(n, topology=topology, smoothing=0.3, tol=1e-3, random_state=0)
        for n, topology in chains
    ]
    return min(models, key=lambda m: _held_out_errors(m, data, labels, len(alphabet)))


def _held_out_errors(
    model: CategoricalHMM, data: Sequences, labels: Labels, n_symbols: int
) -> float:
    """Train on two thirds of a bounded sample, and count the errors on the rest."""
    fraction = min(_TRIAL_FRAMES / data.n_frames, 1.0)
    most = max(int(fraction * np.bincount(labels.codes + 1)[1:].max()), 3)
    folds = deal_folds(fingerprints(data), labels.codes, 3, most)
    held = folds == 0
    if not held.any():
        return 0.0
    trial = clone(model).set_params(alphabet=range(n_symbols), max_iter=20)
    Engine(trial).pack([[0]], reset=True)
    scores = np.full((len(labels.classes), held.sum()), -np.inf)
    for code, total in enumerate(labels.totals):
        chosen = (labels.codes == code) & (folds > 0)
        if not chosen.any():
            continue
        with quiet(UserWarning):
            fitted = Engine(Engine(trial).fit(data.take(chosen))).model()
        blocks = data.take(held).blocks(fitted.width)
        scores[code] = np.concatenate([fitted.log_likelihoods(b)[0] for b in blocks])
        scores[code] += np.log(total)
    return float(labels.weights[held] @ (scores.argmax(axis=0) != labels.codes[held]))

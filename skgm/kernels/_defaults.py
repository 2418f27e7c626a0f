"""The base model for those who choose none. Its constants are cross-validated."""

from __future__ import annotations

import numpy as np

from .._data import Sequences
from ..discriminant._class_models import Labels
from ..sequence import GMMHMM

_MAX_STATES = 10
_MAX_MIX = 4
# More Gaussians are not worth a score space wider than this.
_MAX_SCORES = 8000


def default_delta_order(n_features: int) -> int:
    """Narrow frames gain most from deltas, and wide ones often hold them already."""
    return 2 if n_features <= 8 else 1 if n_features <= 20 else 0


def default_model(data: Sequences, labels: Labels, n_features: int) -> GMMHMM:
    """Size a left-right GMM-HMM for frames of `n_features`, deltas included."""
    short, typical = np.quantile(
        data.lengths, [0.05, 0.5], weights=labels.weights, method="inverted_cdf"
    )
    n_states = int(min(round(1.3 * np.sqrt(typical)), short, _MAX_STATES))
    used = labels.codes >= 0
    weights = labels.weights[used] / min(1.0, labels.weights[used].min())
    frames = np.median(np.bincount(labels.codes[used], weights * data.lengths[used]))
    affordable = _MAX_SCORES // (len(labels.classes) * n_states * n_features)
    supported = frames / n_states // (20 + 2 * n_features)
    return GMMHMM(
        n_states,
        n_mix=int(max(min(supported, affordable, _MAX_MIX), 1)),
        topology="left-right",
        end="last",
        variance_floor=0.01,
        tol=0.01,
        random_state=0,
    )

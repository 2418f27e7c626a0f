"""From HMMs of units to one set of tied states, and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import Engine
from .._data import Array, check_real
from .._emissions import Mixture
from ..sequence import GMMHMM, GaussianHMM
from ._units import Context, Units


def pool_states(
    models: Mapping[Any, Any],
) -> tuple[dict[Any, Array], dict[Any, Array], dict[str, Array]]:
    """Return each model's transitions and states, and the arrays of all the states.

    Equal states are stored once. Covariances are diagonal if all are, or else full.
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict of one or more named HMMs.")
    transitions = {name: _transitions(name, model) for name, model in models.items()}
    widths = {model.n_features_in_: name for name, model in models.items()}
    if len(widths) > 1:
        raise ValueError(f"The models differ in their number of features: {widths}.")
    mixtures = {name: _mixture(model) for name, model in models.items()}
    n_mix = max(mixture.weights.shape[1] for mixture in mixtures.values())
    diagonal = all(m.components.covariance.moments == "diag" for m in mixtures.values())
    numbers: dict[bytes, int] = {}
    rows: list[tuple[Array, ...]] = []
    states = {}
    for name, mixture in mixtures.items():
        means, covariance = mixture.components.means, mixture.components.covariance
        spreads = covariance.variances if diagonal else covariance.dense()
        spreads = np.broadcast_to(spreads, (len(means), *spreads.shape[1:]))
        own, size = [], mixture.weights.shape[1]
        for state, weights in enumerate(mixture.weights):
            copied = state * size + np.arange(n_mix) % size
            row = np.pad(weights, (0, n_mix - size)), means[copied], spreads[copied]
            key = b"".join(part.tobytes() for part in row)
            own.append(numbers.setdefault(key, len(rows)))
            if own[-1] == len(rows):
                rows.append(row)
        states[name] = np.array(own, np.int64)
    arrays = dict(zip(("weights", "means", "covariances"), map(np.array, zip(*rows))))
    return transitions, states, arrays


def _transitions(name: Any, model: Any) -> Array:
    if not isinstance(model, GaussianHMM | GMMHMM):
        raise TypeError(
            f"{name!r} is no GaussianHMM or GMMHMM, but {type(model).__name__}."
        )
    check_is_fitted(model)
    if not np.any(model.endprob_):
        raise ValueError(f'Model {name!r} has no exit. Train it with end="last".')
    skip = check_real(getattr(model, "skipprob_", 0.0), "skipprob_", maximum=1 - 1e-12)
    matrix = np.pad(np.asarray(model.transmat_, float), 1)
    matrix[0, 1:] = *(1 - skip) * np.asarray(model.startprob_), skip
    matrix[1:-1, -1] = model.endprob_
    return matrix


def _mixture(model: Any) -> Mixture:
    emission = Engine(model).model().emission
    if isinstance(emission, Mixture):
        return emission
    return Mixture(np.ones((model.n_states, 1)), emission)


def split_states(
    units: Units, emission: Mixture
) -> tuple[dict[str, GMMHMM], dict[Any, dict[tuple[str, ...], float]]]:
    """Return an HMM for each unit in each context, and a lexicon of their names."""
    if units.crosses_words:
        raise ValueError(
            "These states depend on the neighbouring words, so no lexicon can name "
            "them. Fit with cross_word=False."
        )
    gaussians, n_mix = emission.components, emission.weights.shape[1]
    diagonal = gaussians.covariance.moments == "diag"
    spreads = gaussians.moments()[1] if diagonal else gaussians.covariance.dense()
    contexts: dict[str, Context] = {}

    def name_of(context: Context) -> str:
        unit, left, right = context[:3]
        if min(units.states[unit]) >= 0:
            left = right = None
        name = (
            f"{left}-" * (left is not None)
            + f"{unit}"
            + f"+{right}" * (right is not None)
        )
        if contexts.setdefault(name, own := Context(unit, left, right)) != own:
            raise ValueError(f"Two units would both be named {name!r}.")
        return name

    lexicon = {
        word: {
            tuple(
                map(name_of, map(Context, chain, (None, *chain), (*chain[1:], None)))
            ): p
            for chain, p in variants.items()
        }
        for word, variants in units.lexicon.items()
    }
    for noise in (*units.fillers, *[units.silence] * (units.silence is not None)):
        name_of(Context(noise))
    models = {}
    for name, context in contexts.items():
        states = np.array(units.states_of(context))
        matrix = units.transitions[context.unit]
        rows = states[:, None] * n_mix + np.arange(n_mix)
        model = models[name] = GMMHMM.from_params(
            startprob=matrix[0, 1:-1] / (1 - matrix[0, -1]),
            transmat=matrix[1:-1, 1:-1],
            endprob=matrix[1:-1, -1],
            weights=emission.weights[states],
            means=gaussians.means[rows],
            covariances=spreads[rows % len(spreads)],
            covariance_type="diag" if diagonal else "full",
        )
        model.skipprob_ = float(matrix[0, -1])
        macros = [f"state_{state}" for state in states]
        model.htk_ = {"states": macros, "transitions": f"T_{context.unit}"}
    return models, lexicon

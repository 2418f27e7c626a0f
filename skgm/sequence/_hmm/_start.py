"""The starting values of an HMM of any parts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._data import Array, Sequences
from ..._emissions import Emission
from ..._models import (
    ChainModel,
    Search,
    chain_model,
    check_paths_exist,
    even_cuts,
    fit_to_labels,
    lean_on_labels,
    mix_up,
    order_by_labels,
    parts_states,
)
from ..._training import Constraints
from ._layout import Layout

# Subsamples of longer sequences say little of how they start and end.
_SHORT = 20


def permuted(
    arrays: Mapping[str, Any], axes: Mapping[str, tuple[int, ...]], order: Array
) -> dict[str, Any]:
    """Put the states in another order."""
    result = dict(arrays)
    for name in axes.keys() & arrays.keys():
        for axis in axes[name]:
            result[name] = np.take(result[name], order, axis)
    return result


def start_hmm(
    layout: Layout,
    data: Sequences,
    constraints: Constraints,
    given: Mapping[str, Any],
    method: str,
    rng: np.random.Generator,
    restart: bool,
    is_symmetric: bool,
) -> dict[str, Any]:
    """Find the states on a plain chain, and then let each part finish its arrays.

    `given` holds the user's arrays, and the inputs' moments as parts take them.
    """
    transitions, emissions = layout.transitions, layout.emissions
    chain = transitions.build_flat(data, given)
    if data.states is not None:
        check_paths_exist(chain, data)
    ordered = method == "segments" or (
        method == "auto" and transitions.is_ordered(chain)
    )
    for member in layout.members:
        member.part.searches_ = not ordered and data.states is None
    flat, taken = emissions.build_flat(constraints, given, rng)
    held = (constraints.frozen | given.keys()) & set(transitions.array_names())
    own = replace(constraints, frozen=frozenset(held | taken))
    size = chain.n_states
    blind = data if data.states is None else replace(data, states=None)
    is_labelled = data.states is not None and data.states.min() >= 0
    model = chain_model(chain, flat)
    if taken >= set(emissions.array_names()):
        pass
    elif is_labelled or size == 1 or (given and parts_states(flat, constraints)):
        model = model.with_emission(
            fit_to_labels(flat, size, data if is_labelled else blind, own)[0]
        )
    elif ordered:
        cuts = even_cuts(size, rng if restart else None)
        model = model.with_emission(fit_to_labels(flat, size, blind, own, cuts)[0])
    else:
        model = _search(layout, model, blind, own, method, rng, restart)
    if data.states is not None and not is_labelled:
        if is_symmetric and not taken:
            order = order_by_labels(model, data)
            model = chain_model(chain, _relabelled(model, order, blind, own))
        model = lean_on_labels(model, data, own)
    model = mix_up(model, emissions.n_mix, data, own)
    model, replaced = transitions.finish(model, data, own, given)
    if emissions.is_plain:
        return layout.members[0].part.finish(model, data, own, given) | replaced
    return model.arrays() | replaced


def _relabelled(
    model: ChainModel, order: Array, data: Sequences, constraints: Constraints
) -> Emission:
    """Fit each state to the frames of the one that `order` puts in its place."""

    def paths(part: Sequences) -> Array:
        return np.concatenate([model.viterbi(b)[1] for b in part.blocks(model.width)])

    states = order.argsort()[data.parts.reduce(paths, np.concatenate)]
    labelled = replace(data, states=states)
    return fit_to_labels(model.emission, len(order), labelled, constraints)[0]


def _search(
    layout: Layout,
    flat: ChainModel,
    data: Sequences,
    constraints: Constraints,
    method: str,
    rng: np.random.Generator,
    restart: bool,
) -> ChainModel:
    chain, frozen = flat.chain, constraints.frozen
    learns = not frozen & {"transmat", "endprob"}
    frozen |= {"endprob"} if learns else {"transmat"}
    if data.n_frames > _SHORT * len(data):
        frozen |= {"startprob", "start_intercepts"}

    def assemble(emission: Emission, _: Array, persists: bool) -> ChainModel:
        return chain_model(chain.sticky() if persists and learns else chain, emission)

    n_symbols = [member.part.n_symbols for member in layout.tokens]
    search = Search(
        flat.emission,
        chain.n_states,
        assemble,
        data,
        replace(constraints, frozen=frozen),
        layout.emissions.continuous,
        layout.emissions.describe,
        max(8000, 10 * max(n_symbols, default=0)),
    )
    if method == "kmeans":
        return search.by_kmeans(1 if restart else 8, rng)
    if method == "random" or restart:
        return search.at_random(rng, any_view=method == "auto")
    best = search.best(rng)
    return chain_model(best.chain.loosened(chain), best.emission)

"""Starting values that tell the regimes of a switching system apart."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base import Engine
from ..._chains import MarkovChain, is_left_right
from ..._data import Array, Sequences
from ..._models._dynamics_start import start_dynamics
from ..._models._regimes import Regimes
from ..._models._switching_model import SwitchingModel
from ..._training import Constraints, Fit, parallel_map, run_em, summarize
from .._presets._gaussian import GaussianHMM

_GUIDE_STEPS = 20
_LABELLED_STEPS = 3
_RACE_STEPS = 3


def separate_regimes(
    flat: SwitchingModel,
    guide: GaussianHMM,
    data: Sequences,
    constraints: Constraints,
    given: Mapping[str, Array],
) -> SwitchingModel:
    """Race two starts, given a model whose regimes are all one system.

    In the first, each regime has a system of its own, which suits distinct levels. In
    the second, they share a basis for the state, which suits distinct motions.
    """

    def train(model: SwitchingModel, labelled: Sequences) -> Fit[SwitchingModel]:
        held = replace(constraints, frozen=constraints.frozen | set(MarkovChain.names))
        model = run_em(model, labelled, held, max_iter=_LABELLED_STEPS, tol=0).model
        return run_em(model, data, constraints, max_iter=_RACE_STEPS, tol=0)

    data = replace(data, values=data.values[:])
    model, labelled = _label(flat, guide, data, "diag")
    drift = "transition_offset" not in constraints.frozen
    first = train(_start_by_runs(model, labelled, given, drift), labelled)
    if not is_left_right(flat.chain.transmat > 0):
        model, by_motion = _label(flat, guide, _motion(flat, data), "full")
        labelled = replace(data, states=by_motion.states)
    return max(first, train(model, labelled), key=lambda fit: fit.history[-1]).model


def _label(
    flat: SwitchingModel, guide: GaussianHMM, data: Sequences, covariance_type: str
) -> tuple[SwitchingModel, Sequences]:
    """Fit the HMM, move the chain towards its chain, and label the frames by it."""
    guide.set_params(covariance_type=covariance_type, max_iter=_GUIDE_STEPS, tol=1e-3)
    guide.n_features_in_ = data.n_features
    hmm = Engine(guide).train(data).model
    paths = parallel_map(lambda block: hmm.viterbi(block)[1], data.blocks(hmm.width))
    old, new = flat.chain.arrays(), hmm.chain.arrays()
    chain = MarkovChain(*(0.1 * old[name] + 0.9 * new[name] for name in old))
    labelled = replace(data, states=np.concatenate(paths))
    return SwitchingModel(chain, flat.emission), labelled


def _start_by_runs(
    model: SwitchingModel, labelled: Sequences, given: Mapping[str, Array], drift: bool
) -> SwitchingModel:
    """Start each regime as a system of its own, from the runs of frames that it has."""
    labels, systems = labelled.states, list(model.emission.systems)
    assert labels is not None
    begins = (labelled.times == 0) | (np.diff(labels, prepend=-1) != 0)
    firsts = np.flatnonzero(begins)
    runs = Sequences(
        labelled.frames,
        np.append(firsts, len(labels)),
        labelled.frame_weights[firsts],
        labelled.has_missing,
    )
    for k in np.unique(labels):
        own, old = runs.take(labels[firsts] == k), systems[k]
        known = {name: array[k] for name, array in given.items()}
        start: dict[str, Any] = start_dynamics(
            own, old.n_states, summarize(own), (), old.diagonal, known, drift=drift
        )
        start.update(known)
        systems[k] = replace(old, **start)
    return SwitchingModel(model.chain, Regimes(systems))


def _motion(flat: SwitchingModel, data: Sequences) -> Sequences:
    """Return, for each frame, a single system's state and the surprise in it."""
    system = flat.emission.systems[0]
    chain = MarkovChain(np.ones(1), np.ones((1, 1)), np.zeros(1))
    single = SwitchingModel(chain, Regimes([system]))
    blocks = replace(data, states=None).blocks(single.width)
    states = np.concatenate(parallel_map(single.states, blocks))
    surprises = states - np.roll(states, 1, axis=0) @ system.transition_matrix.T
    surprises[data.offsets[:-1]] = np.nan
    return replace(data, values=np.hstack([states, surprises]), has_missing=True)

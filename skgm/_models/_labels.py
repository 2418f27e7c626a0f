"""Known states: checking them, and starting from them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._chains import Chain, MarkovChain
from .._data import Array, Sequences, unpadded
from .._emissions import Emission
from .._training import (
    Constraints,
    Statistics,
    Trainable,
    collect,
    parallel_map,
    run_em,
    sum_statistics,
)
from ._chain_model import ChainModel, clamp

_TRIAL_STEPS = 4


def check_states(states: Any, data: Sequences, n_states: int) -> Array | None:
    """Return one state a frame, with -1 for unknown, or None if none is known."""
    if not hasattr(states, "__len__") or len(states) != len(data):
        raise ValueError(
            f"states needs one array, or None, for each of {len(data)} sequences."
        )
    parts = []
    for index, (item, length) in enumerate(zip(unpadded(data, states), data.lengths)):
        labels = np.full(length, -1) if item is None else np.asarray(item)
        if labels.shape != (length,):
            raise ValueError(
                f"states has shape {labels.shape} for sequence {index}, which has "
                f"{length} frames."
            )
        if (
            labels.dtype.kind not in "iubf"
            or not (
                (labels >= -1)
                & (labels < n_states)
                & (labels == np.floor(labels * 1.0))
            ).all()
        ):
            raise ValueError(
                f"states of sequence {index} must be integers from 0 to "
                f"{n_states - 1}, or -1 for unknown."
            )
        parts.append(labels.astype(np.int32))
    packed = np.concatenate(parts)
    return packed if packed.max() >= 0 else None


def check_paths_exist(chain: Chain, data: Sequences) -> None:
    """Refuse labels that no path through the chain agrees with."""
    if (
        isinstance(chain, MarkovChain)
        and chain.transmat.all()
        and chain.startprob.all()
    ):
        return

    def possible(block: Sequences) -> Array:
        parts = block.pieces(width)
        tables = (clamp(np.zeros((chain.n_states, p.n_frames)), p) for p in parts)
        return chain.likelihood(tables, block).log_likelihoods > -np.inf

    width = chain.n_states + chain.width
    agree = data.parts.reduce(
        lambda part: np.concatenate(parallel_map(possible, part.blocks(width))),
        np.concatenate,
    ) | (data.weights == 0)
    if not agree.all():
        raise ValueError(
            f"states of sequence {np.argmin(agree)} start or move in a way that "
            "topology or init forbids."
        )


class _LabelledFrames(Trainable):
    """An E-step that sees only the labelled frames, and how the model reads them."""

    def __init__(self, model: ChainModel) -> None:
        self.model = model

    @property
    def width(self) -> int:
        return self.model.width

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        def of_window(window: Sequences) -> Statistics:
            table, memo = self.model.emission.score(window)
            labels = (
                window.states == np.arange(len(table))[:, None]
            ) * window.frame_weights
            guesses = table.argmax(axis=0)[:, None] == np.arange(len(table))
            statistics = self.model.emission.statistics(window, labels, memo, True)
            return statistics | {"agreement": labels @ guesses}

        return sum_statistics(map(of_window, block.windows(self.width)))


def order_by_labels(model: ChainModel, data: Sequences) -> Array:
    """Return, for each label, the model's state that best explains its frames."""
    agreement = collect(_LabelledFrames(model), data)["agreement"]
    return linear_sum_assignment(agreement, maximize=True)[1]


def lean_on_labels(
    model: ChainModel, data: Sequences, constraints: Constraints
) -> ChainModel:
    """Return the model or, if it trains better, one fitted to the labelled frames.

    Many labels make the better start, but a few would only give narrow spikes.
    """
    statistics = collect(_LabelledFrames(model), data)
    fitted = model.with_emission(model.emission.update(statistics, constraints))
    return max(
        (model, fitted),
        key=lambda m: run_em(
            m, data, constraints, max_iter=_TRIAL_STEPS, tol=0
        ).history[-1],
    )


def check_chain_states(states: Any, data: Sequences, sizes: list[int]) -> Array:
    """Return the known states of several chains as (n_frames, n_chains), -1 if none."""
    items = [None if item is None else np.asarray(item) for item in states]
    if any(x is not None and x.shape[1:] != (len(sizes),) for x in items):
        raise ValueError(
            f"Each item of states needs shape (n_frames, {len(sizes)}), with a column "
            "for each of n_chains."
        )
    known = np.full((data.n_frames, len(sizes)), -1)
    for m, size in enumerate(sizes):
        column = [None if item is None else item[:, m] for item in items]
        if (checked := check_states(column, data, size)) is not None:
            known[:, m] = checked
    return known


def parts_states(emission: Emission, constraints: Constraints) -> bool:
    """Tell whether its states score the training frames differently."""
    assert constraints.summary is not None
    table = emission.score(Sequences.from_rows(constraints.summary.sample, True))[0]
    return not np.allclose(table, table[0])

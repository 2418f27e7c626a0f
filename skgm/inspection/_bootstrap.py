"""Data drawn from a fitted model, and fits of them."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from tqdm.auto import tqdm

from .._base import Engine, map_blocks
from .._data import Array, Sequences, check_integer, check_n_jobs, make_rng
from .._training import quiet, run_jobs, threads
from ._fitted import is_tabular


def plain_frames(estimator: Any, X: Any) -> Sequences:
    """Pack X with no lags."""
    if is_tabular(estimator):
        return Engine(estimator).pack(X)
    return Engine(estimator).frame_format().pack(X)


def draw_like(estimator: Any, plain: Sequences, rng: np.random.Generator) -> Sequences:
    """Draw frames with the lengths, the inputs and the gaps of the given ones."""
    if is_tabular(estimator):
        rows = estimator.sample(len(plain), random_state=rng)[0]
        return replace(plain, values=np.where(np.isnan(plain.frames), np.nan, rows))
    form, originals = Engine(estimator).frame_format(), plain.split(plain.frames)
    inputs = [frames[:, list(form.inputs)] for frames in originals]
    if Engine(estimator).simulates:
        blanks = list(map(form.blank, inputs))
        data = Engine(estimator).simulate(blanks, rng)
        drawn = list(data.split(data.values))
    else:
        drawn = [
            estimator.sample(
                1, len(own), random_state=rng, **({"inputs": [own]} if own.size else {})
            )[0][0]
            for own in inputs
        ]
    # A draw may end early, in an absorbing state.
    pieces = [
        np.where(np.isnan(old[: len(new)]), np.nan, new)
        for old, new in zip(originals, drawn)
    ]
    offsets = np.cumsum([0, *map(len, pieces)])
    return Sequences(np.concatenate(pieces), offsets, plain.weights, plain.has_missing)


def refit(estimator: Any, plain: Sequences, **settings: Any) -> tuple[Any, Sequences]:
    """Fit a copy to packed frames. Return it, and the frames as it reads them."""
    twin = deepcopy(estimator)
    settings = {"verbose": 0, "n_jobs": None} | settings
    known = twin.get_params(deep=False)
    twin.set_params(**{k: v for k, v in settings.items() if k in known})
    with quiet(UserWarning):
        if is_tabular(twin):
            return twin.fit(plain.frames), plain
        data = Engine(twin).frame_format().extend(plain)
        return Engine(twin).fit(data), data


def log_likelihood(estimator: Any, data: Sequences) -> float:
    model = Engine(estimator).parameter_map().origin
    blocks = map_blocks(model, data, lambda own, block: own.statistics(block))
    return float(sum(block["log_likelihood"][0] for block in blocks))


def matched_model(original: Any, twin: Any, data: Sequences) -> Any:
    """Return the twin's model, with each state where the original has its frames."""
    engine = Engine(twin)
    parameters, first = engine.parameter_map(), Engine(original).parameter_map().origin
    model = parameters.origin
    is_held = parameters.frozen | parameters.restrictions.names
    mixture: Any = getattr(model, "emission", None)
    if engine.has_unnamed_states:
        engine.reorder_states(_match(first, model, data, lambda m, b: m.posteriors(b)))
        return engine.model()
    if is_tabular(twin) and hasattr(mixture, "components") and not is_held:
        order = _match(first, model, data, lambda m, b: m.emission.score(b)[1][0].T)
        components = mixture.components.take(order, mixture.components.shape)
        return model.with_emission(type(mixture)(mixture.weights[:, order], components))
    return model


def _match(first: Any, second: Any, data: Sequences, posteriors: Any) -> Array:
    def overlap(model: Any, block: Sequences) -> Array:
        return posteriors(first, block).T @ posteriors(model, block)

    overlaps = sum(map_blocks(second, data, overlap))
    return linear_sum_assignment(overlaps, maximize=True)[1]


def run_draws(
    draw: Callable[[np.random.Generator], Any],
    n_draws: int,
    random_state: Any,
    n_jobs: int | None,
    verbose: int,
) -> Array:
    """Stack the results of `draw`, each from its own generator."""
    rngs = make_rng(random_state).spawn(check_integer(n_draws, "n_draws", 2))
    check_n_jobs(n_jobs)

    def run(rng: np.random.Generator) -> Any:
        with threads():
            return draw(rng)

    bar: Any = tqdm(rngs, desc="bootstrap", disable=not verbose)
    return np.array(run_jobs(run, bar, n_jobs))

"""Residuals that are standard normal if the model is right."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri, softmax

from .._base import Engine
from .._data import Array, Sequences, label_features, make_rng, repad
from .._models import ChainFilter
from .._training import threads
from ._fitted import density, is_tabular, modelled_columns

# A distribution function cannot be told from 1 beyond this, about 8.2 deviations.
_TAIL = 2.0**-53
# A state that scores this far under the best has no say in the next frame.
_LOG_NEGLIGIBLE = -500.0
# A forecast that keeps this share of a diffuse start's variance says nothing yet.
_STILL_DIFFUSE = 1e-5


@threads()
def pseudo_residuals(model: Any, X: Any, *, random_state: Any = None) -> Array:
    """Compare each value with its forecast from the frames before it.

    The residual is the normal quantile of the forecast's distribution function at the
    value. If the model is right, each column's are independent and standard normal.
    For a linear dynamical system they are the standardised innovations.

    Parameters
    ----------
    model : fitted HMM, Gaussian mixture or LinearDynamicalSystem
        Or a search or Pipeline that ends in one.
    X : n_samples sequences, or a table for a mixture
    random_state : int, RandomState, Generator or None, default=None
        A count or a token takes a random place within its own probability. None uses
        the model's seed.

    Returns
    -------
    object ndarray of shape (n_samples,), or a table for a table
        Each item has shape (n_frames, n_modelled_columns). It is NaN where a value is
        missing, or is spent on a diffuse start. Other than innovations, residuals
        stop at 8.2 either way.

    See Also
    --------
    skgm.plot.ResidualDisplay : Draws them.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.inspection import pseudo_residuals
    >>> from skgm.sequence import GaussianHMM
    >>> X = [np.array([8.0, 12.0, 8.0, 12.0])]
    >>> pseudo_residuals(GaussianHMM(1).fit(X), X)[0].round(2).ravel()
    array([-1.,  1., -1.,  1.])
    """
    model, X = density(model, X, "pseudo_residuals")
    data, fitted = Engine(model).pack(X), Engine(model).model()
    seed = model.random_state if random_state is None else random_state
    # The same seed may have drawn X, whose numbers must not be used again.
    rng = make_rng(seed).spawn(1)[0]
    if is_tabular(model):
        if not hasattr(fitted, "emission"):
            raise TypeError(f"{type(model).__name__} has no pseudo-residuals.")
        blocks = data.blocks(fitted.width * data.n_features)
        return np.vstack([_scores(fitted.emission.cdf(b)[:, 0], rng) for b in blocks])
    if hasattr(fitted, "filtered_covariances"):
        found = [_innovations(fitted, one) for one in data.blocks(fitted.width, 1)]
    elif isinstance(fitted.causal(), ChainFilter):
        if fitted.chain.has_event_times:
            raise ValueError(
                "With exact states, a frame's time depends on what it shows, so it has "
                "no forecast to compare with."
            )
        found = [_of_chain(fitted, one, rng) for one in data.blocks(fitted.width, 1)]
    else:
        raise TypeError(f"{type(model).__name__} has no pseudo-residuals.")
    names = getattr(model, "feature_names_in_", None)
    names = None if names is None else names[modelled_columns(model)]
    return label_features(model, X, repad(data, found, np.nan), names)


def _innovations(model: Any, one: Sequences) -> Array:
    d, run = model.emission, model.filter(one, True)
    views, onward = d.observation_matrix, d.observation_matrix @ d.transition_matrix
    first = np.vecdot(views @ d.initial_covariance, views)
    later = np.vecdot(onward @ model.filtered_covariances(run)[:-1], onward)
    later += np.vecdot(views @ d.transition_covariance, views)
    spreads = np.vstack([first, later])
    errors = run.targets - run.predicted @ views.T
    scores = errors / np.sqrt(spreads + d.observation_covariance.diagonal())
    return np.where(d.diffuse & (spreads > _STILL_DIFFUSE * first), np.nan, scores)


def _of_chain(model: Any, one: Sequences, rng: np.random.Generator) -> Array:
    running, pieces = model.chain.filter(0), []
    for window in one.windows(model.width * one.n_features):
        # The filter is the forecast times the density, which can then be divided out.
        table = model.emission.score(window)[0]
        table = np.fmax(table - np.fmax(table.max(axis=0), -1e300), _LOG_NEGLIGIBLE)
        with np.errstate(divide="ignore"):
            ahead = softmax(np.log(running.step(table, window)[0]) - table.T, axis=1)
        bounds = np.einsum("tk,sktf->stf", ahead, model.emission.cdf(window))
        pieces.append(_scores(bounds, rng))
    return np.concatenate(pieces)


def _scores(bounds: Array, rng: np.random.Generator) -> Array:
    below, upto = bounds
    places = below + (upto - below) * rng.random(below.shape)
    return ndtri(np.clip(places, _TAIL, 1 - _TAIL))

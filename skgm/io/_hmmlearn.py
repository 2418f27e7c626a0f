"""Conversion of hmmlearn's fitted models."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from .. import sequence


def from_hmmlearn(model: Any) -> Any:
    """Convert a fitted hmmlearn model to one with the same likelihoods and states.

    Training settings, such as priors and `n_iter`, are not carried over.

    Parameters
    ----------
    model : GaussianHMM, GMMHMM, CategoricalHMM or PoissonHMM of hmmlearn.hmm

    Returns
    -------
    Its namesake in `skgm.sequence`
        hmmlearn's "tied" GMMHMM has a matrix for each state, so it becomes "full".

    Examples
    --------
    >>> from hmmlearn import hmm
    >>> from skgm.io import from_hmmlearn
    >>> theirs = hmm.CategoricalHMM(2, random_state=0).fit([[0], [1], [1], [0]] * 5)
    >>> from_hmmlearn(theirs).emissionprob_.shape
    (2, 2)
    """
    kind = type(model)
    # A subclass may emit anything, so only the classes themselves will do.
    if kind.__module__ != "hmmlearn.hmm" or kind.__name__ not in _CONVERTERS:
        raise TypeError(
            f"from_hmmlearn converts {', '.join(_CONVERTERS)} of hmmlearn.hmm, but not "
            f"{kind.__module__}.{kind.__name__}."
        )
    startprob, transmat = _array(model, "startprob_"), _array(model, "transmat_")
    if (stuck := np.flatnonzero(transmat.sum(axis=-1) == 0)).size:
        raise ValueError(
            f"Rows {stuck.tolist()} of transmat_ are all 0, as hmmlearn leaves states "
            "that it never saw left. Give each a distribution first."
        )
    return _CONVERTERS[kind.__name__](model, startprob=startprob, transmat=transmat)


def _array(model: Any, name: str) -> Any:
    if not hasattr(model, name):
        raise NotFittedError(
            f"This {type(model).__name__} is not fitted: it has no {name.lstrip('_')}."
        )
    return np.asarray(getattr(model, name))


def _gaussian(model: Any, **chain: Any) -> sequence.GaussianHMM:
    # The public covars_ fails until a hand-made model has been used, and repeats
    # spherical matrices after a fit.
    means, covariances = _array(model, "means_"), _array(model, "_covars_")
    structure = model.covariance_type
    if structure == "spherical":
        # hmmlearn may hold one variance a feature here, and scores with them all.
        covariances = np.broadcast_to(covariances.reshape(len(means), -1), means.shape)
        if np.ptp(covariances, axis=1).any():
            structure = "diag"
        else:
            covariances = covariances[:, 0]
    return sequence.GaussianHMM.from_params(
        means=means, covariances=covariances, covariance_type=structure, **chain
    )


def _mixture(model: Any, **chain: Any) -> sequence.GMMHMM:
    means, covariances = _array(model, "means_"), _array(model, "covars_")
    structure = model.covariance_type
    if structure == "tied":
        structure = "full"
        covariances = np.repeat(covariances[:, None], means.shape[1], axis=1)
    return sequence.GMMHMM.from_params(
        weights=_array(model, "weights_"),
        means=means,
        covariances=covariances,
        covariance_type=structure,
        **chain,
    )


def _categorical(model: Any, **chain: Any) -> sequence.CategoricalHMM:
    emissionprob = _array(model, "emissionprob_")
    return sequence.CategoricalHMM.from_params(emissionprob=emissionprob, **chain)


def _poisson(model: Any, **chain: Any) -> sequence.PoissonHMM:
    return sequence.PoissonHMM.from_params(lambdas=_array(model, "lambdas_"), **chain)


_CONVERTERS: dict[str, Callable[..., Any]] = {
    "GaussianHMM": _gaussian,
    "GMMHMM": _mixture,
    "CategoricalHMM": _categorical,
    "PoissonHMM": _poisson,
}

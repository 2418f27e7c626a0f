"""EM for a Bayesian network: from several starts, and under the right floors."""

from __future__ import annotations

from collections.abc import Hashable
from copy import copy
from dataclasses import replace

import numpy as np

from ..._training import (
    Constraints,
    Fit,
    collect,
    run_em,
)
from ...covariance._residuals import floor_factor
from .._static._network import map_blocks
from ._learner import Learner
from ._start import Starts

# A floor above this, relative to the column's scale, is a prior and not a last resort.
_POINT_VARIANCE = 1e-4


def train(starts: Starts, rng: np.random.Generator) -> Fit[Learner]:
    """Return the best fit. Only hidden nodes that start at random need several."""
    solved = {name for factors in starts.factors for name in factors}
    is_random = any(starts.needs_seed(n) for n in starts.hidden if n not in solved)
    rngs = rng.spawn(starts.settings.n_init if is_random else 1)
    fits = [_run(starts, starts.make(k, own)) for k, own in enumerate(rngs)]
    fits = [fit for fit in fits if not collapsed(starts, fit.model)] or fits
    if len(fits) == 1:
        return fits[0]
    values = [
        collect(fit.model, starts.data)["log_likelihood"][0]
        + fit.model.log_prior(Constraints())
        for fit in fits
    ]
    # Starts that differ only by rounding must not change places with the units.
    least = max(values) - 1e-9 * starts.data.total_weight
    return next(fit for fit, value in zip(fits, values) if value >= least)


def collapsed(starts: Starts, learner: Learner) -> list[Hashable]:
    """Name the nodes in which a hidden state has only the floor for its variance."""
    names = []
    for name, gaussian in learner.model.gaussians.items():
        parents = starts.nodes[name].parents
        is_mixture = any(p in starts.hidden and p in starts.states for p in parents)
        if is_mixture and name in starts.varying and "variances" not in gaussian.frozen:
            point = min(learner.floors[name], _POINT_VARIANCE * starts.scale[name] ** 2)
            if gaussian.variances.min() <= point:
                names.append(name)
    return names


def _run(starts: Starts, learner: Learner) -> Fit[Learner]:
    """Run EM, and go on under lower floors if the first ones overruled the data."""
    fit = _em(starts, learner, starts.settings.max_iter)
    n_left = starts.settings.max_iter - len(fit.history)
    if not n_left or (floors := _residual_floors(starts, fit.model)) == starts.floors:
        return fit
    learner = copy(fit.model)
    learner.floors = floors
    further = _em(starts, learner, n_left)
    return replace(further, history=fit.history + further.history)


def _em(starts: Starts, learner: Learner, max_iter: int) -> Fit[Learner]:
    return run_em(
        learner,
        starts.data,
        Constraints(),
        max_iter=max_iter,
        tol=starts.settings.tol,
        build=learner.with_arrays,
        progress="BayesianNetwork" if starts.settings.verbose else None,
    )


def _residual_floors(starts: Starts, learner: Learner) -> dict[Hashable, float]:
    """Lower the floors of the regressions that ended on them."""
    model, floors = learner.model, dict(starts.floors)
    bound = [
        family
        for family in model.families.values()
        if family.parents
        and model.gaussians[family.key].variances.min() <= floors[family.key]
    ]
    codes = starts.evidence.codes
    if any((codes[:, family.switches] < 0).any() for family in bound):
        parts = map_blocks(model.most_probable, model, starts.evidence)
        codes = np.concatenate([complete.codes for _, complete in parts])
    for switches, parents, name in bound:
        inputs = {model.continuous[k] for k in parents}
        # A hidden parent is known through its other children.
        for parent in inputs.intersection(starts.hidden):
            inputs |= starts.first_observed(parent)
        inputs -= {name, *starts.hidden}
        used = [k for k, own in enumerate(model.continuous) if own in inputs]
        floors[name] *= floor_factor(
            starts.columns[name],
            starts.evidence.values[:, used],
            starts.weights,
            starts.scale[name],
            np.unique(codes[:, switches], axis=0, return_inverse=True)[1],
        )
    return floors

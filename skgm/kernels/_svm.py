"""Linear SVMs on wide, dense vectors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from .._data import Array

# Up to here a Gram matrix (200 MB) is the fastest route. Beyond, memory stays linear.
_MAX_GRAM_ROWS = 5000
# liblinear penalises the intercept unless it is scaled. tol is its own default.
_LIBLINEAR = {"intercept_scaling": 3, "tol": 0.1, "max_iter": 10_000, "random_state": 0}


class Solution(NamedTuple):
    """One row a boundary. `duals` carry their class's sign."""

    coef: Array
    intercept: Array
    duals: Array
    objective: float


def fit_linear_svms(
    rows: Array, targets: Array, penalties: Array, offsets: Array | None = None
) -> Solution:
    """Fit an SVM for each row of `targets`, with C given for each sample.

    `offsets` are added to the margins, and not trained.
    """
    signs, few = np.where(targets, 1.0, -1.0), len(rows) <= _MAX_GRAM_ROWS
    solve, data = (_dual, rows @ rows.T) if few else (_primal, rows)
    fits = [solve(data, own, penalties, offsets) for own in signs]
    found, intercept = map(np.array, zip(*fits))
    coef = found @ rows if few else found
    margins = coef @ rows.T + intercept[:, None] + (0 if offsets is None else offsets)
    shortfalls = 1 - signs * margins
    # liblinear keeps its duals to itself, but they nearly follow from the margins.
    duals = found if few else signs * penalties * np.clip(0.5 + 10 * shortfalls, 0, 1)
    objective = (coef**2).sum() / 2 + (np.maximum(shortfalls, 0) @ penalties).sum()
    return Solution(coef, intercept, duals, float(objective))


# With offsets each sample needs a margin m of its own, which SVC cannot take. But
# max(0, m - y f) = (|y m - f| + m - y f) / 2. The first term is the loss of support
# vector regression. The second shifts the coefficients by `pull`, and draws on the
# intercept just as one more sample would, at the origin and with a distant target.


def _as_regression(
    signs: Array, penalties: Array, offsets: Array, shift: Array
) -> tuple[Array, Array]:
    """Return the targets and weights, with those of the extra sample last."""
    targets, excess = signs - offsets - shift, signs @ penalties / 2
    distant = np.copysign(100 * (1 + abs(targets).max() + abs(shift).max()), excess)
    return np.append(targets, distant), np.append(penalties / 2, abs(excess) + 1e-12)


def _dual(
    gram: Array, signs: Array, penalties: Array, offsets: Array | None
) -> tuple[Array, float]:
    # libsvm keeps the matrix in float32, and if that is badly scaled may never stop.
    settings = {"kernel": "precomputed", "max_iter": 100_000 + 1000 * len(gram)}
    if offsets is None:
        svc = SVC(random_state=0, **settings).fit(gram, signs, penalties)
        duals = np.zeros(len(gram))
        duals[svc.support_] = svc.dual_coef_[0]
        return duals, svc.intercept_[0]
    pull = signs * penalties / 2
    problem = _as_regression(signs, penalties, offsets, gram @ pull)
    svr = SVR(epsilon=0, **settings)
    # SVR takes no seed, and would otherwise draw one from the global generator.
    svr.random_state = 0
    svr.fit(np.pad(gram, (0, 1)), *problem)
    duals = np.append(pull, 0)
    duals[svr.support_] += svr.dual_coef_[0]
    return duals[:-1], svr.intercept_[0]


def _primal(
    rows: Array, signs: Array, penalties: Array, offsets: Array | None
) -> tuple[Array, float]:
    if offsets is None:
        svc = LinearSVC(loss="hinge", **_LIBLINEAR).fit(rows, signs, penalties)
        return svc.coef_[0], svc.intercept_[0]
    pull = signs * penalties / 2 @ rows
    problem = _as_regression(signs, penalties, offsets, rows @ pull)
    # Its tolerance is relative to the first violation, which the shift makes huge.
    svr = LinearSVR(**_LIBLINEAR | {"tol": 1e-8, "max_iter": 100_000})
    svr.fit(np.pad(rows, ((0, 1), (0, 0))), *problem)
    return svr.coef_ + pull, svr.intercept_[0]

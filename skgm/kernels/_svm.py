"""Linear SVMs on wide, dense vectors."""

from __future__ import annotations

import numpy as np
from sklearn.svm import SVC, LinearSVC

from .._data import Array

# Up to here a Gram matrix (200 MB) is the fastest route. Beyond, memory stays linear.
_MAX_GRAM_ROWS = 5000


def fit_linear_svms(
    rows: Array, targets: Array, weights: Array, C: float
) -> tuple[Array, Array]:
    """Return the coefficients and intercept of an SVM for each row of `targets`."""
    if len(rows) > _MAX_GRAM_ROWS:
        # liblinear penalises the intercept unless it is scaled. tol is its own default.
        svm = LinearSVC(
            C=C,
            intercept_scaling=3,
            loss="hinge",
            tol=0.1,
            max_iter=10_000,
            random_state=0,
        )
        fits = (svm.fit(rows, target, sample_weight=weights) for target in targets)
        coefs, intercepts = zip(*((fit.coef_[0], fit.intercept_[0]) for fit in fits))
        return np.array(coefs), np.array(intercepts)
    gram = rows @ rows.T
    duals, biases = np.zeros(targets.shape), np.empty(len(targets))
    for index, target in enumerate(targets):
        svc = SVC(C=C, kernel="precomputed", random_state=0).fit(
            gram, target, sample_weight=weights
        )
        duals[index, svc.support_], biases[index] = svc.dual_coef_[0], svc.intercept_[0]
    return duals @ rows, biases

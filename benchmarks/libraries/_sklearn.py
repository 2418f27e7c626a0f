"""scikit-learn."""

from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture

from ..workloads import Problem
from . import Trainer


def mixture(problem: Problem) -> Trainer:
    start = problem.start
    invert = np.linalg.inv if problem.covariance_type == "full" else np.reciprocal

    def fit(n_iter: int) -> Any:
        return GaussianMixture(
            len(start["weights"]),
            covariance_type=problem.covariance_type,
            max_iter=n_iter,
            tol=0,
            reg_covar=0,
            weights_init=start["weights"],
            means_init=start["means"],
            precisions_init=invert(start["covariances"]),
        ).fit(problem.X)

    return Trainer(fit, lambda model: model.score_samples(problem.X).sum())

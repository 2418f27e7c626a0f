"""An emission as a user would write it, which `GaussianHMM` can check."""

import numpy as np
from scipy.stats import norm

from skgm.emissions import BaseEmission


class Normal(BaseEmission):
    parameter_names = ("centres", "variances")

    def __init__(self, floor=1e-3):
        self.floor = floor

    def log_densities(self, X, parameters):
        centres, variances = self.moments(parameters)
        return norm.logpdf(X[:, None], centres, np.sqrt(variances)).sum(axis=2)

    def sufficient_statistics(self, X):
        return np.hstack([X, X**2])

    def update(self, averages):
        centres, squares = np.hsplit(averages, 2)
        variances = np.maximum(squares - centres**2, self.floor)
        return {"centres": centres, "variances": variances}

    def moments(self, parameters):
        return parameters["centres"], parameters["variances"]

    def expected_statistics(self, parameters):
        centres, variances = self.moments(parameters)
        return np.hstack([centres, variances + centres**2])

    def sample(self, states, parameters, rng):
        centres, variances = self.moments(parameters)
        return rng.normal(centres[states], np.sqrt(variances[states]))

"""statsmodels' Kalman smoother, asked for the smoothed means alone."""

import numpy as np
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, KalmanSmoother

from ..workloads import Problem
from . import Trainer, repeated


def smoother(problem: Problem) -> Trainer:
    start = problem.start
    n_outputs, n_states = start["observation_matrix"].shape
    model = KalmanSmoother(n_outputs, n_states, smoother_output=SMOOTHER_STATE)
    model.bind(problem.X[0])
    model["design"] = start["observation_matrix"]
    model["obs_cov"] = start["observation_covariance"]
    model["transition"] = start["transition_matrix"]
    model["state_cov"] = start["transition_covariance"]
    model["selection"] = np.eye(n_states)
    model.initialize_known(start["initial_mean"], start["initial_covariance"])
    return Trainer(repeated(model.smooth), lambda result: result.llf_obs.sum())

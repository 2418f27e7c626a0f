"""Stages after a heart transplant. Usage: disease_stages.py cav.csv [picture.png]"""

import sys

import numpy as np
import pandas as pd

from skgm.emissions import Categorical
from skgm.inspection import summarize
from skgm.plot import CovariateDisplay
from skgm.sequence import HMM
from skgm.transitions import ContinuousTime

X = [visits for _, visits in pd.read_csv(sys.argv[1]).groupby("PTNUM")]
moves = np.array([[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], bool)
known = {"emissionprob": np.eye(4), "startprob": [1, 0, 0, 0]}
stages, chain = {"state": Categorical([1, 2, 3, 4])}, ContinuousTime("years", exact=[3])
model = HMM(4, stages, transitions=chain, topology=moves, init=known, frozen=[*known])
print(summary := summarize(model.fit(X), X))

names, deaths = ["well", "mild", "severe", "dead"], [(0, 3), (1, 3), (2, 3)]
shown = CovariateDisplay.from_estimator(model, X, moves=deaths, state_names=names)
shown.figure_.savefig(sys.argv[2] if sys.argv[2:] else "disease_stages.png", dpi=90)

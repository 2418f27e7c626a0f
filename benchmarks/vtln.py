"""Errors on held-out speakers of the Free Spoken Digits, with and without VTLN.

python -m benchmarks.vtln PATH_TO_FSDD
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.signal import resample_poly
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.pipeline import make_pipeline

from skgm.adaptation import VTLN
from skgm.datasets import load_fsdd
from skgm.discriminant import GenerativeClassifier
from skgm.preprocessing import MFCC, DeltaFeatures
from skgm.sequence import GaussianHMM


def main(path):
    digits = load_fsdd(path, "test")
    X = pd.DataFrame({"frames": digits.data, "speaker": digits.groups})
    # Playing a recording faster raises its formants, as a shorter vocal tract does.
    higher = X.assign(frames=[resample_poly(x, 100, 115) for x in digits.data])
    mfcc, y = MFCC(sample_rate=digits.sample_rate), digits.target
    fronts = {"MFCC": mfcc} | {
        f"VTLN per {per}": VTLN(mfcc, per=per, random_state=0)
        for per in ("speaker", "sequence")
    }
    words = GenerativeClassifier(GaussianHMM(8, topology="left-right", random_state=0))
    for name, front in fronts.items():
        wrong = np.zeros(2)
        for train, test in LeaveOneGroupOut().split(X, y, digits.groups):
            model = make_pipeline(front, DeltaFeatures(), words)
            model.fit(X.iloc[train], y[train])
            wrong += [
                (model.predict(Z.iloc[test]) != y[test]).sum() for Z in (X, higher)
            ]
        plain, shifted = wrong / len(y)
        print(f"{name}: {plain:.1%} as recorded, {shifted:.1%} 15% higher", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    main(sys.argv[1])

"""Compare families of sequence models on new speakers, with and without deltas.

Usage: python examples/model_families.py fsdd_mfcc.npz [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd
from scipy.stats import ttest_rel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import Pipeline

from skgm.datasets import load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.preprocessing import DeltaFeatures, MeanVarianceNormalizer
from skgm.sequence import (
    AutoregressiveHMM,
    BuriedMarkovModel,
    FactorialHMM,
    GaussianHMM,
    LinearDynamicalSystem,
    MixedMemoryHMM,
    SegmentModel,
    SwitchingLDS,
)

common = {"variance_floor": 0.01, "tol": 0.03, "random_state": 0}
chain = {"topology": "left-right", **common}
FAMILIES = {
    "HMM": GaussianHMM(8, **chain),
    "autoregressive": AutoregressiveHMM(8, lags=1, **chain),
    "buried, by information": BuriedMarkovModel(8, selection="cmi", **chain),
    "buried, by EAR": BuriedMarkovModel(8, selection="ear", **chain),
    "semi-Markov": SegmentModel(8, **chain),
    "segments with trends": SegmentModel(4, segment="trend", **chain),
    "factorial": FactorialHMM(4, 2, covariance_type="diag", **chain),
    "mixed memory": MixedMemoryHMM(5, 2, **chain),
    "linear system": LinearDynamicalSystem(4, **common),
    "switching system": SwitchingLDS(4, 2, **chain),
}
FEATURES = {"cepstra": "passthrough", "with deltas": DeltaFeatures()}

# Every third recording keeps the run to minutes.
data = load_sequences(sys.argv[1], "train")
X, y, speakers = data.data[::3], data.target[::3], data.groups[::3]
X = MeanVarianceNormalizer().fit_transform(X)

classifier = GenerativeClassifier(GaussianHMM(), likelihood_scale=1)
search = GridSearchCV(
    Pipeline([("deltas", "passthrough"), ("model", classifier)]),
    {"deltas": [*FEATURES.values()], "model__estimator": [*FAMILIES.values()]},
    cv=GroupKFold(3),
    refit=False,
    error_score="raise",
).fit(X, y, groups=speakers)
accuracy = search.cv_results_["mean_test_score"].reshape(len(FEATURES), -1)
errors = pd.DataFrame(100 * (1 - accuracy.T), list(FAMILIES), list(FEATURES))
print(errors.round(1))

# Does autoregression add to deltas? Speakers differ most, so they are the sample.
by_speaker = {}
for name in list(FAMILIES)[:4]:
    pipe = search.estimator.set_params(
        deltas=DeltaFeatures(), model__estimator=FAMILIES[name]
    )
    wrong = cross_val_predict(pipe, X, y, groups=speakers, cv=search.cv) != y
    by_speaker[name] = 100 * pd.Series(wrong).groupby(speakers).mean()
plain, full, informative, ear = by_speaker
for a, b in (full, plain), (informative, plain), (ear, plain), (ear, informative):
    low, high = ttest_rel(by_speaker[a], by_speaker[b]).confidence_interval()
    print(f"{a} less {b}: {(low + high) / 2:+.1f} points ({low:+.1f} to {high:+.1f})")

figure, axes = plt.subplots(figsize=(6.4, 4.4), layout="constrained")
errors.plot.barh(ax=axes, xlabel="error on a new speaker (%)", title="Spoken digits")
axes.invert_yaxis()
axes.set_xlim(0, 1.35 * errors.max(axis=None))
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "model_families.png", dpi=100)

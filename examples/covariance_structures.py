"""Error against parameter count for seven covariance structures, on spoken digits.

Usage: python examples/covariance_structures.py fsdd_mfcc.npz [picture.png]
"""

import sys

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

from skgm.datasets import load_sequences
from skgm.discriminant import GenerativeClassifier
from skgm.preprocessing import DeltaFeatures, MeanVarianceNormalizer
from skgm.sequence import GMMHMM

STRUCTURES = ["spherical", "diag", "tied", "semi-tied", "directed", "factor", "full"]
N_MIX = [1, 2]

# Every third recording is enough to rank the structures.
data = load_sequences(sys.argv[1], "train")
X, y, speakers = data.data[::3], data.target[::3], data.groups[::3]
X = DeltaFeatures(1).fit_transform(MeanVarianceNormalizer().fit_transform(X))


def error_and_size(classifier, X, y):
    # AIC is twice the parameter count less twice the log likelihood.
    size = sum(m.aic(X[:1]) / 2 + m.score(X[:1]) for m in classifier.estimators_)
    return {"error": 1 - classifier.score(X, y), "size": size}


base = GMMHMM(8, topology="left-right", variance_floor=0.01, tol=0.05)
search = GridSearchCV(
    GenerativeClassifier(base, likelihood_scale=1),
    {"estimator__covariance_type": STRUCTURES, "estimator__n_mix": N_MIX},
    scoring=error_and_size,
    cv=LeaveOneGroupOut(),
    refit=False,
    n_jobs=-1,
).fit(X, y, groups=speakers)
sizes = search.cv_results_["mean_test_size"].reshape(len(STRUCTURES), -1)
errors = 100 * search.cv_results_["mean_test_error"].reshape(len(STRUCTURES), -1)

figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
for name, size, error in zip(STRUCTURES, sizes, errors):
    print(
        f"{name:<10}", *(f"{n:9.0f} parameters {e:5.1f}%" for n, e in zip(size, error))
    )
    axes.plot(size, error, "o-", label=name)
axes.set(xscale="log", xlabel="free parameters", ylabel="error on a new speaker (%)")
axes.set_xticks([2000, 5000, 10_000, 20_000, 50_000], ["2k", "5k", "10k", "20k", "50k"])
axes.minorticks_off()
axes.set_title("Spoken digits: 8 states of 1 or 2 Gaussians")
figure.legend(loc="outside right upper")
figure.savefig(
    sys.argv[2] if len(sys.argv) > 2 else "covariance_structures.png", dpi=100
)

"""The table that drives the common tests. A new estimator needs only a row."""

import importlib
import pkgutil
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import skgm
from skgm.adaptation import VTLN, SpeakerAdaptiveClassifier
from skgm.covariance import SparseDirectedGaussian
from skgm.decomposition import (
    FactorAnalysis,
    IndependentFactorAnalysis,
    MultilevelFactorAnalysis,
    ProbabilisticPCA,
)
from skgm.discriminant import (
    MMI,
    ClassifierCombination,
    GenerativeClassifier,
    HeteroscedasticDiscriminantAnalysis,
    MixtureDiscriminantAnalysis,
    SemiTiedTransform,
)
from skgm.emissions import NegativeBinomial, StudentT, ZeroInflated
from skgm.graphical import BayesianNetwork, DynamicBayesianNetwork, MarkovNetwork, Node
from skgm.kernels import (
    AugmentedClassifier,
    AugmentedDensity,
    AugmentedRegressor,
    FisherScoreSpace,
    GenerativeScoreSpace,
    MarginalizedCountSpace,
    WindowScoreSpace,
)
from skgm.language import (
    ClassNGramModel,
    InterpolatedLanguageModel,
    MaxEntLanguageModel,
    NGramModel,
)
from skgm.mixture import GaussianMixture, MixtureOfExperts
from skgm.preprocessing import (
    MFCC,
    DeltaFeatures,
    Framewise,
    MeanVarianceNormalizer,
    SpliceFrames,
)
from skgm.recognition import ConfusionPairRescorer, Recognizer
from skgm.sequence import (
    GMMHMM,
    HMM,
    AutoregressiveHMM,
    BernoulliHMM,
    BuriedMarkovModel,
    CategoricalHMM,
    CustomHMM,
    FactorialHMM,
    GaussianHMM,
    InputOutputHMM,
    LinearDynamicalSystem,
    MixedMemoryHMM,
    MultiStreamHMM,
    PoissonHMM,
    SegmentModel,
    SemiContinuousHMM,
    SwitchingLDS,
)
from skgm.transitions import SemiMarkov
from tests.custom_emission import Normal

PACKAGES = [
    importlib.import_module(f"skgm.{module.name}")
    for module in pkgutil.iter_modules(skgm.__path__)
    if module.ispkg and not module.name.startswith("_")
]
EXPORTS = {n: getattr(package, n) for package in PACKAGES for n in package.__all__}

METHODS = [
    "score_samples",
    "predict",
    "predict_proba",
    "decision_function",
    "transform",
]


@dataclass
class Row:
    """An estimator's role and abilities are read from its tags and methods.

    `takes` is "table", "sequences", "symbols" (discrete sequences), "counts", "bits"
    or "waveforms".
    `expected_failures` maps names of scikit-learn's checks to reasons.
    `is_slow` leaves the row's common tests to the slow suite.
    """

    estimator: BaseEstimator
    takes: str = "sequences"
    expected_failures: dict[str, str] = field(default_factory=dict)
    is_slow: bool = False

    def make(self, **parameters):
        estimator = clone(self.estimator)
        seeds = {k: 0 for k in estimator.get_params() if k.endswith("random_state")}
        return estimator.set_params(**seeds | parameters)

    def fitted(self):
        """Return a copy of the one fit to `data` that all tests share."""
        return deepcopy(self._fitted)

    @cached_property
    def _fitted(self):
        return self.make().fit(*self.data())

    def data(self):
        """Return X and y; sequences are ragged, and each has two halves."""
        rng = np.random.default_rng(0)
        y = np.arange(90 if self.takes == "table" else 24) % 3
        levels = 3.0 * np.eye(3)[y]
        if self.takes == "table":
            X = levels + rng.normal(size=levels.shape)
            if get_tags(self.estimator).input_tags.categorical:
                X = np.floor(X / 1.5)
        else:
            X = [
                rng.normal(level, size=(n, 3)) + 4 * (np.arange(n) > n / 2)[:, None]
                for level, n in zip(levels, rng.integers(12, 25, len(y)))
            ]
        if self.takes == "waveforms":
            X = [f.ravel() / 10 for f in X]
        if self.takes == "symbols":
            X = [f.argmax(axis=1) + 3 * (f.mean(axis=1) > 3) for f in X]
        if self.takes in ("counts", "bits"):
            X = [
                np.floor(abs(f)) if self.takes == "counts" else 1.0 * (f > 2) for f in X
            ]
        return X, y + rng.normal(0, 0.1, len(y)) if is_regressor(self.estimator) else y


_FRACTIONS = "The check ignores the categorical tag, and passes fractions."
_PASS_FRACTIONS = {
    "check_positive_only_tag_during_fit": _FRACTIONS,
    "check_sample_weight_equivalence_on_dense_data": _FRACTIONS,
}

_TWO_PARTS = [
    Node("part", ("part", -1), 2, table=[[0.9, 0.1], [0, 1]], initial=0),
    Node("frame", "part", emission="gaussian"),
]

TABLE = [
    Row(GaussianMixture(2), "table"),
    Row(MixtureOfExperts(n_init=2), "table"),
    Row(MixtureOfExperts((2, 2), task="classification", n_init=1), "table"),
    Row(SparseDirectedGaussian(), "table"),
    Row(SparseDirectedGaussian(selection="ear"), "table"),
    Row(GaussianHMM(2)),
    Row(GaussianHMM(2, covariance_type="full", topology="bakis", end="last")),
    Row(HMM(2, StudentT(), topology="left-right")),
    Row(
        HMM(
            2,
            ZeroInflated(NegativeBinomial()),
            transitions=SemiMarkov("poisson", max_duration=6),
            topology="left-right",
            max_iter=5,
        ),
        "counts",
    ),
    Row(AutoregressiveHMM(2)),
    Row(BuriedMarkovModel(2, topology="left-right")),
    Row(
        GenerativeClassifier(BuriedMarkovModel(2, selection="ear", topology="bakis")),
        expected_failures={
            "check_sample_weight_equivalence_on_dense_data": (
                "its few frames are fitted almost exactly, and the floored noise "
                "magnifies rounding to 2e-7"
            )
        },
    ),
    Row(PoissonHMM(2), "counts"),
    Row(BernoulliHMM(2, topology="left-right"), "bits"),
    Row(
        GenerativeClassifier(PoissonHMM(2, topology="bakis"), criterion="mmi"), "counts"
    ),
    Row(SemiContinuousHMM(2, 3)),
    Row(SegmentModel(2, max_duration=6, topology="left-right")),
    Row(
        GenerativeClassifier(
            SegmentModel(2, segment="random-mean", topology="left-right", max_iter=2)
        )
    ),
    Row(
        FisherScoreSpace(
            SegmentModel(2, segment="trend", topology="left-right", max_iter=2)
        )
    ),
    Row(MultiStreamHMM(2)),
    Row(DynamicBayesianNetwork(tol=1e-2)),
    Row(GenerativeScoreSpace(DynamicBayesianNetwork(_TWO_PARTS, tol=1e-2))),
    Row(MixedMemoryHMM(2, 2, max_iter=10)),
    Row(
        InputOutputHMM(2, outputs=-1, max_iter=10),
        expected_failures={
            "check_sample_weight_equivalence_on_dense_data": (
                "29 inputs fit its rows exactly, and the floored noise magnifies "
                "rounding in the posteriors of unseen ones"
            )
        },
    ),
    Row(SwitchingLDS(2, 1, topology="left-right", tol=0.1)),
    Row(LinearDynamicalSystem(2, variance_floor=1e-4, max_iter=5)),
    Row(FactorialHMM(init="kmeans", tol=1e-2)),
    Row(
        CustomHMM(2, Normal()),
        expected_failures={"check_estimators_pickle": "its frames are partly missing"},
    ),
    Row(NGramModel(), "symbols"),
    Row(ClassNGramModel(n_classes=3), "symbols"),
    Row(MaxEntLanguageModel(), "symbols"),
    Row(
        InterpolatedLanguageModel([("a", NGramModel()), ("b", ClassNGramModel(2))]),
        "symbols",
    ),
    Row(NGramModel(smoothing="katz"), "symbols"),
    Row(NGramModel(smoothing="deleted-interpolation"), "symbols"),
    Row(GenerativeClassifier(NGramModel(2)), "symbols"),
    Row(CategoricalHMM(2), "symbols"),
    Row(CategoricalHMM(2, alphabet=range(12), topology="left-right"), "symbols"),
    Row(GenerativeClassifier(CategoricalHMM(2, topology="left-right")), "symbols"),
    Row(MarginalizedCountSpace(order=(1, 2), sparse_output=False), "symbols"),
    Row(GMMHMM(2, 2, topology="left-right")),
    Row(GenerativeClassifier(GaussianMixture()), "table"),
    Row(GenerativeClassifier(GaussianHMM(2, topology="left-right"))),
    Row(GenerativeScoreSpace(GaussianHMM(2, topology="left-right"))),
    Row(GenerativeScoreSpace(GaussianHMM(2, topology="bakis"), order=2, selection=0.5)),
    Row(FisherScoreSpace(GaussianHMM(2, topology="left-right"), metric="block")),
    Row(FisherScoreSpace(GaussianMixture(2), metric="fisher"), "table"),
    Row(FisherScoreSpace(CategoricalHMM(2), order=2), "symbols"),
    Row(WindowScoreSpace(2, n_taps=5)),
    Row(AugmentedClassifier()),
    Row(AugmentedRegressor(windows=WindowScoreSpace(2, dilations=[1]))),
    Row(
        AugmentedClassifier(
            GaussianMixture(), multi_class="pairwise", margin="variable"
        ),
        "table",
        expected_failures={
            "check_sample_weight_equivalence_on_dense_data": "libsvm's tolerance"
        },
    ),
    Row(AugmentedDensity(GaussianMixture(2), n_draws=300), "table"),
    Row(AugmentedDensity(GaussianHMM(2, topology="left-right"), n_draws=100)),
    Row(MixtureDiscriminantAnalysis(2), "table"),
    Row(
        ClassifierCombination(
            [("a", GaussianNB()), ("b", GenerativeClassifier(GaussianMixture()))]
        ),
        "table",
    ),
    Row(ClassifierCombination([("a", GenerativeClassifier(GaussianHMM(1)))])),
    Row(HeteroscedasticDiscriminantAnalysis(), "table"),
    Row(HeteroscedasticDiscriminantAnalysis(covariance_type="diag"), "table"),
    Row(SemiTiedTransform(), "table"),
    Row(
        SpeakerAdaptiveClassifier(
            GenerativeClassifier(GaussianHMM(1), likelihood_scale=1),
            n_passes=1,
            transform_type="bias",
            max_iter=1,
        ),
        # These data name no speakers, so it adapts to each sequence in turn.
        is_slow=True,
    ),
    Row(SpliceFrames()),
    Row(FactorAnalysis(1), "table"),
    Row(ProbabilisticPCA(2), "table"),
    Row(IndependentFactorAnalysis(2, 2, tol=1e-3), "table"),
    Row(MultilevelFactorAnalysis(1, n_mix=2), "table"),
    Row(
        GenerativeClassifier(
            GaussianHMM(2, topology="left-right"), criterion=MMI(max_iter=2)
        )
    ),
    Row(Recognizer(1, silence=False, tol=0.01)),
    Row(
        ConfusionPairRescorer(
            Recognizer(1, silence=False, tol=0.1), acoustic_scale=0.1, cv=2
        )
    ),
    Row(BayesianNetwork([Node("z", states=2), ("z", 0)], n_init=2), "table"),
    Row(BayesianNetwork("tan", target="y"), "table"),
    Row(MarkovNetwork(), "table", _PASS_FRACTIONS),
    Row(
        MarkovNetwork(target="y"),
        "table",
        _PASS_FRACTIONS | {"check_classifiers_one_label_sample_weights": _FRACTIONS},
    ),
    Row(DeltaFeatures()),
    Row(MFCC(3, sample_rate=400, n_filters=4), "waveforms"),
    Row(VTLN(MFCC(3, sample_rate=400, n_filters=4), warps=[0.9, 1.1]), "waveforms"),
    Row(MeanVarianceNormalizer()),
    Row(Framewise(StandardScaler())),
]


def for_rows(condition=lambda row: True):
    """Parametrize a test's `row` over the rows that meet the condition.

    Only the first such row of each class is quick.
    """
    cases, seen = [], set()
    for row in filter(condition, TABLE):
        name = type(row.estimator).__name__
        marks = [pytest.mark.slow] if name in seen or row.is_slow else []
        cases.append(pytest.param(row, id=f"{name}-{row.takes}", marks=marks))
        seen.add(name)
    return pytest.mark.parametrize("row", cases)


def takes_weights(row):
    return has_fit_parameter(row.estimator, "sample_weight")


def outputs(estimator, X):
    """Everything that a fitted estimator says of X, as one flat array a method."""
    return {
        name: np.concatenate([np.ravel(item) for item in getattr(estimator, name)(X)])
        for name in METHODS
        if hasattr(estimator, name)
    }


def assert_same_outputs(first, second, X, tolerance=0.0):
    expected = outputs(second, X)
    assert expected
    for name, actual in outputs(first, X).items():
        np.testing.assert_allclose(
            actual, expected[name], tolerance, tolerance, err_msg=name
        )

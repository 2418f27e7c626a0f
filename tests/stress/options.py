"""The values to try for each parameter of each estimator. Data have three features."""

from sklearn.model_selection import KFold

from skgm import adaptation as ad
from skgm import covariance as cov
from skgm import decomposition as de
from skgm import discriminant as di
from skgm import emissions as em
from skgm import graphical as gr
from skgm import kernels as ke
from skgm import language as la
from skgm import mixture as mi
from skgm import preprocessing as pre
from skgm import recognition as re
from skgm import sequence as se
from skgm import transitions as tr
from skgm.graphical import Node
from skgm.sequence import Stream
from tests.custom_emission import Normal

# They change how a fit runs, and not what it finds.
NEUTRAL = {"n_jobs", "verbose", "random_state"}

FLAG = [False, True]
STRUCTURES = [
    *("spherical", "diag", "full", "tied", "semi-tied", "factor", "directed"),
    cov.SemiTied(2),
    cov.Factor(1, "spherical"),
    cov.Directed(max_parents=None),
]
FLOOR = {"variance_floor": [1e-6, 0.0, 0.1]}
STEPS = {"max_iter": [1, 6], "tol": [0.0, 1e-2]}
EM = STEPS | {"n_init": [1, 2], "warm_start": FLAG}
CHAIN = EM | {
    "n_states": [1, 2, 4],
    "topology": ["ergodic", "left-right", "bakis"],
    "init": ["auto", "segments", "random"],
    "frozen": [(), "transmat", "startprob"],
    "start": ["free", "stationary"],
}
END = {"end": ["any", "last"]}
CHAIN_PRIORS = {"transmat_prior": [0.0, 2.0], "stickiness": [0.0, 5.0]}
HMM = CHAIN | END | CHAIN_PRIORS | {"emission_prior": [0.0, 3.0]}
GAUSSIAN = FLOOR | {"covariance_type": STRUCTURES}
GAUSSIAN_HMM = (HMM | GAUSSIAN) | {
    "init": ["auto", "segments", "kmeans", "random"],
    "frozen": [(), "transmat", "means", "covariances"],
}
LAGGED = (HMM | GAUSSIAN) | {
    "n_mix": [1, 2],
    "lags": [1, [1, 3]],
    "first_frames": ["model", "condition"],
    "ridge": [0.0, 1.0],
}
FACTORS = STEPS | FLOOR | {"n_components": [1, 2, 3]}
FACTORS |= {"init": ["auto"], "frozen": [(), "mean", "noise_variance"]}
ROTATION = {
    "rotation": [None, "varimax", "quartimax", "promax", "oblimin"],
    "kaiser": [False, True],
}
SHRINKAGE = {"shrinkage": ["auto", 0.0, 0.5, 1.0]}
PRIORS = {"priors": [None, "uniform"]}
INFERENCE = STEPS | {
    "inference": ["exact", "loopy", "mean-field", "gibbs"],
    "inference_options": [None, {"max_iter": 3}],
    "n_init": [1, 2],
    "target": [None, "y"],
}
WORDS = {"vocabulary": [None, list(range(12))]}
N_GRAMS = WORDS | {
    "order": [1, 2, 4],
    "smoothing": ["kneser-ney", "katz", "deleted-interpolation"],
    "singleton_share": [0.01, 0.5, 0.99],
}
DERIVATIVES = {
    "wrt": ["auto", "means", ("means", "covariances")],
    "order": [1, 2],
    "entries": ["diagonal", "block", "full"],
    "selection": [None, 2, 0.5],
    "metric": ["model", "fisher", "diagonal", "block", "full", "identity"],
}
SPACE = DERIVATIVES | {"signed_sqrt": FLAG, "normalize": FLAG}

SHORT = {"max_iter": 2, "random_state": 0}
MIXTURE = mi.GaussianMixture(2, covariance_type="diag", **SHORT)
LEFT_RIGHT = se.GaussianHMM(2, topology="left-right", **SHORT)
GAUSSIAN_BASES = [MIXTURE, LEFT_RIGHT, se.GMMHMM(2, 2, end="last", **SHORT)]
BASES = [
    *GAUSSIAN_BASES,
    se.CategoricalHMM(2, **SHORT),
    se.PoissonHMM(2, **SHORT),
    se.AutoregressiveHMM(2, **SHORT),
    se.SegmentModel(2, max_duration=4, **SHORT),
]
CRITERIA = ["ml", "mmi", di.MMI(1.0, smoothing=1.0, i_smoothing=0.0, max_iter=2, tol=0)]
STREAMS = [
    {"a": Stream([0, 1], covariance_type="full"), "b": Stream(2, n_mix=2)},
    {"a": Stream(0, weight=0.0), "b": Stream([1, 2], weight=2.0)},
]
CEPSTRA = pre.MFCC(3, sample_rate=400, n_filters=4)
LEXICON = {"a": [["p", "q"]], "b": [["q"], ["q", "r"]], "c": [["r", "p"]]}
LATENT = [Node("z", states=2), ("z", 0), ("z", 1)]
TEMPLATES = [
    None,
    [
        Node("part", ("part", -1), 2, table=[[0.9, 0.1], [0, 1]], initial=0),
        Node("frame", "part", emission="gaussian", covariance_type="full"),
    ],
    [
        Node("part", [("part", -1), ("part", -2)], 2, prior=1.0),
        Node("side", ["part", ("side", -1)], 2),
        Node("first", "side", emission="gaussian", columns=0, n_mix=2),
        Node("frame", ["part", "side"], emission="gaussian"),
    ],
]

OPTIONS = {
    mi.GaussianMixture: (EM | GAUSSIAN)
    | {
        "n_components": [1, 2, 5],
        "init": ["auto", "kmeans", "random"],
        "frozen": [(), "weights", "means", "covariances"],
    },
    mi.MixtureOfExperts: (STEPS | FLOOR)
    | {
        "n_experts": [1, 3, (2, 2)],
        "task": ["regression", "classification"],
        "alpha": [0.1, 0.0],
        "n_init": [1, 2],
    },
    cov.SparseDirectedGaussian: (STEPS | FLOOR)
    | {
        "parents": [None, {2: [0, 1]}],
        "max_parents": [None, 0, 2],
        "selection": ["bic", "likelihood", "ear"],
        "order": ["search", [0, 1, 2]],
    },
    de.FactorAnalysis: (FACTORS | ROTATION)
    | {"n_components": [None, 1, 3], "noise_variance_init": [None, [1.0, 1.0, 1.0]]},
    de.ProbabilisticPCA: (FACTORS | ROTATION)
    | {"n_components": [None, 1, 3, 0.9], "whiten": FLAG, "ddof": [0, 1]},
    de.IndependentFactorAnalysis: FACTORS | {"n_mix": [1, 3]},
    de.MultilevelFactorAnalysis: FACTORS | {"n_mix": [1, 2], "n_hidden": [None, 3]},
    se.HMM: (HMM | FLOOR)
    | {
        "emission": [
            None,
            em.StudentT(),
            em.ZeroInflated(em.Gaussian()),
            em.Regression(lags=1),
            {0: em.StudentT(), 1: em.Gaussian(n_mix=2), 2: em.Gaussian()},
        ],
        "transitions": [None, tr.SemiMarkov("poisson", max_duration=4)],
        "shared": [(), "df"],
    },
    se.GaussianHMM: GAUSSIAN_HMM,
    se.GMMHMM: GAUSSIAN_HMM | {"n_mix": [1, 3]},
    se.SemiContinuousHMM: HMM | GAUSSIAN | {"n_components": [1, 4]},
    se.PoissonHMM: HMM,
    se.BernoulliHMM: HMM,
    se.CategoricalHMM: HMM | {"alphabet": [None, range(12)], "smoothing": [0.01, 0.0]},
    se.CustomHMM: HMM | {"emission": [Normal()]},
    se.MultiStreamHMM: HMM | FLOOR | {"streams": [None, *STREAMS]},
    se.AutoregressiveHMM: LAGGED | {"lags": [0, 1, [1, 3]]},
    se.BuriedMarkovModel: LAGGED
    | {"max_parents": [1, 3], "selection": ["cmi", "ear"], "edge_penalty": [0.0, 1.0]},
    se.InputOutputHMM: (CHAIN | GAUSSIAN)
    | {
        "outputs": [None, -1, [1, 2]],
        "emission": ["gaussian", "categorical"],
        "alphabet": [None, range(12)],
        "alpha": [1.0, 0.0],
    },
    se.FactorialHMM: (CHAIN | FLOOR)
    | {
        "n_states": [1, 2, 3],
        "n_chains": [1, 3],
        "covariance_type": STRUCTURES,
        "inference": ["exact", "variational"],
        "n_sweeps": [1, 3],
        "init": ["auto", "kmeans", "random"],
    },
    se.MixedMemoryHMM: CHAIN | FLOOR | {"streams": [1, 3, *STREAMS]},
    se.SegmentModel: (CHAIN | END | GAUSSIAN)
    | {
        "segment": ["frames", "regions", "random-mean", "trend"],
        "duration": ["negative-binomial", "poisson", "geometric", "free"],
        "max_duration": ["auto", 1, 4],
        "n_regions": [1, 3],
        "degree": [1, 2],
        "duration_prior": [1.0, 0.0],
    },
    se.LinearDynamicalSystem: EM
    | {
        "n_states": [1, 2, 4],
        "input_columns": [(), [0]],
        "diagonal": [(), "transition_matrix", "observation_covariance"],
        "drift": FLAG,
        "diffuse": FLAG,
        "init": ["auto"],
        "frozen": [(), "transition_matrix", "observation_matrix"],
        "variance_floor": [1e-10, 0.0, 0.1],
    },
    se.SwitchingLDS: (CHAIN | END | CHAIN_PRIORS | FLOOR)
    | {
        "n_states": [1, 2, 3],
        "n_components": [1, 4],
        "inference": ["merge", "gibbs"],
        "n_hypotheses": [1, 3],
        "n_sweeps": [1, 4],
        "burn_in": [0, 2],
        "diagonal": [(), ("observation_covariance", "transition_matrix")],
        "init": ["auto"],
    },
    di.GenerativeClassifier: PRIORS
    | {
        "estimator": [*BASES, la.NGramModel(2)],
        "criterion": CRITERIA,
        "likelihood_scale": ["auto", 1.0],
        "class_weight": [None, "balanced"],
    },
    di.HeteroscedasticDiscriminantAnalysis: (STEPS | SHRINKAGE | PRIORS)
    | {"n_components": [None, 1, 3], "covariance_type": ["full", "diag"]},
    di.MixtureDiscriminantAnalysis: (STEPS | SHRINKAGE | PRIORS | GAUSSIAN)
    | {"n_mix": [1, 3], "n_components": [None, 1], "n_init": [1, 2]},
    di.SemiTiedTransform: STEPS | SHRINKAGE,
    di.ClassifierCombination: {
        "estimators": [
            [("a", di.GenerativeClassifier(LEFT_RIGHT, likelihood_scale=1))],
            [
                ("a", di.GenerativeClassifier(MIXTURE)),
                ("b", di.HeteroscedasticDiscriminantAnalysis(max_iter=2)),
            ],
        ],
        "rule": ["product", "sum", "noisy-class"],
        "cv": [2, KFold(3)],
    },
    ke.FisherScoreSpace: SPACE | {"estimator": BASES},
    ke.GenerativeScoreSpace: SPACE
    | {
        "estimator": BASES,
        "criterion": CRITERIA,
        "stride": [1],
        "deltas": [0],
        "max_models": [None, 2],
        "windows": [None],
    },
    ke.MarginalizedCountSpace: {
        "estimator": [None, se.CategoricalHMM(1)],
        "order": [1, 2, (1, 2)],
        "metric": ["identity", "diagonal", "block", "full"],
        "sparse_output": FLAG,
    },
    ke.AugmentedClassifier: DERIVATIVES
    | {
        "estimator": [None, LEFT_RIGHT],
        "n_states": ["auto"],
        "n_mix": ["auto"],
        "windows": ["auto", False],
        "C": [0.01, 10.0],
        "multi_class": ["joint", "pairwise"],
        "margin": ["fixed", "variable"],
        "criterion": ["ml", CRITERIA[2], "max-margin"],
        "margin_steps": [1, 2],
        "log_posteriors": [None, ["p0", "p1", "p2"]],
        "beta": ["learn", 0.5],
        "calibration_cv": [None, 2],
        "class_weight": [None, "balanced"],
        "deltas": ["auto", 0, 1],
    },
    ke.WindowScoreSpace: {
        "n_components": [1, 3, 16],
        "n_taps": [3, 9],
        "extremes": FLAG,
        "dilations": ["auto", [3, 40]],
        "views": ["auto", "shape", ["frame", "change"]],
    },
    ke.AugmentedRegressor: {"C": ["auto", 1e9], "windows": ["auto"]},
    ke.AugmentedDensity: {
        "estimator": GAUSSIAN_BASES,
        "alpha": [None],
        "wrt": ["auto", "means"],
        "method": ["auto", "quadrature", "importance"],
        "n_draws": [100, 300],
    },
    ad.SpeakerAdaptiveClassifier: {
        "estimator": [
            di.GenerativeClassifier(base, likelihood_scale=1) for base in GAUSSIAN_BASES
        ],
        "n_passes": [0, 1],
        "transform_type": ["full", "block", "diagonal", "bias"],
        "n_blocks": [1, 3],
        "prior": [20.0, 0.0],
        "max_iter": [1, 2],
    },
    ad.VTLN: {
        "mfcc": [CEPSTRA],
        "estimator": [None, LEFT_RIGHT],
        "warps": [[1.0], [0.5, 0.9, 2.0]],
        "prior": [None, "uniform"],
        "per": ["auto", "speaker", "sequence"],
        "n_passes": [1, 2],
    },
    pre.DeltaFeatures: {"order": [1, 3], "window": [1, 20]},
    pre.SpliceFrames: {"context": [0, 20, (2, 0)]},
    pre.MeanVarianceNormalizer: {
        "per": ["sequence", "speaker", "dataset"],
        "with_mean": FLAG,
        "with_std": FLAG,
    },
    pre.Framewise: {
        "transformer": [de.ProbabilisticPCA(1), di.SemiTiedTransform()],
        "aligner": [None, LEFT_RIGHT],
        "context": [0, 1],
    },
    pre.MFCC: {
        "n_components": [None, 1, 3],
        "sample_rate": [400, 1000],
        "n_filters": [3, 4],
        "window_length": [0.025, 0.2],
        "window_step": [0.01, 0.1],
        "window": ["hamming", "hann", "boxcar"],
        "n_fft": [None, 256],
        "low_frequency": [0.0, 20.0],
        "high_frequency": [None, 180.0],
        "preemphasis": [0.0, 0.97],
        "lifter": [0, 22],
        "energy": FLAG,
        "warp": [1.0, 0.8, 1.2],
    },
    la.NGramModel: N_GRAMS,
    la.ClassNGramModel: (N_GRAMS | STEPS)
    | {"n_classes": [1, 3, 100], "classes": [None, {0: "x", 1: "x", 9: "y"}]},
    la.MaxEntLanguageModel: WORDS | STEPS | {"order": [1, 3], "alpha": [0.4, 1e-6]},
    la.InterpolatedLanguageModel: WORDS
    | {
        "estimators": [[("a", la.NGramModel()), ("b", la.ClassNGramModel(2))]],
        "weights": [None, [1.0, 0.0]],
        "validation_fraction": [0.1, 0.9],
    },
    la.PronunciationModel: {
        "lexicon": [None, LEXICON],
        "context": [None, 0, 2],
        "phone_classes": [None, {"late": ["q", "r"]}],
        "min_gain": [0.0, 8.0],
        "smoothing": ["auto", 0.1],
        "prior_count": ["auto", 0.1],
    },
    re.Recognizer: (STEPS | GAUSSIAN)
    | {
        "n_states": [None, 1, 2],
        "n_mix": ["auto", 2],
        "lexicon": [None, LEXICON],
        "vocabulary": ["auto", "lexicon", "transcripts"],
        "silence": FLAG,
        "fillers": [None, ["c"]],
        "pronunciation_prior": [None, 5.0],
        "triphones": ["auto", *FLAG],
        "cross_word": FLAG,
        "criterion": CRITERIA,
        "init": [None, re.Recognizer(1, 1, lexicon=LEXICON, max_iter=1, tol=0)],
        "warm_start": FLAG,
        "questions": [None, [{"p", "q"}]],
        "max_tied_states": [None, 12],
        "min_occupancy": [1, 100],
        "language_model": [None, la.NGramModel(2)],
        "lm_scale": [0.0, 10.0],
        "insertion_penalty": [0.0, 20.0],
        "beam": [None, 1.0, 300.0],
        "max_iter": [1, 3],
    },
    re.ConfusionPairRescorer: {
        "recognizer": [re.Recognizer(1, n_mix=1, silence=False, max_iter=1)],
        "classifier": [None, ke.AugmentedClassifier(LEFT_RIGHT)],
        "n_pairs": [1, 10],
        "beta": ["cv", "learn", 0.5],
        "acoustic_scale": ["cv", 0.1],
        "lattice_beam": [1.0, 200.0],
        "min_examples": [2, 20],
        "cv": [2, KFold(2)],
    },
    gr.BayesianNetwork: (INFERENCE | FLOOR)
    | {
        "structure": [
            *(None, "chow-liu", "tan", "bic", "ear"),
            [(0, 1), (0, 2), (1, 2)],
            LATENT,
        ],
        "max_parents": [None, 1],
        "categories": [None, {2: "continuous"}],
        "prior": [1.0, 0.0],
    },
    gr.MarkovNetwork: INFERENCE
    | {
        "structure": [None, [(0, 1), (1, 2), (0, 2)], [(0, 1, 2)]],
        "states": [None, {0: 12}],
        "categories": [None, {1: list(range(12))}],
        "alpha": [0.1, 0.0],
    },
    gr.DynamicBayesianNetwork: (EM | FLOOR)
    | {
        "structure": TEMPLATES,
        "end": ["any", {"part": 1}],
        "init": ["auto", "random"],
        "prior": [0.01, 0.0],
    },
}

_EXACT = [
    {"inference": ["exact"], "inference_options": [None, {"memory_limit": 2**20}]},
    {"inference": ["loopy", "mean-field"]},
    {"inference": ["gibbs"], "inference_options": [{"n_sweeps": 10}]},
]
_SPACES = [
    {"estimator": GAUSSIAN_BASES},
    {"estimator": BASES[3:4], "wrt": ["auto", "transmat"]},
    {"estimator": BASES[4:], "wrt": ["auto"], "order": [1]},
]

# Options that exclude each other. Each branch narrows some, and the rest vary freely.
BRANCHES = {
    se.HMM: [
        {"transitions": [None], "shared": [()]},
        {"transmat_prior": [0.0], "stickiness": [0.0], "shared": [()]},
        {"transitions": [None], "emission": [em.StudentT()]},
    ],
    cov.SparseDirectedGaussian: [
        {"parents": [None]},
        {"parents": [{2: [0, 1]}], "selection": ["bic"], "order": ["search"]},
    ],
    se.InputOutputHMM: [
        {"emission": ["gaussian"], "alphabet": [None]},
        {
            "emission": ["categorical"],
            "covariance_type": ["diag"],
            "outputs": [None, -1],
        },
    ],
    se.SegmentModel: [
        {"segment": ["frames", "regions"]},
        {"segment": ["random-mean", "trend"], "covariance_type": ["diag"]},
    ],
    di.GenerativeClassifier: [
        {"estimator": BASES},
        {"estimator": [la.NGramModel(2)], "criterion": ["ml"]},
    ],
    ke.FisherScoreSpace: _SPACES,
    ke.GenerativeScoreSpace: _SPACES,
    ke.AugmentedClassifier: [
        {
            "margin": ["fixed"],
            "criterion": ["ml", CRITERIA[2]],
            "log_posteriors": [None],
            "beta": ["learn"],
        },
        {
            "estimator": [MIXTURE, LEFT_RIGHT],
            "deltas": ["auto"],
            "multi_class": ["pairwise"],
            "criterion": ["ml", CRITERIA[2]],
            "log_posteriors": [["p0", "p1", "p2"]],
        },
        {
            "criterion": ["max-margin"],
            "multi_class": ["pairwise"],
            "wrt": ["means"],
            "order": [1],
            "log_posteriors": [None],
            "beta": ["learn"],
        },
    ],
    ke.AugmentedDensity: [
        {"method": ["auto", "importance"]},
        {"method": ["quadrature"], "estimator": [MIXTURE]},
    ],
    re.Recognizer: [
        {"lexicon": [LEXICON], "cross_word": [False], "fillers": [None]},
        {
            "lexicon": [LEXICON],
            "triphones": [True],
            "silence": [True],
            "covariance_type": ["diag"],
        },
        {
            "lexicon": [None],
            "triphones": [False],
            "covariance_type": ["diag"],
            **{name: [None] for name in ("fillers", "init")},
            "cross_word": [False],
        },
    ],
    gr.BayesianNetwork: [
        *(branch | {"target": ["y"]} for branch in _EXACT),
        _EXACT[0] | {"target": [None], "structure": [None, "chow-liu", "bic", LATENT]},
    ],
    gr.MarkovNetwork: _EXACT,
    gr.DynamicBayesianNetwork: [
        {"structure": TEMPLATES[1:]},
        {"structure": [None], "end": ["any"]},
    ],
}


def branches(estimator_class):
    options = OPTIONS[estimator_class]
    found = [options | narrowed for narrowed in BRANCHES.get(estimator_class, [{}])]
    if "start" not in options:
        return found
    # Only a chain that can reach every state for ever has a long run.
    needs = {"topology": ["ergodic"], "end": ["any"], "frozen": [(), "transmat"]}
    needs = {name: values for name, values in needs.items() if name in options}
    stationary = found[0] | needs | {"start": ["stationary"]}
    return [*(each | {"start": ["free"]} for each in found), stationary]

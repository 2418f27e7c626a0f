"""Everything that users may store, each with an input to ask it about."""

import tempfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn import hmm

from skgm import emissions, io, transitions
from skgm.adaptation import adapt
from skgm.covariance import Directed, Factor, SemiTied
from skgm.discriminant import GenerativeClassifier
from skgm.graphical import BayesianNetwork, DynamicBayesianNetwork, Node
from skgm.kernels import AugmentedClassifier, WindowScoreSpace
from skgm.language import NGramModel, PronunciationModel
from skgm.metrics import WordErrors
from skgm.mixture import GaussianMixture
from skgm.recognition import (
    ConfusionNetwork,
    ConfusionPairRescorer,
    Lattice,
    Recognizer,
    WordNetwork,
)
from skgm.sequence import (
    GMMHMM,
    HMM,
    CategoricalHMM,
    GaussianHMM,
    MultiStreamHMM,
    SegmentModel,
    Stream,
)
from tests.estimators import TABLE, Row

FOLDER = Path(__file__).parent / "models"

_LEXICON = {"city": ["s ih t iy"], "tea": ["t iy"], "pity": ["p ih t iy"]}
_TUNES = {"up": [0, 4], "down": [12, 8]}


def _fitted(row):
    return row.fitted(), row.data()[0][:3]


def _stream(row, **options):
    """Stop a stream part of the way through a sequence."""
    stream, frames = row.fitted().stream(**options), row.data()[0][0]
    stream.update(frames[:7])
    return stream, frames[7:11]


def _adapted(row, **options):
    X, _ = row.data()
    return adapt(row.fitted(), [frames + 0.5 for frames in X], **options), X[:3]


def _online():
    X, _ = Row(GaussianHMM()).data()
    return GaussianHMM(2, random_state=0).partial_fit(X[:9]).partial_fit(X[9:]), X[:3]


def _from_data_frames(row):
    """Columns and labels come from pandas, which the model must not keep."""
    X, y = row.data()
    table = partial(pd.DataFrame, columns=list("abc"))
    named = table(X) if row.takes == "table" else [table(frames) for frames in X]
    labels = pd.Series(np.array(["no", "yes", "maybe"])[y], dtype="category")
    return row.make().fit(named, labels), X[:3]


def _from_parts(chain):
    """Each emission has a column, and the last column is an input or the time."""
    parts = [
        emissions.Gaussian(),
        emissions.GaussianPool(3),
        emissions.Regression(lags=1),
        emissions.Gamma(),
        emissions.VonMises(),
        emissions.Poisson(),
        emissions.Bernoulli(),
        emissions.Categorical(),
    ]
    rng, times = np.random.default_rng(0), np.arange(40.0)
    reals, bits = rng.uniform(0, 3, (3, 40, 5)), rng.integers(2, size=(3, 40, 3))
    X = [np.column_stack([*columns, times]) for columns in zip(reals, bits)]
    model = HMM(2, dict(enumerate(parts)), transitions=chain, max_iter=3, tol=0)
    return model.set_params(random_state=0).fit(X), [frames[:9] for frames in X]


def _from_file(write, read, model):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "model"), model)
        return read(Path(folder, "model"))


def _htk():
    model, X = _fitted(Row(GMMHMM(2, 2, topology="left-right", end="last")))
    return _from_file(io.write_htk_models, io.read_htk_models, {"a": model})["a"], X


def _arpa():
    model = NGramModel(2).fit([["a", "b", "a"], ["b", "c"], ["a", "b"]])
    return _from_file(io.write_arpa, io.read_arpa, model), [["a", "c"], ["b"]]


def _bif():
    X = np.array([["x", "u"], ["x", "v"], ["y", "v"], ["y", "v"]], object)
    model = BayesianNetwork([("a", "b")]).fit(pd.DataFrame(X, columns=["a", "b"]))
    return _from_file(io.write_bif, io.read_bif, model), X


def _hmmlearn():
    X, _ = Row(GaussianHMM()).data()
    return io.from_hmmlearn(hmm.GaussianHMM(2, random_state=0).fit(X[0])), X[:3]


def _pronunciations():
    model = PronunciationModel(_LEXICON)
    return model.fit(["city", "tea"] * 20, ["s ih dx iy", "t iy"] * 20), ["pity", "tea"]


def _recognizer(**options):
    rng = np.random.default_rng(0)
    y = ["up down", "down down up", "up up", "down up down"]
    levels = [[_TUNES[word] for word in text.split()] for text in y]
    X = [rng.normal(np.repeat(tune, 6), 0.3) for tune in levels]
    return Recognizer(1, 1, silence=False, **options).fit(X, y), X[:2]


def _triphones():
    lexicon = {"up": ["a b"], "down": ["d c"]}
    model = NGramModel(2)
    return _recognizer(
        lexicon=lexicon, triphones=True, min_occupancy=5, language_model=model
    )


def _cross_word():
    settings = {"min_occupancy": 5, "max_tied_states": 8, "criterion": "mmi"}
    return _recognizer(
        lexicon={"up": ["a b"], "down": ["d c"]}, cross_word=True, **settings
    )


def _rescorer():
    """Unlike the table's row, this one finds a confused pair."""
    rng = np.random.default_rng(0)
    tunes = {"up": [0, 2], "down": [2, 0], "high": [9, 9]}
    y = [["high", word, "high"] for word in ["up", "down"] * 24]
    X = [rng.normal(np.repeat([tunes[word] for word in text], 6), 0.3) for text in y]
    model = ConfusionPairRescorer(Recognizer(1, silence=False), cv=3).fit(X, y)
    assert model.pairs_
    return model, X[:4]


def _awkward_keys():
    """Dicts here have keys that JSON would refuse or alter."""
    xor = {(a, b): a != b for a in (False, True) for b in (False, True)}
    nodes = [Node(0), Node(1), Node(2, [0, 1], [False, True], function=xor)]
    X = np.array([[*key, value] for key, value in xor.items()] + [[True, False, True]])
    return BayesianNetwork(nodes).fit(X), X


def _word_network():
    return WordNetwork([0, 0], [0, 0], ["up", "down"], start=0, end=0)


def _alignment():
    model, X = _recognizer()
    return model.align(X[:1], ["up down"])[0], None


def _lattice():
    words, times = ["no", "a", "way", "away"], [0, 4, 9]
    scores = [0, -1, 0, -2]
    return Lattice([0, 0, 1, 0], [1, 1, 2, 2], words, times=times, acoustic=scores)


def _name(row):
    """Name a row by its settings, so that rows can be added in any order."""
    digest = zlib.crc32("".join(repr(row.estimator).split()).encode())
    return f"{type(row.estimator).__name__}-{digest:08x}"


_STRUCTURES = {
    "spherical": "spherical",
    "tied": "tied",
    "semi-tied": SemiTied(),
    "factor": Factor(1),
    "directed": Directed(),
}
_CLASSIFIER = Row(GenerativeClassifier(GaussianHMM(2, topology="left-right")))
_STREAMS = {"x": Stream([0, 1], n_mix=2), "y": Stream([2], weight=0.5)}
_NAMED = [
    Row(AugmentedClassifier(GaussianHMM(2, topology="left-right"))),
    Row(BayesianNetwork("tan", target="y"), "table"),
    Row(DynamicBayesianNetwork(tol=0.1)),
    Row(MultiStreamHMM(2, {"x": Stream(["a", "b"]), "y": Stream(["c"])})),
]

# Each function returns the object and its input.
CASES = {
    **{_name(row): partial(_fitted, row) for row in TABLE},
    **{
        f"stream-{_name(row)}": partial(_stream, row)
        for row in TABLE
        if hasattr(row.estimator, "stream")
    },
    **{
        f"covariance-{name}": partial(_fitted, Row(GMMHMM(2, 2, covariance_type=kind)))
        for name, kind in _STRUCTURES.items()
    },
    **{
        f"adapted-{method}": partial(_adapted, _CLASSIFIER, method=method)
        for method in ("mllr", "cmllr", "map")
    },
    **{
        f"named-{type(row.estimator).__name__}": partial(_from_data_frames, row)
        for row in _NAMED
    },
    "adapted-mixture": partial(_adapted, Row(GaussianMixture(2), "table")),
    "stream-lagged": partial(_stream, Row(CategoricalHMM(2), "symbols"), lag=2),
    "stream-node": partial(_stream, Row(DynamicBayesianNetwork(tol=0.1)), node="state"),
    "stream-trend": partial(
        _stream, Row(SegmentModel(2, segment="trend", max_duration=5, max_iter=5))
    ),
    "streams": partial(_fitted, Row(MultiStreamHMM(2, _STREAMS))),
    "AugmentedClassifier-windows": partial(
        _fitted, Row(AugmentedClassifier(windows=WindowScoreSpace(2, dilations=[2])))
    ),
    **{
        f"parts-{type(chain).__name__}": partial(_from_parts, chain)
        for chain in (
            transitions.Markov(),
            transitions.InputDriven([8], [8]),
            transitions.ContinuousTime(8),
        )
    },
    "online": _online,
    "read-htk": _htk,
    "read-arpa": _arpa,
    "read-bif": _bif,
    "read-hmmlearn": _hmmlearn,
    "PronunciationModel": _pronunciations,
    "Recognizer-triphones": _triphones,
    "Recognizer-cross-word": _cross_word,
    "Recognizer-network": lambda: _recognizer(language_model=_word_network()),
    "ConfusionPairRescorer": _rescorer,
    "awkward-keys": _awkward_keys,
    "Alignment": _alignment,
    "Lattice": lambda: (_lattice(), None),
    "ConfusionNetwork": lambda: (ConfusionNetwork.from_lattice(_lattice()), None),
    "WordErrors": lambda: (WordErrors(2.0, 1.0, 0.0, 30.0), None),
    "HTKFeatures": lambda: (io.HTKFeatures(np.eye(2), 0.01, "MFCC"), None),
    "Label": lambda: (io.Label("yes", 0.25, 0.75, -3.0, (("y", -1.0),)), None),
}

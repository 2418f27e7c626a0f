"""What a stored object says of its input, in arrays that any release can compare."""

from copy import deepcopy

import numpy as np
from numpy.testing import assert_allclose

from skgm.language import PronunciationModel
from skgm.recognition import ConfusionNetwork, Lattice, WordStream
from skgm.sequence import InputOutputStream
from tests.estimators import outputs


def _leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple) or np.ndim(value):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _ask(model, X):
    if isinstance(model, tuple):
        return {"fields": model}
    if isinstance(model, Lattice):
        return {"n_best": model.n_best(2), "posteriors": model.posteriors()}
    if isinstance(model, ConfusionNetwork):
        return {"consensus": model.consensus(), "slots": model.slots}
    if isinstance(model, PronunciationModel):
        said = model.predict(X)
        return {"predict": said, "score_samples": model.score_samples(X, said)}
    if hasattr(model, "fit"):
        return outputs(model, X)
    stream = deepcopy(model)
    if isinstance(stream, WordStream):
        return {"words": [stream.update(X), stream.flush()]}
    return {
        "update": stream.update(X),
        "log_likelihood": stream.log_likelihood_,
        "forecast": stream.forecast(
            X[:, :-1] if isinstance(stream, InputOutputStream) else 2
        ),
    }


def answers(model, X):
    """Return each answer's numbers, and its other values as text."""
    found = {}
    for name, value in _ask(model, X).items():
        leaves = _leaves(value)
        numbers = [x for x in leaves if isinstance(x, int | float | np.number)]
        words = [str(x) for x in leaves if not isinstance(x, int | float | np.number)]
        found[name] = np.array(numbers, float), words
    return found


def assert_answers(model, X, expected, tolerance):
    """A model may gain methods, so only those in `expected` are compared."""
    actual = answers(model, X)
    assert expected
    for name, (numbers, words) in expected.items():
        assert len(numbers) or words
        assert_allclose(actual[name][0], numbers, tolerance, tolerance, err_msg=name)
        assert actual[name][1] == words, name

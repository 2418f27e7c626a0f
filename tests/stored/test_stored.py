"""Models survive storage, and those stored by earlier releases still open."""

import io
import pickle
import pickletools
import re
from functools import cache

import joblib
import pytest
import skops.io
from sklearn.base import BaseEstimator, clone

from tests.estimators import EXPORTS
from tests.stored.add import add_missing
from tests.stored.answers import answers, assert_answers
from tests.stored.cases import CASES, FOLDER

pytestmark = [
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
    # Two rows wrap an estimator of scikit-learn's, which warns under another version.
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]

FILES = sorted(FOLDER.glob("*.pkl"))
# Rows pass these in as parameters. skgm adds no foreign class of its own accord.
GIVEN = {"GaussianNB", "StandardScaler", "Normal", "range"}
# These are now other names of StateStream.
RENAMED = {
    f"{kind}Stream"
    for kind in ("Autoregressive", "Factorial", "Kalman", "Segment", "Switching")
}


@cache
def built(name):
    """Return an object that has been used, its input, and its answers."""
    model, X = CASES[name]()
    return model, X, answers(model, X)


def load(content):
    """Return what a pickle holds, and the (module, name) of all that it imports."""
    imports = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            imports.add((module, name))
            return super().find_class(module, name)

    return Reader(io.BytesIO(content)).load(), imports


def own_objects(model):
    found = []

    class Writer(pickle.Pickler):
        def reducer_override(self, item):
            if type(item).__module__.startswith("skgm"):
                found.append(item)
            return NotImplemented

    Writer(io.BytesIO()).dump(model)
    return found


def assert_public(imports):
    for module, name in imports:
        if module.startswith("skgm"):
            assert name in {*EXPORTS, *RENAMED} and re.fullmatch(
                r"skgm\.[a-z]+", module
            )
        else:
            assert module.split(".")[0] == "numpy" or name in GIVEN


@pytest.mark.parametrize("name", CASES)
def test_pickle_holds_only_public_state(name):
    model, X, expected = built(name)
    copy, imports = load(pickle.dumps(model))
    assert_answers(copy, X, expected, 0)
    assert_public(imports)
    for item in own_objects(model):
        keys = set(item.__getstate__() or ())
        assert not [key for key in keys if key.startswith("_")]
        if isinstance(item, BaseEstimator):
            assert {k for k in keys if not k.endswith("_")} <= item.get_params().keys()


@pytest.mark.parametrize("name", CASES)
def test_joblib_with_read_only_maps(name, tmp_path):
    model, X, expected = built(name)
    joblib.dump(model, tmp_path / "model")
    assert_answers(joblib.load(tmp_path / "model", mmap_mode="r"), X, expected, 1e-12)


@pytest.mark.parametrize("name", CASES)
def test_skops(name):
    model, X, expected = built(name)
    content = skops.io.dumps(model)
    types = skops.io.get_untrusted_types(data=content)
    assert_public(path.rsplit(".", 1) for path in types)
    copy = skops.io.loads(content, trusted=types)
    assert_answers(copy, X, expected, 1e-12)
    if isinstance(model, BaseEstimator):
        assert repr(copy) == repr(model)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_stored_model_gives_its_answers(path):
    (model, X, expected), imports = load(path.read_bytes())
    assert_public(imports)
    # Another processor or BLAS rounds differently.
    assert_answers(model, X, expected, 1e-6)
    if isinstance(model, BaseEstimator):
        assert repr(clone(model)) == repr(model)
    if path.stem in CASES and not isinstance(model, tuple):
        # Methods that the answers do not cover may need an attribute added since.
        assert [k for k in vars(built(path.stem)[0]) if not hasattr(model, k)] == []


def test_no_stored_model_is_missing():
    missing = CASES.keys() - {path.stem for path in FILES}
    assert not missing, "Run python -m tests.stored.add"
    stored = {name for path in FILES for _, name in load(path.read_bytes())[1]}
    classes = {
        name
        for name, item in EXPORTS.items()
        if isinstance(item, type) and item.__module__ != "skgm.plot"
    }
    # One is abstract, and the other is a view of the user's DataFrame.
    views = {"BaseEmission", "LongTable"}
    # Reports are not models; to_frame() keeps them.
    assert classes - stored == views | {"Comparison", "Summary"}


def test_stored_models_are_small_and_hold_no_path():
    assert sum(path.stat().st_size for path in FILES) < 1_000_000
    for path in FILES:
        for _, value, _ in pickletools.genops(path.read_bytes()):
            assert not (isinstance(value, str) and re.search(r"[/\\]\w+[/\\]", value))


def test_adding_never_overwrites(tmp_path):
    (tmp_path / "Label.pkl").write_bytes(b"old")
    cases = {name: CASES[name] for name in ("Label", "Lattice")}
    assert add_missing(tmp_path, cases) == ["Lattice"]
    assert (tmp_path / "Label.pkl").read_bytes() == b"old"
    assert_answers(*pickle.loads((tmp_path / "Lattice.pkl").read_bytes()), 0)

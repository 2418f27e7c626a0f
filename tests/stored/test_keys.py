"""A user's names survive storing, whatever they are."""

import inspect
import pickle
import re

import pytest

from skgm.graphical import BayesianNetwork
from tests.estimators import EXPORTS


def test_a_name_may_equal_the_marker_of_encoded_dicts():
    network = BayesianNetwork.from_params(
        structure={"__items__": []}, tables={"__items__": [0.25, 0.75]}
    )
    loaded = pickle.loads(pickle.dumps(network))
    assert loaded.tables_["__items__"].tolist() == [0.25, 0.75]


@pytest.mark.slow
def test_public_classes_show_their_source():
    for name, item in EXPORTS.items():
        if isinstance(item, type):
            assert "._" not in item.__module__
            assert re.search(rf"^class {name}\b", inspect.getsource(item), re.M)

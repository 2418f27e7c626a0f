"""A user's names survive storing, whatever they are."""

import pickle

from skgm.graphical import BayesianNetwork


def test_a_name_may_equal_the_marker_of_encoded_dicts():
    network = BayesianNetwork.from_params(
        structure={"__items__": []}, tables={"__items__": [0.25, 0.75]}
    )
    loaded = pickle.loads(pickle.dumps(network))
    assert loaded.tables_["__items__"].tolist() == [0.25, 0.75]

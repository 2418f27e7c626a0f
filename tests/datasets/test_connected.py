"""Strings made of single recordings."""

import numpy as np
import pytest

from skgm.datasets import join_sequences


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("lengths", [(2, 7), (4, 5), (1, 1)])
def test_each_recording_is_used_once_within_its_group(lengths, seed):
    X = [np.full((1 + i % 4, 2), i) for i in range(51)]
    groups = np.array(list("abc") * 17)
    joined = join_sequences(X, range(51), groups, lengths=lengths, random_state=seed)
    assert sorted(np.concatenate(joined.target)) == list(range(51))
    for frames, words, group, cuts, indices in zip(*joined.values()):
        assert lengths[0] <= len(words) <= lengths[1] and words == list(indices)
        assert set(groups[words]) == {group} and cuts[-1] == len(frames)
        for word, piece in zip(words, np.split(frames, cuts[1:-1])):
            np.testing.assert_array_equal(piece, X[word])


def test_group_that_cannot_be_used_up_is_named():
    with pytest.raises(ValueError, match="Group 'b' has 1 sequences"):
        join_sequences(np.ones((3, 2, 1)), list("xyz"), list("aab"))

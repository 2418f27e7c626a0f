"""Word error rate and the alignment behind it."""

from functools import cache
from itertools import product

import pandas as pd
import pytest

from skgm.language._edit import align
from skgm.metrics import word_error_rate, word_errors


@cache
def best(a, b):
    """The fewest edits and, negated, the most matches that they allow."""
    if not a or not b:
        return len(a + b), 0
    same = a[0] == b[0]
    steps = [(a[1:], b, 1, 0), (a, b[1:], 1, 0), (a[1:], b[1:], 1 - same, -same)]
    return min((best(x, y)[0] + e, best(x, y)[1] + m) for x, y, e, m in steps)


def test_alignment_is_optimal_for_all_short_strings():
    strings = [s for n in range(4) for s in product("abc", repeat=n)]
    for a, b in product(strings, repeat=2):
        pairs = align(a, b).tolist()
        assert [i for i, _ in pairs if i >= 0] == list(range(len(a)))
        assert [j for _, j in pairs if j >= 0] == list(range(len(b)))
        matches = sum(min(i, j) >= 0 and a[i] == b[j] for i, j in pairs)
        assert (len(pairs) - matches, -matches) == best(a, b)


def test_errors_are_pooled_and_weighted():
    truths, guesses = pd.Series(["a b c", "", "d"]), [["a", "c"], ["e"], []]
    assert word_error_rate(truths, guesses) == 3 / 4
    assert word_error_rate(truths, guesses, sample_weight=[2, 0, 1]) == 3 / 7


@pytest.mark.parametrize(
    ("truths", "guesses", "message"),
    [
        ("a b", "a b", "one list of words"),
        (["a"], ["a", "b"], "1 transcripts"),
        ([[]], ["a"], "no word"),
        ([[1]], ["1"], "text and numbers"),
        (["a"], [None], r"y_pred\[0\]"),
        (["a " * 40_000], ["b " * 40_000], "shorter pieces"),
    ],
    ids=range(6),
)
def test_bad_input(truths, guesses, message):
    with pytest.raises((ValueError, TypeError), match=message):
        word_error_rate(truths, guesses)


def test_kinds_of_error():
    truths, guesses = ["a b c", "a b", "", "a b"], ["a x c", "", "x y z", "b c"]
    assert word_errors(truths, guesses) == (1, 3, 4, 7)
    assert word_errors(truths, guesses, sample_weight=[2, 0, 1, 0]) == (2, 0, 3, 6)

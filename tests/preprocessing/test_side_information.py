import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from skgm.preprocessing import (
    DeltaFeatures,
    Framewise,
    MeanVarianceNormalizer,
    SpliceFrames,
)
from tests.estimators import METHODS, TABLE


def with_speakers(sequences):
    # A shuffled index with repeats, so that only positions can be right.
    n = len(sequences)
    columns = {"speaker": np.array(list("bab") * n)[:n], "frames": list(sequences)}
    return pd.DataFrame(columns, index=np.arange(n)[::-1] // 2)


def sequences(lengths=(4, 7, 5, 1, 6)):
    rng = np.random.default_rng(0)
    return [rng.normal(n, size=(n, 2)) for n in lengths]


@pytest.mark.parametrize("lengths", [(4, 7, 5, 1, 6), (3, 3, 3), (4,)])
@pytest.mark.parametrize(
    "transformer",
    [DeltaFeatures(), SpliceFrames(), MeanVarianceNormalizer(), Framewise(PCA(1))],
)
def test_transformers_keep_the_other_columns(transformer, lengths):
    X = with_speakers(sequences(lengths))
    expected = clone(transformer).fit_transform(sequences(lengths))
    for result in clone(transformer).fit_transform(X), transformer.fit(X).transform(X):
        assert list(result.columns) == ["speaker", "frames"]
        pd.testing.assert_series_equal(result["speaker"], X["speaker"])
        assert_allclose(np.vstack(list(result["frames"])), np.vstack(expected))
    assert_array_equal(np.vstack(list(X["frames"])), np.vstack(sequences(lengths)))


def test_normalizer_pools_each_speaker():
    X = with_speakers(sequences())
    X["frames"].iloc[0][1, 1] = np.nan
    result = MeanVarianceNormalizer("speaker").fit_transform(X)
    assert list(map(len, result["frames"])) == [4, 7, 5, 1, 6]
    for name in "ab":
        before, after = (
            np.vstack(list(t.frames[t.speaker == name])) for t in (X, result)
        )
        assert_allclose(after, StandardScaler().fit_transform(before))


def test_normalizer_needs_the_speakers():
    X = with_speakers(sequences())
    for bad, message in [
        (sequences(), "column 'speaker', but it is of type list"),
        (X[["frames"]], r"has the columns \['frames'\]"),
        (X.assign(speaker=["a", "a", None, "b", "b"]), "Row 2 of X has no value"),
    ]:
        with pytest.raises(ValueError, match=message):
            MeanVarianceNormalizer("speaker").fit(bad)


@pytest.mark.like_cases(10)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "row",
    {
        type(row.estimator): row
        for row in TABLE
        if row.takes != "table"
        and row.estimator.__module__.split(".")[1]
        in ("sequence", "discriminant", "kernels")
    }.values(),
    ids=lambda row: type(row.estimator).__name__,
)
def test_models_ignore_the_other_columns(row):
    X, y = row.data()
    plain, framed = row.make().fit(X, y), row.make().fit(with_speakers(X), y)
    for method in filter(lambda name: hasattr(plain, name), METHODS):
        expected = getattr(plain, method)(X)
        for ours, theirs in zip(getattr(framed, method)(with_speakers(X)), expected):
            assert_array_equal(ours, theirs)

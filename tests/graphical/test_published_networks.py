"""Five published networks against pyAgrum, which reads their files for itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgm.io import read_bif

pyagrum = pytest.importorskip("pyagrum")
networks = pytest.importorskip("benchmarks.networks")


@pytest.mark.like_cases
@pytest.mark.parametrize("name", ["asia", "alarm", "insurance", "hepar2", "win95pts"])
@pytest.mark.parametrize("observed", [0.1, 0.6])
def test_marginals_and_likelihoods_equal_pyagrums(shared_data, name, observed):
    path = shared_data / "bif" / f"{name}.bif"
    network, peer = read_bif(path), pyagrum.loadBN(str(path))
    rows = networks.random_evidence(network, 20, observed)
    findings = networks.as_findings(rows)
    marginals, expected = (
        network.marginals(rows),
        networks.peer_marginals(peer, findings),
    )
    assert marginals.keys() == expected.keys()
    for node, right in expected.items():
        assert_allclose(marginals[node], right, rtol=0, atol=1e-6)

    inference = pyagrum.LazyPropagation(peer)
    inference.setNumberOfThreads(1)
    for finding, score in zip(findings, network.score_samples(rows)):
        inference.setEvidence(finding)
        # pyAgrum reads in single precision, and each table adds its rounding.
        assert_allclose(score, np.log(inference.evidenceProbability()), atol=1e-5)

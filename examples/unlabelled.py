"""Cluster recordings by speaker, and notice a new speaker, with no labels.

Usage: python examples/unlabelled.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline

from skgm.datasets import load_japanese_vowels
from skgm.kernels import WindowScoreSpace

data = load_japanese_vowels()
X, test = data.data, data.is_test
y = data.target - 1  # Only to judge the results.
lengths = np.array([len(x) for x in X])

k_means = KMeans(y.max() + 1, n_init=10, random_state=0)
by_length = adjusted_rand_score(y, k_means.fit_predict(lengths[:, None]))
clusters = make_pipeline(WindowScoreSpace(), k_means).fit_predict(X)
agreement = adjusted_rand_score(y, clusters)
print(f"Clusters: adjusted Rand index {agreement:.2f}; by length alone {by_length:.2f}")

# Each class in turn is the normal one, and the others are novel.
areas = []
for kind in range(y.max() + 1):
    usual, novel = ~test & (y == kind), y[test] != kind
    detector = make_pipeline(WindowScoreSpace(), LocalOutlierFactor(novelty=True))
    oddness = -detector.fit(X[usual]).score_samples(X[test])
    odd_length = abs(lengths[test] - np.median(lengths[usual]))
    areas.append([roc_auc_score(novel, each) for each in (oddness, odd_length)])
area, by_length = np.mean(areas, axis=0)
print(f"Novelty: area under the ROC curve {area:.2f}; by length alone {by_length:.2f}")

points = make_pipeline(WindowScoreSpace(), PCA(2, random_state=0)).fit_transform(X)
figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for ax, colors, title in zip(axes, (clusters, y), ("Clusters found", "True classes")):
    ax.scatter(*points.T, c=colors, cmap="tab10", s=12)
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "unlabelled.png", dpi=90)

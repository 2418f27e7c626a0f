"""Integrals over an augmented model: whether they exist, and nodes for them."""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.utils import get_tags

from .._base import Engine, best_paths
from .._chains import safe_log
from .._data import Array, Sequences, ragged
from .._emissions import Categorical, Gaussians, Mixture, covariance_structure
from .._training import parallel_map
from ._derivative_maps import (
    derivative_maps,
    gaussians_of,
    map_of_kinds,
    one_frame_statistics,
    with_lags,
)

_MAX_NODES = 2_000_000
# The most numbers in the frames, or in the derivatives, of a set of draws: 2 GB.
_MAX_CELLS = 250_000_000
# Draws come from the base and from copies that are tilted these fractions of the way.
_FRACTIONS = (0.5, 1.0)
# Pairs of factors that take a value far out, or close to 0.
_RAYS = (1e4, 1e8), (-1e4, -1e8), (1e-20, 1e-40)


class Nodes(NamedTuple):
    """Samples, with the log of the base model's mass that each stands for."""

    data: Sequences
    log_masses: Array
    samples: Any = None


def _equal_lengths(frames: Array, n_frames: int) -> Sequences:
    offsets = np.arange(0, len(frames) + 1, n_frames)
    weights = np.ones(len(offsets) - 1)
    return Sequences(frames, offsets, weights, bool(np.isnan(frames).any()))


class Augmentation:
    """A fitted base estimator, and the kinds of derivative that augment it."""

    def __init__(self, estimator: Any, kinds: list[str]) -> None:
        engine = Engine(estimator)
        self.estimator, self.model, self.kinds = estimator, engine.model(), kinds
        self.is_chain = not get_tags(estimator).input_tags.two_d_array
        has_lags = engine.has_frame_format and engine.frame_format().n_hidden
        if engine.takes_inputs or has_lags:
            raise ValueError(
                f"This {type(estimator).__name__} is conditional on inputs or first "
                "frames, so no one tau normalises an AugmentedDensity of it."
            )
        if not self.model.is_normalized:
            raise ValueError(
                f"This {type(estimator).__name__}'s scores are approximate, weighted "
                "or improper, so an AugmentedDensity has no density to build on."
            )
        self.gaussians: Any = gaussians_of(self.model)
        # The tokens of each stream that has them, by its column.
        self._tokens = {
            estimator.columns_[name][0]: alphabet.tolist()
            for name, alphabet in getattr(estimator, "alphabets_", {}).items()
        }
        self._statistics = one_frame_statistics(estimator)
        self.size = self._gradients(self._statistics).shape[1]

    def _gradients(self, statistics: Any) -> Array:
        return np.hstack(
            [self.model.gradient(statistics, k, False) for k in self.kinds]
        )

    def derivatives(self, data: Sequences, alpha: Array | None = None) -> Array:
        """Return each sample's derivatives, or their product with alpha."""

        def of_block(block: Sequences) -> Array:
            gradients = self._gradients(self.model.statistics(block, pooled=False))
            return gradients if alpha is None else gradients @ alpha

        if alpha is None:
            _check_cells(len(data) * self.size)
        most = max(1_000_000 // sum(s.size for s in self._statistics.values()), 1)
        return np.concatenate(
            parallel_map(of_block, data.blocks(self.model.width, most))
        )

    def log_likelihoods(self, data: Sequences, model: Any = None) -> Array:
        model = model or self.model
        parts = parallel_map(model.log_likelihoods, data.blocks(model.width))
        return np.concatenate([np.where(fits, v, -np.inf) for v, fits in parts])

    @cached_property
    def _maps(self) -> dict[str, Any]:
        return derivative_maps(self.estimator, self.kinds, False)

    def _tilts(self, alpha: Array) -> tuple[Array, Array, Array]:
        """Return what alpha does to each Gaussian where it has all the posterior.

        Along axes of one standard deviation, the exponent gains a slope and loses a
        share of its curvature. The shapes are (G, d, d), (G, d) and (G, d).
        """
        covariance, (count, size) = (
            self.gaussians.covariance,
            self.gaussians.means.shape,
        )
        slopes = (self._maps["first"] @ alpha).reshape(count, size)
        forms = (self._maps["second"] @ alpha).reshape(
            self._statistics["second"].shape
        )[0]
        if forms.ndim == 2:
            forms = forms[..., None] * np.eye(size)
        roots = np.broadcast_to(covariance.cholesky, (count, size, size))
        losses, turns = np.linalg.eigh(roots.mT @ (forms + forms.mT) @ roots)
        axes = roots @ turns
        return axes, (slopes[:, None] @ axes)[:, 0], losses

    def _tilted(self, alpha: Array) -> Gaussians:
        axes, slopes, losses = self._tilts(alpha)
        # A Gaussian that loses all its curvature is held in by its neighbours.
        variances = 1 / np.where(losses < 1 - 1e-9, 1 - losses, 0.1)
        means = self.gaussians.means + (axes @ (variances * slopes)[..., None])[..., 0]
        if not losses.any():
            return Gaussians(means, self.gaussians.covariance)
        structure, settings = covariance_structure("full")
        matrices = (axes * variances[:, None]) @ axes.mT
        arrays = {"covariances": (matrices + matrices.mT) / 2}
        return Gaussians(means, structure.from_arrays(arrays, means.shape, settings))

    def diverges(self, alpha: Array, n_frames: int) -> bool:
        """Tell whether the density fails to fall along some ray.

        By Jensen's inequality the integral is finite if every Gaussian keeps some
        curvature. If one does not, that matters only where it has the posterior.
        """
        if self.gaussians is None:
            return self._rises_far_out(alpha, n_frames)
        if "covariances" not in self.kinds:
            return False
        axes, _, losses = self._tilts(alpha)
        owners, worst = np.nonzero(losses >= 1 - 1e-9)
        if not len(owners):
            return False
        rays = np.concatenate([axes[owners, :, worst], -axes[owners, :, worst]])
        starts = np.tile(self.gaussians.means[owners], (2, 1))
        times = np.arange(n_frames)
        for far in (times >= 0, times == 0, times == n_frames // 2, times == times[-1]):
            heights = []
            for radius in (1e3, 2e3):
                frames = starts[:, None] + radius * far[:, None] * rays[:, None]
                data = _equal_lengths(np.concatenate(frames), n_frames)
                heights.append(
                    self.log_likelihoods(data) + self.derivatives(data, alpha)
                )
            if (np.isfinite(heights[0]) & (heights[1] > heights[0] - 1e-2)).any():
                return True
        return False

    def _rises_far_out(self, alpha: Array, n_frames: int) -> bool:
        """Scale a draw's column, or its largest entry, and see if the mass falls."""
        if isinstance(self.model.emission, Categorical):
            return False
        draws = self._sample(self.model, 20, n_frames, np.random.default_rng(0))[0]
        draws = draws.reshape(20, n_frames, -1)
        for column in set(range(draws.shape[2])) - self._tokens.keys():
            sizes = np.nan_to_num(abs(draws[..., column]))
            index, time = np.unravel_index(sizes.argmax(), sizes.shape)
            for moved, (near, far) in product(([time], sizes[index] > 0), _RAYS):
                pair = np.array([draws[index]] * 2)
                pair[:, moved, column] *= [[near], [far]]
                volume = np.count_nonzero(sizes[index, moved]) * np.log(far / near)
                # A ray may leave the support. The base then refuses it, or rises.
                with suppress(ValueError), np.errstate(all="ignore"):
                    data = self._packed(np.concatenate(pair), n_frames)
                    rise = np.diff(self.log_likelihoods(data)) + volume
                    if rise < -1e-2 < rise + np.diff(self.derivatives(data, alpha)):
                        return True
        return False

    def _packed(self, frames: Array, n_frames: int) -> Sequences:
        return with_lags(self.estimator, _equal_lengths(frames, n_frames))

    def _breaks(self, alpha: Array) -> list[Array]:
        """Return, for each feature, the ends of panels that resolve every Gaussian."""
        both = [self.gaussians, self._tilted(alpha)]
        means = np.concatenate([b.means for b in both])
        variances = [
            np.broadcast_to(b.covariance.variances, b.means.shape) for b in both
        ]
        ends = np.linspace(-9, 9, 145 if means.shape[1] == 1 else 13)[:, None, None]
        points = means + ends * np.sqrt(np.concatenate(variances))
        return [np.unique(points[..., k]) for k in range(means.shape[1])]

    def has_grid(self, n_frames: int) -> bool:
        """Tell whether quadrature can cover samples of this length."""
        if self.gaussians is None or n_frames > 1:
            return False
        count, size = self.gaussians.means.shape
        return size == 1 or (size == 2 and (2 * count * 13 * 6) ** 2 <= _MAX_NODES)

    def grid(self, alpha: Array, order: int = 6) -> Nodes:
        """Return Gauss-Legendre nodes."""
        places, weights = np.polynomial.legendre.leggauss(order)
        axes, logs = [], np.zeros(())
        for breaks in self._breaks(alpha):
            halves = np.diff(breaks)[:, None] / 2
            axes.append((breaks[:-1, None] + halves * (places + 1)).ravel())
            logs = np.add.outer(logs, np.log(halves * weights).ravel())
        frames = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        data = _equal_lengths(frames.reshape(-1, len(axes)), 1)
        return Nodes(data, logs.ravel() + self.log_likelihoods(data))

    def _proposals(self, alpha: Array, n_frames: int) -> list[Any]:
        """Return the emissions to draw from, with the base's own first."""
        base = self.model.emission
        if not isinstance(base, Categorical):
            tilted: list[Any] = [
                self._tilted(fraction * alpha) for fraction in _FRACTIONS
            ]
            if isinstance(base, Mixture):
                tilted = [Mixture(base.weights, each) for each in tilted]
            return [base, *tilted]
        labels, table = self.model.gradient_labels([]), base.emissionprob
        own = np.concatenate(
            [np.full(len(labels[kind]), kind == "emissionprob") for kind in self.kinds]
        )
        tilts = alpha[own].reshape(table.shape) if own.any() else 0.0
        # Half a frame a draw is uniform, so that rare symbols are tried too.
        flat, stray = (table > 0) / (table > 0).sum(1, keepdims=True), 0.5 / n_frames
        tables = [
            (1 - stray) * softmax(safe_log(table) + fraction * tilts, 1) + stray * flat
            for fraction in _FRACTIONS
        ]
        # With no tokens named, the column for unseen ones is drawn like any other.
        return [Categorical(each) for each in (table, *tables)]

    def _moved(self, alpha: Array, n_frames: int, rng: np.random.Generator) -> Any:
        """Return the base, and copies whose parameters move as alpha tilts it."""
        kinds, model = self.kinds, self.model
        # Moving a chain with exits would change how likely the length is.
        if hasattr(model, "chain") and model.chain.has_exits:
            kinds = [k for k in model.emission.gradient_labels([]) if k in kinds]
        own = map_of_kinds(self.estimator, kinds)
        count = min(2 * len(own.vector), 1000) + 50
        frames = self._sample(self.model, count, n_frames, rng)[0]
        data = self._packed(frames, n_frames)
        rows = own.scores(own.vector, data)[1]
        units = np.linalg.norm(rows, axis=0) + 1e-300
        move = np.linalg.lstsq(rows / units, self.derivatives(data, alpha), 1e-8)[0]
        # A tilt is a move only to first order, so go at most a deviation a frame.
        move = move.clip(-(most := np.sqrt(data.n_frames)), most) / units
        models = [model]
        for fraction in _FRACTIONS:
            with suppress(ValueError), np.errstate(over="ignore"):
                models.append(own.model(own.vector + fraction * move))
        return models

    def _sample(
        self, model: Any, count: int, n_frames: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw frames with the columns of X: with tokens as codes, and as users do."""
        if self.gaussians or isinstance(model.emission, Categorical):
            states = np.zeros(count, int)
            if self.is_chain:
                paths = [model.chain.sample(n_frames, rng) for _ in range(count)]
                states = np.concatenate(paths)
            frames = model.emission.sample(states, rng).reshape(len(states), -1)
            return frames.astype(float), frames
        base, length = copy(self.estimator), [n_frames] * self.is_chain
        Engine(base).set_arrays(model.arrays())
        frames = np.vstack(base.sample(count, *length, random_state=rng)[0])
        coded = frames.copy()
        for column, tokens in self._tokens.items():
            codes = {token: code for code, token in enumerate(tokens)}
            coded[:, column] = [codes[token] for token in frames[:, column].tolist()]
        return coded.astype(float), frames

    def resample(
        self, nodes: Nodes, masses: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Any]:
        """Choose among draws by their masses; like the base, never an unseen token.

        Return them, and a chain's best path through each.
        """
        samples, is_text = nodes.samples, isinstance(self.model.emission, Categorical)
        if is_text:
            samples, alphabet = samples[..., 0].astype(int), self.estimator.alphabet_
            masses = masses * (samples < len(alphabet)).all(axis=1)
        if not masses.any():
            raise ValueError("Every draw of any weight holds an unseen token.")
        chosen, paths = rng.choice(len(masses), count, p=masses / masses.sum()), None
        if hasattr(self.model, "viterbi"):
            distinct, places = np.unique(chosen, return_inverse=True)
            data = nodes.data.take(np.isin(np.arange(len(masses)), distinct))
            found = best_paths(self.model, data)[1][places]
            paths = ragged(list(map(self.model.report_path, found)))
        samples = alphabet[samples[chosen]] if is_text else samples[chosen]
        return ragged(list(samples)), paths

    def draws(
        self, alpha: Array, n_frames: int, n_draws: int, rng: np.random.Generator
    ) -> Nodes:
        """Return importance samples, whose masses sum to about 1."""
        _check_cells(n_draws * n_frames * getattr(self.estimator, "n_features_in_", 1))
        if self.gaussians or isinstance(self.model.emission, Categorical):
            emissions = self._proposals(alpha, n_frames)
            models = list(map(self.model.with_emission, emissions))
        else:
            models = self._moved(alpha, n_frames, rng)
        each = -(-n_draws // len(models))
        parts = (self._sample(model, each, n_frames, rng) for model in models)
        frames, samples = map(np.concatenate, zip(*parts))
        data = self._packed(frames, n_frames)
        # All give the length the same probability, so it cancels.
        logs = np.array([self.log_likelihoods(data, model) for model in models])
        samples = samples.reshape(len(data), n_frames, -1)
        return Nodes(data, logs[0] - logsumexp(logs, axis=0) - np.log(each), samples)


def _check_cells(n_cells: int) -> None:
    if n_cells > _MAX_CELLS:
        raise ValueError(
            f"The draws would take {n_cells * 8e-9:.0f} GB, over the limit of "
            f"{_MAX_CELLS * 8e-9:.0f} GB. Use fewer draws, samples or derivatives."
        )

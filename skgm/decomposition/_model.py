"""Rows as a linear function of hidden factors, plus independent noise."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from .._data import Array, Sequences
from .._emissions import LOG_2PI
from .._training import Constraints, Parameter, Statistics, Trainable, sum_statistics

_CHUNK_CELLS = 500_000


@dataclass(frozen=True, eq=False)
class Posterior:
    """For some rows of a block, the distribution of the factors."""

    rows: Array
    centred: Array  # Zero where missing.
    observed: Array  # (n_rows, n_features), or one row for all.
    log_likelihoods: Array
    means: Array
    spreads: Array  # (n_rows or 1, n_factors, n_factors), under a Gaussian prior.

    @property
    def covariances(self) -> Array:
        return np.broadcast_to(self.spreads, (len(self.rows), *self.spreads.shape[1:]))

    def sums(self, weights: Array) -> Statistics:
        """Return weighted sums; "covariances" has one for each row of `observed`."""
        totals = weights.reshape(len(self.spreads), -1).sum(axis=1)
        return {"covariances": totals[:, None, None] * self.spreads}


@dataclass(frozen=True, eq=False)
class FactorModel(Trainable):
    """x = mean + factors @ components + noise, with standard normal factors.

    Missing entries are integrated out.
    """

    rough_tol = 1e-6

    # The field behind each array's public name.
    fields: ClassVar[dict[str, str]] = {
        "mean": "mean",
        "components": "components",
        "noise_variance": "noise",
    }

    mean: Array
    components: Array
    noise: Array
    spherical: bool

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, field) for name, field in self.fields.items()}

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        return replace(self, **{self.fields[k]: array for k, array in arrays.items()})

    @property
    def loadings(self) -> Array:
        """The effect of each variable that `prior` describes."""
        return self.components

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        """The means and variances of the hidden variables, which are independent."""
        return np.zeros(len(self.components)), np.ones(len(self.components))

    @property
    def width(self) -> int:
        return 2 * len(self.mean) + len(self.loadings)

    def _row_cells(self, has_gaps: bool) -> int:
        """Count the numbers that inference holds for a row."""
        return 8 * len(self.loadings) ** (1 + has_gaps)

    @cached_property
    def _pulls(self) -> Array:
        return self.loadings / self.noise

    @cached_property
    def _feature_information(self) -> Array:
        return self._pulls.T[:, :, None] * self.loadings.T[:, None]

    def _spreads(self, information: Array) -> tuple[Array, Array]:
        """Return posterior covariances, and log determinants relative to the prior."""
        variances = self.prior[1]
        precisions = information + np.diag(1 / variances)
        shrinking = np.linalg.slogdet(precisions)[1] + np.log(variances).sum()
        return np.linalg.inv(precisions), shrinking

    @cached_property
    def _complete_spreads(self) -> tuple[Array, Array]:
        return self._spreads((self._pulls @ self.loadings.T)[None])

    def infer(self, block: Sequences, scored: bool = True) -> Iterator[Posterior]:
        """Yield posteriors of bounded size, which together cover the block.

        Unless they are `scored`, their log likelihoods mean nothing.
        """
        incomplete = np.zeros(len(block), bool)
        if block.has_missing:
            incomplete = np.isnan(block.frames @ np.ones(len(self.mean)))
        for gaps in (False, True):
            rows = np.flatnonzero(incomplete == gaps)
            step = max(_CHUNK_CELLS // max(self._row_cells(gaps), 1), 1)
            for start in range(0, len(rows), step):
                chunk = rows[start : start + step]
                centred = block.frames.take(chunk, axis=0)
                centred -= self.mean
                missing = np.isnan(centred if gaps else centred[:1])
                if gaps:
                    centred[missing] = 0.0
                yield self._posterior(chunk, centred, 1.0 - missing, scored)

    def _posterior(
        self, rows: Array, centred: Array, observed: Array, scored: bool
    ) -> Posterior:
        """Infer the factors as if they were Gaussian, with the moments of `prior`."""
        means, variances = self.prior
        spreads, log_determinants = (
            self._complete_spreads
            if observed.all()
            else self._spreads(np.tensordot(observed, self._feature_information, 1))
        )
        # The factors come first, since NumPy is slow along a short last axis.
        means, variances = means[:, None], variances[:, None]
        guess = _apply(spreads, (self._pulls @ centred.T + means / variances).T)
        if not scored:
            return Posterior(rows, centred, observed, 0.0 * rows, guess, spreads)
        # Squares are expanded about that guess, or small noise would cancel them.
        residuals = guess @ self.loadings
        np.subtract(centred, residuals, out=residuals)
        if not observed.all():
            residuals *= observed
        gaps = np.subtract(guess.T, means, order="C")
        slopes = self._pulls @ residuals.T - gaps / variances
        steps = _apply(spreads, slopes.T)
        scores = -0.5 * (
            (gaps**2 / variances - slopes * steps.T).sum(axis=0)
            + log_determinants
            + np.square(residuals, out=residuals) @ (1 / self.noise)
            + observed @ (np.log(self.noise) + LOG_2PI)
        )
        return Posterior(rows, centred, observed, scores, guess + steps, spreads)

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        if not pooled:
            parts = [_by_row(part, block.weights) for part in self.infer(block)]
            joined = {n: np.concatenate([part[n] for part in parts]) for n in parts[0]}
            order = joined.pop("rows").argsort()
            return {name: value[order] for name, value in joined.items()}
        totals = sum_statistics(
            self._sums(part, block.weights[part.rows], block.has_missing)
            for part in self.infer(block)
        )
        return {name: np.asarray(value)[None] for name, value in totals.items()}

    def _sums(self, part: Posterior, weights: Array, has_missing: bool) -> Statistics:
        """Sum the moments of the rows and of [1, factors]."""
        size = len(self.loadings) + 1
        first = np.column_stack([np.ones(len(weights)), part.means])
        weighted = weights[:, None] * first
        shape, sums = (len(part.observed), -1, size), part.sums(weights)
        grams = first.reshape(shape).mT @ weighted.reshape(shape)
        grams[:, 1:, 1:] += sums.pop("covariances")
        seen = part.observed if has_missing else np.ones((1, 1))
        return sums | {
            "log_likelihood": weights @ part.log_likelihoods,
            "gram": grams.sum(axis=0),
            "gram_by_feature": (seen.T @ grams.reshape(-1, size**2)).reshape(
                -1, size, size
            ),
            "cross": part.centred.T @ weighted,
            "squares": weights @ part.centred**2,
        }

    def _regress(
        self, statistics: Statistics, constraints: Constraints, inputs: Array
    ) -> Self:
        """Regress each feature, where it is observed, on [1, factors] @ inputs."""
        grams = inputs.T @ statistics["gram_by_feature"][0] @ inputs
        cross = statistics["cross"][0] @ inputs
        counts = grams[:, 0, 0] * np.ones(len(cross))
        grams[grams[:, 0, 0] == 0] = np.eye(inputs.shape[1])
        # The mean is already subtracted, so its own slope is 0.
        slopes = np.column_stack([np.zeros(len(cross)), self.components.T])
        frozen = constraints.frozen
        free = np.full(inputs.shape[1], "components" not in frozen)
        free[0] = "mean" not in frozen
        left = cross[:, free] - _apply(grams, slopes * ~free)[:, free]
        own = grams[:, free][:, :, free]
        if len(grams) == 1:
            slopes[:, free] = np.linalg.solve(own[0], left.T).T
        else:
            slopes[:, free] = np.linalg.solve(own, left[..., None])[..., 0]
        errors = statistics["squares"][0] - np.vecdot(slopes, cross)
        if not free.all():
            errors += np.vecdot(slopes, _apply(grams, slopes) - cross)
        if self.spherical:
            errors, counts = errors.sum(), counts.sum()
        noise = np.divide(errors, counts, out=self.noise.copy(), where=counts > 0)
        noise = np.maximum(noise, constraints.floor)
        return replace(
            self,
            mean=self.mean + slopes[:, 0],
            components=slopes[:, 1:].T.copy(),
            noise=self.noise if "noise_variance" in frozen else noise,
        )

    def update(self, statistics: Statistics, constraints: Constraints) -> Self:
        gram = statistics["gram"][0] / statistics["gram"][0, 0, 0]
        model = self._regress(statistics, constraints, np.eye(len(gram)))
        if "components" in constraints.frozen:
            return model
        if "mean" in constraints.frozen:
            gram[0, 1:] = gram[1:, 0] = 0
        # Parameter expansion: fitting the factors' own mean and covariance, and folding
        # them into the components, keeps EM quick when the noise is small.
        root = np.linalg.cholesky(gram)
        return replace(
            model,
            mean=model.mean + gram[0, 1:] @ model.components,
            components=root[1:, 1:].T @ model.components,
        )

    def draw_factors(self, n_samples: int, rng: np.random.Generator) -> Array:
        means, variances = self.prior
        return rng.normal(means, np.sqrt(variances), (n_samples, len(means)))


@dataclass(frozen=True, eq=False)
class GaussianFactors(FactorModel):
    """A fitted model under its public names, for derivatives by those.

    `components` are those of factors whose correlation is root.T @ root.
    """

    root: Array
    components_name: str

    @cached_property
    def loadings(self) -> Array:
        return self.root @ self.components

    def arrays(self) -> dict[str, Any]:
        return {parameter.name: parameter.value for parameter in self.parameters()}

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        return replace(
            self,
            mean=arrays["mean"],
            components=arrays[self.components_name],
            noise=arrays["noise_variance"] * np.ones(len(self.mean)),
        )

    def parameters(self, frozen: frozenset[str] = frozenset()) -> list[Parameter]:
        slopes = np.column_stack([np.zeros(len(self.mean)), self.loadings.T])

        def left(sums: Statistics) -> Array:
            return sums["cross"] - (sums["gram_by_feature"] @ slopes[..., None])[..., 0]

        def by_mean(sums: Statistics, natural: bool) -> Array:
            return left(sums)[..., 0] / self.noise

        def by_components(sums: Statistics, natural: bool) -> Array:
            return self.root.T @ left(sums)[..., 1:].mT / self.noise

        def by_noise(sums: Statistics, natural: bool) -> Array:
            errors = sums["squares"] - np.vecdot(slopes, sums["cross"] + left(sums))
            counts = sums["gram_by_feature"][..., 0, 0]
            each = (errors / self.noise - counts) / (2 * self.noise)
            return each.sum(axis=1) if self.spherical else each

        rank = len(self.components)
        noise = np.array(self.noise[0]) if self.spherical else self.noise
        return [
            Parameter("mean", self.mean, by_mean),
            Parameter(
                self.components_name,
                self.components,
                by_components,
                n_redundant=rank * (rank - 1) // 2,
            ),
            Parameter("noise_variance", noise, by_noise, bounds=(0, np.inf)),
        ]


def _by_row(part: Posterior, weights: Array) -> Statistics:
    """Return the sums that derivatives need, for each row alone."""
    weights = weights[part.rows, None]
    first = np.column_stack([np.ones(len(weights)), part.means])
    grams = first[:, :, None] * first[:, None]
    grams[:, 1:, 1:] += part.covariances
    return {
        "rows": part.rows,
        "log_likelihood": weights[:, 0] * part.log_likelihoods,
        "gram_by_feature": (weights * part.observed)[..., None, None] * grams[:, None],
        "cross": (weights * part.centred)[..., None] * first[:, None],
        "squares": weights * part.centred**2,
    }


def _apply(matrices: Array, rows: Array) -> Array:
    """Multiply each row by its own symmetric matrix, or all by the same one."""
    if matrices.shape[-3] == 1:
        return rows @ matrices[..., 0, :, :]
    return (matrices @ rows[..., None])[..., 0]

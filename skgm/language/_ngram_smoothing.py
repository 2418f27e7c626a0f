"""From counts of n-grams to probabilities and back-off weights.

Weights can make counts fractional. Every rule here is linear between whole counts.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data import Array
from ._ngram_table import link_ngrams

# For counts of 1, 2 and more, where counts of counts give no valid discounts.
_KNESER_NEY_FALLBACK = (0.5, 1.0, 1.5)
_KATZ_FALLBACK = 0.5
# Katz trusts counts above this.
_KATZ_LIMIT = 5
_N_COUNT_BINS, _N_REPEAT_BINS = 16, 12
_EM_TOL, _EM_MAX_ITER = 1e-5, 200


class Smoothed(NamedTuple):
    """Arrays by level; the top one has no back-off weights."""

    probabilities: list[Array]
    backoffs: list[Array]
    attributes: dict[str, Array]


def kneser_ney(keys: list[Array], counts: list[Array], fraction: float) -> Smoothed:
    """Interpolate with three discounts an order (Chen and Goodman, 1998)."""
    base, links = len(keys[0]), list(link_ngrams(keys))
    adjusted = list(counts)
    for level, (_, suffixes) in enumerate(links):
        predecessors = _sums(suffixes, np.minimum(counts[level + 1], 1), keys[level])
        # Nothing precedes the start of a sentence, so its n-grams keep their counts.
        begins = keys[level] % base == base - 1
        adjusted[level] = np.where(begins, counts[level], predecessors)
    discounts = np.array([_kneser_ney_discounts(each) for each in adjusted])
    taken = [np.interp(c, range(4), [0, *d]) for c, d in zip(adjusted, discounts)]
    unigrams = adjusted[0] - taken[0]
    unigrams[:-1] += taken[0].sum() / (base - 1)
    probabilities = [_singleton_rule(unigrams, counts[0], fraction)]
    backoffs = []
    for level, (prefixes, suffixes) in enumerate(links, 1):
        totals = _sums(prefixes, adjusted[level], keys[level - 1])
        backoffs.append(_ratio(_sums(prefixes, taken[level], totals), totals, 1))
        own = _ratio(adjusted[level] - taken[level], totals[prefixes])
        probabilities.append(own + backoffs[-1][prefixes] * probabilities[-1][suffixes])
    return Smoothed(probabilities, backoffs, {"discounts_": discounts})


def _kneser_ney_discounts(counts: Array) -> Array:
    n, r = _counts_of_counts(counts, 4), np.arange(1, 4)
    if n.all():
        discounts = r - (r + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
        if (discounts > 1e-6).all():
            return discounts
    return np.array(_KNESER_NEY_FALLBACK)


def katz(keys: list[Array], counts: list[Array], fraction: float) -> Smoothed:
    """Discount small counts by Good-Turing, and back off for unseen words alone."""
    probabilities, backoffs = [_singleton_rule(counts[0], counts[0], fraction)], []
    discounts = np.zeros((len(keys), _KATZ_LIMIT + 1))
    # For each history of the level below: the mass of the words seen after it, the mass
    # of the others, and the place of its own suffix.
    seen_mass = _sums(np.zeros(len(keys[0]), np.int64), probabilities[0], np.zeros(1))
    spare_mass, shorter = np.zeros(1), np.zeros(len(keys[0]), np.int64)
    for level, (prefixes, suffixes) in enumerate(link_ngrams(keys), 1):
        count, lower = counts[level], probabilities[-1][suffixes]
        discounts[level] = _katz_discounts(count)
        taken = np.interp(count, range(_KATZ_LIMIT + 2), [0, *discounts[level]])
        # 1 - sum would cancel. These two sums are equal if their words are the same.
        covered = _sums(prefixes, lower * (count > 0), shorter)
        room = spare_mass[shorter] + np.maximum(seen_mass[shorter] - covered, 0)
        kept = np.where(room[prefixes] > 0, count - taken, count)
        freed = _sums(prefixes, count - kept, shorter)
        # A history with only large counts frees nothing, so it gets one count more.
        freed[(freed == 0) & (room > 0)] = 1
        totals = _sums(prefixes, kept, shorter) + freed
        spare_mass = _ratio(freed, totals)
        backoffs.append(_ratio(spare_mass, room, 1))
        own = _ratio(kept, totals[prefixes])
        probabilities.append(np.where(count > 0, own, backoffs[-1][prefixes] * lower))
        seen_mass, shorter = _sums(prefixes, own, shorter), suffixes
    return Smoothed(probabilities, backoffs, {"discounts_": discounts})


def _katz_discounts(counts: Array) -> Array:
    """Lower the limit until every discount is valid. The last is for all above it."""
    n = _counts_of_counts(counts, _KATZ_LIMIT + 1)
    for limit in range(_KATZ_LIMIT, 1, -1):
        if n[: limit + 1].all() and (trusted := (limit + 1) * n[limit] / n[0]) < 1:
            r = np.arange(1, limit + 1)
            turing = (r + 1) * n[1 : limit + 1] / n[:limit]
            discounts = (r - turing) / (1 - trusted)
            if ((discounts > 1e-6) & (discounts < r - 1e-6)).all():
                return np.pad(discounts, (0, _KATZ_LIMIT + 1 - limit))
    return np.full(_KATZ_LIMIT + 1, _KATZ_FALLBACK)


def deleted_interpolation(
    keys: list[Array], counts: list[Array], fraction: float
) -> Smoothed:
    """Mix relative frequencies, with weights that best predict each deleted token."""
    base, links = len(keys[0]), list(link_ngrams(keys))
    probabilities, backoffs = [_singleton_rule(counts[0], counts[0], fraction)], []
    # Tokens with the same longest n-gram are one event. Events are sorted by falling
    # length, so those that reach a level come first.
    events, event_counts = np.zeros(0, np.int64), np.zeros(0)
    deleted, histories = [], []
    for level, (prefixes, suffixes) in reversed(list(enumerate(links, 1))):
        count = counts[level]
        longest = (keys[level] % base == base - 1) | (level == len(links))
        new = np.flatnonzero(longest & (count > 0))
        events, event_counts = np.r_[events, new], np.r_[event_counts, count[new]]
        totals = _sums(prefixes, count, keys[level - 1])
        kinds = _sums(prefixes, np.minimum(count, 1), totals)
        histories.append((totals, kinds))
        own, at, one = count[events], prefixes[events], np.minimum(event_counts, 1)
        lost = np.minimum(own, 1) - np.minimum(own - one, 1)
        bins = _bins(totals[at] - one, kinds[at] - lost)
        deleted.append((_ratio(own - one, totals[at] - one), bins))
        events = suffixes[events]
    # No order predicts a deleted singleton, so its positive floor is immaterial.
    one = np.minimum(event_counts, 1)
    unigrams = _ratio(
        np.maximum(counts[0][events] - one, 1e-9), counts[0].sum() - one, 1
    )
    weights, history = _fit_weights(unigrams, deleted[::-1], event_counts)
    for level, (prefixes, suffixes) in enumerate(links, 1):
        totals, kinds = histories[-level]
        trust = weights[level - 1, _bins(totals, kinds)]
        backoffs.append(1 - trust)
        own = trust[prefixes] * _ratio(counts[level], totals[prefixes])
        probabilities.append(own + backoffs[-1][prefixes] * probabilities[-1][suffixes])
    table = weights[:, 1:].reshape(-1, _N_COUNT_BINS, _N_REPEAT_BINS)
    attributes = {"interpolation_weights_": table, "history_": history}
    return Smoothed(probabilities, backoffs, attributes)


def _bins(totals: Array, kinds: Array) -> Array:
    """Group histories by their count, and by its mean over the words that follow.

    Bin 0 holds those that were never seen.
    """

    def steps(values: Array, per_doubling: int, n_bins: int) -> Array:
        logs = per_doubling * np.log2(np.maximum(values, 1)) + 1e-9
        return np.minimum(logs, n_bins - 1).astype(np.int64)

    repeats = steps(_ratio(totals, kinds), 3, _N_REPEAT_BINS)
    bins = 1 + steps(totals, 1, _N_COUNT_BINS) * _N_REPEAT_BINS + repeats
    return np.where(totals > 0, bins, 0)


def _fit_weights(
    unigrams: Array, levels: list[tuple[Array, Array]], counts: Array
) -> tuple[Array, Array]:
    """Run EM on the hidden choice of order. A level is (frequencies, bins) by event.

    Each bin imagines one token that stays at its order and one that passes down, so
    that no weight reaches 0 or 1.
    """
    weights = np.full((len(levels), 1 + _N_COUNT_BINS * _N_REPEAT_BINS), 0.5)
    weights[:, 0] = 0
    history: list[float] = []
    while levels and len(history) < _EM_MAX_ITER:
        mixed, stays = unigrams.copy(), []
        for row, (frequencies, bins) in zip(weights, levels):
            trust, part = row[bins], mixed[: len(bins)]
            own = trust * frequencies
            part *= 1 - trust
            part += own + np.finfo(float).tiny
            stays.append(own / part)
        prior = np.log(4 * weights[:, 1:] * (1 - weights[:, 1:])).sum()
        history.append((counts @ np.log(mixed) + prior) / counts.sum())
        if len(history) > 1 and history[-1] - history[-2] < _EM_TOL:
            break
        arriving = counts.copy()
        for row, (_, bins), stay in zip(weights[::-1], levels[::-1], stays[::-1]):
            part = arriving[: len(bins)]
            staying = part * stay
            means = (_sums(bins, staying, row) + 1) / (_sums(bins, part, row) + 2)
            row[1:] = np.minimum(means[1:], 1 - 1e-12)
            part -= staying
    return weights, np.array(history)


def _singleton_rule(masses: Array, counts: Array, fraction: float) -> Array:
    """Normalise, and move a fraction of the singletons' mass to the unseen words.

    This is equation 3.3 of Bilmes. The last two codes are END and START.
    """
    unseen = np.append(counts[:-1] == 0, False)
    if unseen.any():
        taken = fraction * masses * np.clip(2 - counts, 0, 1) * ~unseen
        taken[-2:] = 0
        masses = masses - taken + unseen * taken.sum() / unseen.sum()
        # With no singletons, unseen words share half a count.
        masses = np.where(unseen & (masses == 0), 0.5 / unseen.sum(), masses)
    return masses / masses.sum()


def _counts_of_counts(counts: Array, largest: int) -> Array:
    small = counts[counts < largest + 1]
    return np.array(
        [np.maximum(1 - abs(small - r), 0).sum() for r in range(1, largest + 1)]
    )


def _sums(groups: Array, values: Array, like: Array) -> Array:
    return np.bincount(groups, values, len(like)).astype(np.float64, copy=False)


def _ratio(top: Array, bottom: Array, default: float = 0.0) -> Array:
    return np.divide(top, bottom, np.full(len(top), float(default)), where=bottom > 0)

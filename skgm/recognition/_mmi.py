"""Maximum mutual information training, against every string of the training words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import Array, Sequences
from .._emissions import Mixture
from .._jit.transcript import Trellis, reach
from .._training import Constraints, ExtendedStep, Statistics, Trainable, collect
from ..discriminant import MMI
from ..discriminant._mmi import climb
from ._embedded import EmbeddedModel
from ._scoring import SomeStates, utterances_of
from ._trellis import Sweep
from ._units import Units, runs
from ._word_models import WordModels, word_models

# In nats, after the acoustic scale.
_BEAM = 20.0
_RIVALS = "rivals_"


def word_loop(models: WordModels, scale: float, prices: Array) -> Trellis:
    """Return the graph of all strings of words, each of which costs its price.

    It has a first node, the emitting nodes, each junction while it may still pause,
    each junction once it may not, and a last node.
    """
    n_nodes, n_junctions = len(models.states), len(models.pausable)
    closed, opened = 1 + n_nodes, 1 + n_nodes + n_junctions
    junctions, pausable = np.arange(n_junctions), np.flatnonzero(models.pausable)
    sources = runs(np.diff(models.offsets))[0]
    inner, pauses = sources < n_nodes, sources == n_nodes + n_junctions
    sources = np.where(inner, 1 + sources, opened + sources - n_nodes)
    targets, scores = 1 + models.targets, scale * models.scores
    ended = np.where(models.exit_words == len(models.words), opened, closed)
    parts: list[tuple[Any, Any, Any]] = [
        ([0], closed, 0.0),
        (sources[~pauses], targets[~pauses], scores[~pauses]),
        *((closed + each, targets[pauses], scores[pauses]) for each in pausable),
        (
            1 + runs(np.diff(models.exit_offsets))[0],
            ended + models.exit_junctions,
            scale * models.exit_scores + np.append(prices, 0.0)[models.exit_words],
        ),
        (closed + junctions, opened + junctions, scale * (models.skip_score or 0.0)),
        (opened + pausable, opened + n_junctions, 0.0),
    ]
    columns = zip(*(np.broadcast_arrays(*part) for part in parts))
    sources, targets, scores = map(np.concatenate, columns)
    order = np.argsort(sources, kind="stable")
    rows = np.concatenate([[-1], models.states, np.full(2 * n_junctions + 1, -1)])
    offsets = np.searchsorted(sources[order], np.arange(len(rows) + 1))
    shape = rows, offsets, targets[order].astype(np.int64)
    return Trellis(*shape, scores[order], *reach(*shape))


@dataclass(frozen=True, eq=False)
class Contest(Trainable):
    """Each transcript against all strings. "log_likelihood" is the log of their ratio.

    It leaves out the price of the transcript's own words, which is constant.
    """

    model: EmbeddedModel
    rivals: Trellis
    scale: float
    boost: float

    @property
    def width(self) -> int:
        return self.model.width

    def statistics(self, block: Sequences, pooled: bool = True) -> Statistics:
        totals = {"log_likelihood": np.zeros(1)}
        for utterance in utterances_of(block):
            self._add(totals, utterance)
        return totals

    def _add(self, totals: Statistics, utterance: Any) -> None:
        model, weight, length = self.model, utterance.weights[0], utterance.n_frames
        graph, states = utterance.graph.trellis(model.tying, self.scale * model.logs)
        own = SomeStates(model.emission, states, utterance)
        every = SomeStates(model.emission, None, utterance)
        right = np.zeros((len(states), length))

        def scores(a: int, b: int) -> Array:
            table = self.scale * every.scores(a, b)
            table[states] -= self.boost * right[:, a:b]
            return table

        limits: Any = {"cost": model.emission.width, "best": False, "beam": _BEAM}
        above = Sweep(
            graph, lambda a, b: self.scale * own.scores(a, b), length, **limits
        )
        for a, b, posteriors in above.posteriors(np.zeros(len(graph.targets))):
            right[:, a:b] = posteriors
            own.add_statistics(totals, a, b, weight * posteriors)
        below = Sweep(self.rivals, scores, length, **limits)
        for a, b, posteriors in below.posteriors(np.zeros(len(self.rivals.targets))):
            every.add_statistics(totals, a, b, weight * posteriors, _RIVALS)
        totals["log_likelihood"] += weight * (above.total - below.total)


def train_mmi(
    model: EmbeddedModel,
    units: Units,
    data: Sequences,
    transcripts: list[tuple[Any, ...]],
    constraints: Constraints,
    settings: MMI,
    lm_scale: float,
    penalty: float,
) -> tuple[Mixture, list[float]]:
    """Return the new states, and the objective a frame before and after each step."""
    scale = settings.acoustic_scale
    scale = 1 / max(lm_scale, 1.0) if isinstance(scale, str) else scale
    counts: Counter[Any] = Counter()
    for words, weight in zip(transcripts, data.weights):
        for word in words:
            counts[word] += weight
    # Fillers compete as words, since that is how the transcripts hold them.
    lexicon = {word: units.lexicon[word] for word in counts}
    fillers = dict.fromkeys(units.fillers, 0.0)
    models = word_models(replace(units, lexicon=lexicon, fillers=fillers))
    uses = np.array(list(counts.values()))
    prices = scale * (lm_scale * np.log(uses / uses.sum()) - penalty)
    rivals = word_loop(models, scale, prices)

    def evaluate(emission: Mixture) -> tuple[float, Statistics]:
        contest = Contest(model.with_emission(emission), rivals, scale, settings.boost)
        found = collect(contest, data)
        total = found["log_likelihood"][0] + uses @ prices
        # Boosting lowers even the transcript's own paths among the rivals.
        return total / data.total_weight - settings.boost, found

    def steps(
        emission: Mixture, found: Statistics
    ) -> Callable[[ExtendedStep], Mixture]:
        # The scaled posteriors blur the transcripts' own estimate, so I-smoothing leans
        # on the present model. Frames added to both sides raise only the constant D.
        frames = settings.i_smoothing * constraints.one_frame / settings.smoothing
        added = emission.components.own_statistics(
            {"counts": frames * (emission.weights > 0).reshape(1, -1)}
        )
        own, others = (
            {name: found[prefix + name] + value for name, value in added.items()}
            for prefix in ("", _RIVALS)
        )
        return lambda step: emission.discriminate(
            own, others, constraints, replace(step, prior_count=0.0)
        )

    start = model.emission
    return climb(
        start, evaluate(start), evaluate, steps, settings, constraints.one_frame
    )

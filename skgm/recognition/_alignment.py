"""Forced alignment: when each word, phone and state of a transcript was spoken."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._chains import safe_log
from .._data import Array, check_choice, check_real
from .._emissions import Diagonal, Gaussians, Mixture
from . import _inputs as inputs
from ._embedded import Utterances
from ._scoring import SomeStates
from ._transcripts import Transcripts
from ._trellis import WIDEST_BAND, Sweep
from ._units import Context, Units, left_right

GARBAGE = "<unk>"
# Up to this many frames times nodes, nothing is pruned.
_EXACT_CELLS = 4_000_000
# Wide enough to wait through some seconds of speech that the transcript lacks.
_BEAM = 5000.0


class Span(NamedTuple):
    """A run of frames, `frames[start:end]`, and what was said in it.

    Attributes
    ----------
    name : word, phone or number of a tied state
        The garbage unit is the phone "<unk>", and the state -1.
    start, end : int
    score : float
        The log density of these frames in their states.

    See Also
    --------
    Alignment : Holds them.

    Examples
    --------
    >>> from skgm.recognition import Span
    >>> span = Span("yes", 25, 75, -3.0)
    >>> span.end - span.start
    50
    """

    name: Any
    start: int
    end: int
    score: float


class Alignment(NamedTuple):
    """The best path through a transcript, at three levels.

    Attributes
    ----------
    words : list of Span
        One for each word of the transcript. Optional silence leaves gaps.
    phones, states : list of Span
        The units and tied states, silence included. Each list covers all frames.
    score : float
        The path's log likelihood, with transitions and pronunciations. If no path
        fits, it is -inf and the lists are empty.

    See Also
    --------
    Recognizer.align : Makes them.

    Examples
    --------
    >>> from skgm.recognition import Alignment, Span
    >>> Alignment([Span("yes", 25, 75, -3.0)], [], [], -4.0).times()
    [('yes', 0.2575, 0.7575)]
    """

    words: list[Span]
    phones: list[Span]
    states: list[Span]
    score: float

    def times(
        self,
        level: str = "words",
        *,
        window_length: float = 0.025,
        window_step: float = 0.01,
    ) -> list[tuple[Any, float, float]]:
        """List the names, starts and ends of one level, in seconds.

        A boundary lies midway between the centres of the windows on either side. The
        first frame starts at 0.

        Parameters
        ----------
        level : {"words", "phones", "states"}, default="words"
        window_length, window_step : float, default=0.025 and 0.01
            Those of the features, as in `MFCC`.

        Returns
        -------
        list of (name, start, end)
        """
        spans = getattr(self, check_choice(level, "level", self._fields[:3]))
        step = check_real(window_step, "window_step", positive=True)
        shift = (check_real(window_length, "window_length", positive=True) - step) / 2

        def seconds(frame: int) -> float:
            return round(frame * step + shift, 9) if frame else 0.0

        return [(span.name, seconds(span.start), seconds(span.end)) for span in spans]


def with_garbage(units: Units, lexicon: Any, words: list[Any], state: int) -> Units:
    """Give units for just these words. What has no model emits from `state`."""
    listed = inputs.listed_words(lexicon)
    entries = {}
    for word in words:
        if word in units.lexicon:
            entries[word] = units.lexicon[word]
        elif word in units.fillers:
            entries[word] = {(word,): 1.0}
        elif word in listed:
            entries |= inputs.pronounce(lexicon, [word])
        else:
            entries[word] = {(GARBAGE,): 1.0}
    needed = {unit for each in entries.values() for chain in each for unit in chain}
    lacking = inputs.words_of([needed - units.states.keys()])
    return replace(
        units,
        lexicon=entries,
        transitions={
            **units.transitions,
            **{u: left_right(3, 0.9 if u == GARBAGE else 0.6) for u in lacking},
        },
        states={**units.states, **dict.fromkeys(lacking, np.full(3, state))},
        fillers={**units.fillers, GARBAGE: 0.0},
    )


def garbage_density(units: Units, emission: Mixture) -> Gaussians:
    """Return one broad Gaussian over all the states of speech."""
    means, variances = emission.moments()
    spoken = np.ones(len(means), bool)
    if units.silence is not None and len(units.states) > 1:
        spoken[list(units.states_of(Context(units.silence)))] = False
    means, variances = means[spoken], variances[spoken]
    spread = variances.mean(axis=0) + means.var(axis=0)
    return Gaussians(means.mean(axis=0)[None], Diagonal(spread[None]))


class Aligner:
    """Finds the best path through each of some transcripts."""

    def __init__(
        self, units: Units, emission: Mixture, transcripts: inputs.Transcripts
    ) -> None:
        self.compiled = Transcripts(units, transcripts, units.crosses_words)
        self.tying, self.logs = (
            self.compiled.tying(units),
            safe_log(self.compiled.chances),
        )
        self.emission, self.transcripts = emission, transcripts
        self.garbage = garbage_density(units, emission)

    def __call__(self, utterance: Utterances) -> Alignment:
        assert utterance.states is not None
        graph, length = utterance.graph, utterance.n_frames
        trellis, states = graph.trellis(self.tying, self.logs)
        trained = states[states < len(self.emission.weights)]
        some = SomeStates(self.emission, trained if len(trained) else None, utterance)

        def scores(a: int, b: int) -> Array:
            if len(trained) == len(states):
                return some.scores(a, b)
            rest = self.garbage.score(utterance.window(a, b))[0]
            return np.vstack([some.scores(a, b)[: len(trained)], rest])

        beam = np.inf if length * len(graph.places) <= _EXACT_CELLS else _BEAM
        shape = length, some.emission.width
        sweep = Sweep(trellis, scores, *shape, best=True, beam=beam, band=WIDEST_BAND)
        if sweep.total == -np.inf:
            return Alignment([], [], [], -np.inf)
        path, own = sweep.path()

        def spans(keys: Array, name: Callable[[int], Any]) -> list[Span]:
            keys = keys[path]
            starts = np.flatnonzero(np.diff(keys, prepend=-2))
            ends, totals = [*starts[1:].tolist(), length], np.add.reduceat(own, starts)
            return [
                Span(name(path[a]), a, b, total)
                for a, b, total in zip(starts.tolist(), ends, totals.tolist())
                if keys[a] >= 0
            ]

        words, tied = self.transcripts[utterance.states[0]], self.tying[graph.places]
        tied = np.where(tied < len(self.emission.weights), tied, -1).tolist()
        return Alignment(
            spans(graph.slots, lambda node: words[graph.slots[node]]),
            spans(
                graph.arcs,
                lambda node: self.compiled.places[graph.places[node]][0].unit,
            ),
            spans(np.arange(len(tied)), tied.__getitem__),
            sweep.total,
        )


def frame_states(alignments: Iterable[Alignment], lengths: Iterable[int]) -> Array:
    """Return the tied state of all the utterances' frames, or -1 if there is none."""
    runs: list[tuple[int, int]] = []
    for alignment, length in zip(alignments, lengths):
        own = [(span.name, span.end - span.start) for span in alignment.states]
        runs += own or [(-1, length)]
    return np.repeat(*np.array(runs).T)

"""The method by which a recogniser trains."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._base import atomic, warn_not_converged
from .._data import (
    Array,
    Sequences,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    check_verbose,
    check_weights,
    gathered,
    get_column,
    is_bag,
    pack_bag,
    ragged,
    side_names,
)
from .._emissions import covariance_structure
from .._training import Constraints, Fit, quiet, threads, warn_user
from ..discriminant._mmi import check_criterion
from ..language._automaton import automaton_of
from . import _inputs as inputs
from ._alignment import Alignment
from ._changes import units_of
from ._mmi import train_mmi
from ._search_settings import check_search
from ._stages import MAX_CELLS, Trainer
from ._transcripts import Transcripts
from ._units import Units, left_right
from ._word_network import WordNetwork

# The most of all pauses that decoding expects to hold a noise.
_MOST_NOISE = 0.5


class FittingMixin:
    """Training, for a `Recognizer`, whose parameters these methods read."""

    @atomic
    def fit(
        self: Any,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        alignments: Any = None,
    ) -> Any:
        """Train by embedded Baum-Welch, and then by MMI if that is the criterion.

        Parameters
        ----------
        X : n_samples sequences
            NaN marks a missing entry. They may be in a Dask bag, and then so may the
            other arguments.
        y : n_samples lists of words
            A string in place of a list is split at white space. A number is one word.
        sample_weight : array-like of shape (n_samples,), default=None
        alignments : n_samples Alignment objects, default=None
            Where to start, in place of a flat start. They may come from a model of
            other features, and need only their `phones`. With None, a column
            "alignment" of X is used if it names the same units.

        Returns
        -------
        self

        Notes
        -----
        On a large corpus the flat start takes evenly spaced utterances: at least 50,000
        frames, 400 frames a state, and ten utterances of each unit. Its first three
        iterations drop no path, so it refuses an utterance whose frames times states
        pass 2e9, about 12 minutes of speech. Later ones drop the paths 250 nats below a
        frame's best.

        With n_mix="auto", a Gaussian is split only if each half gets 50 frames. A full
        covariance needs ``(n_features + 3) / 4`` times as many. The chances of staying
        and of silence are kept above about 0.001, and the contexts of a phone share
        them.

        A tree's leaf with n frames and variances v scores ``-n / 2 * sum(log v)``. The
        split that gains most is made first. Without `max_tied_states` it must gain
        ``n_features * log(n_frames)``, the description length of one more Gaussian.
        Without `questions`, the sets are the single phones and the groups that Ward's
        clustering makes of their means.

        A word that the lexicon lacks is an error. An utterance needs a frame for each
        state of its words; shorter ones are skipped with a warning. So is a
        pronunciation that needs a unit with no training data. With `silence`, a word
        named "sil" is that silence, so take it out of the transcripts.
        """
        _check_parameters(self)
        warm = self.warm_start and hasattr(self, "lexicon_")
        if is_bag(X):
            data = pack_bag(self, X, reset=not warm)
        else:
            data = self._pack(X, reset=not warm)
        transcripts = inputs.check_transcripts(y, len(data))
        weights = check_weights(gathered(sample_weight), len(data))
        fillers = inputs.check_fillers(self.fillers)
        said = inputs.without(transcripts, fillers)
        if self.lexicon is not None:
            inputs.check_known(said, inputs.listed_words(self.lexicon), "the lexicon")
        trained = units_of(self) if warm else None
        self.language_model_ = _fit_language(self.language_model, said, weights)

        used = weights > 0
        compiled = _compile(self, transcripts, used, trained)
        self.skipped_ = _too_short(compiled, np.flatnonzero(used), data.lengths)
        if len(self.skipped_):
            used[self.skipped_] = False
            compiled = _compile(self, transcripts, used, trained)
        entries = _entries(
            self, [t for t, w in zip(said, weights) if w > 0], compiled.units
        )
        if not warm:
            alignments = _alignments(
                self, X, transcripts, alignments, compiled.units, data
            )
        elif alignments is not None:
            raise ValueError("A warm start takes no alignments.")
        if alignments is not None:
            alignments = [each for each, kept in zip(alignments, used) if kept]

        data = replace(data, weights=weights).take(used)
        transcripts = [each for each, kept in zip(transcripts, used) if kept]
        fit = self._run_stages(compiled, data, transcripts, alignments, entries, warm)
        assert fit.statistics is not None
        counts = fit.statistics["counts"].reshape(self.weights_.shape)
        self.state_occupancy_ = counts.sum(axis=1)
        self.history_, self.n_iter_ = np.array(fit.history), len(fit.history)
        self.converged_ = fit.converged
        if self.tol > 0 and not fit.converged:
            warn_not_converged(self, "frame")
        return self

    @threads()
    def _run_stages(
        self: Any,
        compiled: Transcripts,
        data: Sequences,
        transcripts: inputs.Transcripts,
        alignments: list[Alignment] | None,
        entries: dict[Any, Any],
        warm: bool,
    ) -> Fit[Any]:
        """Run the stages, set the arrays, and return the last Baum-Welch."""

        def limits(stage: str) -> tuple[int, float, str | None]:
            return self.max_iter, self.tol, stage if self.verbose else None

        emission = self._emission() if warm else None
        self.weights_ = np.empty((1, 1))  # No Gaussian needs the summary's sample.
        constraints = self._constraints(
            data, Constraints(one_frame=min(data.weights.min(), 1.0))
        )
        trainer = Trainer(
            compiled, data, constraints, self.pronunciation_prior or np.inf
        )
        trainer.start(emission)
        is_plain = self.n_mix == 1 and self.covariance_type == "diag"
        if alignments is not None:
            trainer.follow(alignments)
        elif not warm:
            trainer.flat_start(*limits("flat start"))
        if not warm and _has_triphones(self):
            questions = inputs.check_questions(self.questions)
            sizes = self.min_occupancy, self.max_tied_states
            trainer.tie(questions, *sizes, self.cross_word)
        if not warm and (_has_triphones(self) or not is_plain):
            trainer.mix_up(self.covariance_type, self.n_mix)
        fit = trainer.baum_welch(*limits("last stage"))

        units = compiled.updated(trainer.units, fit.model.chances)
        emission = fit.model.emission
        vars(self).pop("mmi_history_", None)
        if settings := check_criterion(self.criterion):
            prices = self.lm_scale, self.insertion_penalty
            emission, history = train_mmi(
                fit.model,
                units,
                trainer.data,
                transcripts,
                constraints,
                settings,
                *prices,
            )
            self.mmi_history_ = np.array(history)
        lexicon = {
            word: units.lexicon.get(word, entry) for word, entry in entries.items()
        }
        fillers = _filler_chances(units, transcripts, data.weights)
        self._adopt(replace(units, lexicon=lexicon, fillers=fillers), emission.arrays())
        return fit


def _check_parameters(model: Any) -> None:
    check_search(model)
    check_criterion(model.criterion)
    check_verbose(model.verbose)
    inputs.check_questions(model.questions)
    covariance_structure(model.covariance_type)
    if isinstance(model.n_mix, str):
        check_choice(model.n_mix, "n_mix", ("auto",))
    else:
        check_integer(model.n_mix, "n_mix")
    check_integer(model.max_iter, "max_iter")
    for name in ("silence", "cross_word", "warm_start"):
        check_flag(getattr(model, name), name)
    for name in ("tol", "min_occupancy", "variance_floor"):
        check_real(getattr(model, name), name)
    if model.pronunciation_prior is not None:
        check_real(model.pronunciation_prior, "pronunciation_prior", positive=True)
    if model.max_tied_states is not None:
        check_integer(model.max_tied_states, "max_tied_states")
    if isinstance(model.triphones, str):
        check_choice(model.triphones, "triphones", ("auto",))
    elif check_flag(model.triphones, "triphones") and model.lexicon is None:
        raise ValueError("triphones=True needs a lexicon.")
    if model.cross_word and not _has_triphones(model):
        raise ValueError("cross_word=True needs a lexicon and triphones.")
    if inputs.check_fillers(model.fillers) and not model.silence:
        raise ValueError("fillers come in pauses, so they need silence=True.")
    if model.init is not None and not hasattr(model.init, "align"):
        raise TypeError(f"init must be a Recognizer, not {type(model.init).__name__}.")


def _has_triphones(model: Any) -> bool:
    return bool(model.triphones) and model.lexicon is not None


def _fit_language(model: Any, transcripts: inputs.Transcripts, weights: Array) -> Any:
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if not hasattr(model, "fit"):
        return model
    return clone(model).fit(list(map(list, transcripts)), sample_weight=weights)


def _compile(
    model: Any, transcripts: inputs.Transcripts, used: Array, trained: Units | None
) -> Transcripts:
    """Make the graphs of the transcripts that are used, over new or trained units."""
    silence = trained.silence if trained else "sil" if model.silence else None
    for index in np.flatnonzero(used):
        if not transcripts[index] and silence is None:
            raise ValueError(
                f"Transcript {index} is empty, which needs a model of silence."
            )
    transcripts = [each for each, kept in zip(transcripts, used) if kept]
    words, fillers = inputs.words_of(transcripts), inputs.check_fillers(model.fillers)
    fillers = [word for word in fillers if word in words]
    entries = inputs.pronounce(model.lexicon, [w for w in words if w not in fillers])
    if not entries:
        raise ValueError("The transcripts that can be used have no word.")
    entries |= inputs.pronounce(None, fillers)
    if trained is not None:
        inputs.check_trained(entries, trained.states)
        units = replace(trained, lexicon=entries)
        return Transcripts(units, transcripts, units.crosses_words)
    noises = fillers + [silence] * (silence is not None)
    sizes = inputs.unit_sizes(model.n_states, entries, noises, model.lexicon is None)
    ends = np.cumsum(list(sizes.values()))
    units = Units(
        entries,
        {unit: left_right(size) for unit, size in sizes.items()},
        {unit: np.arange(b - n, b) for (unit, n), b in zip(sizes.items(), ends)},
        silence,
        fillers=dict.fromkeys(fillers, 0.0),
    )
    return Transcripts(units, transcripts, model.cross_word)


def _too_short(compiled: Transcripts, indices: Array, lengths: Array) -> Array:
    """Warn of the utterances that their transcripts cannot fit, and list them."""
    short = {
        index: f"{index} ({lengths[index]} frames, needs {graph.least_frames})"
        for index, graph in zip(indices.tolist(), compiled.graphs)
        if lengths[index] < graph.least_frames
    }
    message = (
        f"{len(short)} of {len(lengths)} utterances are too short for their "
        f"transcripts: {inputs.listed(short.values())}."
    )
    if len(short) == len(indices):
        raise ValueError(f"{message} Lower n_states.")
    if short:
        warn_user(f"{message} They are skipped; see skipped_.")
    return np.array(list(short), int)


def _entries(model: Any, said: inputs.Transcripts, units: Units) -> dict[Any, Any]:
    """Return the pronunciations of the words to recognise."""
    spoken = inputs.words_of(said)
    if isinstance(model.language_model_, WordNetwork):
        known = inputs.listed_words(model.lexicon)
        spoken += [word for word in model.language_model_.words if word in known]
    words = inputs.choose_vocabulary(model.vocabulary, model.lexicon, spoken)
    words = [word for word in words if word not in inputs.check_fillers(model.fillers)]
    entries = inputs.keep_trained(inputs.pronounce(model.lexicon, words), units.states)
    if model.language_model_ is not None:
        # Words that do not match are reported now, and not after the training.
        automaton_of(model.language_model_, ragged(list(entries)))
    return entries


def _alignments(
    model: Any, X: Any, y: Any, given: Any, units: Units, data: Sequences
) -> list[Alignment] | None:
    """Return the alignments to start from, or None for a flat start."""
    optional = given is None and model.init is None and "alignment" in side_names(X)
    if optional:
        given = get_column(X, "alignment")
    elif given is None and model.init is None:
        for index, (words, length) in enumerate(zip(y, data.lengths.tolist())):
            _check_size(index, words, length, units)
        return None
    elif given is None:
        with quiet(UserWarning):  # This fit warns of the same utterances.
            source = model.init
            source = source if hasattr(source, "lexicon_") else clone(source).fit(X, y)
            given = source.align(X, y)
    alignments = list(gathered(given))
    try:
        _check_alignments(alignments, units, data.lengths)
    except (TypeError, ValueError):
        if optional:
            return None
        raise
    return alignments


def _check_size(index: int, words: Any, length: int, units: Units) -> None:
    chains = (chain for word in words for chain in units.lexicon.get(word, ()))
    size = sum(len(units.states[unit]) for chain in chains for unit in chain)
    if length * size > MAX_CELLS:
        raise ValueError(
            f"Utterance {index} has {length} frames and its words {size} states, whose "
            f"product passes a flat start's limit of {MAX_CELLS:.0e}. Cut it into "
            "shorter utterances, or start from another model."
        )


def _check_alignments(alignments: list[Any], units: Units, lengths: Array) -> None:
    if len(alignments) != len(lengths):
        raise ValueError(
            f"X has {len(lengths)} utterances, but there are {len(alignments)} "
            "alignments."
        )
    for index, (alignment, length) in enumerate(zip(alignments, lengths)):
        if not isinstance(alignment, Alignment):
            raise TypeError(f"Alignment {index} is a {type(alignment).__name__}.")
        if not all(0 <= span.start < span.end <= length for span in alignment.phones):
            raise ValueError(
                f"Alignment {index} has a phone outside its {length} frames."
            )
    named = {span.name for each in alignments for span in each.phones}
    if not named & units.states.keys() - {units.silence}:
        raise ValueError(
            f"The alignments name none of the units, {inputs.listed(units.states)}."
        )


def _filler_chances(
    units: Units, transcripts: inputs.Transcripts, weights: Array
) -> Mapping[Any, float]:
    """Estimate the share of pauses that hold each filler."""
    n_pauses = units.silence_prob * (weights @ [len(t) + 1 for t in transcripts])
    counts = {f: weights @ [t.count(f) for t in transcripts] for f in units.fillers}
    total = max(n_pauses, sum(counts.values()) / _MOST_NOISE)
    return {filler: float(count / total) for filler, count in counts.items()}

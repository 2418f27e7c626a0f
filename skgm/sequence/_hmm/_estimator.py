"""The hidden Markov model of any emission on any chain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._base import NamedParts, by_partition, refuse_covars
from ..._data import (
    Array,
    Sequences,
    check_integer,
    check_parameter,
    check_real,
    labelled,
    ragged,
)
from ..._models import ChainModel, chain_model
from ..._training import Constraints, Fit, Restrictions, Tolerance, summarize
from ...emissions import Gaussian
from ...transitions import Markov
from .._forecast import read_inputs
from ._data import BoundHMM
from ._layout import Layout
from ._start import permuted, start_hmm

# Means closer than this many deviations are equal, when states are put in order.
_TIE = 1e-3


class HMM(NamedParts, BoundHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hidden Markov model with any emission on any chain.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 10,000.
    emission : emission or dict, default=None
        One from `skgm.emissions`, for all the columns that are not inputs; None is
        `Gaussian()`. A dict gives each column that it names an emission, and these are
        independent given the state. A `Stream` as a value takes several columns, or a
        weight. Columns that nothing names are then ignored.
    transitions : chain, default=None
        One from `skgm.transitions`; None is `Markov()`.
    topology : {"ergodic", "left-right", "bakis"} or array-like, default="ergodic"
        The transitions allowed: all; stay or step; stay, step or skip one; or those in
        a boolean mask of shape (n_states, n_states). A chain that never moves back
        starts in its first state, unless it is in continuous time.
    end : {"any", "last"}, default="any"
        "any" gives the likelihood of a sequence given its length. With "last", a
        sequence must end by leaving the last state.
    start : {"free", "stationary"}, default="free"
        Whether the first state has probabilities of its own, or follows the chain's
        stationary distribution.
    init : {"auto", "segments", "kmeans", "random"} or dict, default="auto"
        "segments" cuts each sequence into equal parts, "kmeans" clusters the
        standardised frames, and "random" starts around random frames. "auto" is
        "segments" for a chain that never moves back. Otherwise it clusters the frames
        by level and by spread, with and without smoothing over time, adds random starts
        if the data are small, trains each briefly, and keeps the likeliest. A dict
        gives starting arrays, named as the fitted attributes are without the last
        underscore; the others are estimated to suit them.
    frozen : collection of str, or dict, default=()
        Names, as in `init`, of arrays that keep their starting values. A key of
        `emission` stands for all the arrays of that emission. A dict gives each name
        True, or a boolean mask of the entries to hold at their values in `init`.
    shared : collection of str, default=()
        Names of emissions' arrays that are the same in every state. Only `fit` trains
        an array that is shared or masked: `partial_fit` and MMI leave it as it is.
    transmat_prior : float, default=0.0
        A count added to each allowed transition: a Dirichlet prior's parameter less 1.
    stickiness : float, default=0.0
        A further count added to each state's transition to itself.
    emission_prior : float, default=0.0
        A number of frames, spread like all the training data, added to each state.
    variance_floor : float, default=1e-6
        The least variance, as a share of each feature's variance in the training data
        or, in a regression, of its noise's. 0 gives plain maximum likelihood.
    max_iter : int, default=1000
        The most EM iterations.
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum. With a number, EM stops when the log likelihood
        gains less than that for each frame; 0 runs exactly `max_iter` iterations.
    n_init : int, default=1
        Number of starts. The likeliest result is kept, but no collapsed state counts
        in its favour.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted parameters.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    n_jobs : int, default=None
        How many starts run at once. Each uses threads in any case.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    emission_ : emission, or dict of them
    transitions_ : chain
        Copies of the parts, with their arrays. Each array is an attribute of the model
        too, such as `transmat_`, `means_` or, under a dict's key "step", `step_means_`.
    startprob_ : ndarray of shape (n_states,)
    columns_, alphabets_ : dict of ndarrays
        With a dict: the positions of each emission's columns, and any tokens.
    input_columns_, input_mean_, input_scale_ : ndarray of shape (n_inputs,)
        With inputs or times: their positions in X, and their training moments.
    state_occupancy_ : ndarray of shape (n_states,)
        The expected number of training frames in each state. `fit` warns of zeros.
    history_ : ndarray of shape (n_iter_,)
        The total log likelihood, plus any log prior, as each iteration began.
    n_iter_ : int
    converged_ : bool
        Whether `tol` was met.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the sequences had column names.

    See Also
    --------
    GaussianHMM, GMMHMM, CategoricalHMM, PoissonHMM : Presets of this class.
    FactorialHMM : Several chains whose effects add.
    LinearDynamicalSystem : A hidden state that is continuous.

    Notes
    -----
    Mixtures start with one Gaussian in each state, and split the heaviest in rounds. A
    Gaussian with under half a frame is split anew from the heaviest in its state, if
    that raises the likelihood. Otherwise it keeps a weight near 0.

    No variance, in any direction, falls under `variance_floor` times its feature's
    variance. Where wide gaps or outliers inflate that variance, 100 times the squared
    local spread of the values takes its place. So units and offsets do not matter, and
    levels far apart keep their true variances.

    Known states that the topology forbids are refused. With full labels the model is
    counted in one step, unless it has mixtures, missing values or an iterative
    covariance structure. Freezing "transmat" fixes `endprob_` too.

    If no label, `init` dict, topology or ending tells the states apart, they come out
    sorted by their means, first feature first. Means within a thousandth of a standard
    deviation tie, and the next feature decides, or at last the variances.

    The frames of `emission_prior` come from a sample of about 4,000 distinct ones.
    `partial_fit` renews only a step's share of the priors, so they fade as the data
    grow.

    A frame costs its emissions, and one step for each allowed transition.

    References
    ----------
    J. Bilmes, "Graphical Models and Automatic Speech Recognition".

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.emissions import Gamma, Poisson
    >>> from skgm.sequence import HMM
    >>> rng, busy = np.random.default_rng(0), np.arange(400) // 50 % 2
    >>> frames = np.column_stack([rng.gamma(9, 1 + busy), rng.poisson(1 + 5 * busy)])
    >>> model = HMM(2, {0: Gamma(), 1: Poisson()}, random_state=0).fit([frames])
    >>> model.emission_[1].lambdas_.round()
    array([[1.],
           [6.]])
    """

    _init_methods = ("auto", "segments", "kmeans", "random")
    _parts_parameter = "emission"
    _searches_again = True

    variance_floor = 1e-6
    shared: Any = ()
    covars_ = property(refuse_covars, refuse_covars)

    def __init__(
        self,
        n_states: int = 2,
        emission: Any = None,
        *,
        transitions: Any = None,
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
        start: str = "free",
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        shared: Any = (),
        transmat_prior: float = 0.0,
        stickiness: float = 0.0,
        emission_prior: float = 0.0,
        variance_floor: float = 1e-6,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.emission = emission
        self.transitions = transitions
        self.topology = topology
        self.end = end
        self.start = start
        self.init = init
        self.frozen = frozen
        self.shared = shared
        self.transmat_prior = transmat_prior
        self.stickiness = stickiness
        self.emission_prior = emission_prior
        self.variance_floor = variance_floor
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_params(
        cls,
        *,
        emission: Any = None,
        transitions: Any = None,
        columns: int | list[str] = 1,
        topology: str | ArrayLike = "ergodic",
        end: str = "any",
        start: str = "free",
        **arrays: Any,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        emission, transitions, topology, start
            As for the class. A `Categorical` must declare its alphabet.
        columns : int or list of str, default=1
            How many columns X has, or their names.
        end : {"any", "last"}, default="any"
            With "last", what each row of `transmat` lacks of 1 is its exit.
        **arrays : array-like
            Named as in `init`. `input_mean` and `input_scale` default to 0 and 1.

        Returns
        -------
        HMM
        """
        square = "transmat", "transition_intercepts", "intensities", "startprob"
        if (name := next((k for k in square if k in arrays), None)) is None:
            raise TypeError(f"from_params needs the chain's arrays, such as {square}.")
        n_states = len(np.atleast_1d(check_parameter(arrays[name], name)))
        model = cls(n_states, emission, transitions=transitions, topology=topology)
        model.set_params(end=end, start=start)
        return model._adopt_chain(arrays, columns)

    def _adopt_chain(self, arrays: dict[str, Any], columns: Any) -> Any:
        """Become fitted, with the given arrays and what they imply."""
        if np.ndim(columns):
            self.feature_names_in_, columns = np.array(columns, object), len(columns)
        self.n_features_in_, known = (
            check_integer(columns, "columns"),
            self._alphabets(),
        )
        layout = self._lay_out(self._labels())
        self._set_alphabets(known | self._alphabets())
        if lacking := {m.name for m in layout.tokens} - self._alphabets().keys():
            raise ValueError(f"from_params needs an alphabet for {sorted(lacking)}.")
        if layout.has_inputs:
            ones = np.ones(len(layout.inputs))
            arrays = {"input_mean": 0 * ones, "input_scale": ones} | arrays
        return super()._adopt_chain(self._full_names(arrays, layout), columns)

    # The parts

    def _parts(self) -> tuple[Any, Any]:
        emission = Gaussian() if self.emission is None else self.emission
        return emission, Markov() if self.transitions is None else self.transitions

    def _named_parts(self) -> dict[str, Any]:
        parts = getattr(self, self._parts_parameter, None)
        items = parts.items() if isinstance(parts, Mapping) else ()
        return {str(name): part for name, part in items if hasattr(part, "get_params")}

    def _transitions(self) -> Any:
        return self._layout().transitions

    @property
    def emission_(self) -> Any:
        check_is_fitted(self)
        members = self._layout().members
        parts = {m.name: m.part.fitted_in(self, m.public("")) for m in members}
        return parts.get("", parts)

    @property
    def transitions_(self) -> Any:
        check_is_fitted(self)
        return self._transitions().fitted_in(self, "")

    # From arrays to the model

    def _parameter_names(self) -> tuple[str, ...]:
        return self._layout().array_names()

    def _name_groups(self) -> dict[str, tuple[str, ...]]:
        layout = self._layout()
        return layout.emissions.name_groups() | layout.transitions.name_groups()

    def _frozen(self) -> frozenset[str]:
        frozen, layout = super()._frozen(), self._layout()
        layout.emissions.check_frozen(frozen)
        layout.transitions.check_frozen(frozen)
        return frozen

    def _restrictions(self) -> Restrictions:
        shared = self._arrays_named(self.shared, "shared")
        axes = self._layout().emissions.state_axes() if shared else {}
        if others := sorted(name for name in shared if axes.get(name) != (0,)):
            raise ValueError(
                "shared takes the arrays of emissions that have a row for each state, "
                f"and not {others}."
            )
        return replace(super()._restrictions(), shared=sorted(shared))

    def _full_names(self, arrays: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
        aliases, taken = layout.emissions.aliases(), layout.transitions.array_names()
        return {k if k in taken else aliases.get(k, k): v for k, v in arrays.items()}

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        layout = self._layout()
        given = super()._given((*names, *layout.emissions.aliases()))
        given = self._full_names(given, layout)
        return given if self._is_warm() else layout.emissions.complete(given)

    def _build(self, arrays: Mapping[str, Any]) -> Any:
        layout = self._layout()
        arrays, moments = layout.by_column(arrays)
        model = chain_model(
            layout.transitions.build(arrays), layout.emissions.build(arrays)
        )
        model.constants = moments
        return model

    # Training

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        layout, size = self._layout(), 4096
        for member in layout.members:
            part = member.part
            n_units = self.n_states * part.n_gaussians + getattr(
                part, "n_components", 0
            )
            size = max(size, part.n_symbols if part.takes_tokens else 32 * n_units)
        summary = summarize(data, size)
        constraints = constraints.with_floor(self.variance_floor, summary)
        if not len(layout.emissions.continuous):
            constraints = replace(constraints, floor=np.zeros(data.n_features))
        n_frames = (
            check_real(self.emission_prior, "emission_prior") * constraints.one_frame
        )
        if not n_frames:
            return constraints
        weights = summary.sample_weights * (n_frames / summary.sample_weights.sum())
        frames = Sequences.from_rows(summary.sample, data.has_missing)
        return replace(constraints, prior_frames=replace(frames, weights=weights))

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        layout, summary = self._layout(), constraints.summary
        if given.keys() >= set(layout.array_names()) and self._is_warm():
            return {}
        assert summary is not None
        own = {"input_mean": summary.mean, "input_scale": summary.std}
        own = {k: v[layout.inputs] for k, v in own.items() if layout.has_inputs}
        arrays, moments = layout.by_column(own | dict(given))
        method = self.init if isinstance(self.init, str) else "auto"
        is_symmetric = self._states_are_interchangeable()
        return moments | start_hmm(
            layout, data, constraints, arrays, method, rng, restart > 0, is_symmetric
        )

    def _fit(self, data: Sequences) -> Self:
        # A class's model must keep the alphabets that it shares with the others.
        if not (self._is_warm() or data.whole is not None or data.weights.all()):
            data = self._without_unused_tokens(data)
        return super()._fit(data)

    def _report(
        self, fit: Fit[ChainModel], data: Sequences, constraints: Constraints
    ) -> None:
        super()._report(fit, data, constraints)
        for member in self._layout().tokens if fit.history else ():
            name, part = member.public("emissionprob"), member.part
            if (
                part.alphabet is not None
                or part.n_inputs_
                or name in constraints.frozen
            ):
                continue
            counts = self._token_counts(data.whole or data, member)
            table = part.share_with_unseen(
                getattr(self, f"{name}_"),
                counts / constraints.one_frame,
                is_column=member.name != "",
            )
            self._set_arrays({name: table})

    def _states_are_interchangeable(self) -> bool:
        """Tell whether no setting distinguishes one state from another."""
        given = isinstance(self.init, Mapping) and bool(self.init)
        return not given and self._transitions().is_symmetric()

    def _sort_states(self) -> None:
        """Rank them by their means and variances, or else by their arrays."""
        if not self._states_are_interchangeable():
            return
        layout, arrays = self._layout(), self._arrays()
        axes = layout.emissions.state_axes()
        try:
            means, variances = self._model().emission.moments()
            variances = np.minimum(variances, 1e300)
        except ValueError:
            means = np.hstack(
                [np.reshape(arrays[k], (self.n_states, -1)) for k in axes]
            )
            variances = 0 * means
        if layout.emissions.is_plain and layout.tokens:
            means = means @ np.arange(means.shape[1])[:, None]
            variances = 0 * means
        self._reorder(_order(means, variances))

    def _has_unnamed_states(self) -> bool:
        # A state that holds given values is named by them.
        held = self._frozen() - set(self._restrictions().shared)
        return self._transitions().is_symmetric() and not held

    def _reorder(self, order: Array) -> None:
        layout = self._layout()
        axes = layout.emissions.state_axes() | layout.transitions.state_axes()
        self._set_arrays(permuted(self._arrays(), axes, order))
        self.state_occupancy_ = self.state_occupancy_[order]

    # Frames

    @labelled("feature")
    @by_partition
    def impute(self, X: Any) -> Array:
        """Fill each missing entry, given its whole sequence.

        A number gets its expectation, and a token the likeliest one.

        Parameters
        ----------
        X : n_samples sequences, each of shape (n_frames, n_features)

        Returns
        -------
        object ndarray of shape (n_samples,)
            Each item is shaped as its sequence is, and has dtype object if it holds
            tokens that are not integers, or ignored columns.
        """
        return self._filled(X, super().impute(X))

    def sample(
        self,
        n_samples: int = 1,
        n_frames: int | None = None,
        *,
        random_state: Any = None,
        inputs: Any = None,
    ) -> tuple[Array, Array]:
        """Draw sequences with their states. Stream weights play no part.

        Parameters
        ----------
        n_samples : int, default=1
            Number of sequences.
        n_frames : int, default=None
            Their length. None lets a chain with end="last" run until it exits, and
            means 100 otherwise.
        random_state : int, RandomState, Generator or None, default=None
            None uses the estimator's.
        inputs : sequences of shape (n_frames, n_inputs), default=None
            The inputs and times, if the model has any, as `forecast` takes them; X
            itself will do. They decide the number of sequences and their lengths.

        Returns
        -------
        X : object ndarray of shape (n_samples,)
            Each item has shape (n_frames, n_features), with NaN in ignored columns, or
            (n_frames,) for tokens alone.
        paths : object ndarray of shape (n_samples,)
            Each item has shape (n_frames,).
        """
        model, rng, layout = self._model(), self._rng(random_state), self._layout()
        form, paths = self._frame_format(layout), None
        if inputs is None and not layout.has_inputs:
            paths = self._draw_paths(model, n_samples, n_frames, rng)
            blanks = [form.blank(np.empty((len(path), 0))) for path in paths]
        else:
            if inputs is None and not len(layout.inputs):
                inputs = np.empty((n_samples, n_frames or 100, 0))
            blanks = read_inputs(form, inputs, None, n_frames)
        data, paths = self._simulate(model, blanks, paths, rng)
        paths = [model.report_path(path) for path in paths]
        return data.split(self._with_tokens(data.values, layout)), ragged(paths)

    def _simulate(
        self, model: Any, blanks: Any, paths: Any, rng: np.random.Generator
    ) -> tuple[Sequences, Any]:
        """Fill in frames that hold only inputs, along given paths or new ones."""
        layout = self._layout()
        form = self._frame_format(layout)._replace(n_hidden=0)
        if paths is None:
            pairs = [
                model.chain.simulate(form.extend(Sequences.from_frames(blank)), rng)
                for blank in blanks
            ]
            blanks = [one.frames[:, : form.width] for one, _ in pairs]
            paths = [path for _, path in pairs]
        offsets = np.cumsum([0, *map(len, blanks)])
        data = Sequences(np.concatenate(blanks), offsets, np.ones(len(blanks)), True)
        frames = model.emission.simulate(form.extend(data), np.concatenate(paths), rng)
        if len(layout.outputs) < form.width:
            data.values[:, layout.outputs], frames = frames, data.values
        return replace(data, values=frames), paths


def _order(means: Array, variances: Array) -> Array:
    """Sort states by their means, first feature first, and then by their variances."""
    largest, keys = variances.max(axis=0), np.hstack([means, variances]).T
    # Else rounding, in a feature on which the states agree, would decide.
    tolerances = _TIE * np.concatenate([np.sqrt(largest), largest])
    order = keys.argsort(axis=1)
    rising = np.take_along_axis(keys, order, axis=1)
    steps = np.diff(rising, axis=1, prepend=rising[:, :1]) > tolerances[:, None]
    ranks = np.take_along_axis(steps.cumsum(axis=1), order.argsort(axis=1), axis=1)
    return np.lexsort(np.vstack([ranks, keys])[::-1])

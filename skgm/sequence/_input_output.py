"""The hidden Markov model of outputs given inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from .._base import atomic, best_paths, mean_score
from .._chains import MarkovChain
from .._data import (
    Array,
    FrameOutputMixin,
    Sequences,
    check_alphabet,
    check_flag,
    check_integer,
    check_parameter,
    check_real,
    check_weights,
    labelled,
    ragged,
    repad,
)
from .._models import check_paths_exist, check_states
from .._models._driven_model import DrivenModel
from .._training import Constraints, Fit, Tolerance, collect, parallel_map
from ._hmm import rarely_visited, warn_unvisited
from ._input_output_base import BaseInputOutput
from ._input_output_stream import InputOutputStream, look_ahead
from ._stream_spec import find_places


class InputOutputHMM(  # type: ignore[call-arg]
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseInputOutput,
    auto_wrap_output_keys=None,
):
    """Hidden Markov model in which inputs drive the transitions and the outputs.

    It models p(y | X). In every method, X is n_samples sequences of shape
    (n_frames, n_features), and y as many of shape (n_frames, n_outputs) or
    (n_frames,). Outputs may be NaN, and where y is optional None leaves all of them
    unknown. Inputs must be complete. Results by frame are object arrays of sequences.

    Parameters
    ----------
    n_states : int, default=2
        Number of hidden states, at most 200.
    outputs : str, int, slice, or list of str or int, default=None
        The names or positions of the columns of X that are outputs; y is then ignored.
        Classifiers and score spaces need this. None takes the outputs from y.
    emission : {"gaussian", "categorical"}, default="gaussian"
        Each state has a linear regression, or a logistic one for a column of tokens.
    covariance_type : str or structure object, default="diag"
        Of the regressions' noise, as in `GaussianHMM`.
    alphabet : collection of tokens, default=None
        All possible tokens, for "categorical". None takes those in the training data,
        and one more symbol for all unseen ones.
    alpha : float, default=1.0
        L2 penalty on the weights that softmaxes give to standardised inputs.
        Linear regressions get 1e-5 of it, which settles collinear inputs.
    init : {"auto", "segments", "random"} or dict, default="auto"
        "auto" is "segments" for a chain that never moves back, and otherwise races
        several clusterings. A dict gives starting arrays, named as in `from_params`.
    frozen : collection of str, default=()
        Names of such arrays, or "transmat" for both of the transitions'.
    topology, variance_floor, max_iter, tol, n_init, warm_start, random_state, n_jobs
        As in `GaussianHMM`.
    verbose : int, default=0

    Attributes
    ----------
    startprob_ : ndarray of shape (n_states,)
    transition_intercepts_ : ndarray of shape (n_states, n_states)
    transition_coefs_ : ndarray of shape (n_states, n_states, n_inputs)
        The logit of a move from i to j is linear in the inputs of the frame entered.
    intercepts_ : ndarray of shape (n_states, n_outputs or n_symbols)
    coefs_ : ndarray of shape (n_states, n_outputs or n_symbols, n_inputs)
    covariances_ : ndarray
        Only for "gaussian", as in `GaussianHMM`.
    alphabet_ : ndarray of shape (n_tokens,)
        Only for "categorical".
    input_mean_, input_scale_ : ndarray of shape (n_inputs,)
        The standardisation under which `alpha` acts.
    input_columns_, output_columns_ : ndarray
        Positions among the columns of X, followed by those of y.
    state_occupancy_, history_, n_iter_, converged_, n_features_in_
        As in `GaussianHMM`. `history_` includes the penalty.

    Examples
    --------
    A pulse of either sign sets the output, which then holds.

    >>> import numpy as np
    >>> from skgm.sequence import InputOutputHMM
    >>> X = [np.tile([1.0, 0, 0, -1, 0, 0, 0, 1, 0, -1, 0], 20)]
    >>> model = InputOutputHMM(2, emission="categorical", random_state=0)
    >>> model = model.fit(X, ["HHHLLLLHHLL" * 20])
    >>> "".join(model.predict([np.array([1.0, 0, -1, 0, 0, 1, 0])])[0])
    'HHLLLHH'
    """

    set_output = FrameOutputMixin.set_output

    def __init__(
        self,
        n_states: int = 2,
        *,
        outputs: Any = None,
        emission: str = "gaussian",
        covariance_type: Any = "diag",
        alphabet: Any = None,
        topology: str | ArrayLike = "ergodic",
        alpha: float = 1.0,
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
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
        self.outputs = outputs
        self.emission = emission
        self.covariance_type = covariance_type
        self.alphabet = alphabet
        self.topology = topology
        self.alpha = alpha
        self.init = init
        self.frozen = frozen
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
        coefs: ArrayLike,
        outputs: Any = None,
        alphabet: Any = None,
        covariance_type: Any = "diag",
        topology: str | ArrayLike = "ergodic",
        **arrays: ArrayLike,
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        coefs : array-like of shape (n_states, n_outputs or n_tokens, n_inputs)
        outputs, covariance_type, topology
            As for the class, but `outputs` holds positions.
        alphabet : collection of tokens, default=None
            Makes the outputs categorical.
        **arrays : array-like
            `startprob`, `transition_intercepts`, `transition_coefs`, `intercepts` and,
            for continuous outputs, `covariances`.

        Returns
        -------
        InputOutputHMM
        """
        if len(shape := check_parameter(coefs, "coefs").shape) != 3:
            raise ValueError(f"coefs must have 3 dimensions, not shape {shape}.")
        n_states, n_outputs, n_inputs = shape
        model = cls(n_states, outputs=outputs, alphabet=alphabet, topology=topology)
        model.covariance_type = covariance_type
        if alphabet is not None:
            model.emission, n_outputs = "categorical", 1
            model.alphabet_ = check_alphabet(alphabet)
        columns = list(range(n_inputs + n_outputs))
        chosen = columns[n_inputs:] if outputs is None else outputs
        model.output_columns_ = find_places("outputs", chosen, columns)
        model.input_columns_ = np.setdiff1d(columns, model.output_columns_)
        units = {"input_mean": np.zeros(n_inputs), "input_scale": np.ones(n_inputs)}
        n_features = n_inputs if outputs is None else len(columns)
        return model._adopt({**units, "coefs": coefs, **arrays}, n_features)

    def _training_data(self, X: Any, y: Any, weights: Any, reset: bool) -> Sequences:
        data = self._pair(X, y, reset=reset, needs_outputs=True)
        return replace(data, weights=check_weights(weights, len(data)))

    @atomic
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        states: Any = None,
    ) -> Self:
        """Estimate the parameters by expectation-maximisation.

        Parameters
        ----------
        X, y : n_samples sequences each
        sample_weight : array-like of shape (n_samples,), default=None
        states : n_samples integer arrays, each of shape (n_frames,), default=None
            Known states. -1 marks an unknown frame, and None a whole sequence.

        Returns
        -------
        self
        """
        data = self._training_data(X, y, sample_weight, not self._is_warm())
        if states is not None:
            given = self._given(self._parameter_names())
            data = replace(data, states=check_states(states, data, self.n_states))
            if self._is_warm():
                given = self._arrays()
            flat = self._build(self._flat(data, self._constraints_for(data)) | given)
            paths = flat.startprob, 1.0 * flat.gate.allowed, np.zeros(self.n_states)
            check_paths_exist(MarkovChain(*paths), data)
        return self._fit(data)

    def _report(
        self, fit: Fit[DrivenModel], data: Sequences, constraints: Constraints
    ) -> None:
        super()._report(fit, data, constraints)
        counts = fit.model.occupancy(fit.statistics or collect(fit.model, data))
        self.state_occupancy_ = counts
        if unvisited := rarely_visited(counts):
            warn_unvisited(self, unvisited, stacklevel=6)

    @atomic
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        decay: float = 0.7,
    ) -> Self:
        """Learn from one more batch, as `GaussianHMM.partial_fit` does."""
        check_real(decay, "decay", maximum=1)
        if not hasattr(self, "history_"):
            return self.fit(X, y, sample_weight)
        return self._step(self._training_data(X, y, sample_weight, False), decay)

    def _apply(
        self, data: Sequences, function: Callable[[DrivenModel, Sequences], Any]
    ) -> list[Any]:
        model = self._model()
        return parallel_map(lambda b: function(model, b), data.blocks(model.width))

    def _by_frame(
        self, data: Sequences, function: Callable[..., Array], fill: Any = None
    ) -> Array:
        return self._frames_of(self._model(), data, function, fill)

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """Compute log p(y | X) of each sequence, of shape (n_samples,)."""
        data = self._pair(X, y, needs_outputs=True)
        return np.concatenate(self._apply(data, lambda m, b: m.log_likelihoods(b)[0]))

    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the weighted mean of `score_samples`."""
        return mean_score(self.score_samples(X, y), sample_weight)

    def aic(self, X: Any, y: Any = None) -> float:
        """Compute -2 log p(y | X) + 2 n_parameters; lower is better."""
        return float(-2 * self.score_samples(X, y).sum() + 2 * self._n_parameters())

    def bic(self, X: Any, y: Any = None) -> float:
        """Compute -2 log p(y | X) + n_parameters log(n_frames); lower is better."""
        total, n_frames = self.score_samples(X, y).sum(), self._pair(X, y).n_frames
        return float(-2 * total + self._n_parameters() * np.log(n_frames))

    def _expected(self, X: Any, fill: Any = None) -> Array:
        def expect(model: DrivenModel, block: Sequences) -> Array:
            states = np.exp(model.forward(model.without_outputs(block))[0])
            return model.moments(block, states)[0]

        return self._by_frame(self._pair(X, None), expect, fill)

    @labelled("output")
    def predict(self, X: Any) -> Array:
        """Predict the outputs from the inputs alone. Outputs in X are not read.

        Returns
        -------
        object ndarray of shape (n_samples,)
            E[y | X], of shape (n_frames, n_outputs), or each frame's likeliest token.
        """
        if not self._is_discrete:
            return self._expected(X)
        means = self._expected(X, "hold")
        return ragged([self.alphabet_[item.argmax(axis=1)] for item in means])

    @available_if(lambda self: self.emission == "categorical")
    @labelled("token")
    def predict_output_proba(self, X: Any) -> Array:
        """Compute P(token | X) over `alphabet_`, as items (n_frames, n_tokens)."""
        return self._expected(X)

    @labelled("output")
    def impute(self, X: Any, y: Any = None) -> Array:
        """Return the outputs, with each gap filled given all that is known.

        A number gets its expectation, and a token the likeliest one, as does a token
        that is not in `alphabet_`. Items are shaped as those of `predict`.
        """

        def fill(model: DrivenModel, block: Sequences) -> Array:
            states, targets = model.posteriors(block), model.targets
            if not self._is_discrete:
                return model.emission.impute(block, states.T.copy())[:, targets]
            codes = block.frames[:, targets[0]]
            best = model.moments(block, states)[0].argmax(axis=1)
            known = codes < len(self.alphabet_)
            return self.alphabet_[np.where(known, codes, best).astype(np.intp)]

        padding = "hold" if self._is_discrete else None
        return self._by_frame(self._pair(X, y), fill, padding)

    @labelled("state")
    def decode(self, X: Any, y: Any = None) -> tuple[Array, Array]:
        """Return log p(y, path | X) of each sequence's best path, and the paths."""
        data = self._pair(X, y)
        return best_paths(self._model(), data)

    @labelled("state")
    def predict_proba(self, X: Any, y: Any = None) -> Array:
        """Compute state probabilities (n_frames, n_states), given whole sequences."""
        return self._by_frame(self._pair(X, y), DrivenModel.posteriors)

    @labelled("transform")
    def transform(self, X: Any) -> Array:
        """Give the posteriors of ``predict_proba(X)`` as new sequences."""
        return self._by_frame(self._pair(X, None), DrivenModel.posteriors, np.nan)

    @property
    def _n_features_out(self) -> int:
        return len(self.startprob_)

    @labelled("state")
    def filter(self, X: Any, y: Any = None) -> Array:
        """Compute state probabilities (n_frames, n_states), given frames up to each."""
        return self._by_frame(self._pair(X, y), lambda m, b: np.exp(m.forward(b)[0]))

    @labelled("log_likelihood")
    def score_frames(self, X: Any, y: Any = None) -> Array:
        """Compute the log likelihood of each frame's outputs, given earlier frames."""
        data = self._pair(X, y, needs_outputs=True)
        return self._by_frame(data, lambda model, block: model.forward(block)[1], 0.0)

    @labelled("forecast")
    def forecast(
        self,
        X: Any,
        n_steps: int = 1,
        *,
        y: Any = None,
        inputs: ArrayLike | None = None,
        return_std: bool = False,
    ) -> Any:
        """Predict the outputs that follow each sequence.

        Parameters
        ----------
        X, y : n_samples sequences each
            The past.
        n_steps : int, default=1
        inputs : array-like of shape (n_samples, n_steps, n_inputs)
            The future's inputs. Only a model without inputs can do without.
        return_std : bool, default=False

        Returns
        -------
        means : ndarray of shape (n_samples, n_steps, n_outputs)
            For tokens, the probability of each of `alphabet_`.
        stds : ndarray of the same shape, if `return_std`
        """
        model, data = self._model(), self._pair(X, y)
        shape = len(data), check_integer(n_steps, "n_steps"), len(self.input_columns_)
        if inputs is None and shape[2]:
            raise ValueError(f"forecast needs the future's inputs, of shape {shape}.")
        given = np.empty(shape) if inputs is None else inputs
        future = check_parameter(given, "inputs", shape)
        last = self._apply(data, lambda m, b: m.forward(b)[0][b.offsets[1:] - 1])
        results = (look_ahead(model, *each) for each in zip(np.vstack(last), future))
        means, stds = map(np.array, zip(*results))
        return (means, stds) if check_flag(return_std, "return_std") else means

    def stream(self) -> InputOutputStream:
        """Make an object that takes one sequence a chunk at a time."""
        return InputOutputStream(self)

    def sample(self, X: Any, *, random_state: Any = None) -> tuple[Array, Array]:
        """Draw outputs for the inputs in X, and return them with their state paths."""
        model, rng = self._model(), self._rng(random_state)
        data = self._pair(X, None)
        sequences = data.blocks(model.width, 1)
        y, paths = zip(*(model.sample(one, rng) for one in sequences))
        if self._is_discrete:
            y = tuple(self.alphabet_[codes[:, 0]] for codes in y)
        fill: Any = "hold" if self._is_discrete else np.nan
        return repad(data, y, fill), repad(data, paths, "hold")

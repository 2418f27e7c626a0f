"""The hidden Markov model of outputs given inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..._base import atomic
from ..._data import (
    Array,
    Sequences,
    check_choice,
    check_parameter,
    find_places,
    labelled,
    ragged,
    repad,
)
from ..._training import (
    DEFAULT_ALPHA,
    Tolerance,
)
from ...emissions import Categorical, Regression
from ...transitions import InputDriven
from .._hmm._stream_spec import Stream
from ._paired import InputOutputStream, PairedHMM

_KINDS = "gaussian", "categorical"


class InputOutputHMM(PairedHMM, auto_wrap_output_keys=None):  # type: ignore[call-arg]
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
    alpha : float, default=1e-3
        L2 penalty on the weights that softmaxes give to standardised inputs. The
        default only keeps them finite where the inputs decide an outcome outright.
    init : {"auto", "segments", "random"} or dict, default="auto"
        "auto" is "segments" for a chain that never moves back, and otherwise races
        several clusterings. A dict gives starting arrays, named as in `from_params`.
    frozen : collection of str, default=()
        Names of such arrays, or "transmat" for both of the transitions'.
    topology, variance_floor, max_iter, tol, n_init, warm_start, random_state, n_jobs
        As in `GaussianHMM`.
    verbose : int, default=0
    start : {"free", "stationary"}, default="free"
        As in `HMM`.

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

    See Also
    --------
    skgm.transitions.InputDriven : Such transitions, under any emission.
    AutoregressiveHMM : Regresses on earlier frames.

    Notes
    -----
    In a classifier, the classes differ in how outputs answer inputs, and the inputs'
    own distribution has no say. First-order scores are exact, with `wrt` among
    `"intercepts"`, `"coefs"`, `"covariances"`, `"transition_intercepts"` and
    `"transition_coefs"`.

    The first state does not depend on the inputs; for that, give `HMM` an `InputDriven`
    with `start_inputs`.

    References
    ----------
    .. [1] Y. Bengio and P. Frasconi, "An input output HMM architecture", NIPS 7, 1995.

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

    def __init__(
        self,
        n_states: int = 2,
        *,
        outputs: Any = None,
        emission: str = "gaussian",
        covariance_type: Any = "diag",
        alphabet: Any = None,
        topology: str | ArrayLike = "ergodic",
        alpha: float = DEFAULT_ALPHA,
        start: str = "free",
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
        self.start = start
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
    def from_params(  # type: ignore[override]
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
        columns = list(range(n_inputs + n_outputs))
        chosen = columns[n_inputs:] if outputs is None else outputs
        model.output_columns_ = find_places("outputs", chosen, columns)
        n_features = n_inputs if outputs is None else len(columns)
        return model._adopt_chain({"coefs": coefs, **arrays}, n_features)

    def _parts(self) -> tuple[Any, Any]:
        is_discrete = check_choice(self.emission, "emission", _KINDS) == "categorical"
        if self.covariance_type != "diag" if is_discrete else self.alphabet is not None:
            unused = "covariance_type" if is_discrete else "alphabet"
            raise ValueError(f"emission={self.emission!r} takes no {unused}.")
        inputs = np.setdiff1d(np.arange(self._width), self.output_columns_).tolist()
        emission: Any = Regression(inputs, covariance_type=self.covariance_type)
        if is_discrete:
            emission = Categorical(self.alphabet, inputs=inputs, alpha=self.alpha)
        return {"": Stream(self.output_columns_, emission)}, InputDriven(
            inputs, alpha=self.alpha
        )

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
        return super().fit(self._pair(X, y), None, sample_weight, states=states)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        decay: float = 0.7,
    ) -> Self:
        """Learn from one more batch, as `HMM.partial_fit` does."""
        return super().partial_fit(self._pair(X, y), None, sample_weight, decay=decay)

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """Compute log p(y | X) of each sequence, of shape (n_samples,)."""
        return super().score_samples(self._pair(X, y))

    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the weighted mean of `score_samples`."""
        return super().score(self._pair(X, y), None, sample_weight)

    def aic(self, X: Any, y: Any = None) -> float:
        """Compute -2 log p(y | X) + 2 n_parameters; lower is better."""
        return super().aic(self._pair(X, y))

    def bic(self, X: Any, y: Any = None) -> float:
        """Compute -2 log p(y | X) + n_parameters log(n_frames); lower is better."""
        return super().bic(self._pair(X, y))

    def _expected(self, X: Any, fill: Any = None) -> Array:
        def expect(model: Any, block: Sequences) -> Array:
            frames = block.frames.copy()
            frames[:, self.output_columns_] = np.nan
            blank = replace(block, values=frames, has_missing=True)
            states, windows = model.posteriors(blank), list(blank.windows(model.width))
            rows = np.split(
                states, np.cumsum([own.n_frames for own in windows[:-1]], dtype=int)
            )
            return np.vstack(
                [model.emission.expected(*own)[0] for own in zip(windows, rows)]
            )

        return self._map_frames(self._pair(X, None, False), expect, fill)

    @labelled("output")
    def predict(self, X: Any) -> Array:
        """Predict the outputs from the inputs alone. Outputs in X are not read.

        Returns
        -------
        object ndarray of shape (n_samples,)
            E[y | X], of shape (n_frames, n_outputs), or each frame's likeliest token.
        """
        if self.emission != "categorical":
            return self._expected(X)
        return ragged(
            [self.alphabet_[p.argmax(axis=1)] for p in self._expected(X, "hold")]
        )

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

        def fill(model: Any, block: Sequences) -> Array:
            if self.emission != "categorical":
                return model.impute(block)[:, self.output_columns_]
            frames, (place,) = block.frames.copy(), self.output_columns_
            frames[frames[:, place] == len(self.alphabet_), place] = np.nan
            codes = model.impute(replace(block, values=frames, has_missing=True))
            return self.alphabet_[codes[:, place].astype(np.intp)]

        padding = "hold" if self.emission == "categorical" else None
        return self._map_frames(self._pair(X, y, False), fill, padding)

    @labelled("state")
    def decode(self, X: Any, y: Any = None) -> tuple[Array, Array]:
        """Return log p(y, path | X) of each sequence's best path, and the paths."""
        return super().decode(self._pair(X, y, False))

    @labelled("state")
    def predict_proba(self, X: Any, y: Any = None) -> Array:
        """Compute state probabilities (n_frames, n_states), given whole sequences."""
        return super().predict_proba(self._pair(X, y, False))

    @labelled("state")
    def filter(self, X: Any, y: Any = None) -> Array:
        """Compute state probabilities (n_frames, n_states), given frames up to each."""
        return super().filter(self._pair(X, y, False))

    @labelled("log_likelihood")
    def score_frames(self, X: Any, y: Any = None) -> Array:
        """Compute the log likelihood of each frame's outputs, given earlier frames."""
        return super().score_frames(self._pair(X, y))

    @labelled("forecast")
    def forecast(
        self, X: Any, n_steps: int = 1, *, y: Any = None, **options: Any
    ) -> Any:
        """Predict the outputs that follow each past X and y, as `HMM.forecast` does.

        `inputs`, of shape (n_samples, n_steps, n_inputs), are the future's.
        """
        return super().forecast(self._pair(X, y, False), n_steps, **options)

    def stream(self, lag: int = 0) -> InputOutputStream:
        """Make an object that takes one sequence a chunk at a time."""
        return InputOutputStream(self, lag)

    def sample(self, X: Any, *, random_state: Any = None) -> tuple[Array, Array]:  # type: ignore[override]
        """Draw outputs for the inputs in X, and return them with their state paths."""
        check_is_fitted(self)
        data, places = self._pack(X, reset=False), self.output_columns_
        inputs = data.split(data.frames[:, self.input_columns_])
        frames, paths = super().sample(inputs=inputs, random_state=random_state)
        if self.emission != "categorical":
            y = repad(data, [own[:, places] for own in frames])
        else:
            tokens = [own.reshape(len(own), -1)[:, places[0]] for own in frames]
            y = repad(
                data, [own.astype(self.alphabet_.dtype) for own in tokens], "hold"
            )
        return y, repad(data, paths, "hold")

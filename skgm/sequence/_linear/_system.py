"""The linear dynamical system."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..._base import BaseDensity, SequenceInputMixin, shape_of
from ..._data import (
    Sequences,
    check_flag,
    check_integer,
    check_names,
    check_real,
)
from ..._models._dynamics import NAMES, OPTIONAL, SQUARE, Dynamics, shapes
from ..._models._dynamics_start import noise_scale, start_dynamics
from ..._models._linear_model import LinearModel
from ..._training import Constraints, Tolerance, floor_fraction, summarize
from ._inference import LinearInferenceMixin

_MAX_STATES = 1000
# A diffuse start's variance, in units of the state's spread in the data.
_DIFFUSE = 1e8


class LinearDynamicalSystem(  # type: ignore[call-arg]
    SequenceInputMixin,
    LinearInferenceMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseDensity[LinearModel],
    auto_wrap_output_keys=None,
):
    """A hidden vector that moves linearly and is seen through noise: the Kalman model.

    With states x, outputs y, inputs u and Gaussian noises::

        x[t] = A x[t-1] + B u[t] + b + noise
        y[t] = C x[t]   + D u[t] + d + noise

    Parameters
    ----------
    n_states : int, default=2
        The length of the state vector.
    input_columns : list of int or str, default=()
        The columns of each sequence that are inputs. They are given, not modelled, and
        may not be missing. All other columns are outputs.
    diagonal : str or collection of str, default=()
        The matrices to keep diagonal, of "transition_matrix", "transition_covariance",
        "observation_covariance" and "initial_covariance".
    drift : bool, default=False
        Whether to learn `transition_offset_`. Unless the state has a trend,
        `observation_offset_` does the same job.
    diffuse : bool, default=False
        Whether the first state is unknown. Scores are then the exact diffuse log
        likelihood, and `aic` and `bic` count each sequence's first state as parameters.
    init : "auto" or dict, default="auto"
        "auto" takes as states the combinations of recent frames that best predict the
        coming ones. A dict gives some or all arrays, by their names in `from_params`.
        A state whose variance is given as 0 in `transition_covariance` gets no noise.
    frozen : str or collection of str, or dict, default=()
        The arrays that training leaves at their starting values.
        A dict gives each name True, or a boolean mask of the entries to keep.
    variance_floor : float, default=1e-10
        The least observation noise, as a share of each output's variance or, under a
        trend, of its local roughness. 0 gives plain maximum likelihood, which also
        learns `initial_covariance_` from `n_states` sequences or fewer, where it would
        otherwise be held.
    max_iter : int, default=1000
    tol : "auto" or float, default="auto"
        "auto" ends at the optimum. With a number, training stops when four iterations
        gain less than that for each frame. 0 runs exactly `max_iter` of plain EM.
    n_init : int, default=1
        Further starts are random changes to the first. The likeliest result is kept.
    warm_start : bool, default=False
    random_state : int, RandomState, Generator or None, default=None
    n_jobs : int, default=None
        How many starts run at once.
    verbose : int, default=0

    Attributes
    ----------
    transition_matrix_, transition_covariance_ : ndarray of shape (n_states, n_states)
    transition_inputs_ : ndarray of shape (n_states, n_inputs)
    transition_offset_ : ndarray of shape (n_states,)
    observation_matrix_ : ndarray of shape (n_outputs, n_states)
    observation_covariance_ : ndarray of shape (n_outputs, n_outputs)
    observation_inputs_ : ndarray of shape (n_outputs, n_inputs)
    observation_offset_ : ndarray of shape (n_outputs,)
    initial_mean_ : ndarray of shape (n_states,)
    initial_covariance_ : ndarray of shape (n_states, n_states)
        Of the first frame's state, before that frame is seen.
    history_ : ndarray of shape (n_iter_,)
        The log likelihood before each iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int

    See Also
    --------
    SwitchingLDS : Several systems, of which a Markov chain picks one at each frame.

    Notes
    -----
    Plain EM often crawls near the optimum, so after four iterations L-BFGS on the
    exact gradient takes over. With `diffuse`, `initial_covariance_` holds a very large
    stand-in. With `observation_matrix` frozen, training keeps the state's origin. An
    offset that a shift of the state could replace, such as `d` under a level or a
    position, is neither learned nor counted.

    The filter works on square roots of the covariances, so they stay symmetric and
    positive, even with a vague start and an exact sensor. With n states and p outputs,
    a frame costs O((n + p)^2), new covariances O(n^3), and a new pattern of m gaps
    O(p (m + n)^2). Complete sequences share their filtered covariances, and both passes
    reuse theirs once they change by less than 1e-13. Scattered gaps prevent that reuse.
    Smoothing keeps 4 n^2 numbers for each frame with new covariances, and refuses a
    sequence that needs over 8 GB. One sequence runs on one thread.

    The observation covariance must be positive definite. The other two may be singular,
    except for `decode`. Derivatives allow variances of 0, but no other singular
    transition covariance. EM does not force `A` to be stable. A state that overflows
    raises an error.

    Score spaces are of the first order. Their `wrt` names any of the arrays, and
    "auto" is "observation_matrix".

    References
    ----------
    .. [1] J. Durbin and S. J. Koopman, "Time Series Analysis by State Space Methods",
       2nd edition, Oxford University Press, 2012.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.sequence import LinearDynamicalSystem
    >>> noise = np.random.default_rng(0).normal(0, 0.1, 300)
    >>> X = [np.sin(0.3 * np.arange(300)) + noise]
    >>> model = LinearDynamicalSystem(2).fit(X)
    >>> np.angle(np.linalg.eigvals(model.transition_matrix_)).round(2)
    array([ 0.3, -0.3])
    >>> model.forecast(X, 5).shape
    (1, 5, 1)
    """

    _init_methods = ("auto",)

    def __init__(
        self,
        n_states: int = 2,
        *,
        input_columns: Any = (),
        diagonal: Any = (),
        drift: bool = False,
        diffuse: bool = False,
        init: str | Mapping[str, ArrayLike] = "auto",
        frozen: Any = (),
        variance_floor: float = 1e-10,
        max_iter: int = 1000,
        tol: Tolerance = "auto",
        n_init: int = 1,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_states = n_states
        self.input_columns = input_columns
        self.diagonal = diagonal
        self.drift = drift
        self.diffuse = diffuse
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
        cls, *, observation_matrix: ArrayLike, input_columns: Any = (), **arrays: Any
    ) -> Self:
        """Make a ready model.

        Parameters
        ----------
        observation_matrix : array-like of shape (n_outputs, n_states)
        input_columns : list of int, default=()
        **arrays
            `transition_matrix`, `transition_covariance`, `observation_covariance`,
            `initial_mean` and `initial_covariance`, shaped as the attributes; and any
            of `transition_offset`, `observation_offset`, `transition_inputs` and
            `observation_inputs`, which are otherwise zero.

        Returns
        -------
        LinearDynamicalSystem
        """
        axes = "n_outputs", "n_states"
        n_outputs, n_states = shape_of(observation_matrix, "observation_matrix", *axes)
        arrays["observation_matrix"], n_inputs = (
            observation_matrix,
            np.size(input_columns),
        )
        if not n_inputs and any(np.size(arrays[k]) for k in arrays if "_inputs" in k):
            raise ValueError("A model with inputs needs input_columns.")
        sizes = shapes(n_states, n_outputs, n_inputs)
        zeros = {name: np.zeros(sizes[name]) for name in OPTIONAL}
        model = cls(n_states, input_columns=input_columns)
        return model._adopt(zeros | arrays, n_outputs + n_inputs)

    @property
    def _n_features_out(self) -> int:
        return len(self.initial_mean_)  # type: ignore[attr-defined]

    def _parameter_names(self) -> tuple[str, ...]:
        check_integer(self.n_states, "n_states", maximum=_MAX_STATES)
        return NAMES

    def _inputs(self) -> list[int]:
        """Return the places of the input columns."""
        width, names = self.n_features_in_, getattr(self, "feature_names_in_", ())
        places: dict[Any, int] = {k: k % width for k in range(-width, width)}
        places |= {name: k for k, name in enumerate(names)}
        chosen = np.ravel(np.array(self.input_columns, object)).tolist()
        if any(isinstance(c, bool) or c not in places for c in chosen):
            raise ValueError(
                f"input_columns must hold places or names among the {width} columns of "
                f"X, not {self.input_columns!r}."
            )
        inputs = [places[column] for column in chosen]
        if len(set(inputs)) < len(inputs) or len(inputs) == width:
            raise ValueError("input_columns must be distinct, and leave an output.")
        return inputs

    def _column_names(self, kind: str, arguments: Mapping[str, Any]) -> Any:
        if kind == "forecast" and hasattr(self, "feature_names_in_"):
            return np.delete(self.feature_names_in_, self._inputs())
        return super()._column_names(kind, arguments)

    def _diagonal(self) -> tuple[str, ...]:
        return check_names(self.diagonal, "diagonal", SQUARE)

    def _frozen(self) -> frozenset[str]:
        frozen = set(super()._frozen())
        if not check_flag(self.drift, "drift"):
            frozen.add("transition_offset")
        if check_flag(self.diffuse, "diffuse"):
            frozen |= {"initial_mean", "initial_covariance"}
        return frozenset(frozen)

    def _constraints(self, data: Sequences, constraints: Constraints) -> Constraints:
        fraction = check_real(self.variance_floor, "variance_floor")
        summary, frozen = summarize(data), constraints.frozen
        # So few first states span no volume, and new sequences would start outside it.
        if fraction and data.weights.sum() <= self.n_states * constraints.one_frame:
            frozen |= {"initial_covariance"}
        scale = np.delete(noise_scale(data, summary), self._inputs())
        floor = floor_fraction(fraction) * scale**2
        return replace(constraints, frozen=frozen, floor=floor, summary=summary)

    def _observed_columns(self) -> Any:
        return self._model().outputs

    def _n_identified(self, X: Any) -> int:
        # The diffuse likelihood estimates each sequence's first state.
        n_diffuse = len(self._load(X, reset=False)) if self.diffuse else 0
        return super()._n_identified(X) + self.n_states * n_diffuse

    def _build(self, arrays: Mapping[str, Any]) -> LinearModel:
        inputs = self._inputs()
        sizes = self.n_states, self.n_features_in_ - len(inputs), len(inputs)
        return LinearModel(
            Dynamics.from_arrays(arrays, *sizes, self._diagonal(), bool(self.diffuse)),
            inputs,
        )

    def _start(
        self,
        data: Sequences,
        constraints: Constraints,
        given: Mapping[str, Any],
        restart: int,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        if self.diffuse and "initial_covariance" in given and not self._is_warm():
            raise ValueError(
                "diffuse=True sets the initial_covariance that init gives."
            )
        if given.keys() >= set(NAMES) - set(OPTIONAL):
            return {}
        assert constraints.summary is not None
        start = start_dynamics(
            data,
            self.n_states,
            constraints.summary,
            self._inputs(),
            self._diagonal(),
            given,
            rng if restart else None,
            "transition_offset" not in constraints.frozen,
        )
        if self.diffuse:
            start["initial_covariance"] *= _DIFFUSE
        return start

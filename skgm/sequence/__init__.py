"""Hidden Markov models and their relatives. One sample is one sequence."""

from .._base import publish
from ._autoregressive import AutoregressiveHMM, BuriedMarkovModel
from ._categorical_hmm import CategoricalHMM
from ._custom_hmm import BaseEmission, CustomHMM
from ._factorial import FactorialHMM
from ._factorial_causal import FactorialStream
from ._gaussian_hmm import GMMHMM, GaussianHMM
from ._input_output import InputOutputHMM
from ._input_output_stream import InputOutputStream
from ._kalman_stream import KalmanStream
from ._lagged import AutoregressiveStream
from ._linear_system import LinearDynamicalSystem
from ._mixed_memory import MixedMemoryHMM
from ._multi_stream import MultiStreamHMM
from ._rate_hmm import BernoulliHMM, PoissonHMM
from ._segment_model import SegmentModel
from ._segment_stream import SegmentStream
from ._semi_continuous import SemiContinuousHMM
from ._stream import StateStream
from ._stream_spec import Stream
from ._switching import SwitchingLDS
from ._switching_stream import SwitchingStream

__all__ = [
    "GMMHMM",
    "AutoregressiveHMM",
    "AutoregressiveStream",
    "BaseEmission",
    "BernoulliHMM",
    "BuriedMarkovModel",
    "CategoricalHMM",
    "CustomHMM",
    "FactorialHMM",
    "FactorialStream",
    "GaussianHMM",
    "InputOutputHMM",
    "InputOutputStream",
    "KalmanStream",
    "LinearDynamicalSystem",
    "MixedMemoryHMM",
    "MultiStreamHMM",
    "PoissonHMM",
    "SegmentModel",
    "SegmentStream",
    "SemiContinuousHMM",
    "StateStream",
    "Stream",
    "SwitchingLDS",
    "SwitchingStream",
]

publish(__name__)

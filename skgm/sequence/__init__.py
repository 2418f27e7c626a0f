"""Hidden Markov models and their relatives. One sample is one sequence."""

from .._base import publish
from ..emissions import BaseEmission as BaseEmission
from ._autoregressive import AutoregressiveHMM, BuriedMarkovModel
from ._categorical_hmm import CategoricalHMM
from ._custom_hmm import CustomHMM
from ._factorial import FactorialHMM
from ._gaussian_hmm import GMMHMM, GaussianHMM
from ._hmm import HMM
from ._input_output import InputOutputHMM
from ._linear._switching import SwitchingLDS
from ._linear._system import LinearDynamicalSystem
from ._mixed_memory import MixedMemoryHMM
from ._multi_stream import MultiStreamHMM
from ._paired import InputOutputStream
from ._rate_hmm import BernoulliHMM, PoissonHMM
from ._segment_model import SegmentModel
from ._semi_continuous import SemiContinuousHMM
from ._stream import StateStream
from ._stream_spec import Stream

__all__ = [
    "GMMHMM",
    "HMM",
    "AutoregressiveHMM",
    "BernoulliHMM",
    "BuriedMarkovModel",
    "CategoricalHMM",
    "CustomHMM",
    "FactorialHMM",
    "GaussianHMM",
    "InputOutputHMM",
    "InputOutputStream",
    "LinearDynamicalSystem",
    "MixedMemoryHMM",
    "MultiStreamHMM",
    "PoissonHMM",
    "SegmentModel",
    "SemiContinuousHMM",
    "StateStream",
    "Stream",
    "SwitchingLDS",
]

publish(__name__)

# Streams that version 0.1 stored name these classes.
AutoregressiveStream = FactorialStream = SegmentStream = StateStream
KalmanStream = SwitchingStream = StateStream

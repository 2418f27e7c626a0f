"""Hidden Markov models and their relatives. One sample is one sequence."""

from .._base import publish
from ..emissions import BaseEmission as BaseEmission
from ._hmm._estimator import HMM
from ._hmm._stream_spec import Stream
from ._joint._factorial import FactorialHMM
from ._joint._mixed_memory import MixedMemoryHMM
from ._linear._switching import SwitchingLDS
from ._linear._system import LinearDynamicalSystem
from ._presets._autoregressive import AutoregressiveHMM, BuriedMarkovModel
from ._presets._categorical import CategoricalHMM
from ._presets._custom import CustomHMM
from ._presets._gaussian import GMMHMM, GaussianHMM
from ._presets._input_output import InputOutputHMM
from ._presets._multi_stream import MultiStreamHMM
from ._presets._paired import InputOutputStream
from ._presets._rates import BernoulliHMM, PoissonHMM
from ._presets._segments import SegmentModel
from ._presets._semi_continuous import SemiContinuousHMM
from ._stream import StateStream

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

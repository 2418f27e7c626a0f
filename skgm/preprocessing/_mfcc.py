"""Mel-frequency cepstra of waveforms."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dct
from scipy.signal import get_window, resample_poly
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._base import atomic
from .._data import (
    Array,
    FrameOutputMixin,
    as_sequence_list,
    check_choice,
    check_flag,
    check_integer,
    check_real,
    column_names,
    frames_of,
    has_frames,
    is_table,
    labelled,
    ragged,
    with_frames,
)
from .._data._audio import check_rate, read_waveform
from ._spectra import Analysis, warped_filters

_MAX_FFT = 2**16


class MFCC(
    FrameOutputMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Turn waveforms into mel-frequency cepstra, or log filterbank energies.

    A waveform is the path of a sound file, an array of shape (n_samples,) or
    (n_samples, n_channels), or a tuple `(array, rate)`. Channels are averaged. Full
    scale is 1 for floats and the type's range for integers (int64 counts as 16-bit),
    so bit depth does not matter. The last window is padded with zeros. A truncated
    file is refused, except that Ogg and MP3 streams are read as far as they go.

    Parameters
    ----------
    n_components : int or None, default=13
        How many cepstra to keep. None gives the log energies of the filters.
    sample_rate : int, default=None
        The rate of bare arrays, in Hz, to which all else is resampled. None takes
        the lowest rate met in `fit`, and refuses bare arrays.
    n_filters : int, default=26
        Triangular filters, evenly spaced in mels; at most 512.
    window_length, window_step : float, default=0.025 and 0.01
        In seconds.
    window : {"hamming", "hann", "boxcar"}, default="hamming"
    n_fft : int, default=None
        At most 65,536. None is the least power of two that holds a window and gives
        each filter a bin of its own.
    low_frequency, high_frequency : float, default=0 and None
        The band of the filters, in Hz. None is half the sample rate.
    preemphasis : float, default=0.97
        How much of the previous sample is taken from each.
    lifter : float, default=22
        Cepstrum n is scaled by ``1 + lifter / 2 * sin(pi * n / lifter)``; 0 is off.
    energy : bool, default=True
        Whether the frame's log energy replaces cepstrum 0.
    warp : float, default=1
        From 0.5 to 2. Multiplies the filters' frequencies, so 1.1 undoes a voice
        that is 10% higher. Near the top of the band it bends to keep that edge fixed.

    Attributes
    ----------
    sample_rate_ : int
        The rate of the analysis.

    See Also
    --------
    DeltaFeatures : Adds the slopes of the cepstra.
    skgm.adaptation.VTLN : Chooses a warp for each speaker.

    Notes
    -----
    `warp=a` moves a filter's corner from `f` to `a * f`, up to `0.85 * top / max(a,
    1)`. A straight line joins that point to the top of the band, which stays fixed.
    Each filter keeps its area.

    Powers are on the 16-bit scale. Digital silence is floored at a log energy of -36.
    That is finite but far from any speech, so trim long runs of zeros. A clip shorter
    than a window gives one frame, padded with zeros. Empty clips, NaN, and truncated
    WAV, AIFF or FLAC files are errors that name the waveform. Rates run from 100 Hz to
    1 MHz. A file may hold 2^30 samples and an array 64 channels.

    References
    ----------
    .. [1] M. Gales and M. Layton, "Augmented Statistical Models for Speech
       Recognition", 2005.

    Examples
    --------
    >>> import numpy as np
    >>> from skgm.preprocessing import MFCC
    >>> tone = np.sin(2 * np.pi * 440 * np.arange(8000) / 8000)
    >>> MFCC(sample_rate=8000).fit_transform([tone])[0].shape
    (99, 13)
    """

    def __init__(
        self,
        n_components: int | None = 13,
        *,
        sample_rate: int | None = None,
        n_filters: int = 26,
        window_length: float = 0.025,
        window_step: float = 0.01,
        window: str = "hamming",
        n_fft: int | None = None,
        low_frequency: float = 0.0,
        high_frequency: float | None = None,
        preemphasis: float = 0.97,
        lifter: float = 22,
        energy: bool = True,
        warp: float = 1.0,
    ) -> None:
        self.n_components = n_components
        self.sample_rate = sample_rate
        self.n_filters = n_filters
        self.window_length = window_length
        self.window_step = window_step
        self.window = window
        self.n_fft = n_fft
        self.low_frequency = low_frequency
        self.high_frequency = high_frequency
        self.preemphasis = preemphasis
        self.lifter = lifter
        self.energy = energy
        self.warp = warp

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.requires_fit = self.sample_rate is None
        return tags

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings and the waveforms, and settle the sample rate.

        Parameters
        ----------
        X : n_sequences waveforms, or a DataFrame with them in a `frames` column
        y : ignored

        Returns
        -------
        self
        """
        rates = [_read(self, item, i)[1] for i, item in enumerate(as_waveforms(X))]
        self.sample_rate_ = min(rates) if self.sample_rate is None else _rate(self)
        analysis_of(self, [self.warp])
        return self

    @labelled("transform")
    def transform(self, X: Any) -> Any:
        """Compute the features.

        Parameters
        ----------
        X : n_sequences waveforms, or a DataFrame with them in a `frames` column

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object, or DataFrame
            Sequences of shape (n_frames, n_components), or (n_frames, n_filters).
            A DataFrame comes back with `frames` replaced.
        """
        analysis = analysis_of(self, [self.warp])
        items = enumerate(as_waveforms(X))
        features = [analysis(samples_for(self, item, i))[0] for i, item in items]
        return with_frames(X, ragged(features))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the output's columns: "energy", "mfcc1", ..., or "filter0", ...

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of shape (n_components,) or (n_filters,)
        """
        _rate(self)
        if self.n_components is None:
            return np.array([f"filter{n}" for n in range(self.n_filters)], object)
        rest = [f"mfcc{n}" for n in range(1, self.n_components)]
        return np.array(["energy" if self.energy else "mfcc0", *rest], object)


def _rate(mfcc: MFCC) -> int:
    if mfcc.sample_rate is not None:
        return check_rate(mfcc.sample_rate, "sample_rate")
    if not hasattr(mfcc, "sample_rate_"):
        raise NotFittedError("This MFCC is not fitted: fit it, or set sample_rate.")
    return mfcc.sample_rate_


def _read(mfcc: MFCC, item: Any, index: int) -> tuple[Array, int]:
    samples, rate = read_waveform(item, index)
    if rate is None and mfcc.sample_rate is None:
        raise ValueError(
            f"Waveform {index} is an array, whose rate is unknown. Use "
            "MFCC(sample_rate=...), or pass a tuple (samples, rate)."
        )
    return samples, rate or _rate(mfcc)


def samples_for(mfcc: MFCC, item: Any, index: int) -> Array:
    """Return a waveform at the rate of the analysis."""
    samples, rate = _read(mfcc, item, index)
    target = _rate(mfcc)
    return samples if rate == target else resample_poly(samples, target, rate)


def analysis_of(mfcc: MFCC, warps: Iterable[float]) -> Analysis:
    """Check the settings, and build the analysis for several warps at once."""
    rate = _rate(mfcc)
    length = _in_samples(mfcc.window_length, "window_length", rate)
    check_choice(mfcc.window, "window", ("hamming", "hann", "boxcar"))
    n_fft, corners = _corners(mfcc, rate, length)
    lifter = check_real(mfcc.lifter, "lifter")
    energy = check_flag(mfcc.energy, "energy")
    cosines = None
    if mfcc.n_components is not None:
        orders = np.arange(_n_cepstra(mfcc))
        cosines = dct(np.eye(mfcc.n_filters), norm="ortho")[:, orders]
        if lifter:
            cosines *= 1 + lifter / 2 * np.sin(np.pi * orders / lifter)
    return Analysis(
        get_window(mfcc.window, length, fftbins=False),
        _in_samples(mfcc.window_step, "window_step", rate),
        n_fft,
        check_real(mfcc.preemphasis, "preemphasis", maximum=1),
        np.stack([warped_filters(corners, n_fft, warp) for warp in warps]),
        cosines,
        energy and cosines is not None,
    )


def _n_cepstra(mfcc: MFCC) -> int:
    count = check_integer(mfcc.n_components, "n_components")
    if count > mfcc.n_filters:
        raise ValueError(f"n_components={count} exceeds n_filters={mfcc.n_filters}.")
    return count


def _corners(mfcc: MFCC, rate: int, length: int) -> tuple[int, Array]:
    """Return the size of the FFT, and the bins at the corners of the filters."""
    check_integer(mfcc.n_filters, "n_filters", maximum=512)
    high = rate / 2
    if mfcc.high_frequency is not None:
        high = check_real(mfcc.high_frequency, "high_frequency", maximum=high)
    low = check_real(mfcc.low_frequency, "low_frequency")
    if low >= high:
        raise ValueError(f"low_frequency must be below {high:g}, not {low:g}.")
    bottom, top = 2595 * np.log10(1 + np.array([low, high]) / 700)
    hertz = 700 * (10 ** (np.linspace(bottom, top, mfcc.n_filters + 2) / 2595) - 1)
    sizes = [2**n for n in range(1, _MAX_FFT.bit_length()) if 2**n >= length]
    if mfcc.n_fft is not None:
        sizes = [check_integer(mfcc.n_fft, "n_fft", length, maximum=_MAX_FFT)]
    for n_fft in sizes:
        corners = np.floor((n_fft + 1) * hertz / rate).clip(max=n_fft // 2)
        if np.diff(corners).all():
            return n_fft, corners
    raise ValueError(
        f"n_fft={sizes[-1]} is too coarse for n_filters={mfcc.n_filters} between "
        f"{low:g} and {high:g} Hz: some would share a bin."
    )


def as_waveforms(X: Any) -> list[Any]:
    """Return the waveforms of X, refusing a single one."""
    if has_frames(X):
        return as_sequence_list(frames_of(X))
    if is_table(X):
        raise ValueError(
            "A DataFrame must hold its waveforms or paths in a column 'frames', but X "
            f"has the columns {column_names(X)[:10]}."
        )
    advice = "X must be a list of waveforms. For one waveform or path, pass [X]."
    if isinstance(X, str | PathLike):
        raise TypeError(advice)
    if getattr(X, "ndim", 0) == 2:
        raise ValueError(
            f"X is 2-D, so it could be one waveform or many. {advice} For one in each "
            "row, pass list(X)."
        )
    if isinstance(X, list | tuple | np.ndarray) and any(
        isinstance(item, Real) for item in X[:2]
    ):
        raise ValueError(advice)
    return as_sequence_list(X)


def _in_samples(seconds: Any, name: str, rate: int) -> int:
    count = int(check_real(seconds, name, maximum=_MAX_FFT / rate) * rate + 0.5)
    if not count:
        raise ValueError(f"{name}={seconds} seconds is under one sample at {rate} Hz.")
    return count

"""Smoothing and differentiation by symmetric kernels of finite length.

A symmetric kernel leaves no lag. `filter_at` evaluates one only where it fits, so that it leaves no edge error either.
"""

import functools
import math

import numpy as np

from armid.arrays import Array

# The kernel (1 − s²)⁴ over ±h seconds is 3 dB down at this number over h, in Hz.
_HALF_WIDTH_TIMES_CUTOFF = 0.4336
# In cycles per sample. Above this cutoff the smoother is hardly more than one sample.
_HIGHEST_CUTOFF = 0.25
# The relative error that a finite difference may have at the highest frequency of interest.
_DERIVATIVE_ERROR = 1e-3
# `derivatives` builds its filter from the smoother at this multiple of `flat_to`, and is 3 dB down at FLAT_RATIO times it.
_SMOOTHER_RATIO = 1.8
FLAT_RATIO = 3.4
# The median of |x| for a standard normal x.
_MEDIAN_ABSOLUTE_NORMAL = 0.6745
# A third difference multiplies the variance of white noise by 1² + 3² + 3² + 1².
_THIRD_DIFFERENCE_GAIN = 20

# These affect only the speed.
_FEWEST_SIGNALS_FOR_MATRIX = 6  # channels times segments; fewer are correlated one by one
_CENTRES_PER_BLOCK = 8  # the columns of the banded matrix; a wider one would be mostly zeros
_CENTRES_PER_WIDE_BLOCK = 32  # for a kernel that spans at least so many centres, and so fills such a block
_MOST_TAPS_IN_TIME = 120  # A longer kernel, such as a muscle's twitch, is quicker by the FFT.
_FFT_BLOCK = 2048  # The FFT is quick for a length that is a multiple of this.
_TAPS_PER_PASS = 11  # NumPy correlates up to this many taps several times faster than more


def half_width(cutoff: float) -> float:
    """Return how far in s the smoother reaches to each side, if it is 3 dB down at `cutoff` Hz."""
    return _HALF_WIDTH_TIMES_CUTOFF / cutoff


def highest_cutoff(step: float) -> float:
    """Return the highest cutoff in Hz that makes sense for samples `step` s apart."""
    return _HIGHEST_CUTOFF / step


@functools.lru_cache(maxsize=64)
def smoothing_kernel(cutoff: float, step: float) -> Array:
    """Return the smoother that is 3 dB down at `cutoff` Hz, for samples `step` s apart.

    Its shape is (1 − s²)⁴ for s = t / half_width between −1 and 1. It sums to 1, and has an odd length.
    """
    reach = half_width(cutoff) / step  # in samples
    taps_per_side = max(int(np.ceil(reach)) - 1, 0)
    s = np.arange(-taps_per_side, taps_per_side + 1) / reach
    kernel = (1 - s**2) ** 4
    return kernel / kernel.sum()


@functools.lru_cache(maxsize=8)
def antialiasing_kernel(factor: int) -> Array:
    """Return the anti-aliasing filter for keeping every `factor`-th sample.

    It is a triangle, whose response is zero at each frequency that would alias to 0 Hz.
    """
    return np.convolve(np.ones(factor), np.ones(factor)) / factor**2


@functools.lru_cache(maxsize=64)
def derivative_stencils(step: float, frequency: float) -> Array:
    """Return the central differences (3, taps) for the value and its first and second derivative, in 1, 1/s and 1/s².

    They differentiate the polynomial through five samples `step` s apart, or through up to nine where five would be
    0.1% off at `frequency` Hz. For φ radians per sample, the first derivative is off by φ⁴ / 30 with five samples,
    and by φ⁶ / 140 with seven.
    """
    phase = 2 * np.pi * frequency * step
    if phase**4 / 30 < _DERIVATIVE_ERROR:
        taps_per_side = 2
    elif phase**6 / 140 < _DERIVATIVE_ERROR:
        taps_per_side = 3
    else:
        taps_per_side = 4
    powers = np.vander(np.arange(-taps_per_side, taps_per_side + 1.0), increasing=True)
    to_coefficients = np.linalg.inv(powers)  # from the samples to the polynomial's c0, c1, c2, ...
    return to_coefficients[:3] * [[1], [1 / step], [2 / step**2]]


def smoothed(values: Array, step: float, cutoff: float) -> Array:
    """Smooth `values` (samples, channels), which are `step` s apart, with a `cutoff` in Hz. The ends are mirrored."""
    kernel = smoothing_kernel(cutoff, step)
    margin = len(kernel) // 2
    padded = np.pad(values.T, ((0, 0), (margin, margin)), "reflect")
    return filter_at(padded, kernel, margin + np.arange(len(values))).T


def derivatives(values: Array, step: float, flat_to: float = 13.0, orders: tuple[int, ...] = (1, 2)) -> list[Array]:
    """Differentiate `values` (samples, channels), which are `step` s apart, at every sample.

    The results are exact to 0.1% up to `flat_to` Hz, and 3 dB down at FLAT_RATIO times that. The ends are continued by
    point reflection.

    Returns:
        An array like `values` for each of the `orders`, which may be 0, 1 or 2.
    """
    low_pass = _flat_low_pass(flat_to, step)
    stencils = derivative_stencils(step, flat_to)
    kernels = [np.convolve(low_pass, stencils[order]) for order in orders]
    margin = len(kernels[0]) // 2
    padded = np.pad(values.T, ((0, 0), (margin, margin)), "reflect", reflect_type="odd")
    centres = margin + np.arange(len(values))
    return [filter_at(padded, kernel, centres).T for kernel in kernels]


def _flat_low_pass(flat_to: float, step: float) -> Array:
    """Return the kernel of 1 − (1 − S)⁴, which is far flatter in its pass band than the smoother S itself."""
    high_pass = -smoothing_kernel(_SMOOTHER_RATIO * flat_to, step)
    high_pass[len(high_pass) // 2] += 1
    low_pass = -functools.reduce(np.convolve, [high_pass] * 4)
    low_pass[len(low_pass) // 2] += 1
    return low_pass


def noise_level(values: Array) -> Array:
    """Estimate the standard deviation (channels,) of the white noise on smooth `values` (samples, channels).

    σ = median |Δ³x| / (0.6745 √20). Third differences remove the signal, and the median ignores its few sharp edges.
    It is NaN where there are too few samples for a third difference.
    """
    differences = np.abs(np.diff(values.T, 3))
    if not differences.size:
        return np.full(values.shape[1:], np.nan)
    typical = np.median(differences, axis=-1, overwrite_input=True).T
    return typical / (_MEDIAN_ABSOLUTE_NORMAL * np.sqrt(_THIRD_DIFFERENCE_GAIN))


def filter_at(signals: Array, kernel: Array, centres: Array, segments: int = 1) -> Array:
    """Return Σ_k kernel[k] signals[..., centre − len(kernel) // 2 + k] at each centre.

    Args:
        signals: (..., samples).
        kernel: (taps,).
        centres: (centres,) indices of samples, around each of which the whole kernel must fit.
        segments: How many segments the samples make up. This affects only the speed: if all are equally long, with
            their centres at the same places, then one matrix filters them all.

    Returns:
        (..., centres).
    """
    shape = (*signals.shape[:-1], len(centres))
    if not len(centres):
        return np.zeros(shape)
    channels = signals.reshape(-1, signals.shape[-1])
    starts = centres - len(kernel) // 2
    shared_starts = _starts_shared_by_segments(starts, channels.shape[1], segments)
    if shared_starts is None:
        return _filter_by_correlation(channels, kernel, starts).reshape(shape)
    by_segment = channels.reshape(len(channels) * segments, channels.shape[1] // segments)
    return filter_evenly(by_segment, kernel, shared_starts).reshape(shape)


def filter_evenly(signals: Array, kernel: Array, starts: range) -> Array:
    """Return Σ_k kernel[k] signals[:, start + k] for evenly spaced `starts`: (signals, samples) to (signals, starts)."""
    if len(signals) < _FEWEST_SIGNALS_FOR_MATRIX:
        return _filter_by_correlation(signals, kernel, np.arange(starts.start, starts.stop, starts.step))
    return _filter_by_matrix(signals, kernel, starts)


def _starts_shared_by_segments(starts: Array, sample_count: int, segment_count: int) -> range | None:
    """Return the first segment's `starts`, if they are evenly spaced and each segment has the same."""
    if segment_count < 1 or sample_count % segment_count or len(starts) % segment_count:
        return None
    starts_per_segment = len(starts) // segment_count
    if starts_per_segment < 2 or starts[1] <= starts[0]:
        return None
    first, second = starts[:2].tolist()
    stride = second - first
    stop = first + stride * starts_per_segment
    segment_starts = np.arange(0, sample_count, sample_count // segment_count)
    expected = segment_starts[:, None] + np.arange(first, stop, stride)
    return range(first, stop, stride) if (starts == expected.ravel()).all() else None


def _filter_by_correlation(signals: Array, kernel: Array, starts: Array) -> Array:
    """Filter each of the `signals` (signals, samples) at every sample, and keep the results for the `starts`."""
    filtered = np.zeros((len(signals), len(starts)))
    for index, signal in enumerate(signals):
        if signal.any():  # many of a regressor's entries are zero throughout
            filtered[index] = _correlate(signal, kernel).take(starts)
    return filtered


def _correlate(signal: Array, kernel: Array) -> Array:
    """Return `np.correlate(signal, kernel)`, by a few taps at a time or by the FFT. Entries past its end mean nothing."""
    if len(kernel) > _MOST_TAPS_IN_TIME:
        size = _FFT_BLOCK * math.ceil(len(signal) / _FFT_BLOCK)
        return np.fft.irfft(np.fft.rfft(signal, size) * np.fft.rfft(kernel, size).conj(), size)
    total = np.correlate(signal, kernel[:_TAPS_PER_PASS])
    for first in range(_TAPS_PER_PASS, len(kernel), _TAPS_PER_PASS):
        part = np.correlate(signal[first:], kernel[first : first + _TAPS_PER_PASS])
        total[: len(part)] += part
    return total


def _filter_by_matrix(signals: Array, kernel: Array, starts: range) -> Array:
    """Filter all `signals` (signals, samples) at once, as a product with a matrix (samples, starts).

    The matrix is a narrow band. So one small block of the band is applied to successive windows of the signals.
    """
    signals = np.ascontiguousarray(signals, dtype=float)
    is_long = len(kernel) >= _CENTRES_PER_WIDE_BLOCK * starts.step
    width = _CENTRES_PER_WIDE_BLOCK if is_long else _CENTRES_PER_BLOCK
    band = _band_block(tuple(kernel.tolist()), starts.step, width)
    filtered = np.empty((len(signals), len(starts)))
    block_count, left_over = divmod(len(starts), width)
    if block_count:
        signal_bytes, sample_bytes = signals.strides
        windows = np.ndarray(  # an overlapping view, whose bounds NumPy checks
            shape=(block_count, len(signals), len(band)),
            buffer=signals,
            offset=starts[0] * sample_bytes,
            strides=(starts.step * width * sample_bytes, signal_bytes, sample_bytes),
        )
        blocks = filtered[:, : len(starts) - left_over].reshape(len(signals), block_count, width)
        np.matmul(windows, band, out=blocks.swapaxes(0, 1))
    if left_over:
        last_window = signals[:, starts[-left_over] : starts[-1] + len(kernel)]
        np.matmul(last_window, band[: last_window.shape[1], :left_over], out=filtered[:, -left_over:])
    return filtered


@functools.lru_cache(maxsize=16)
def _band_block(kernel: tuple[float, ...], stride: int, width: int) -> Array:
    """Return the matrix (samples, width) whose columns each hold the kernel, `stride` rows below the last."""
    band = np.zeros((stride * (width - 1) + len(kernel), width))
    for column in range(width):
        band[stride * column : stride * column + len(kernel), column] = kernel
    return band

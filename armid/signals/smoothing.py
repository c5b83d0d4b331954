"""Symmetric kernels of finite length, evaluated only where they fit, so that they leave no lag and no edge error."""

import functools

import numpy as np

from armid.arrays import Array, median

_WIDTH_TIMES_CUTOFF = 0.4336  # (1 − s²)⁴ over ±h is −3 dB at this over h
FLAT_RATIO = 3.4
_FEWEST_BY_MATRIX = 24  # channels times runs
_CENTRES_AT_ONCE = 8
_TAPS_AT_ONCE = 11  # NumPy correlates up to this many several times faster


def half_width(cutoff: float) -> float:
    """How far in s the smoother with this −3 dB point (Hz) reaches to each side."""
    return _WIDTH_TIMES_CUTOFF / cutoff


def highest_cutoff(step: float) -> float:
    """In Hz, for samples `step` s apart: above it the smoother is hardly more than one sample."""
    return 0.25 / step


@functools.lru_cache(maxsize=64)
def smoothing_kernel(cutoff: float, step: float) -> Array:
    """(1 − s²)⁴ sampled every `step` s, with unit sum and odd length."""
    reach = half_width(cutoff) / step
    side = max(int(np.ceil(reach)) - 1, 0)
    kernel = (1 - (np.arange(-side, side + 1) / reach) ** 2) ** 4
    return kernel / kernel.sum()


@functools.lru_cache(maxsize=8)
def thinning_kernel(factor: int) -> Array:
    """A triangle whose response is zero wherever keeping every `factor`-th sample would alias noise to 0 Hz."""
    return np.convolve(np.ones(factor), np.ones(factor)) / factor**2


@functools.lru_cache(maxsize=64)
def derivative_stencils(step: float, frequency: float) -> Array:
    """Central differences (3, taps) for value, first and second derivative.

    Five points, or up to nine where five would be 0.1% off at `frequency` Hz.
    """
    phase = 2 * np.pi * frequency * step
    side = 2 if phase**4 / 30 < 1e-3 else 3 if phase**6 / 140 < 1e-3 else 4
    powers = np.vander(np.arange(-side, side + 1.0), increasing=True)
    return np.linalg.inv(powers)[:3] * [[1], [1 / step], [2 / step**2]]


def filter_at(signals: Array, kernel: Array, centres: Array, segments: int = 1) -> Array:
    """Σ_k kernel[k] signals[..., centre − half + k] at each centre: (..., samples) to (..., centres).

    If the samples are so many `segments`, each with its centres at the same places, one matrix filters them all.
    """
    channels, shape = signals.reshape(-1, signals.shape[-1]), (*signals.shape[:-1], len(centres))
    starts, by_run = centres - len(kernel) // 2, len(channels) * segments
    if (
        segments > 1
        and by_run >= _FEWEST_BY_MATRIX
        and (own := _alike_in_each_run(starts, channels.shape[1], segments))
    ):
        return _by_matrix(channels.reshape(by_run, -1), np.asarray(kernel, dtype=float), own).reshape(shape)
    filtered = np.zeros((len(channels), len(centres)))
    for out, channel in zip(filtered, channels if len(centres) else (), strict=False):
        if len(channels) <= 3 or channel.any():  # among many, a regressor's are often empty
            whole = np.correlate(channel, kernel[:_TAPS_AT_ONCE])
            for first in range(_TAPS_AT_ONCE, len(kernel), _TAPS_AT_ONCE):
                part = np.correlate(channel[first:], kernel[first : first + _TAPS_AT_ONCE])
                whole[: len(part)] += part
            out[:] = whole.take(starts)
    return filtered.reshape(shape)


def _alike_in_each_run(starts: Array, samples: int, segments: int) -> range | None:
    """The first run's `starts`, if they are evenly spaced and all `segments` have those."""
    (length, rest), count = divmod(samples, segments), len(starts) // segments
    if rest or count < 2 or count * segments < len(starts) or starts[1] <= starts[0]:
        return None
    own = range(starts[0], starts[count - 1] + 1, starts[1] - starts[0])
    return own if starts.tobytes() == _repeated(own, length, segments) else None


@functools.lru_cache(maxsize=16)
def _repeated(starts: range, length: int, segments: int) -> bytes:
    return (np.arange(starts.start, starts.stop, starts.step) + length * np.arange(segments)[:, None]).tobytes()


def _by_matrix(signals: Array, kernel: Array, starts: range) -> Array:
    """Of `signals` (signals, samples). The matrix is a narrow band, so one small block is applied all along that."""
    matrix, filtered = _band(kernel.tobytes(), starts.step), np.empty((len(signals), len(starts)))
    signals, (blocks, rest) = np.ascontiguousarray(signals, float), divmod(len(starts), _CENTRES_AT_ONCE)
    if blocks:
        (apart, item), whole = signals.strides, filtered[:, : len(starts) - rest]
        shape, strides = (blocks, len(signals), len(matrix)), (item * starts.step * _CENTRES_AT_ONCE, apart, item)
        reaches = np.ndarray(shape, float, signals, item * starts[0], strides)  # overlapping, and checked for bounds
        np.matmul(reaches, matrix, out=whole.reshape(len(signals), blocks, -1).swapaxes(0, 1))
    if rest:
        reach = signals[:, starts[-rest] : starts[-1] + len(kernel)]
        np.matmul(reach, matrix[: reach.shape[1], :rest], out=filtered[:, -rest:])
    return filtered


@functools.lru_cache(maxsize=16)
def _band(kernel: bytes, stride: int) -> Array:
    taps, centres = np.frombuffer(kernel), np.arange(_CENTRES_AT_ONCE)
    matrix = np.zeros((stride * centres[-1] + len(taps), len(centres)))
    matrix[stride * centres + np.arange(len(taps))[:, None], centres] = taps[:, None]
    return matrix


def derivatives(values: Array, step: float, flat_to: float = 13.0, orders: tuple[int, ...] = (1, 2)) -> list[Array]:
    """Derivatives of these `orders`, from 0 to 2, at every sample of evenly spaced `values` (samples, channels).

    They are exact to 0.1% up to `flat_to` Hz, and 3 dB down at FLAT_RATIO times that, by the filter 1 − (1 − S)⁴
    where S is the smoother at 1.8 times `flat_to`. The ends are continued by point reflection.
    """
    kernel = smoothing_kernel(1.8 * flat_to, step)
    rest = np.eye(1, len(kernel), len(kernel) // 2)[0] - kernel
    flat = -functools.reduce(np.convolve, [rest] * 4)
    flat[len(flat) // 2] += 1
    filters = [np.convolve(flat, derivative_stencils(step, flat_to)[order]) for order in orders]
    side = len(filters[0]) // 2
    padded = np.pad(values.T, ((0, 0), (side, side)), "reflect", reflect_type="odd")
    return [filter_at(padded, own, side + np.arange(len(values))).T for own in filters]


def smoothed(values: Array, step: float, cutoff: float) -> Array:
    """`values` (samples, channels) through the smoother at every sample, mirrored at the ends."""
    kernel = smoothing_kernel(cutoff, step)
    side = len(kernel) // 2
    return filter_at(np.pad(values.T, ((0, 0), (side, side)), "reflect"), kernel, side + np.arange(len(values))).T


def noise_level(values: Array) -> Array:
    """Standard deviation per channel of the white noise on smooth `values` (samples, channels), from 3rd differences."""
    return median(np.abs(np.diff(values.T, 3))).T / (0.6745 * np.sqrt(20))

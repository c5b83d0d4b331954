"""Warns if the motion or the load was low-passed before it was saved, and the other was not.

Well above its resonance a limb is a mass, so its accelerance (acceleration over load) is the same at every frequency. A
filter on one of the two makes it fall, or climb, ever faster, and takes that signal's noise away too.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import Notice
from armid.signals.resampling import MIN_STAMPS
from armid.signals.trial import Trial

_BANDS_HZ = ((9, 16), (20, 29), (33, 46))  # above a limb's resonance, and below the mains
_LOW, _MIDDLE, _HIGH = range(3)
_NOISE_FLOOR_FREQUENCY = 0.35  # of the sampling rate; above it there is only noise
_MIN_RATE_HZ = 190  # 200 Hz less a margin, which keeps the bands well below that frequency

# The spectra are averaged over segments that overlap by three quarters.
_SEGMENT_SECONDS = 0.4
_MIN_SEGMENTS = 8
_MAX_SEGMENTS = 400  # for speed
_MIN_DIFFERENCE_GAIN = 1e-3  # so that 0 Hz is not divided by zero

# Powers, as multiples of the signal's noise floor.
_FLOOR_REMOVED = 30.0  # a filter may have taken the floor away from a signal that has this much in a band
_LOAD_FLOOR_REMOVED = 100 * _FLOOR_REMOVED  # pushes with sharp edges give a load much power, even unfiltered
_MIN_LOAD_POWER = 1.5  # with less, the band was not excited
_MIN_NET_LOAD_POWER = 1e-9  # so that a band with only noise is not divided by zero

# Accelerances of the middle and the high band.
_MAX_FALLING = np.array([0.85, 0.6])  # of that in the band below
_MAX_VANISHING = np.array([0.35, 0.25])  # of that in the low band
_MIN_CLIMBING = 1.4  # of that in the low band


class _BandLevels(NamedTuple):
    """What the spectra show in each of the three bands. Every array is (3,).

    Attributes:
        motion_power: As a multiple of the motion's noise floor.
        load_power: As a multiple of the load's noise floor.
        accelerance: In arbitrary units, since only its ratios between bands count.
        error: The standard error of the accelerance.
    """

    motion_power: Array
    load_power: Array
    accelerance: Array
    error: Array


def report_prefiltering(trials: Sequence[Trial]) -> Iterator[Notice]:
    """Warn if just one of position and force, or of angle and torque, was low-passed."""
    for motion, load in (("position", "force"), ("angle", "torque")):
        usable = [trial for trial in trials if _has_matching_axes(trial, motion, load)]
        levels = _measure_bands(usable, motion, load)
        if levels is None:
            continue
        if _is_motion_filtered(levels):
            filtered, unfiltered = motion, load
        elif _is_load_filtered(levels):
            filtered, unfiltered = load, motion
        else:
            continue
        yield Notice(
            "prefiltered",
            f"{trials[0].source}: the {filtered} was low-pass filtered before it was saved, and the {unfiltered} "
            "was not. That biases inertia, and K and B with it. Export both unfiltered, or filter both alike.",
        )


def _has_matching_axes(trial: Trial, motion: str, load: str) -> bool:
    signals = trial.signals
    return motion in signals and load in signals and signals[motion].shape == signals[load].shape


def _is_motion_filtered(levels: _BandLevels) -> bool:
    accelerance, error = levels.accelerance, levels.error
    has_lost_floor = levels.motion_power[_MIDDLE] > _FLOOR_REMOVED
    is_excited = levels.load_power[_HIGH] > _MIN_LOAD_POWER
    falls = ((accelerance + error)[_MIDDLE:] < _MAX_FALLING * accelerance[:_HIGH]).all()
    # After a strong filter only the rounding of the motion's digits is left, and that is a floor again.
    vanishes = ((accelerance + 2 * error)[_MIDDLE:] < _MAX_VANISHING * (accelerance[_LOW] - error[_LOW])).all()
    return bool((has_lost_floor and is_excited and falls) or vanishes)


def _is_load_filtered(levels: _BandLevels) -> bool:
    climbs = (levels.accelerance - 2 * levels.error)[_MIDDLE:].max() > _MIN_CLIMBING * levels.accelerance[_LOW]
    # A compliant grip makes it climb too, but leaves the load its noise.
    only_load_lost_floor = (
        levels.load_power[_HIGH] > _LOAD_FLOOR_REMOVED and levels.motion_power[_HIGH] < _FLOOR_REMOVED
    )
    return bool(climbs and only_load_lost_floor)


def _measure_bands(trials: Sequence[Trial], motion: str, load: str) -> _BandLevels | None:
    """Return the powers and the accelerance in each band, or None if the recording is too slow or too short.

    With the spectra X of the motion and F of the load, and means over a band's frequencies f and over the segments,

        accelerance ∝ |mean(f² X F*)| / (mean(|F|²) − the load's noise floor)
    """
    if not trials or len(trials[0].time) <= MIN_STAMPS:
        return None
    step = trials[0].step
    if step > 1 / _MIN_RATE_HZ:
        return None
    size = 2 * round(_SEGMENT_SECONDS / step / 2)
    segments = _choose_segments(trials, size, step)
    if len(segments) < _MIN_SEGMENTS:
        return None

    frequency = np.fft.rfftfreq(size, step)
    bands = [(low <= frequency) & (frequency <= high) for low, high in _BANDS_HZ]
    is_floor = frequency >= _NOISE_FLOOR_FREQUENCY / step
    motion_spectra = _spectra(segments, motion, size)
    load_spectra = _spectra(segments, load, size)
    motion_power = _power_over_floor(motion_spectra, bands, is_floor)
    load_power = _power_over_floor(load_spectra, bands, is_floor)

    cross_spectra = motion_spectra * load_spectra.conj() * frequency**2
    band_cross_spectra = np.column_stack([cross_spectra[:, band].mean(axis=1) for band in bands])
    net_load_power = np.maximum(load_power - 1, _MIN_NET_LOAD_POWER)
    accelerance = np.abs(band_cross_spectra.mean(axis=0)) / net_load_power
    error = band_cross_spectra.std(axis=0) / np.sqrt(len(band_cross_spectra)) / net_load_power
    return _BandLevels(motion_power, load_power, accelerance, error)


class _Segment(NamedTuple):
    trial: Trial
    samples: slice


def _choose_segments(trials: Sequence[Trial], size: int, step: float) -> list[_Segment]:
    """Return segments without a gap from all over the trials, each long enough for `size` second differences."""
    length = size + 2
    starts = [np.arange(0, len(trial.time) - length, size // 4) for trial in trials]
    trial_numbers = np.repeat(np.arange(len(trials)), [len(trial_starts) for trial_starts in starts])
    stride = len(trial_numbers) // _MAX_SEGMENTS + 1
    segments = []
    for number, start in zip(trial_numbers[::stride], np.concatenate(starts)[::stride], strict=True):
        trial = trials[number]
        if trial.time[start + length - 1] - trial.time[start] < length * step:
            segments.append(_Segment(trial, slice(start, start + length)))
    return segments


def _spectra(segments: Sequence[_Segment], signal: str, size: int) -> Array:
    """Return a signal's spectra, (segments × axes, frequencies).

    The signal is differenced twice first, so that its large slow part does not leak into the bands. The gain of that,
    (2 sin(π f / rate))², is divided out again.
    """
    differences = np.diff(np.vstack([trial.signals[signal][samples].T for trial, samples in segments]), 2)
    difference_gain = np.maximum(2 * np.sin(np.pi * np.fft.rfftfreq(size)), _MIN_DIFFERENCE_GAIN)
    return np.fft.rfft(differences * np.hanning(size)) / difference_gain**2


def _power_over_floor(spectra: Array, bands: Sequence[Array], is_floor: Array) -> Array:
    power = np.square(np.abs(spectra)).mean(axis=0)
    floor = power[is_floor].mean() + 1e-300  # a constant signal has none
    return np.array([power[band].mean() for band in bands]) / floor

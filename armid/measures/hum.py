"""The hum of the mains in an EMG. It adds to the baseline, and so would shrink every response."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armid.arrays import Array

_MAINS = (50.0, 60.0)  # Hz
_HARMONICS = 7
_NEIGHBOURS = np.array([-17.0, -13, -7, -4, 4, 7, 13, 17])  # Hz from a harmonic, where the muscle's own power is taken
_CHANCE = 1e-4  # that noise alone has as much power at one harmonic, even if the neighbours show only half of it


class Hum(NamedTuple):
    """The `frequencies` in Hz at which there is any, and its root mean square as a multiple of the rest of the signal's."""

    frequencies: list[float]
    size: float


def remove_hum(trials: Sequence[tuple[Array, Array]], step: float) -> tuple[list[Array], Hum]:
    """Subtract from each trial's values a sine wave for each harmonic that stands out from the spectrum around it.

    Unlike a notch filter, that does not ring after a burst. `trials` has the times in s and the high-passed values of about a
    second, within which the frequency of the mains is steady.
    """
    from scipy.stats import chi2

    threshold = chi2.isf(_CHANCE, 2 * len(trials)) / len(trials)
    harmonics = np.unique(np.outer(_MAINS, np.arange(1, _HARMONICS + 1)))
    frequencies = []
    for frequency in harmonics[harmonics < 0.45 / step]:
        around = np.median(_mean_power(trials, frequency + _NEIGHBOURS))
        if _mean_power(trials, np.array([frequency]))[0] > threshold * around:
            frequencies.append(float(frequency))

    cleaned = []
    hum_power = 0.0
    for time, values in trials:
        phases = 2 * np.pi * np.outer(time, frequencies)
        waves = np.hstack([np.cos(phases), np.sin(phases)])
        # The mains may be 0.1 Hz off, which shifts the phase steadily.
        waves = np.hstack([waves, time[:, None] * waves])
        hum = waves @ np.linalg.lstsq(waves, values, rcond=None)[0]
        cleaned.append(values - hum)
        hum_power += hum @ hum
    other_power = sum(values @ values for values in cleaned)
    return cleaned, Hum(frequencies, float(np.sqrt(hum_power / other_power)))


def _mean_power(trials: Sequence[tuple[Array, Array]], frequencies: Array) -> Array:
    """Return the periodogram at these frequencies in Hz, with a Hann window, averaged over the trials."""
    power = np.zeros(len(frequencies))
    for time, values in trials:
        transform = np.exp(-2j * np.pi * np.outer(frequencies, time)) @ (values * np.hanning(len(values)))
        power += np.abs(transform) ** 2 / len(values)
    return power / len(trials)

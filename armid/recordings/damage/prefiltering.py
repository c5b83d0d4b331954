"""Whether the motion or the load was low-passed before it was saved, and the other was not.

Well above its resonance a limb is a mass, so acceleration over load is the same at every frequency. A filter on one of
them makes it fall, or climb, ever faster, and takes that signal's own noise away too.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from armid.arrays import Array
from armid.errors import Notice
from armid.signals.resampling import typical_step
from armid.signals.trial import Trial

_BANDS = ((9, 16), (20, 29), (33, 46))  # Hz
_FLOOR = 0.35  # of the rate; above it there is only noise
_SEGMENT, _MOST_SEGMENTS = 0.4, 400  # s
_NO_FLOOR = 30.0  # times the power at the top of the spectrum, in the middle band
_VANISHES = (0.35, 0.25)  # of the lowest band's
_FALLS, _CLIMBS = (0.85, 0.6), 1.4  # from each band to the next


def report_prefiltering(trials: Sequence[Trial]) -> Iterator[Notice]:
    for names in (("position", "force"), ("angle", "torque")):
        usable = [
            t
            for t in trials
            if set(names) <= t.signals.keys() and t.signals[names[0]].shape == t.signals[names[1]].shape
        ]
        if usable and len(usable[0].time) > 20 and (smooth := _filtered_one(usable, names)) is not None:
            yield Notice(
                "prefiltered",
                f"{trials[0].source}: the {names[smooth]} was low-pass filtered before it was saved, and the {names[1 - smooth]} "
                "was not. That biases inertia, and K and B with it. Export both unfiltered, or filter both alike.",
            )


def _filtered_one(trials: Sequence[Trial], names: tuple[str, str]) -> int | None:
    step = typical_step(trials[0].time)
    if step > 1 / 190 or (spectra := _spectra(trials, names, step)) is None:
        return None
    frequency, power = np.fft.rfftfreq(2 * (spectra.shape[2] - 1), step), np.square(np.abs(spectra)).mean(axis=1)
    bands = [(low <= frequency) & (frequency <= high) for low, high in _BANDS]
    floors = power[:, frequency >= _FLOOR / step].mean(axis=1) + 1e-300
    above_noise = np.column_stack([power[:, band].mean(axis=1) for band in bands]) / floors[:, None]
    crossed = np.column_stack([(spectra[0] * spectra[1].conj() * frequency**2)[:, band].mean(axis=1) for band in bands])
    load = np.maximum(above_noise[1] - 1, 1e-9)
    mobility, error = np.abs(crossed.mean(axis=0)) / load, crossed.std(axis=0) / np.sqrt(len(crossed)) / load
    if (
        above_noise[0, 1] > _NO_FLOOR
        and above_noise[1, 2] > 1.5
        and ((mobility + error)[1:] < _FALLS * mobility[:-1]).all()
    ):
        return 0
    if ((mobility + 2 * error)[1:] < np.multiply(_VANISHES, mobility[0] - error[0])).all():
        return 0  # so much that only the rounding of its digits is left
    # A grip that gives makes it climb too, but leaves the load its noise.
    is_alone = above_noise[1, 2] > 100 * _NO_FLOOR and above_noise[0, 2] < _NO_FLOOR
    return 1 if is_alone and (mobility - 2 * error)[1:].max() > _CLIMBS * mobility[0] else None


def _spectra(trials: Sequence[Trial], names: tuple[str, str], step: float) -> Array | None:
    """(2, segments × axes, frequencies), of the motion and of the load. Differencing first stops leakage."""
    size = 2 * round(_SEGMENT / step / 2)
    pieces = [(trial, start) for trial in trials for start in range(0, len(trial.time) - size - 2, size // 4)]
    spaced = pieces[:: len(pieces) // _MOST_SEGMENTS + 1]
    even = [(trial, at) for trial, at in spaced if trial.time[at + size + 1] - trial.time[at] < (size + 2) * step]
    if len(even) < 8:
        return None
    segments = [
        np.vstack([np.diff(trial.signals[name][at : at + size + 2], 2, axis=0).T for trial, at in even])
        for name in names
    ]
    return np.fft.rfft(segments * np.hanning(size)) / np.maximum(2 * np.sin(np.pi * np.fft.rfftfreq(size)), 1e-3) ** 2

"""When each perturbation began, and how far it moved the limb."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.preparation.alignment import alignment_times
from armid.measures.means import Mean
from armid.mechanics.kinematics import forward_kinematics
from armid.model.limb import Limb
from armid.signals.onsets import push_signals
from armid.signals.resampling import interpolate
from armid.signals.trial import Trial

RETURNED = 0.25  # of its peak excursion: within this, the limb counts as back

_FOOT_LEVELS = np.array([0.02, 0.06, 0.18])  # of the push's peak, each the same multiple of the one before
_FOOT_SPAN = (-0.03, 0.15)  # s about the rough onset
_FOOT_RESOLUTION = 0.00025  # s
_FOOT_RANGE = (1.85, 0.5)  # times t₃ − t₂ before t₂: the feet of a minimum-jerk rise and of a straight one
_FOOT_REST = -0.015  # s, until which the input is at rest
_EARLIEST = -0.2  # s
_REST = 0.05  # s before the perturbation, over which the limb's position is its start


@dataclass(frozen=True, eq=False)
class Excursions:
    """Each trial's `displacement` (trials, samples, axes) from where it would have been, at `time` in s from the push."""

    time: Array
    displacement: Array
    unit: str

    @functools.cached_property
    def distance(self) -> Array:
        return np.linalg.norm(self.displacement, axis=2)

    @property
    def peaks(self) -> Array:
        return self.distance[:, self.time >= 0].max(axis=1)

    @property
    def return_time(self) -> Mean:
        """The time in s at which the mean excursion is first back after its peak, with its error by the jackknife.

        It is NaN if the trials end before that. Each trial counts along its own peak's direction, so that sway averages out.
        """
        count = len(self.distance)
        peak_samples = np.where(self.time >= 0, self.distance, -np.inf).argmax(axis=1)
        directions = self.displacement[np.arange(count), peak_samples] / np.maximum(self.peaks, 1e-300)[:, None]
        along = np.einsum("tsa,ta->ts", self.displacement, directions)
        total = along.sum(axis=0)
        estimate = self._time_back(total)
        if count < 2:
            return Mean(estimate, np.nan, count)
        without_each = np.array([self._time_back(total - trial) for trial in along])
        return Mean(estimate, float(np.sqrt(count - 1) * without_each.std()), count)

    def _time_back(self, distance: Array) -> float:
        peak = int(np.argmax(np.where(self.time >= 0, distance, -np.inf)))
        level = RETURNED * distance[peak]
        later = np.flatnonzero(distance[peak:] < level)
        if not later.size:
            return np.nan
        around = [peak + later[0], peak + later[0] - 1]
        return float(np.interp(level, distance[around], self.time[around]))


def perturbation_times(trials: Sequence[Trial], align: str, limb: Limb) -> Array:
    """Return the instant in each trial from which its response counts, in s: an event, or the foot of the push."""
    instants = alignment_times(trials, align, limb)
    if any(align in trial.events for trial in trials):
        return instants
    is_pushed = np.array([not trial.unperturbed for trial in trials])
    pushed = [trial for trial in trials if not trial.unperturbed]
    return instants + _foot_of_mean_push(pushed, instants[is_pushed])


def _foot_of_mean_push(trials: Sequence[Trial], onsets: Array) -> float:
    """Return how much later than `onsets` the pushes truly begin, in s. It is negative for a smooth push.

    A fit's onset follows a straight line back, and so is 5 ms late on a smooth rise of 30 ms. If the mean push rises as
    any power of t − t₀, its times t₁, t₂ and t₃ at the `_FOOT_LEVELS` give t₀ = (t₁ t₃ − t₂²) / (t₁ + t₃ − 2 t₂).
    """
    step = trials[0].step
    time = np.arange(*_FOOT_SPAN, _FOOT_RESOLUTION)
    pushes = []
    for trial, onset, signal in zip(trials, onsets, push_signals(trials), strict=True):
        since_onset = trial.time - onset
        values = interpolate(since_onset, signal, np.clip(time, since_onset[0], since_onset[-1]))
        values -= values[time <= _FOOT_REST].mean(axis=0)
        peak = values[np.linalg.norm(values, axis=1).argmax()]
        pushes.append(values @ peak / max(peak @ peak, 1e-300))
    mean_push = np.mean(pushes, axis=0)
    rising = slice(0, int(np.argmax(mean_push >= _FOOT_LEVELS[-1])) + 1)
    lowest_from_then_on = np.minimum.accumulate(mean_push[rising][::-1])[::-1]
    first, second, third = np.interp(_FOOT_LEVELS, lowest_from_then_on, time[rising])
    halfway = time[np.argmax(mean_push >= 0.5)]
    if halfway - first < step:  # a step, which rises between two samples
        return float(halfway)
    foot = (first * third - second**2) / max(first + third - 2 * second, 1e-9)
    earliest, latest = second - np.array(_FOOT_RANGE) * (third - second)
    return float(np.clip(foot, earliest, latest))


def _resampled(time: Array, values: Array, wanted: Array) -> Array:
    return np.column_stack([np.interp(wanted, time, channel) for channel in values.T])


def measure_excursions(trials: Sequence[Trial], instants: Array) -> Excursions:
    """Measure the trials of one cell. If some are unperturbed, the others count from their mean, as a reach needs."""
    step = min(trial.step for trial in trials)
    first = max(_EARLIEST, *(trial.time[0] - instant for trial, instant in zip(trials, instants, strict=True)))
    last = min(trial.time[-1] - instant for trial, instant in zip(trials, instants, strict=True))
    if not first < 0 < last:
        raise ArmidError(
            f"{trials[0].source}: some trial has no motion before or after its perturbation. Cut them longer."
        )
    time = step * np.arange(np.ceil(first / step), np.floor(last / step) + 1)

    paths = []
    for trial, instant in zip(trials, instants, strict=True):
        position, unit = _position(trial)
        paths.append(_resampled(trial.time - instant, position, time))
    displacement = np.array(paths)
    is_unperturbed = np.array([trial.unperturbed for trial in trials])
    if is_unperturbed.any() and _is_a_movement(displacement[is_unperturbed], displacement[~is_unperturbed]):
        displacement -= displacement[is_unperturbed].mean(axis=0)
    displacement -= displacement[:, (time >= -_REST) & (time <= 0)].mean(axis=1, keepdims=True)
    return Excursions(time, displacement, unit)


def _is_a_movement(unperturbed: Array, pushed: Array) -> bool:
    """Whether the mean unperturbed path (trials, samples, axes) travels more than half as far as a pushed one."""
    if not len(pushed):
        return False
    travel = np.linalg.norm(np.ptp(unperturbed.mean(axis=0), axis=0))
    return bool(travel > np.median(np.linalg.norm(np.ptp(pushed, axis=1), axis=1)) / 2)


def _position(trial: Trial) -> tuple[Array, str]:
    """Return the hand's position where that is known, and otherwise the joints' angles; and the unit."""
    if "position" in trial.signals:
        return np.hstack([trial.signals[name] for name in ("position", "z") if name in trial.signals]), "m"
    angle = trial.signals["angle"]
    if angle.shape[1] == 2 and trial.arm.has_lengths:
        return forward_kinematics(angle, trial.arm.changed({"shoulder": (0, 0)})), "m"
    return angle, "rad"

"""Columns for the ways in which a living limb departs from one K and B. Each coefficient is a share of K or B."""

import functools
import statistics
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, rms
from armid.estimation.preparation.problem import TrialSet
from armid.signals.lagging import filtered

LAGS = np.geomspace(0.02, 0.3, 12)  # s
STRETCH = "stretch"
_STRETCH_LATENCY, _TWITCH_PEAKS = 0.04, (0.07, 0.1, 0.16)  # s
_LONGEST_REFLEX, _SHORTEST_CORRECTION = 0.15, 0.08  # s


@dataclass(frozen=True)
class Departure:
    """What a column stands for: the check that it belongs to, its `kind` there, and the lag in s of a delayed one."""

    check: str
    kind: str
    lag: float = 0.0


SOFTENING, FRICTION = Departure("nonlinear", "softening"), Departure("nonlinear", "friction")
DRIFT = Departure("drift", "")
WITHIN_TRIALS = tuple(Departure("lack_of_fit", f"{count} half waves") for count in range(1, 5))


def delayed_columns(trial_set: TrialSet, stiffness: Array, damping: Array) -> dict[Departure, Array]:
    """(axes, rows) for each lag: K on the position and B on the velocity, as a reflex has it.

    A voluntary correction need not have the shape of K, so the longer lags also get a spring that is the same on all axes.
    """
    rows, thin = trial_set.equations, trial_set.equations.decimated
    both = np.concatenate([thin.motion.position, thin.motion.velocity])
    smooth = filtered(both, thin.inner, thin.kernel, -(len(thin.kernel) // 2))
    position, velocity = smooth.reshape(2, len(stiffness), -1)
    earliest = thin.inner.start[thin.inner.segment_of[rows.smoother.centres]]
    then = np.maximum(rows.smoother.centres - np.round(LAGS / thin.step).astype(int)[:, None], earliest)
    loads = {
        "stiffness": stiffness @ position,
        "damping": damping @ velocity,
        "uniform": np.abs(stiffness).max() * position,
    }
    return {own: loads[own.kind].take(then[at], axis=1) for at, own in _delayed(len(stiffness))}


@functools.cache
def _delayed(axes: int) -> list[tuple[int, Departure]]:
    """Each with its place among the LAGS."""
    found = []
    for at, lag in enumerate(LAGS.tolist()):
        kinds = {
            "stiffness": True,
            "damping": lag < _LONGEST_REFLEX,
            "uniform": lag > _SHORTEST_CORRECTION and axes > 1,
        }
        found += [(at, Departure("delayed_response", kind, lag)) for kind, applies in kinds.items() if applies]
    return found


def displacement(trial_set: TrialSet) -> Array:
    """(axes, rows) from the mean trial, or else from where the limb rests."""
    rows = trial_set.equations
    if rows.mean_subtracted:
        return rows.segments.less_mean_trial(rows.position, 1)
    if is_continuous(trial_set):
        return rows.position - np.median(rows.position, axis=1, keepdims=True)
    return rows.segments.from_start(rows.position)


def is_continuous(trial_set: TrialSet) -> bool:
    """Whether the load varies from the start, or for long: then there is no onset, and no rest to count from."""
    rows = trial_set.equations
    early = rows.target[:, rows.segments.start + 2] - rows.target[:, rows.segments.start]
    return statistics.median(rows.segments.length.tolist()) * rows.interval > 4 or rms(early) > 0.5 * rms(rows.target)


def like_displacement(trial_set: TrialSet, predicted: Array, measured: Array) -> Array:
    """`predicted` (axes, rows) lacks each run's mean. This gives it the offset that suits `measured`, without its noise."""
    segments = trial_set.equations.segments
    options = (predicted, segments.from_start(predicted))
    return min(options, key=lambda option: rms(option - measured))


def nonlinear_columns(
    trial_set: TrialSet, shift: Array, size: Array, stiffness: Array, damping: Array
) -> dict[Departure, Array]:
    """Of a displacement `shift` (axes, rows): a spring that gives out at half of `size` (2, axes, 1), and a friction.

    `size` holds the root mean square of the displacement and of its rate.
    """
    (reach, speed), velocity = size, rate_of(trial_set, shift)
    return {
        SOFTENING: stiffness @ (reach / 2 * np.tanh(2 * shift / reach)),
        FRICTION: np.diag(damping)[:, None] * speed * np.tanh(5 * velocity / speed),
    } | (_stretch_columns(trial_set, velocity, stiffness) if len(shift) == 1 else {})


def _stretch_columns(trial_set: TrialSet, velocity: Array, stiffness: Array) -> dict[Departure, Array]:
    """A muscle's own reflex answers only its lengthening, and sluggishly: here as twitches that peak at a few lags."""
    time, columns = np.arange(0, 0.6, trial_set.equations.interval), {}
    for lag in _TWITCH_PEAKS:
        rise = np.maximum(time - _STRETCH_LATENCY, 0) / (lag - _STRETCH_LATENCY)
        twitch = rise * np.exp(1 - rise) * trial_set.equations.interval
        for sign, side in ((1, "rising"), (-1, "falling")):
            stretch = sign * np.maximum(sign * velocity, 0)
            columns[Departure(STRETCH, side, lag)] = stiffness @ filtered(
                stretch, trial_set.equations.segments, twitch, 0
            )
    return columns


def rate_of(trial_set: TrialSet, shift: Array) -> Array:
    return filtered(shift, trial_set.equations.segments, np.array([0.5, 0, -0.5]) / trial_set.equations.interval, -1)


def changes_in_time(trial_set: TrialSet) -> dict[Departure, Array]:
    """Factors (rows,) on K: from −0.5 in the first trial or block to 0.5 in the last, and cosines over each trial."""
    middles = (trial_set.bounds[1:] + trial_set.bounds[:-1]) / 2 / trial_set.bounds[-1] - 0.5
    steps = trial_set.equations.segments.steps - trial_set.equations.segments.first.min()
    phases = np.pi / steps.max() * np.outer(1 + np.arange(len(WITHIN_TRIALS)), np.arange(steps.max() + 1))
    waves = dict(zip(WITHIN_TRIALS, np.cos(phases).take(steps, axis=1), strict=True))
    return {DRIFT: np.repeat(middles, np.diff(trial_set.bounds))} | waves

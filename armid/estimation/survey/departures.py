"""Columns for the ways in which a living limb departs from one K and B. Each coefficient is a share of K or B."""

import functools
import statistics
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, rms
from armid.estimation.preparation.problem import Group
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


def delayed_columns(group: Group, stiffness: Array, damping: Array) -> dict[Departure, Array]:
    """(axes, rows) for each lag: K on the position and B on the velocity, as a reflex has it.

    A voluntary correction need not have the shape of K, so the longer lags also get a spring that is the same on all axes.
    """
    rows, thin = group.equations, group.equations.decimated
    both = np.concatenate([thin.motion.position, thin.motion.velocity])
    smooth = filtered(both, thin.inner, thin.kernel, -(len(thin.kernel) // 2))
    position, velocity = smooth.reshape(2, len(stiffness), -1)
    earliest = thin.inner.start[thin.inner.owner[rows.smoother.centres]]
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


def displacement(group: Group) -> Array:
    """(axes, rows) from the mean trial, or else from where the limb rests."""
    rows = group.equations
    if rows.mean_subtracted:
        return rows.segments.less_mean_trial(rows.position, 1)
    if is_continuous(group):
        return rows.position - np.median(rows.position, axis=1, keepdims=True)
    return rows.segments.from_start(rows.position)


def is_continuous(group: Group) -> bool:
    """Whether the load varies from the start, or for long: then there is no onset, and no rest to count from."""
    rows = group.equations
    early = rows.target[:, rows.segments.start + 2] - rows.target[:, rows.segments.start]
    return statistics.median(rows.segments.length.tolist()) * rows.interval > 4 or rms(early) > 0.5 * rms(rows.target)


def like_displacement(group: Group, predicted: Array, measured: Array) -> Array:
    """`predicted` (axes, rows) lacks each run's mean. This gives it the offset that suits `measured`, without its noise."""
    segments = group.equations.segments
    options = (predicted, segments.from_start(predicted))
    return min(options, key=lambda option: rms(option - measured))


def nonlinear_columns(
    group: Group, shift: Array, size: Array, stiffness: Array, damping: Array
) -> dict[Departure, Array]:
    """Of a displacement `shift` (axes, rows): a spring that gives out at half of `size` (2, axes, 1), and a friction.

    `size` holds the root mean square of the displacement and of its rate.
    """
    (reach, speed), velocity = size, rate_of(group, shift)
    return {
        SOFTENING: stiffness @ (reach / 2 * np.tanh(2 * shift / reach)),
        FRICTION: np.diag(damping)[:, None] * speed * np.tanh(5 * velocity / speed),
    } | (_stretch_columns(group, velocity, stiffness) if len(shift) == 1 else {})


def _stretch_columns(group: Group, velocity: Array, stiffness: Array) -> dict[Departure, Array]:
    """A muscle's own reflex answers only its lengthening, and sluggishly: here as twitches that peak at a few lags."""
    time, columns = np.arange(0, 0.6, group.equations.interval), {}
    for lag in _TWITCH_PEAKS:
        rise = np.maximum(time - _STRETCH_LATENCY, 0) / (lag - _STRETCH_LATENCY)
        twitch = rise * np.exp(1 - rise) * group.equations.interval
        for sign, side in ((1, "rising"), (-1, "falling")):
            stretch = sign * np.maximum(sign * velocity, 0)
            columns[Departure(STRETCH, side, lag)] = stiffness @ filtered(stretch, group.equations.segments, twitch, 0)
    return columns


def rate_of(group: Group, shift: Array) -> Array:
    return filtered(shift, group.equations.segments, np.array([0.5, 0, -0.5]) / group.equations.interval, -1)


def changes_in_time(group: Group) -> dict[Departure, Array]:
    """Factors (rows,) on K: from −0.5 in the first trial or block to 0.5 in the last, and cosines over each trial."""
    middles = (group.bounds[1:] + group.bounds[:-1]) / 2 / group.bounds[-1] - 0.5
    steps = group.equations.segments.steps - group.equations.segments.first.min()
    phases = np.pi / steps.max() * np.outer(1 + np.arange(len(WITHIN_TRIALS)), np.arange(steps.max() + 1))
    waves = dict(zip(WITHIN_TRIALS, np.cos(phases).take(steps, axis=1), strict=True))
    return {DRIFT: np.repeat(middles, np.diff(group.bounds))} | waves

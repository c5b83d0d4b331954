"""Takes the jumps of a whole turn out of recorded angles, before anything interpolates them or takes them for damage."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.mechanics.angles import TURN, turns_apart
from armid.signals.trial import MAX_TYPICAL_ANGLE, MIN_WRAP_JUMP, Trial

_ANGLE_SIGNALS = ("angle", "sensor_angle")


def unwrap_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials with angles that run on through ±180° or 360°, within each trial and from one to the next."""
    unwrapped = list(trials)
    for signal in _ANGLE_SIGNALS:
        indices = [index for index, trial in enumerate(trials) if signal in trial.signals and len(trial.time)]
        recorded = [trials[index].signals[signal] for index in indices]
        if len({angle.shape[1] for angle in recorded}) != 1:
            continue
        for index, angle in zip(indices, _on_one_turn(recorded), strict=True):
            unwrapped[index] = unwrapped[index].having(**{signal: angle})
    return unwrapped


def _on_one_turn(recorded: list[Array]) -> list[Array]:
    """Unwrap each trial's angles (samples, joints). Any that look like degrees are left for the fit to refuse."""
    all_samples = np.concatenate(recorded)
    if np.ptp(all_samples, axis=0).max() < np.pi or np.median(np.abs(all_samples), axis=0).max() > MAX_TYPICAL_ANGLE:
        return recorded
    angles = [_without_wraps(angle) for angle in recorded]
    postures = np.array([np.median(angle, axis=0) for angle in angles])
    shifts = turns_apart(postures)
    shifts[np.abs(postures) > MAX_TYPICAL_ANGLE] = 0  # a trial of fillers, such as −9999
    return [angle - shift for angle, shift in zip(angles, shifts, strict=True)]


def _without_wraps(angle: Array) -> Array:
    """Remove the steps of about one turn. Unlike `np.unwrap`, this leaves a jump to a filler for the search for damage."""
    steps = np.diff(angle, axis=0, prepend=angle[:1])
    is_wrap = np.abs(np.abs(steps) - TURN) < TURN - MIN_WRAP_JUMP
    return angle - TURN * np.cumsum(np.sign(steps) * is_wrap, axis=0)

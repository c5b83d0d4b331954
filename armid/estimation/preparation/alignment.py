"""Finding the instant in each trial from which its time counts."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, TooLittleDataError, suggestion
from armid.model.limb import Limb
from armid.signals.onsets import find_onset
from armid.signals.trial import Trial

# As [fit] align, this means the start of reaches once they are lined up.
MOVEMENT = "movement"
# In s. An event further than this outside its trial is taken to be on another clock, or in another unit.
_FURTHEST_EVENT = 10.0
# The signals in which to look for an onset, the best first. Each is followed by the signal that holds its vertical part.
_INPUTS = (("command", "command3"), ("force", "fz"), ("torque",))


def alignment_times(trials: Sequence[Trial], align: str | None, limb: Limb) -> Array:
    """Return the instant (trials,) from which each trial's window counts, in s on that trial's clock.

    `align` names an event, or is "onset" for the perturbation's onset, or None for the first sample. An unperturbed
    trial that lacks the instant gets the others' median time from their start.
    """
    starts = np.array([trial.time[0] for trial in trials])
    if align is None:
        return starts
    if align == MOVEMENT and not any(MOVEMENT in trial.events for trial in trials):
        return starts
    times = np.array([_alignment_time(trial, align, limb) for trial in trials])
    if np.isnan(times).all():
        raise TooLittleDataError(f"{trials[0].place}: no perturbed trial is there to align to. Remove [fit] align.")
    return np.where(np.isnan(times), starts + np.nanmedian(times - starts), times)


def _alignment_time(trial: Trial, align: str, limb: Limb) -> float:
    """Return the instant in one trial, or NaN for an unperturbed trial that lacks it."""
    if align in trial.events:
        return _event_time(trial, align)
    if trial.unperturbed:
        return np.nan
    if align != "onset":
        raise ArmidError(
            f"{trial.place}: there is no event '{align}' for [fit] align. {suggestion(align, [*trial.events, 'onset'])}"
        )
    return _onset_time(trial, with_vertical=limb.has_vertical_axis)


def _event_time(trial: Trial, event: str) -> float:
    time = trial.events[event]
    if not trial.time[0] - _FURTHEST_EVENT < time < trial.time[-1] + _FURTHEST_EVENT:
        raise ArmidError(
            f"{trial.place}: the event '{event}' is at {time:g} s, far outside the trial, which runs from "
            f"{trial.time[0]:g} to {trial.time[-1]:g} s. Give it on the clock of time, and in its unit."
        )
    return time


def _onset_time(trial: Trial, with_vertical: bool) -> float:
    for names in _INPUTS:
        wanted = names if with_vertical else names[:1]
        channels = [trial.signals[name] for name in wanted if name in trial.signals]
        if not channels:
            continue
        onset = find_onset(trial.time, np.hstack(channels))
        if onset is not None:
            return onset
    raise ArmidError(
        f"{trial.place}: no onset is found, since the input does not rise from a quiet start. "
        "Label the trial's perturbation 'none' if it had none, or remove [fit] align."
    )

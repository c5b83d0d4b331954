"""A dropped limb swings freely only from its release until it is lifted again."""

from dataclasses import replace

import numpy as np

from armid.errors import Notice
from armid.recordings.recording import Recording
from armid.signals.resampling import even_times
from armid.signals.swings import Swing, find_swings
from armid.signals.trial import Trial, recorded_angles

_FALLING = 0.15  # of the first swing's greatest speed. By then the hand has let go.
_SHORTEST_HOLD = 0.15  # s. A trial that falls sooner was cut at its release already.


def cut_at_releases(recording: Recording) -> tuple[Recording, Notice] | None:
    """Return the recording with a trial for each drop, or None if each is just one drop already."""
    trials: list[Trial] = []
    is_cut = False
    for trial in recording.trials:
        angle = recorded_angles([trial])
        assert angle is not None
        even_time = even_times(trial.time, trial.step)
        swings = list(find_swings(trial.name, trial.labels, np.interp(even_time, trial.time, angle[0]), trial.step))
        spans = [_free_span(swing) for swing in swings]
        if not spans or (spans[0][0] < _SHORTEST_HOLD and spans[0][1] > np.ptp(trial.time) - _SHORTEST_HOLD):
            trials.append(trial)
            continue
        is_cut = True
        for swing, (start, end) in zip(swings, trial.time[0] + np.array(spans), strict=True):
            part = trial.part((trial.time >= start) & (trial.time <= end))
            trials.append(replace(part, name=swing.name, time=part.time - part.time[0]))
    if not is_cut:
        return None
    message = (
        "The limb was held or lifted for part of the recording, so each drop was fitted only from just after its release. "
        "To choose the span yourself, set [fit] window."
    )
    return replace(recording, trials=tuple(trials)), Notice("assumed", message)


def _free_span(swing: Swing) -> tuple[float, float]:
    """Return the start and the end of the free swing, in s from the start of its trial."""
    speed = np.abs(np.gradient(swing.angle[: max(swing.first_turn, 2)]))
    falling = np.argmax(speed > _FALLING * speed.max())
    return swing.released_at + swing.time[falling], swing.released_at + swing.time[-1]

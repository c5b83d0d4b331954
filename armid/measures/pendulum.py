"""`armid.pendulum`: the usual measures of Wartenberg's pendulum test, in which a relaxed limb is dropped and swings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from armid.display import html_table, warning_text
from armid.errors import ArmidError, Notice, listing, system_faults
from armid.estimation.preparation.trial_signals import common_step
from armid.model.one_joint import check_swing_is_in_radians
from armid.recordings.recording import Recording, check_is_recording
from armid.results.summary import wrap_paragraphs
from armid.signals.resampling import even_times
from armid.signals.smoothing import noise_level
from armid.signals.swings import LEAST_OSCILLATION, Swing, find_swings
from armid.signals.trial import Trial, recorded_angles
from armid.tables import align_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

UNITS = {
    "first_swing_deg": "deg",
    "resting_angle_deg": "deg",
    "relaxation_index": "1",
    "oscillations": "1",
    "duration": "s",
}
_OVER_NOISE = 5.0
_LEAST_DROP = np.radians(5)
_SHORTEST_TRIAL = 1.0  # s
_LONGEST_GAP = 0.1  # s, which a straight line may bridge


@dataclass(frozen=True, eq=False, repr=False)
class Pendulum:
    """What `pendulum` returns.

    Attributes:
        warnings: Each `Notice` about the recording or its swings.
    """

    swings: tuple[Swing, ...]
    warnings: tuple[Notice, ...]

    def table(self) -> pd.DataFrame:
        """Return a row for each swing: trial, first_swing_deg, resting_angle_deg, relaxation_index, oscillations, duration.

        The duration is in s. Any subject, condition or posture that differs between the trials follows as a further column.
        """
        table = pd.DataFrame([{"trial": swing.name, **swing.measures()} for swing in self.swings])
        for label in ("subject", "condition", "posture"):
            values = [swing.labels.get(label, "") for swing in self.swings]
            if len(set(values)) > 1:
                table[label] = values
        return table

    def summary(self) -> str:
        """Return the measures as text, with what they mean and the warnings."""
        return "\n".join([summary_text(self), *map(warning_text, self.warnings)])

    def plot(self) -> "Figure":
        """Return a matplotlib figure of the angle in each swing, with the points that were measured."""
        from armid.reporting.overviews import pendulum_figure

        return pendulum_figure(self)

    def __repr__(self) -> str:
        return f"<Pendulum test of {len(self.swings)} swing{'s' * (len(self.swings) > 1)}>"

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], self.table().set_index("trial"), self.warnings)


def summary_text(result: Pendulum) -> str:
    rows = [["Trial", "first swing, °", "resting angle, °", "relaxation index", "oscillations", "duration, s"]]
    for swing in result.swings:
        numbers = zip(swing.measures().values(), (1, 1, 2, 0, 2), strict=True)
        rows.append([swing.name, *("" if np.isnan(value) else f"{value:.{decimals}f}" for value, decimals in numbers)])
    explanation = (
        "The first swing runs from the release to the first turning point. The relaxation index is that swing over the fall "
        "from the start to the resting angle: about 1.6 or more in a healthy knee, and less in a spastic one. An oscillation "
        f"is a swing back of {np.degrees(LEAST_OSCILLATION):.0f}° or more, and the duration runs to the top of the last. "
        "armid is a research tool, and not a medical device."
    )
    return f"{align_columns(rows)}\n\n{wrap_paragraphs([explanation])}"


@system_faults()
def pendulum(recording: Recording) -> Pendulum:
    """Measure each swing of a pendulum test. It needs only the angle q1, and a trial may hold several drops.

    Args:
        recording: From `read`.

    Returns:
        A `Pendulum`.
    """
    check_is_recording(recording, "pendulum")
    swings: list[Swing] = []
    left_out = []
    for trial in recording.trials:
        angle, step = _even_angle(trial)
        is_a_drop = np.ptp(angle) > _LEAST_DROP and len(angle) * step > _SHORTEST_TRIAL
        found = list(find_swings(trial.name, trial.labels, angle, step)) if is_a_drop else []
        swings += found
        if not found:
            left_out.append(trial.name)
    if not swings:
        raise ArmidError(
            f"{recording.trials[0].source or 'the recording'}: no trial holds a drop of {np.degrees(_LEAST_DROP):.0f}° or "
            f"more, with {_SHORTEST_TRIAL:g} s of its swing. Check the column q1, and that [units] angle is that of the file."
        )
    notices = [*recording.warnings, *_doubts(swings, recording.trials)]
    if left_out:
        notices.append(Notice("skipped", f"No drop was found in trial {listing(left_out)}, which was left out."))
    return Pendulum(tuple(swings), tuple(notices))


def _even_angle(trial: Trial) -> tuple[np.ndarray, float]:
    """Return the trial's angles in rad at even steps, and that step in s."""
    angles = recorded_angles([trial])
    if angles is None or len(angles) != 1:
        raise ArmidError(
            f'{trial.place}: a pendulum test needs the angle of one joint, and no other. Name it as [columns] q1 = "Knee".'
        )
    step = common_step([trial])
    check_swing_is_in_radians([trial])
    return np.interp(even_times(trial.time, step), trial.time, angles[0]), step


def _doubts(swings: Sequence[Swing], trials: Sequence[Trial]) -> Iterator[Notice]:
    unsettled = [swing.name for swing in swings if not swing.has_settled]
    if unsettled:
        yield Notice(
            "incomplete_swing",
            f"The limb has not come to rest by the end of trial {listing(unsettled)}. Its resting angle is the middle of its "
            "last swings, and the oscillations and the duration may be too low. Record until it hangs still.",
        )
    late = [swing.name for swing in swings if swing.starts_in_motion]
    if late:
        yield Notice(
            "incomplete_swing",
            f"The limb is already falling at the start of trial {listing(late)}, so its first swing is too small. Begin to "
            "record before the release.",
        )
    loads = [trial.signals["torque"] for trial in trials if "torque" in trial.signals]
    if loads and np.median([load.std() - _OVER_NOISE * noise_level(load)[0] for load in loads]) > 0:
        yield Notice(
            "assumed",
            "A torque was recorded, and it varies. These measures mean something only if the limb swung freely.",
        )
    with_gap = [trial.name for trial in trials if np.diff(trial.time).max(initial=0) > _LONGEST_GAP]
    if with_gap:
        yield Notice(
            "incomplete_swing",
            f"Samples are missing for over {_LONGEST_GAP:g} s in trial {listing(with_gap)}, which may hide a turning point. "
            "Look at the figure.",
        )

"""Whether anything drives the limb, and what stands in for the load where it swings freely."""

from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.columns import VERTICAL
from armid.errors import ArmidError, Notice, listing
from armid.estimation.preparation.equations import Equations
from armid.model.limb import Limb
from armid.recordings.recording import Recording
from armid.setup import FitOptions
from armid.signals.smoothing import noise_level

_LEAST_SWING = 10  # times the position's noise


def input_varies(rows: Equations, options: FitOptions) -> bool:
    """Each trial's offset would absorb a constant input, and leave K = 0 with a narrow interval."""
    inside = np.ascontiguousarray(rows.target).std(axis=1)
    noise = rows.gain * noise_level(rows.signals.load[:, :2000].T)
    if (inside <= 1.5 * noise + 1e-4 * np.abs(rows.signals.load).max()).all():
        return False
    if (commanded := _command_varies(rows)) is not None or not options.window:
        return commanded is not False
    # After steps of force the robot's own reaction still varies, but little beside the steps, which differ
    # between trials in the window and not at the start.
    at_start = rows.signals.load[:, rows.signals.segments.start].std(axis=1).max()
    return bool(rows.segments.means(rows.load, axis=1).std(axis=1).max() <= 4 * max(inside.max(), at_start))


def _command_varies(rows: Equations) -> bool | None:
    """Within the window; None where there is no command."""
    if rows.command is None or not (whole := np.ptp(rows.command, axis=1).max()) > 0:
        return None
    return bool(
        rows.segments.centred(rows.command.take(rows.command_rows, axis=1), axis=1).std(axis=1).max() >= 2e-3 * whole
    )


def as_free_swing(rows: Equations, fixed: Array, limb: Limb, window: str) -> Equations:
    """The equations with the load of the `fixed` values (columns,) moved to the target, so that they set the scale.

    Without a load, W θ = 0 holds for any multiple of θ. So every axis needs a parameter that is known, or that it
    shares with an axis that has one.
    """
    swings = rows.segments.centred(rows.position, axis=1).std(axis=1) > _LEAST_SWING * rows.gain * noise_level(
        rows.signals.position[:, :2000].T
    )
    if not fixed.any() or _command_varies(rows) or not swings.any():
        free = " If the limb swings freely, give its inertia or another parameter under [model] fixed."
        raise ArmidError(
            f"the input does not vary within {window}, so each trial's offset absorbs it. Start the window before the "
            f"perturbation, and check the {limb.load_name} columns.{free * (not fixed.any())}"
        )
    acts: Array = np.count_nonzero(rows.regressor, axis=1) > 0
    scaled = acts @ acts.T @ acts @ (fixed != 0)
    if not scaled.all():
        raise ArmidError(
            f"the limb swings freely within {window}, and nothing sets the scale for {listing(np.array(limb.axes)[~scaled])}. "
            "Give a parameter of that axis too under [model] fixed."
        )
    data = np.concatenate([rows.regressor * (fixed == 0), rows.residual(fixed)[..., None]], axis=2)
    return replace(rows, data=data, swings_freely=True)


def without_load(recording: Recording) -> tuple[Recording, list[Notice]]:
    """Angles that come with nothing else, as from a goniometer, with a torque of zero; any other recording as it is."""
    if any(trial.signals.keys() - set(VERTICAL) != {"angle"} for trial in recording.trials):
        return recording, []
    trials = tuple(trial.having(torque=np.zeros_like(trial.signals["angle"])) for trial in recording.trials)
    cause = f"{trials[0].source} has no torque, so the limb is taken to swing freely."
    return replace(recording, trials=trials), [
        Notice("assumed", f"{cause} If a torque acted, name it under [columns].")
    ]

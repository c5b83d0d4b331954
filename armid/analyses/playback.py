"""Predict the motion of a fitted arm under the torque of a recorded trial, for an animation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armid.analyses.fitted import Fit
from armid.arrays import Array
from armid.columns import CELL_LABELS
from armid.errors import ArmidError
from armid.mechanics.dynamics import forward_dynamics, inverse_dynamics
from armid.mechanics.regressor import TERM_OF
from armid.model.cell import Cell
from armid.model.two_link import TWO_LINK
from armid.recordings.recording import Recording
from armid.signals.resampling import even_times, typical_step
from armid.signals.smoothing import FLAT_RATIO, derivatives, highest_cutoff
from armid.signals.trial import Trial

_RUNAWAY_SPEED = 100.0  # rad/s; no real joint is so fast, so the fitted arm must be unstable
_MAX_STEP = 0.02  # s; the integrator must not step over a brief push
_TOLERANCE = 1e-4  # in rad and rad/s, and as a share; ample for a picture


@dataclass(frozen=True)
class _TrialDynamics:
    """What moved the arm in one trial.

    Attributes:
        initial_state: (4,): the two angles in rad, then their velocities in rad/s.
        applied_torque: (times, 2): the robot's, in N m.
        subject_torque: (times, 2): what else the fitted arm would need to move as it did, in N m.
    """

    initial_state: Array
    applied_torque: Array
    subject_torque: Array


def predict_angles(fit: Fit, recording: Recording, trial: Trial, time: Array) -> Array:
    """Return the angles (times, 2), in rad, of the fitted arm under the trial's torque and from its first state.

    The subject's torque is taken as its mean over the trial. Where the fit removed a movement, its course in time is
    that of the mean over the trials with the same labels.
    """
    from scipy.integrate import solve_ivp
    from scipy.interpolate import make_interp_spline

    cell = _cell_to_play(fit, trial)
    parameters = {name: float(value) for name, value in fit.cell_values(cell).items() if name in TERM_OF}
    step = typical_step(trial.time)
    clock = even_times(trial.time, step) - trial.time[0]
    cutoff = min(fit.options.cutoff, highest_cutoff(step))

    dynamics = _infer_dynamics(trial, clock, step, cutoff, parameters)
    feedforward = 0.0
    if fit.mean_subtracted:
        repeats = TWO_LINK.with_geometry([other for other in recording.trials if _have_same_labels(other, trial)])
        subject_torques = [_infer_dynamics(other, clock, step, cutoff, parameters).subject_torque for other in repeats]
        feedforward = np.mean(subject_torques, axis=0)
    offset = (dynamics.subject_torque - feedforward).mean(axis=0)
    torque_at = make_interp_spline(clock, dynamics.applied_torque + feedforward + offset, k=1)

    def state_derivative(now: float, state: Array) -> Array:
        angle, velocity = state[:2], state[2:]
        return np.append(velocity, forward_dynamics(angle, velocity, torque_at(now), parameters))

    def margin_to_runaway(_: float, state: Array) -> float:
        return _RUNAWAY_SPEED - np.abs(state[2:]).max()

    margin_to_runaway.terminal = True  # type: ignore[attr-defined]
    elapsed = time - trial.time[0]
    solution = solve_ivp(
        state_derivative,
        (0, elapsed[-1]),
        dynamics.initial_state,
        t_eval=elapsed,
        events=margin_to_runaway,
        max_step=_MAX_STEP,
        rtol=_TOLERANCE,
        atol=_TOLERANCE,
    )
    if solution.status != 0:
        raise ArmidError(f"{trial.place}: the fitted arm runs away under this trial's torque. Read the fit's warnings.")
    return solution.y[:2].T


def _cell_to_play(fit: Fit, trial: Trial) -> Cell:
    """Return the one cell of the fit that has this trial's labels, if the fit is of a kind that can be played."""
    labels = [trial.labels.get("posture")]
    if "movement" in fit.setup.model.per:
        labels.append(trial.labels.get("movement"))
    posture = "/".join(label for label in labels if label)
    condition = trial.labels.get("condition")

    cells = list(fit.cells)
    if len(cells) > 1:
        cells = [cell for cell in cells if cell.condition in ("", condition) and cell.posture in ("", posture)]
    if len(cells) != 1 or fit.limb != TWO_LINK.name or not fit.model.inertia or fit.model.reflex:
        raise ArmidError(
            f"{trial.place}: to play a fit, it must have joint inertia, one K and B for this trial's labels, and no reflex. "
            "Give another fit, or none."
        )
    return cells[0]


def _have_same_labels(first: Trial, second: Trial) -> bool:
    return all(first.labels.get(key) == second.labels.get(key) for key in CELL_LABELS)


def _infer_dynamics(
    trial: Trial, clock: Array, step: float, cutoff: float, parameters: Mapping[str, float]
) -> _TrialDynamics:
    """Find the torques by inverse dynamics at the times `clock`, which are `step` s apart from the trial's start."""
    resampled = trial.at(np.minimum(trial.time[0] + clock, trial.time[-1]))
    measured_angle, applied_torque = TWO_LINK.position_and_load([resampled])
    angle, velocity, acceleration = derivatives(measured_angle.T, step, cutoff / FLAT_RATIO, (0, 1, 2))
    total_torque = inverse_dynamics(angle, velocity, acceleration, parameters)
    return _TrialDynamics(np.append(angle[0], velocity[0]), applied_torque.T, total_torque - applied_torque.T)

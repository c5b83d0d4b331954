"""Deciding whether anything drives the limb, and what stands in for the load where the limb swings freely."""

from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.columns import VERTICAL
from armid.errors import ArmidError, NoInputError, Notice, listing
from armid.estimation.preparation.equations import Equations
from armid.model.limb import Limb
from armid.recordings.recording import Recording
from armid.setup import FitOptions
from armid.signals.smoothing import noise_level

# A sensor's noise is estimated from no more than this many samples, to save time.
_SAMPLES_FOR_NOISE = 2000
# A load varies if its standard deviation is above this multiple of its noise, plus this share of its largest value. The
# second is for noise-free data.
_LOAD_OVER_NOISE = 1.5
_LEAST_LOAD_SHARE = 1e-4
# A command varies within the window if its standard deviation there is at least this share of its whole range.
_LEAST_COMMAND_SHARE = 2e-3
# The window is taken to lie after steps of force if the trials' mean loads differ by this multiple of the variation within.
_STEP_OVER_VARIATION = 4
# A limb swings if its position's standard deviation is above this multiple of the position's noise.
_SWING_OVER_NOISE = 10


def input_varies(equations: Equations, options: FitOptions) -> bool:
    """Say whether the input varies within the window.

    Each trial's offset would absorb a constant input, and leave K = 0 with a narrow interval.
    """
    signals = equations.signals
    variation = np.ascontiguousarray(equations.target).std(axis=1)
    noise = _smoothed_noise(equations, signals.load)
    if (variation <= _LOAD_OVER_NOISE * noise + _LEAST_LOAD_SHARE * np.abs(signals.load).max()).all():
        return False
    command_varies = _command_varies(equations)
    if command_varies is not None:
        return command_varies
    if not options.window:
        return True
    # After steps of force the robot's reaction still varies, but little beside the steps. Those differ between trials
    # in the window, and not at the start.
    spread_at_start = signals.load[:, signals.segments.start].std(axis=1).max()
    spread_in_window = equations.segments.means(equations.load, axis=1).std(axis=1).max()
    return bool(spread_in_window <= _STEP_OVER_VARIATION * max(variation.max(), spread_at_start))


def _smoothed_noise(equations: Equations, signal: Array) -> Array:
    """Return the standard deviation (axes,) that the noise on a recorded `signal` (axes, samples) has after smoothing."""
    return equations.gain * noise_level(signal[:, :_SAMPLES_FOR_NOISE].T)


def _command_varies(equations: Equations) -> bool | None:
    """Say whether the command varies within the window. Return None if there is none, or it is constant throughout."""
    if equations.command is None:
        return None
    whole_range = np.ptp(equations.command, axis=1).max()
    if not whole_range > 0:
        return None
    in_window = equations.command.take(equations.command_rows, axis=1)
    variation = equations.segments.centred(in_window, axis=1).std(axis=1).max()
    return bool(variation >= _LEAST_COMMAND_SHARE * whole_range)


def as_free_swing(equations: Equations, fixed: Array, limb: Limb, window: str) -> Equations:
    """Return the equations of a free swing, in which the load of the fixed parameters is the target.

    Without a load, W θ = 0 holds for any multiple of θ. So some parameters θ₀ must be known, and the rest are fitted to
    −W θ₀. Every axis needs a parameter that is known, or one that it shares with an axis that has a known one.

    Args:
        equations: Equations whose input does not vary.
        fixed: (columns,) the values θ₀, and 0 for each free parameter.
        limb: It names the axes and the load in messages.
        window: The words for the fitted part of the trials, in messages.
    """
    travel = equations.segments.centred(equations.position, axis=1).std(axis=1)
    swings = travel > _SWING_OVER_NOISE * _smoothed_noise(equations, equations.signals.position)
    is_fixed = fixed != 0
    if not is_fixed.any() or _command_varies(equations) or not swings.any():
        message = (
            f"the input does not vary within {window}, so each trial's offset absorbs it. Start the window before the "
            f"perturbation, and check the {limb.load_name} columns."
        )
        if not is_fixed.any():
            message += " If the limb swings freely, give its inertia or another parameter under [model] fixed."
        raise NoInputError(message)

    acts_on: Array = np.count_nonzero(equations.regressor, axis=1) > 0  # (axes, columns)
    share_a_parameter = acts_on @ acts_on.T  # (axes, axes)
    has_scale = share_a_parameter @ (acts_on @ is_fixed)
    if not has_scale.all():
        unscaled_axes = listing(np.array(limb.axes)[~has_scale])
        raise ArmidError(
            f"the limb swings freely within {window}, and no known value fixes the size of the parameters for {unscaled_axes}. "
            "Give a parameter of that axis too under [model] fixed."
        )
    return equations.swinging(fixed)


def with_zero_load(recording: Recording) -> tuple[Recording, list[Notice]]:
    """Give a torque of zero to angles that come with nothing else, as from a goniometer, and say so.

    Any other recording is returned as it is.
    """
    if any(trial.signals.keys() - set(VERTICAL) != {"angle"} for trial in recording.trials):
        return recording, []
    trials = tuple(trial.having(torque=np.zeros_like(trial.signals["angle"])) for trial in recording.trials)
    notice = Notice(
        "assumed",
        f"{trials[0].source} has no torque, so the limb is taken to swing freely. "
        "If a torque acted, name it under [columns].",
    )
    return replace(recording, trials=trials), [notice]

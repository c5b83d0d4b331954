"""Reading the experiment off a recording, in the keys of a design: its protocol, its robot and its sensors.

The design is for the simulator, which has one joint or the planar two-link arm. So this module knows those two cases.
"""

import statistics
from typing import Any, NamedTuple

import numpy as np

from armid.arrays import Array, rms, run_bounds
from armid.estimation.movement import moves
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.preparation.trial_signals import Signals
from armid.estimation.solving.instruments import has_command, has_repeats
from armid.signals.smoothing import noise_level

# In N/m and N s/m. A position servo is given this stiffness and damping where no command shows the robot's own.
_STIFF_SERVO = (20_000.0, 200.0)
# A mass, a damper and a servo describe the robot if they leave less than this share of the load unexplained.
_WORST_ROBOT_RESIDUAL = 0.3
# A servo that is softer than this share of the limb's load per displacement is taken for none.
_SERVO_OVER_LIMB = 0.5
# A push is under way above the first share of its peak, and on its plateau above the second.
_UNDER_WAY = 0.25
_ON_PLATEAU = 0.75
# A minimum-jerk rise takes this share of its duration from a tenth to nine tenths of its height.
_TENTH_TO_NINE_TENTHS = 0.5067
# A continuous push's band is measured between these shares of its cumulative power, which avoids its tails.
_BAND_QUANTILES = (0.05, 0.95)
# Pushes that are not labelled as repeats are taken to go in no more than this many directions.
_USUAL_DIRECTIONS = 8
# The sensors' noise is estimated from no more than this many samples, to save time.
_SAMPLES_FOR_NOISE = 1000


class _Drive(NamedTuple):
    """How the robot pushed.

    Attributes:
        kind: "force", "torque" or "position", as [protocol] drive.
        robot: The design's [robot] section.
        pushes: (axes, decimated samples) in that drive's unit.
    """

    kind: str
    robot: dict[str, Any]
    pushes: Array


class _Robot(NamedTuple):
    """The fit of F = gain × command − mass ẍ − damping ẋ − stiffness x, in SI, and the limb's rms F over rms x."""

    gain: float
    mass: float
    damping: float
    stiffness: float
    limb_impedance: float


class _Profile(NamedTuple):
    """The typical push's `size` at each `time`, in s from the alignment."""

    time: Array
    size: Array


def infer_design(problem: Problem) -> dict[str, Any] | None:
    """Describe the first trial set as a design. Return None for a limb or a free swing that the simulator lacks.

    Besides the sections "protocol", "robot" and "measurement", there are "start", the time in s from the alignment at
    which the trials begin, and "plans_differ", which says whether its reaches differ from each other.
    """
    trial_set = problem.trial_sets[0]
    if problem.model.limb.holds_at_one_posture or trial_set.equations.swings_freely:
        return None
    signals = trial_set.equations.signals
    first, last = signals.ends
    lever = problem.jacobian(trial_set)
    is_reach = moves(signals, problem.options)
    is_stochastic = trial_set.equations.is_continuous and not is_reach
    drive = _infer_drive(trial_set, lever, is_stochastic)
    first_segments = run_bounds(signals.segments.trial)[:-1]
    start = statistics.median(signals.segments.first[first_segments].tolist()) * signals.step
    duration = statistics.median((last - first + 1).tolist()) * signals.step

    protocol: dict[str, Any] = {"drive": drive.kind, "duration": duration}
    if is_stochastic:
        protocol |= _describe_stochastic(trial_set, drive.pushes)
    else:
        protocol |= _describe_pulse(trial_set, drive.pushes, start)
    if is_reach:
        postures = [np.degrees(signals.position[:, samples].mean(axis=1)).tolist() for samples in (first, last)]
        protocol |= {"kind": "reach", "postures_deg": postures}
    protocol |= _count_trials(trial_set, is_stochastic)

    return {
        "protocol": protocol,
        "robot": drive.robot,
        "measurement": _describe_noise(signals, lever) | {"command": has_command(trial_set)},
        "start": start,
        "plans_differ": bool(problem.plans),
    }


def _describe_noise(signals: Signals, lever: Array) -> dict[str, Any]:
    """Return the noise of the position and of the load, at the point where the load is measured."""
    load = signals.load if signals.force is None else signals.force
    channels = np.vstack([lever @ signals.position[:, :_SAMPLES_FOR_NOISE], load[:, :_SAMPLES_FOR_NOISE]])
    noise = noise_level(channels.T)
    return {"position_noise": float(noise[: len(lever)].mean()), "force_noise": float(noise[len(lever) :].mean())}


def _infer_drive(trial_set: TrialSet, lever: Array, is_stochastic: bool) -> _Drive:
    """Tell whether the robot controlled the load or the position: from its command, or else from the pushes' shape.

    `lever` (axes, axes) takes the limb's motion to that of the point where the load is measured.
    """
    recorded = trial_set.equations.recorded
    load = recorded.load if recorded.force is None else recorded.force
    is_one_joint = len(lever) == 1
    if recorded.force is None and not is_one_joint:
        return _Drive("torque", {}, _without_plan(trial_set, load))

    robot = _fit_robot(trial_set, lever, load)
    if robot is not None and recorded.command is not None:
        commanded_load = recorded.command * robot.gain
        if robot.stiffness > _SERVO_OVER_LIMB * robot.limb_impedance:
            section = {"mass": robot.mass, "damping": 0.0, "servo": [robot.stiffness, robot.damping]}
            return _Drive("position", section, commanded_load / robot.stiffness)
        if not is_one_joint:
            return _Drive("force", {"mass": robot.mass, "damping": robot.damping}, commanded_load)

    load = _without_plan(trial_set, load)
    motion = _without_plan(trial_set, lever @ recorded.position)
    if trial_set.motion_is_imposed or (not is_stochastic and _flatness(trial_set, motion) > _flatness(trial_set, load)):
        return _Drive("position", {"damping": 0.0, "servo": list(_STIFF_SERVO)}, motion)
    if is_one_joint:
        return _Drive("torque", {}, load)
    return _Drive("force", {"mass": 0.0, "damping": 0.0}, load)


def _without_plan(trial_set: TrialSet, values: Array) -> Array:
    """Subtract the mean trial from `values` (axes, decimated samples), if the fit does."""
    equations = trial_set.equations
    return equations.recorded.segments.less_mean_trial(values, 1) if equations.mean_subtracted else values


def _fit_robot(trial_set: TrialSet, lever: Array, load: Array) -> _Robot | None:
    """Fit the robot's equation by least squares, alike on all axes. Return None without a command, or if it fits badly."""
    equations = trial_set.equations
    if equations.command is None or len(equations.command) != len(lever):
        return None
    motion = equations.recorded.motion
    inner_load = load.take(equations.recorded.inner_centres, axis=1)
    smooth = equations.smoother.smoothed(np.array([motion.acceleration, motion.velocity, motion.position, inner_load]))
    command = equations.command.take(equations.command_rows, axis=1)
    columns = np.array([command, *(-lever @ smooth[:-1]), smooth[-1]])  # the command, −ẍ, −ẋ, −x, and last F
    table = equations.smoother.columns(columns).swapaxes(0, 1).reshape(-1, len(columns))

    lengths = np.sqrt(np.einsum("rc,rc->c", table, table)) + 1e-300
    correlations = table.T @ table / np.outer(lengths, lengths)
    standardised = np.linalg.lstsq(correlations[:-1, :-1], correlations[:-1, -1], rcond=1e-12)[0]
    r2 = standardised @ correlations[:-1, -1]
    if 1 - r2 > _WORST_ROBOT_RESIDUAL**2:
        return None
    gain, mass, damping, stiffness = (standardised * lengths[-1] / lengths[:-1]).tolist()
    return _Robot(
        gain=abs(gain),
        mass=max(mass, 0.0),
        damping=max(damping, 0.0),
        stiffness=max(stiffness, 0.0),
        limb_impedance=float(lengths[-1] / lengths[-2]),
    )


def _push_profile(trial_set: TrialSet, pushes: Array) -> _Profile:
    """Return the perturbed trials' root mean square departure from their start, at the times that half of them have."""
    recorded = trial_set.equations.recorded
    segments = recorded.segments
    is_perturbed = trial_set.equations.signals.is_perturbed
    weights = is_perturbed[segments.trial_of] if is_perturbed.any() else np.ones(len(segments.trial_of))
    departure = segments.from_start(pushes)
    counts = np.bincount(segments.step_index, weights)
    squares = np.bincount(segments.step_index, np.einsum("as,as->s", departure, departure) * weights)
    common = np.flatnonzero(counts >= counts.max() / 2)
    return _Profile((common + segments.first.min()) * recorded.step, np.sqrt(squares[common] / counts[common]))


def _flatness(trial_set: TrialSet, pushes: Array) -> float:
    """Return a push's median size over its peak. It is near 1 for what the robot controls, since that has a plateau."""
    size = _push_profile(trial_set, pushes).size
    return float(np.median(size[size >= _UNDER_WAY * size.max()]) / max(size.max(), 1e-300))


def _describe_pulse(trial_set: TrialSet, pushes: Array, start: float) -> dict[str, Any]:
    """Return the keys of the pulse or the step that is most like the typical push, for trials that begin at `start` s."""
    time, size = _push_profile(trial_set, pushes)
    amplitude = float(np.median(size[size >= _ON_PLATEAU * size.max()]))
    time_at_a_tenth = _first_crossing(time, size, 0.1 * amplitude)
    time_at_half = _first_crossing(time, size, 0.5 * amplitude)
    time_at_nine_tenths = _first_crossing(time, size, 0.9 * amplitude)
    rise = (time_at_nine_tenths - time_at_a_tenth) / _TENTH_TO_NINE_TENTHS
    keys = {"amplitude": amplitude, "onset": max(time_at_half - rise / 2 - start, 0.0), "rise": rise}
    if size[-1] > amplitude / 2:
        return keys | {"kind": "step"}
    time_back_at_half = _first_crossing(time[::-1], size[::-1], 0.5 * amplitude)
    return keys | {"kind": "pulse", "width": max(time_back_at_half - time_at_half, rise)}


def _first_crossing(time: Array, values: Array, level: float) -> float:
    """Return the time at which `values` first reach the `level`, interpolated between two samples."""
    reached = int(np.argmax(values >= level))
    around = slice(max(reached - 1, 0), reached + 1)
    return float(np.interp(level, values[around], time[around]))


def _describe_stochastic(trial_set: TrialSet, pushes: Array) -> dict[str, Any]:
    """Return the keys of noise whose flat band has the same 5th and 95th percentile of power as the longest segment."""
    recorded = trial_set.equations.recorded
    segments = recorded.segments
    centred = segments.centred(pushes, axis=1)
    longest = centred[:, segments.segment_of == segments.length.argmax()]
    frequency = np.fft.rfftfreq(longest.shape[1], recorded.step)
    cumulative_power = np.cumsum(np.square(np.abs(np.fft.rfft(longest))).sum(axis=0))
    low, high = np.interp(np.multiply(_BAND_QUANTILES, cumulative_power[-1]), cumulative_power, frequency)
    tail = (high - low) * _BAND_QUANTILES[0] / np.ptp(_BAND_QUANTILES)  # of a flat band, beyond each percentile
    return {"kind": "stochastic", "amplitude": rms(centred), "band": [max(low - tail, 0.0), high + tail]}


def _count_trials(trial_set: TrialSet, is_stochastic: bool) -> dict[str, Any]:
    """Return how many different pushes there were, how often each was repeated, and how many trials had none."""
    labels = [trial.labels.get("perturbation", "") for trial in trial_set.trials if not trial.unperturbed]
    if has_repeats(trial_set):
        distinct_pushes = len(set(labels))
    elif is_stochastic:
        distinct_pushes = len(labels)
    else:
        distinct_pushes = min(len(labels), _USUAL_DIRECTIONS)
    if len(trial_set.equations.load) == 1 and not is_stochastic:
        distinct_pushes = min(distinct_pushes, 2)  # one joint has only two directions
    distinct_pushes = max(distinct_pushes, 1)
    return {
        "repeats": max(round(len(labels) / distinct_pushes), 1),
        "unperturbed": len(trial_set.trials) - len(labels),
        "waveforms" if is_stochastic else "directions": distinct_pushes,
        "labelled": any(labels),
    }

"""The experiment as the recording shows it, in the keys of a design: its protocol, robot and sensors."""

import statistics
from typing import Any

import numpy as np

from armid.arrays import Array, median, rms, run_bounds
from armid.estimation.movement import moves
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.instruments import has_command, has_repeats
from armid.estimation.survey.departures import is_continuous
from armid.signals.smoothing import noise_level

_TENTH_TO_NINE_TENTHS = 0.5067  # of a minimum-jerk rise's duration
_STIFF_SERVO = (20_000.0, 200.0)  # N/m and N s/m, where no command shows the robot's own
_WORST_ROBOT = 0.3  # of the load, that a mass, damper and servo may leave unexplained
_SERVO_OVER_LIMB = 0.5  # a softer servo is taken for none
_USUAL_DIRECTIONS = 8
_SAMPLES_FOR_NOISE = 1000


def infer_design(problem: Problem) -> dict[str, Any] | None:
    """Of the first group of trials; None for a limb that the simulator lacks.

    `start` is the time in s from the alignment at which the trials begin.
    """
    trial_set = problem.trial_sets[0]
    rows, lever = trial_set.equations, problem.lever(trial_set)
    if problem.model.limb.is_linearised or rows.swings_freely:
        return None
    signals, thin = rows.signals, rows.recorded
    raw_load, load = (own.load if own.force is None else own.force for own in (signals, thin))
    is_reach = moves(signals, problem.options)
    is_noise = is_continuous(trial_set) and not is_reach
    drive, robot, pushes = _drive(trial_set, lever, load, is_noise)
    first, last = signals.ends
    start = statistics.median(signals.segments.first[run_bounds(signals.segments.trial)[:-1]].tolist()) * signals.step
    protocol = {"drive": drive, "duration": statistics.median((last - first + 1).tolist()) * signals.step}
    protocol |= _noise(pushes, trial_set) if is_noise else _pulse(pushes, trial_set, start)
    if is_reach:
        ends = [np.degrees(signals.position[:, own].mean(axis=1)).tolist() for own in (first, last)]
        protocol |= {"kind": "reach", "postures_deg": ends}
    sample = np.vstack([lever @ signals.position[:, :_SAMPLES_FOR_NOISE], raw_load[:, :_SAMPLES_FOR_NOISE]])
    position_noise, force_noise = noise_level(sample.T).reshape(2, -1).mean(axis=1).tolist()
    measurement = {"position_noise": position_noise, "force_noise": force_noise, "command": has_command(trial_set)}
    sections = {"protocol": protocol | _counts(trial_set, is_noise), "robot": robot, "measurement": measurement}
    return sections | {"start": start, "plans_differ": bool(problem.plans)}


def _drive(trial_set: TrialSet, lever: Array, load: Array, is_noise: bool) -> tuple[str, dict[str, Any], Array]:
    """How the robot pushed, its [robot] section, and the pushes (axes, samples) in that drive's unit."""
    thin, is_one_joint = trial_set.equations.recorded, len(lever) == 1
    if thin.force is None and not is_one_joint:
        return "torque", {}, _less_the_plan(trial_set, load)
    by_load = "torque" if is_one_joint else "force"
    if thin.command is not None and (found := _robot(trial_set, lever, load)):
        gain, mass, damping, servo, limb = found
        if servo > _SERVO_OVER_LIMB * limb:
            return "position", {"mass": mass, "damping": 0.0, "servo": [servo, damping]}, thin.command * gain / servo
        if not is_one_joint:
            return by_load, {"mass": mass, "damping": damping}, thin.command * gain
    load, motion = _less_the_plan(trial_set, load), _less_the_plan(trial_set, lever @ thin.position)
    if trial_set.motion_is_imposed or (not is_noise and _flatness(motion, trial_set) > _flatness(load, trial_set)):
        return "position", {"damping": 0.0, "servo": list(_STIFF_SERVO)}, motion
    return by_load, {} if is_one_joint else {"mass": 0.0, "damping": 0.0}, load


def _less_the_plan(trial_set: TrialSet, values: Array) -> Array:
    return (
        trial_set.equations.recorded.segments.less_mean_trial(values, 1)
        if trial_set.equations.mean_subtracted
        else values
    )


def _robot(trial_set: TrialSet, lever: Array, load: Array) -> tuple[float, ...] | None:
    """g, m, b and k of F = g × command − m ẍ − b ẋ − k x, and the limb's load per displacement; None if that fits badly."""
    rows, thin = trial_set.equations, trial_set.equations.recorded
    assert rows.command is not None
    if len(rows.command) != len(lever):
        return None
    moving = rows.smoother.smoothed(
        np.array(
            [
                thin.motion.acceleration,
                thin.motion.velocity,
                thin.motion.position,
                load.take(thin.inner_centres, axis=1),
            ]
        )
    )
    parts = np.array([rows.command.take(rows.command_rows, axis=1), *(-lever @ moving[:3]), moving[3]])
    table = rows.smoother.columns(parts).swapaxes(0, 1).reshape(-1, len(parts))
    size = np.sqrt(np.einsum("rc,rc->c", table, table)) + 1e-300
    products = table.T @ table / np.outer(size, size)
    shares = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=1e-12)[0]
    if 1 - shares @ products[:-1, -1] > _WORST_ROBOT**2:
        return None
    gain, *passive = (shares * size[-1] / size[:-1]).tolist()
    return abs(gain), *(max(own, 0.0) for own in passive), float(size[-1] / size[-2])


def _profile(pushes: Array, trial_set: TrialSet) -> tuple[Array, Array]:
    """Times from the alignment, and the perturbed trials' root mean square departure from their start."""
    thin = trial_set.equations.recorded
    segments, pushed = (
        thin.segments,
        np.array([not trial.unperturbed for trial in trial_set.trials])[thin.segments.trial],
    )
    away = segments.from_start(pushes)
    step, weights = segments.steps - segments.first.min(), np.repeat(pushed | (not pushed.any()), segments.length)
    counts = np.bincount(step, weights)
    kept = np.flatnonzero(counts >= counts.max() / 2)
    squares = np.bincount(step, np.einsum("as,as->s", away, away) * weights)
    return (kept + segments.first.min()) * thin.step, np.sqrt(squares[kept] / counts[kept])


def _flatness(pushes: Array, trial_set: TrialSet) -> float:
    """Near 1 for what the robot controls, since that has a plateau."""
    profile = _profile(pushes, trial_set)[1]
    return float(median(profile[profile >= profile.max() / 4]) / max(profile.max(), 1e-300))


def _pulse(pushes: Array, trial_set: TrialSet, start: float) -> dict[str, Any]:
    time, profile = _profile(pushes, trial_set)
    amplitude = float(median(profile[profile >= 0.75 * profile.max()]))

    def passing(share: float, order: int = 1) -> float:
        """The first time, or with `order` −1 the last, at which the profile passes this share of its amplitude."""
        times, values = time[::order], profile[::order]
        at = int(np.argmax(values >= share * amplitude))
        return float(np.interp(share * amplitude, values[max(at - 1, 0) : at + 1], times[max(at - 1, 0) : at + 1]))

    rise, up = (passing(0.9) - passing(0.1)) / _TENTH_TO_NINE_TENTHS, passing(0.5)
    shape = {"amplitude": amplitude, "onset": max(up - rise / 2 - start, 0.0), "rise": rise}
    if profile[-1] > amplitude / 2:
        return shape | {"kind": "step"}
    return shape | {"kind": "pulse", "width": max(passing(0.5, -1) - up, rise)}


def _noise(pushes: Array, trial_set: TrialSet) -> dict[str, Any]:
    """With the flat band that has the same 5th and 95th percentile of power as the longest trial."""
    thin = trial_set.equations.recorded
    centred, longest = thin.segments.centred(pushes, axis=1), thin.segments.length.argmax()
    own = centred[:, thin.segments.segment_of == longest]
    power = np.cumsum(np.square(np.abs(np.fft.rfft(own))).sum(axis=0))
    low, high = np.interp([0.05 * power[-1], 0.95 * power[-1]], power, np.fft.rfftfreq(own.shape[1], thin.step))
    margin = (high - low) / 18
    return {"kind": "stochastic", "amplitude": float(rms(centred)), "band": [max(low - margin, 0.0), high + margin]}


def _counts(trial_set: TrialSet, is_noise: bool) -> dict[str, Any]:
    labels = [trial.labels.get("perturbation", "") for trial in trial_set.trials if not trial.unperturbed]
    kinds = len(set(labels)) if has_repeats(trial_set) else len(labels)
    if not (is_noise or has_repeats(trial_set)):
        kinds = min(kinds, _USUAL_DIRECTIONS)
    if len(trial_set.equations.load) == 1 and not is_noise:
        kinds = min(kinds, 2)
    kinds = max(kinds, 1)
    counts = {"repeats": max(round(len(labels) / kinds), 1), "unperturbed": len(trial_set.trials) - len(labels)}
    return counts | {"waveforms" if is_noise else "directions": kinds, "labelled": any(labels)}

"""`armid.calibrate`: find the force sensor's faults from a run in which the robot shakes its empty handle.

With vectors in the plane written as complex numbers x + iy, the sensor then reads

    F(t) = bias + gain · a(t − delay),    gain = ± handle_mass · e^(−i rotation),

where F is in N and a is the handle's acceleration in m/s². The sign says which way the sensor counts its force. Only the
delay enters nonlinearly, so it is found on a grid and refined by Gauss–Newton steps.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from armid._version import OUTPUT_FORMAT
from armid.arrays import Array
from armid.display import html_table
from armid.errors import ArmidError, Notice, system_faults
from armid.estimation.preparation.trial_signals import check_two_links, common_step
from armid.recordings.corrections import hand_path, sensor_angle
from armid.recordings.lookup import SetupLike
from armid.recordings.reading import Reading, Source
from armid.recordings.recording import Recording
from armid.results.intervals import interval_table
from armid.setup import Setup
from armid.signals.smoothing import derivatives, filter_at, highest_cutoff, smoothing_kernel
from armid.signals.trial import Trial
from armid.tables import round_to_error

_MAX_DELAY = 0.05  # s; the delay is looked for this far to either side of zero
_DELAY_GRID_POINTS = 41  # 2.5 ms apart, which is a small part of a period of the shaking
_GAUSS_NEWTON_STEPS = 8  # from the best point of the grid
_JACKKNIFE_BLOCKS = 16  # the residuals are correlated in time, so the run is left out a block at a time
_MIN_SAMPLES = 4 * _JACKKNIFE_BLOCKS
_SAMPLES_PER_KERNEL = 6  # smoothed samples that are closer together mostly repeat each other
_MIN_VAF = 0.2  # if the handle explains less of the force's variance, the run is refused
_GOOD_VAF = 0.9  # and below this it is warned of
_PLAUSIBLE_MASS = (0.02, 3.0)  # kg; beyond these, suspect the units or a hand on the handle

_UNITS = {"handle_mass": "kg", "delay": "s", "rotation_deg": "deg", "bias_x": "N", "bias_y": "N"}


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `calibrate` returns.

    Attributes:
        force_on: "hand" or "handle": the sign that leaves a rotation within ±90°.
        vaf: The share of the force's variance that the handle accounts for.
        warnings: Each `Notice` about the run.
    """

    values: Array
    errors: Array
    force_on: str
    vaf: float
    warnings: tuple[Notice, ...]

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Return the handle's mass in kg, the delay in s, the rotation in degrees, and the bias in N.

        Args:
            level: The confidence level of the intervals, from 0 to 1.

        Returns:
            A row for each: estimate, se, low, high, unit and dof.
        """
        dof = _JACKKNIFE_BLOCKS - 1
        return interval_table(list(_UNITS), self.values, self.errors, dof, list(_UNITS.values()), level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """Return what `armid calibrate --json` prints, with intervals at this `level`."""
        return {
            "format": OUTPUT_FORMAT,
            "level": level,
            "force_on": self.force_on,
            "parameters": self.table(level).to_dict(orient="index"),
            "vaf": self.vaf,
            "warnings": [asdict(notice) for notice in self.warnings],
        }

    def __repr__(self) -> str:
        mass, delay, rotation = self.values[:3]
        return f"<Calibration: handle {mass:.3g} kg, delay {1000 * delay:.3g} ms, rotation {rotation:.3g} degrees>"

    def _repr_html_(self) -> str:
        caption = f"Calibration, with the force on the {self.force_on}. Variance accounted for: {self.vaf:.1%}."
        return html_table(caption, self.table(), self.warnings)

    def summary(self, level: float = 0.95) -> str:
        """Return the `[sensor]` block to paste, with the intervals at this `level` as comments."""
        estimates = {}
        intervals = {}
        for name, row in self.table(level).iterrows():
            estimates[name], low, high = round_to_error(row[["estimate", "low", "high"]], row["se"])
            intervals[name] = f"{low} to {high}"

        lines = [
            f"# The handle accounts for {self.vaf:.1%} of the force's variance. Comments give {100 * level:.4g}% intervals.",
            "[sensor]",
            f'force_on = "{self.force_on}"',
        ]
        for name in ("handle_mass", "delay", "rotation_deg"):
            setting = f"{name} = {estimates[name]}"
            lines.append(f"{setting:28} # {intervals[name]} {_UNITS[name]}")
        setting = f"bias = [{estimates['bias_x']}, {estimates['bias_y']}]"
        lines.append(f"{setting:28} # {intervals['bias_x']} and {intervals['bias_y']} N; it drifts between sessions")
        return "\n".join(lines)


@dataclass(frozen=True)
class _SmoothedPiece:
    """An evenly sampled part of the run, smoothed, in the sensor's axes and as complex numbers.

    Attributes:
        time: The instants that are fitted, in s.
        force: The sensor's reading at those instants, in N.
        acceleration: The handle's, in m/s², as a function of time, so that it can be delayed by any amount.
    """

    time: Array
    force: Array
    acceleration: CubicSpline


@dataclass(frozen=True)
class _Regression:
    """The least-squares fit of gain and bias at one delay. Its rows are the n real parts, then the n imaginary ones.

    Attributes:
        parameters: (5,): Re gain, Im gain, Re bias, Im bias, and the delay.
        jacobian: (2n, 5): the derivatives of the predicted force by those.
        residual: (2n,): the measured less the predicted force, in N.
    """

    parameters: Array
    jacobian: Array
    residual: Array

    @property
    def sum_of_squares(self) -> float:
        return float(np.square(self.residual).sum())

    def gauss_newton_step(self, rows: Array | slice = slice(None)) -> Array:
        """Return the parameters after one Gauss–Newton step on these rows."""
        return self.parameters + np.linalg.lstsq(self.jacobian[rows], self.residual[rows], rcond=None)[0]


@system_faults()
def calibrate(source: Source, setup: SetupLike | None = None) -> Calibration:
    """Fit the force sensor's handle mass, delay, rotation, bias and sign to a run with nobody holding the handle.

    Args:
        source: The run, as for `read`.
        setup: As for `read`. No geometry is needed, and of [sensor] only the scale and a moving link count.

    Returns:
        A `Calibration`, whose `summary()` is the [sensor] block to paste.
    """
    recording = Reading(raw=True).recording(source, setup)
    check_two_links(replace(recording, setup=Setup()), "calibrate")  # on three axes, x and y are calibrated
    place = recording.trials[0].source
    pieces = _smooth_run(recording)
    force = np.concatenate([piece.force for piece in pieces]) if pieces else np.empty(0)
    if len(force) < _MIN_SAMPLES or not np.ptp(force.real) > 0:
        raise ArmidError(f"{place}: the run is too short, or its force never changes. Record 5 s or more of shaking.")

    regression = _fit_delay(pieces)
    vaf = float(1 - regression.sum_of_squares / np.square(np.abs(force - force.mean())).sum())
    if not vaf > _MIN_VAF:
        raise ArmidError(
            f"{place}: the force does not follow the handle's acceleration, which explains {max(vaf, 0):.0%} of it. "
            "Let the robot shake the handle at a few Hz with nobody holding it, and check that the axes are not mirrored."
        )

    sign = np.sign(regression.parameters[0])
    scale = recording.setup.sensor.scale[:2]
    values = _to_settings(regression.parameters, sign, scale)
    replicates = [_to_settings(parameters, sign, scale) for parameters in _leave_blocks_out(regression)]
    errors = np.sqrt((_JACKKNIFE_BLOCKS - 1) * np.var(replicates, axis=0))
    notices = _check_calibration(handle_mass=values[0], delay=values[1], vaf=vaf)
    return Calibration(values, errors, "hand" if sign > 0 else "handle", vaf, (*recording.warnings, *notices))


def _smooth_run(recording: Recording) -> list[_SmoothedPiece]:
    """Return the smoothed pieces of the run, without those that are too short to delay."""
    step = common_step(recording.trials)
    kernel = smoothing_kernel(min(recording.setup.fit.cutoff, highest_cutoff(step)), step)
    pieces = []
    for trial in recording.trials:
        for piece in trial.even_pieces(step):
            if "force" not in piece.signals:
                raise ArmidError(f"{piece.place}: there are no columns fx, fy to calibrate. Name them under [columns].")
            smoothed = _smooth_piece(piece, recording.setup, kernel, step)
            if smoothed:
                pieces.append(smoothed)
    return pieces


def _smooth_piece(piece: Trial, setup: Setup, kernel: Array, step: float) -> _SmoothedPiece | None:
    """Smooth the force and the acceleration with the same kernel, which keeps the relation between them."""
    centres = np.arange(len(kernel) // 2, len(piece.time) - len(kernel) // 2)
    margin = round(1.5 * _MAX_DELAY / step)  # samples; a delayed instant must stay well inside the spline
    if len(centres) <= 2 * margin:
        return None
    acceleration_in_room = derivatives(hand_path(piece), step)[1] @ [1, 1j]
    acceleration = acceleration_in_room * np.exp(-1j * sensor_angle(piece, setup))
    force = piece.signals["force"] * setup.sensor.scale[:2]
    ax, ay, fx, fy = filter_at(np.vstack([acceleration.real, acceleration.imag, force.T]), kernel, centres)

    time = piece.time[centres]
    fitted = slice(margin, -margin, max(len(kernel) // _SAMPLES_PER_KERNEL, 1))
    return _SmoothedPiece(time[fitted], (fx + 1j * fy)[fitted], CubicSpline(time, ax + 1j * ay))


def _fit_delay(pieces: list[_SmoothedPiece]) -> _Regression:
    """Return the regression at the delay that leaves the least residual."""
    grid = np.linspace(-_MAX_DELAY, _MAX_DELAY, _DELAY_GRID_POINTS)
    regression = min((_regress(pieces, delay) for delay in grid), key=lambda candidate: candidate.sum_of_squares)
    for _ in range(_GAUSS_NEWTON_STEPS):
        delay = regression.gauss_newton_step()[-1]
        regression = _regress(pieces, float(np.clip(delay, -_MAX_DELAY, _MAX_DELAY)))
    return regression


def _regress(pieces: list[_SmoothedPiece], delay: float) -> _Regression:
    """Fit F = gain · a(t − delay) + bias at this delay in s, and add the column ∂F/∂delay = −gain · ȧ(t − delay)."""
    force = np.concatenate([piece.force for piece in pieces])
    acceleration = np.concatenate([piece.acceleration(piece.time - delay) for piece in pieces])
    jerk = np.concatenate([piece.acceleration(piece.time - delay, nu=1) for piece in pieces])

    ones = np.ones(len(force))
    regressor = _stack_real_and_imaginary(np.column_stack([acceleration, 1j * acceleration, ones, 1j * ones]))
    measured = _stack_real_and_imaginary(force)
    coefficients = np.linalg.lstsq(regressor, measured, rcond=None)[0]

    gain = complex(coefficients[0], coefficients[1])
    jacobian = np.column_stack([regressor, _stack_real_and_imaginary(-gain * jerk)])
    return _Regression(np.append(coefficients, delay), jacobian, measured - regressor @ coefficients)


def _stack_real_and_imaginary(values: Array) -> Array:
    return np.concatenate([values.real, values.imag])


def _leave_blocks_out(regression: _Regression) -> list[Array]:
    """Return the jackknife's replicates: the parameters without each block of the run in turn."""
    samples = len(regression.residual) // 2
    block_of_sample = np.arange(samples) * _JACKKNIFE_BLOCKS // samples
    block_of_row = np.tile(block_of_sample, 2)
    return [regression.gauss_newton_step(block_of_row != block) for block in range(_JACKKNIFE_BLOCKS)]


def _to_settings(parameters: Array, sign: float, scale: tuple[float, ...]) -> Array:
    """Convert a regression's parameters to the settings in `_UNITS`. The bias is that before the sensor's `scale`."""
    gain_real, gain_imaginary, bias_x, bias_y, delay = parameters
    gain = sign * complex(gain_real, gain_imaginary)
    rotation_deg = -np.degrees(np.angle(gain))
    return np.array([abs(gain), delay, rotation_deg, bias_x / scale[0], bias_y / scale[1]])


def _check_calibration(handle_mass: float, delay: float, vaf: float) -> list[Notice]:
    notices = []
    if vaf < _GOOD_VAF or abs(delay) >= _MAX_DELAY:
        cause = (
            f"An empty handle explains only {vaf:.0%} of the force, or its delay is beyond {1000 * _MAX_DELAY:g} ms."
        )
        notices.append(Notice("poor_fit", f"{cause} Shake it harder, with nobody holding it, and check the columns."))
    lightest, heaviest = _PLAUSIBLE_MASS
    if not lightest < handle_mass < heaviest:
        message = f"A handle of {handle_mass:.2g} kg is unlikely. Check [units], and that nobody held it."
        notices.append(Notice("implausible_size", message))
    return notices

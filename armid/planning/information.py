"""The Fisher information that the trials at one posture, or to one target, hold about the limb's parameters.

The equation of motion is a regression, load = W θ + error, so the information is Wᵀ Σ⁻¹ W. W is the regressor of the
noise-free motion, and Σ is the covariance in time of the equation's error.
"""

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.preparation.equations import ROWS_PER_PERIOD
from armid.mechanics import regressor
from armid.mechanics.kinematics import jacobian
from armid.model.model import Model
from armid.signals.lagging import History
from armid.signals.segments import Segments
from armid.signals.smoothing import antialiasing_kernel, derivatives, filter_at, highest_cutoff, smoothing_kernel
from armid.signals.whitening import filter_from_covariance, whiten
from armid.simulation.design import Design
from armid.simulation.motion import NOISE_CORNER

BANDWIDTH = 40.0  # Hz; a sensor's noise leaves nothing to learn above it
_EDGE_SAMPLES = 4  # left out at each end of a trial: half the widest central difference
_FEWEST_ROWS = 3  # in a trial, of which its unknown offset takes one
_EXACT_SHARE_OF_RATE = 0.1  # noise-free angles need little smoothing, so derivatives are exact up to this frequency
_HIGHEST_WHITENING_ORDER = 160  # rows; a trial up to this long is whitened exactly
_FITTED_WHITENING_ORDER = 4  # rows; a fit whitens with a short autoregression
_SPECTRUM_SECONDS = 8.0  # the least span of lags, so that the noise's autocovariance dies out before it wraps around
_LEAST_NOISE = 1e-6  # N m, so that a design without noise still has a finite information


def time_origin(design: Design) -> float:
    """Return the time in a trial, in s, from which a fit counts: the onset if it aligns the trials, or else 0."""
    return design.protocol.onset if design.fit.align else 0.0


def fisher_information(design: Design, model: Model, truth: Array, angles: Array, *, as_fitted: bool) -> Array:
    """Return Wᵀ Σ⁻¹ W (parameters, parameters), summed over all repeats of these trials.

    Σ⁻¹ is applied as an autoregressive whitening filter. Each trial's offset on each axis is taken to be unknown.

    Args:
        design: Gives the noise, the sampling rate and the number of repeats.
        model: Gives the columns of W.
        truth: The model's parameters, at which the columns of its nonlinear ones are taken.
        angles: (trials, samples, joints) in rad, of one noise-free repeat. An unperturbed trial, if any, is the last.
        as_fitted: Whether to use the design's own window and cutoff, and not whole trials up to `BANDWIDTH`.
    """
    trials, samples, joints = angles.shape
    kernel, stride = _smoothing(design, as_fitted)
    row_samples = _row_samples(design, samples, len(kernel), stride, as_fitted)

    columns = model.columns(_differentiate(design, angles), truth)  # (parameters, joints, trials, samples)
    smoothed = filter_at(columns, kernel, row_samples)
    weighted = _weight_by_repeats(design, smoothed)
    rows = weighted.reshape(len(columns), joints, -1).transpose(1, 2, 0)  # (joints, rows of all trials, parameters)

    order = _FITTED_WHITENING_ORDER if as_fitted else min(len(row_samples) - 1, _HIGHEST_WHITENING_ORDER)
    covariance = _error_covariance(design, angles[0, 0], kernel, stride, order)
    segments = _equal_segments(trials, len(row_samples))
    whitened = whiten(segments.centred(rows, axis=1), filter_from_covariance(covariance, joints), segments)
    whitened = whitened.reshape(-1, len(columns))
    return whitened.T @ whitened


def _smoothing(design: Design, as_fitted: bool) -> tuple[Array, int]:
    """Return the low-pass kernel, and the number of samples from one row of the regression to the next."""
    step = 1 / design.measurement.rate
    cutoff = min(design.fit.cutoff if as_fitted else BANDWIDTH, highest_cutoff(step))
    kernel = smoothing_kernel(cutoff, step)
    stride = max(int(1 / (ROWS_PER_PERIOD * cutoff * step)), 1)
    if not as_fitted:
        # Position noise grows as ω², and what aliases down from the rows' rate would drown a quiet arm.
        kernel = np.convolve(kernel, antialiasing_kernel(stride))
    return kernel, stride


def _row_samples(design: Design, samples: int, kernel_length: int, stride: int, as_fitted: bool) -> Array:
    """Return the indices of the samples in a trial on which the regression's rows are centred."""
    margin = kernel_length // 2 + _EDGE_SAMPLES
    centres = np.arange(margin, samples - margin, stride)
    if as_fitted and design.fit.window:
        start, end = design.fit.window
        step = 1 / design.measurement.rate
        time = step * centres - time_origin(design)
        centres = centres[(time >= start) & (time <= end)]
    if len(centres) < _FEWEST_ROWS:
        raise ArmidError(
            "the trials, or [fit] window, are too short to filter. Lengthen [protocol] duration or the window."
        )
    return centres


def _differentiate(design: Design, angles: Array) -> regressor.Motion:
    """Return the motion, in arrays (joints, trials, samples), of these angles (trials, samples, joints)."""
    trials, samples, joints = angles.shape
    step = 1 / design.measurement.rate
    channels = angles.swapaxes(0, 1).reshape(samples, trials * joints)
    velocity, acceleration = derivatives(channels, step, _EXACT_SHARE_OF_RATE / step)
    return regressor.Motion(
        angles.transpose(2, 0, 1),
        velocity.reshape(samples, trials, joints).transpose(2, 1, 0),
        acceleration.reshape(samples, trials, joints).transpose(2, 1, 0),
        step * np.arange(samples) - time_origin(design),
        past=History(_equal_segments(trials, samples), step),
    )


def _weight_by_repeats(design: Design, columns: Array) -> Array:
    """Scale each trial's columns (parameters, joints, trials, rows) by the square root of how often it is run."""
    protocol = design.protocol
    repeats = np.full(columns.shape[2], protocol.repeats)
    if protocol.catch_trials:
        repeats[-1] = protocol.catch_trials
    if protocol.kind == "reach" or design.fit.profile:
        # The subject's plan is unknown too, so what all trials share tells nothing.
        columns = columns - np.average(columns, axis=2, weights=repeats, keepdims=True)
    return columns * np.sqrt(repeats)[:, None]


def _equal_segments(count: int, length: int) -> Segments:
    """Return one segment of this length for each of `count` trials."""
    return Segments(np.arange(count), np.zeros(count, dtype=int), np.full(count, length))


def _error_covariance(design: Design, posture: Array, kernel: Array, stride: int, order: int) -> Array:
    """Return the covariance, in (N m)², of `order` + 1 successive smoothed errors that are `stride` samples apart.

    It is block Toeplitz, with a block (joints, joints) for each lag. The blocks are the inverse Fourier transform of
    the error's spectrum times the kernel's squared gain.
    """
    rate = design.measurement.rate
    fft_length = 2 * max(round(_SPECTRUM_SECONDS * rate / 2), order * stride + len(kernel))
    spectrum = _error_spectrum(design, posture, np.fft.rfftfreq(fft_length, 1 / rate))
    kernel_gain = np.abs(np.fft.rfft(kernel, fft_length))
    autocovariance = np.fft.irfft(spectrum * kernel_gain[:, None, None] ** 2, axis=0)

    rows = np.arange(order + 1)
    blocks = autocovariance[stride * np.subtract.outer(rows, rows)]  # (rows, rows, joints, joints)
    return blocks.swapaxes(1, 2).reshape(len(posture) * len(rows), -1)


def _error_spectrum(design: Design, posture: Array, frequencies: Array) -> Array:
    """Return the spectrum (frequencies, joints, joints) of the equation's error, at frequencies in Hz.

        S(ω) = motor noise + Jᵀ J × force noise + Z(ω) J⁻¹ J⁻ᵀ Z(ω)ᴴ × position noise,    Z = K + iω B − ω² I

    J is the Jacobian at the posture, or the identity where the sensors are on the joints. Motor noise is low-pass of
    first order. S is scaled so that white noise has its variance per sample, in (N m)², at every frequency.
    """
    subject = design.subject
    sensors = design.measurement
    joints = len(posture)
    omega = 2 * np.pi * frequencies[:, None, None]
    sensor_jacobian = np.eye(joints) if design.on_joints else jacobian(posture, design.arm)

    signal_dependent_noise = subject.noise_per_torque * sensor_jacobian.T @ design.protocol.steady_load[:joints]
    motor_variance = subject.motor_noise**2 + signal_dependent_noise**2
    corner = 2 * np.pi * NOISE_CORNER
    from_motor = np.diag(motor_variance) * 2 * corner * sensors.rate / (omega**2 + corner**2)

    force_variance = _sensor_variance(sensors.force_noise, sensors.force_resolution)
    from_force = force_variance * sensor_jacobian.T @ sensor_jacobian

    stiffness, damping = subject.matrices
    impedance = stiffness + 1j * omega * damping - omega**2 * subject.inertia_at(posture)
    torque_per_position = impedance @ np.linalg.inv(sensor_jacobian)
    position_variance = _sensor_variance(sensors.position_noise, sensors.position_resolution)
    from_position = position_variance * torque_per_position @ torque_per_position.conj().swapaxes(1, 2)

    return from_motor + from_force + from_position + _LEAST_NOISE**2 * np.eye(joints)


def _sensor_variance(noise: float, resolution: float) -> float:
    """Return the variance of the noise plus that of rounding, which is uniform over one step of the resolution."""
    return noise**2 + resolution**2 / 12

"""The Cramér–Rao bound of a design: (Σ Wᵀ Σ⁻¹ W)⁻¹, with each trial's two offsets unknown.

W is the regressor of the noise-free motion, and Σ the covariance in time of the equation's error, whose spectrum is

    S(ω) = motor noise + Jᵀ J × force noise + Z(ω) J⁻¹ J⁻ᵀ Z(ω)ᴴ × position noise,    Z = K + iω B − ω² I.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.estimation.preparation.equations import ROWS_PER_PERIOD
from armid.mechanics import regressor
from armid.mechanics.kinematics import jacobian
from armid.model.model import Model
from armid.model.parameters import Parameter, scales
from armid.signals.lagging import History
from armid.signals.segments import Segments
from armid.signals.smoothing import derivatives, filter_at, highest_cutoff, smoothing_kernel, thinning_kernel
from armid.signals.whitening import filter_from_covariance, whiten
from armid.simulation.design import Design
from armid.simulation.feedforward import stiffness_gain
from armid.simulation.motion import NOISE_CORNER, TrueMotion, true_motion
from armid.simulation.protocols import posture_label

BANDWIDTH = 40.0  # Hz; a sensor's noise leaves nothing to learn above it
_LONGEST_MEMORY = 160  # rows; a trial up to this long is whitened exactly
_SPECTRUM_SECONDS = 8.0
_LEAST_NOISE = 1e-6  # N m, so that a design without noise still has a finite information
_HOPELESS = 3.0  # a bound this many times the parameter's scale


@dataclass(frozen=True, eq=False)
class Demands:
    """What a design asks of the subject: the peak force (N, or N m at a joint), excursion (m, or rad) and total time (s)."""

    force: float
    force_unit: str
    excursion: float
    duration: float
    excursion_unit: str


@dataclass(frozen=True, eq=False)
class Bound:
    parameters: tuple[Parameter, ...]
    truth: Array
    covariance: Array
    demands: Demands

    @property
    def errors(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    @property
    def scales(self) -> Array:
        """A parameter whose truth is nil is measured in its own unit."""
        found = scales(self.parameters, self.truth)
        return np.where(found > 1e-9, found, 1.0)

    def of(self, parameters: tuple[Parameter, ...], design: Design) -> "Bound":
        """The bound for the parameters that a method reports: fewer, or others too, for which it is NaN."""
        at = [self.parameters.index(p) if p in self.parameters else -1 for p in parameters]
        covariance = np.pad(self.covariance, (0, 1), constant_values=np.nan)[np.ix_(at, at)]
        return Bound(parameters, true_values(design, parameters), covariance, self.demands)

    def least_seen(self, count: int = 3) -> list[tuple[float, dict[str, float]]]:
        """The combinations of parameters, each over its scale, with the largest bounds: (bound, weights)."""
        variances, directions = np.linalg.eigh(np.nan_to_num(self.covariance) / np.outer(self.scales, self.scales))
        found = []
        for variance, direction in zip(variances[::-1][:count], directions.T[::-1], strict=False):
            order = np.argsort(-np.abs(direction))
            weights = {self.parameters[at].name: float(direction[at] * np.sign(direction[order[0]])) for at in order}
            found.append((float(np.sqrt(max(variance, 0))), {name: w for name, w in weights.items() if abs(w) > 0.2}))
        return found


def fits_its_reflex(design: Design) -> bool:
    return design.subject.has_reflex and bool(design.model.reflex) and not design.fitted_model.has_stretch_reflex


def cramer_rao(design: Design, *, as_fitted: bool = False, plain: bool = False) -> Bound:
    """The bound from whole trials up to 40 Hz or, `as_fitted`, from the design's own window and cutoff.

    It counts a reflex that the subject has and the model fits, unless `plain`.
    """
    protocol, model = design.protocol, design.fitted_model
    model = model if fits_its_reflex(design) and not plain else model.only(model.plain)
    once = design.quiet.changed(
        {"subject.drift": 0, "protocol.repeats": 1, "protocol.unperturbed": min(protocol.catch_trials, 1)}
    )
    motion = true_motion(once, np.random.default_rng(0))
    separate = len(protocol.places) > 1 and ("movement" if protocol.kind == "reach" else "posture") in design.model.per
    cells = [posture_label(posture) if separate else "" for posture in protocol.places]
    layout = model.lay_out(list(dict.fromkeys(cells)))
    information, truth = np.zeros((layout.expand.shape[1],) * 2), true_values(design, layout.parameters)
    for index, cell in enumerate(cells):
        expand = layout.expand[layout.columns[cell]]
        angle = motion.angle[motion.schedule.posture == index, :: motion.stride]
        information += expand.T @ _information(design, model, truth[layout.columns[cell]], angle, as_fitted) @ expand
    size = np.sqrt(np.diag(information)) + 1e-30
    strengths, directions = np.linalg.eigh(information / np.outer(size, size))
    free = (directions / np.maximum(strengths, 1e-24)) @ directions.T / np.outer(size, size)
    return Bound(layout.parameters, truth, layout.expand @ free @ layout.expand.T, _demands(design, motion))


def true_values(design: Design, parameters: Sequence[Parameter]) -> Array:
    """The subject's own values. In a span of a profile, K is its mean over that span. A reflex's share is the closest."""
    known, origin = design.subject.parameters | design.subject.reflex_parameters, _origin(design)
    reflexes = (design.subject.reflex_stiffness, design.subject.reflex_damping)
    for name, gain, own in zip(("reflex_k", "reflex_b"), reflexes, design.subject.matrices, strict=True):
        known[name] = float(np.ravel(gain)[: own.size] @ own.ravel() / max(np.square(own).sum(), 1e-300))
    values = np.array([known.get(p.base, 0.0) for p in parameters])
    for at, parameter in enumerate(parameters):
        if parameter.span and design.subject.limb.terms[parameter.term].order == 0:
            values[at] *= stiffness_gain(design.subject, origin + np.linspace(*parameter.span)).mean()
    return values


def _origin(design: Design) -> float:
    return design.protocol.onset if design.fit.align else 0.0


def check_identifiable(design: Design, bound: Bound) -> None:
    hopeless = [
        p.name for p, error in zip(bound.parameters, bound.errors / bound.scales, strict=True) if error > _HOPELESS
    ]
    protocol = design.protocol
    one_line = not protocol.is_continuous and protocol.directions < 3 and protocol.joints > 1
    if protocol.amplitude == 0:
        raise ArmidError("[protocol] amplitude is 0, so nothing moves and nothing can be identified. Raise it.")
    if one_line and not design.model.fixed and any(term.per_cell for term in design.fitted_model.intrinsic):
        raise ArmidError(
            f"[protocol] directions is {protocol.directions}, so every push lies on one line, which cannot identify a "
            "2×2 stiffness or damping. Use at least 3."
        )
    if hopeless:
        raise ArmidError(
            f"this design cannot identify {listing(hopeless)}: the best possible error is over {_HOPELESS:g} times the "
            "parameter's size. Raise [protocol] amplitude, add postures, or take some out with [model] terms or fixed."
        )


def _demands(design: Design, motion: TrueMotion) -> Demands:
    return Demands(
        force=float(np.sqrt(np.einsum("tsj,tsj->ts", motion.load, motion.load).max())),
        force_unit="N m" if design.on_joints else "N",
        excursion=float(np.linalg.norm(motion.position - motion.position[:, :1], axis=2).max()),
        duration=design.protocol.trials * design.protocol.duration,
        excursion_unit="m" if design.subject.limb.hand else "rad",
    )


def _information(design: Design, model: Model, truth: Array, angle: Array, as_fitted: bool) -> Array:
    """Wᵀ Σ⁻¹ W over all repeats of the trials (trials, samples, joints) of one place, with Σ⁻¹ as a long autoregression."""
    step, (trials, samples, axes) = 1 / design.measurement.rate, angle.shape
    cutoff = min(design.fit.cutoff if as_fitted else BANDWIDTH, highest_cutoff(step))
    kernel, stride = smoothing_kernel(cutoff, step), max(int(1 / (ROWS_PER_PERIOD * cutoff * step)), 1)
    if not as_fitted:  # position noise grows as ω², and what folds down from the rows' rate would drown a quiet arm
        kernel = np.convolve(kernel, thinning_kernel(stride))
    centres = np.arange(len(kernel) // 2 + 4, samples - len(kernel) // 2 - 4, stride)
    if as_fitted and design.fit.window:
        time = step * centres - _origin(design)
        centres = centres[(time >= design.fit.window[0]) & (time <= design.fit.window[1])]
    if len(centres) < 3:
        raise ArmidError(
            "the trials, or [fit] window, are too short to filter. Lengthen [protocol] duration or the window."
        )
    side_by_side = angle.swapaxes(0, 1).reshape(samples, -1)
    velocity, acceleration = (
        d.reshape(samples, trials, axes).swapaxes(0, 1) for d in derivatives(side_by_side, step, 0.1 / step)
    )
    q, speed, change = (np.moveaxis(values, 2, 0) for values in (angle, velocity, acceleration))
    past = History(Segments(np.arange(trials), np.zeros(trials, dtype=int), np.full(trials, samples)), step)
    columns = model.columns(
        regressor.Motion(q, speed, change, step * np.arange(samples) - _origin(design), past=past), truth
    )
    smooth, counts = filter_at(columns, kernel, centres), np.full(trials, design.protocol.repeats)
    counts[-1] = design.protocol.catch_trials or counts[-1]
    if design.protocol.kind == "reach" or design.fit.profile:  # the subject's plan is unknown too
        smooth = smooth - np.average(smooth, axis=2, weights=counts, keepdims=True)
    rows = (smooth * np.sqrt(counts)[:, None]).reshape(len(smooth), axes, -1).transpose(1, 2, 0)
    runs = Segments(np.arange(trials), np.zeros(trials, dtype=int), np.full(trials, len(centres)))
    covariance = _error_covariance(
        design, angle[0, 0], kernel, stride, 4 if as_fitted else min(len(centres) - 1, _LONGEST_MEMORY)
    )
    white = whiten(runs.centred(rows, axis=1), filter_from_covariance(covariance, axes), runs).reshape(
        -1, rows.shape[2]
    )
    return white.T @ white


def _error_covariance(design: Design, posture: Array, kernel: Array, stride: int, order: int) -> Array:
    """Of `order` + 1 successive smoothed errors, `stride` samples apart."""
    subject, sensors, on_joints = design.subject, design.measurement, design.on_joints
    count = 2 * max(round(_SPECTRUM_SECONDS * sensors.rate / 2), order * stride + len(kernel))
    omega = 2 * np.pi * np.fft.rfftfreq(count, 1 / sensors.rate)[:, None, None]
    lever = np.eye(len(posture)) if on_joints else jacobian(posture, design.arm)
    stiffness, damping = subject.matrices
    impedance = stiffness + 1j * omega * damping - omega**2 * subject.inertia_at(posture)
    through = impedance @ np.linalg.inv(lever)
    corner = 2 * np.pi * NOISE_CORNER
    motor = (
        subject.motor_noise**2 + (subject.noise_per_torque * lever.T @ design.protocol.steady_load[: len(posture)]) ** 2
    )
    spectrum = (
        np.diag(motor) * 2 * corner * sensors.rate / (omega**2 + corner**2)
        + (sensors.force_noise**2 + sensors.force_resolution**2 / 12) * lever.T @ lever
        + (sensors.position_noise**2 + sensors.position_resolution**2 / 12) * through @ through.conj().swapaxes(1, 2)
        + _LEAST_NOISE**2 * np.eye(len(posture))
    )
    lagged = np.fft.irfft(spectrum * np.abs(np.fft.rfft(kernel, count))[:, None, None] ** 2, axis=0)
    lags = stride * np.subtract.outer(np.arange(order + 1), np.arange(order + 1))
    return lagged[lags].swapaxes(1, 2).reshape(len(posture) * (order + 1), -1)

"""One joint of a patient, which a stiff motor stretches or which swings freely:

    τ = I q̈ + B q̇ + K (q − rest) + tissue(q) + g1 g cos q + reflex − motor noise
    tissue(q) = exp(r (q − high)) − exp(r (low − q)),  in N m
    T reflex′ + reflex = side × gain × max(side × (q + μ q̇ − λ), 0) one delay earlier, while side × q̇ > 0

It shares no code with the terms that fit these, so that a forecast is a check of them.
"""

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.equations import GRAVITY
from armid.simulation.design import Design
from armid.simulation.protocols import minimum_jerk
from armid.simulation.sections import Subject

_MOVING = 1e-3  # rad/s


def _elastic_torque(subject: Subject, angle: Array) -> Array:
    """Return the torque in N m that holds the joint still at these angles in rad."""
    torque = np.multiply(subject.stiffness, angle - np.radians(subject.rest_deg)) + subject.weight * GRAVITY * np.cos(
        angle
    )
    if subject.range_deg:
        low, high = np.radians(subject.range_deg)
        torque += np.exp(subject.tissue_rate * (angle - high)) - np.exp(subject.tissue_rate * (low - angle))
    return torque


def _reflex_drive(subject: Subject, angle: Array, velocity: Array) -> Array:
    """Return the reflex's torque for a gain of 1, before its delay and its lag."""
    side = 1 if subject.reflex_side == "rising" else -1
    beyond = side * (angle + subject.threshold_lead * velocity - np.radians(subject.threshold_deg))
    return side * np.maximum(beyond, 0) * (side * velocity > _MOVING)


def _draw_gains(subject: Subject, trials: int, random: np.random.Generator) -> Array:
    sigma = np.sqrt(np.log1p(subject.reflex_variability**2))
    return subject.threshold_gain * random.lognormal(-(sigma**2) / 2, sigma, trials)


def stretch(
    design: Design, speeds: Array, noise: Array, step: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """Return the angle and the torque (trials, steps), for each trial's speed in rad/s and its `noise` in N m."""
    from scipy.integrate import cumulative_trapezoid
    from scipy.signal import lfilter

    subject, protocol = design.subject, design.protocol
    (start,), (end,) = np.radians(protocol.postures_deg)
    time = step * np.arange(noise.shape[1]) - protocol.onset
    stops = abs(end - start) / speeds[:, None]
    is_moving = minimum_jerk(time, protocol.rise) - minimum_jerk(time - stops, protocol.rise)
    velocity = np.sign(end - start) * speeds[:, None] * is_moving
    angle = start + cumulative_trapezoid(velocity, dx=step, initial=0)

    drive = _draw_gains(subject, len(speeds), random)[:, None] * _reflex_drive(subject, angle, velocity)
    delayed = np.array([np.interp(time - subject.reflex_delay, time, of_trial) for of_trial in drive])
    decay = np.exp(-step / subject.reflex_time_constant)
    reflex = lfilter([(1 - decay) / 2] * 2, [1, -decay], delayed)
    torque = np.multiply(subject.inertia, np.gradient(velocity, step, axis=1)) + np.multiply(subject.damping, velocity)
    return angle, torque + _elastic_torque(subject, angle) + reflex - noise


def swing(design: Design, noise: Array, step: float, random: np.random.Generator) -> Array:
    """Return the angle (trials, steps) of a limb that is released at time 0, by the leapfrog method."""
    subject = design.subject
    trials, steps = noise.shape
    gains = _draw_gains(subject, trials, random)
    angle = np.full((steps + 1, trials), np.radians(design.protocol.postures_deg[0][0]))
    drive = np.zeros((steps, trials))
    velocity, reflex = np.zeros((2, trials))
    delay = round(subject.reflex_delay / step)
    with np.errstate(all="ignore"):
        for now in range(steps):
            drive[now] = gains * _reflex_drive(subject, angle[now], velocity)
            reflex += step / subject.reflex_time_constant * (drive[max(now - delay, 0)] - reflex)
            resistance = _elastic_torque(subject, angle[now]) + subject.damping * velocity + reflex
            velocity += step * (noise[:, now] - resistance) / subject.inertia
            angle[now + 1] = angle[now] + step * velocity
    if not np.ptp(angle) < 2 * np.pi:  # written so that a NaN fails too
        raise ArmidError("the swing diverges. Lower [subject] threshold_gain, or start within range_deg.")
    return angle[:-1].T

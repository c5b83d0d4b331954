"""A linear two-link arm with three pairs of muscles: one at the shoulder, one at the elbow, and one across both."""

from dataclasses import replace

import numpy as np

from independent import linear

INERTIA = {"a1+a4": 0.25, "a2": 0.08, "a3": 0.09}  # kg m²
POSTURE = np.radians([45.0, 115.0])
LEVERS = np.array([[1.0, 0.0], [0.0, 1.0], [0.8, 1.0]])  # each pair's moment arms, as shares
DAMPINGS = np.array([1.2, 1.6, 1.3])  # N m s/rad, of each pair at an effort of 1
STIFFNESSES = np.array([8.0, 6.0, 6.0])  # N m/rad


def _mass_matrix():
    coupling = INERTIA["a3"] * np.cos(POSTURE[1])
    forearm = INERTIA["a2"]
    return np.array([[INERTIA["a1+a4"] + forearm + 2 * coupling, forearm + coupling], [forearm + coupling, forearm]])


def record(lags, effort, top, seed, seconds=30, **rig_changes):
    """Joint angles and torques at 250 Hz, under random torques of up to `top` Hz. `lags` are the three pairs', in s."""
    shapes = [effort * np.outer(lever, lever) for lever in LEVERS]
    muscles = [(damping * shape, lag) for damping, shape, lag in zip(DAMPINGS, shapes, lags, strict=True)]
    rig = linear.Rig(
        columns=(("q1", "q2"), ("tau1", "tau2")),
        mass=_mass_matrix(),
        damping=sum(matrix for matrix, _ in muscles),
        stiffness=np.tensordot(STIFFNESSES, shapes, 1),
        motor_noise=0.02,
        position_noise=1e-5,
        force_noise=0.006,
        robot_mass=0.05,
        robot_damping=0.2,
        rest=POSTURE,
    )
    # The torques and the noises are a fifth of a real experiment's, so that the arm stays as linear as this model of it.
    commands = linear.noise(2, 0.25, seconds, top)
    return linear.steady_with_muscles(replace(rig, **rig_changes), *commands, seed, muscles).iloc[::4]

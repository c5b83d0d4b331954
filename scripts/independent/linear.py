"""A linear limb of any number of axes on a robot, stepped exactly by the matrix exponential.

The limb obeys M ẍ + B ẋ + K x = F + e, with e a first-order noise of 2 Hz. The robot is a mass and a damper, with a
spring to its target under a position drive. F is what passes between them, through a spring and damper if there is a grip.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg, signal
from scipy.interpolate import CubicSpline

RATE, NOISE_CORNER = 1000, 2 * np.pi * 2


@dataclass(frozen=True)
class Rig:
    """`columns` name position and force. `servo` is 0 for a force drive, and `delay` is the force sensor's, in s."""

    columns: tuple[tuple[str, ...], tuple[str, ...]]
    mass: np.ndarray
    damping: np.ndarray
    stiffness: np.ndarray
    motor_noise: float
    position_noise: float
    force_noise: float
    robot_mass: float
    robot_damping: float
    servo: float = 0.0
    grip: tuple[np.ndarray, np.ndarray] | None = None
    delay: float = 0.0
    rest: np.ndarray = field(default_factory=lambda: np.zeros(1))


WRIST = Rig(
    (("q1",), ("tau1",)), np.array([[0.003]]), np.array([[0.04]]), np.array([[2.5]]), 0.01, 1e-4, 0.005, 0.002, 0.01
)
HAND = Rig(
    (("x", "y", "z"), ("fx", "fy", "fz")),
    np.array([[1.6, -0.5, 0.2], [-0.5, 2.8, -0.4], [0.2, -0.4, 1.9]]),
    np.array([[14.0, -4, 2], [-3, 30, -5], [1, -4, 18]]),
    np.array([[160.0, -70, 25], [-50, 420, -90], [35, -75, 220]]),
    motor_noise=0.3,
    position_noise=2e-5,
    force_noise=0.1,
    robot_mass=2.0,
    robot_damping=5.0,
    rest=np.array([0.1, 0.4, 0.3]),
)


def pulses(directions, amplitude, repeats, seconds=0.8, width=0.2):
    """(trials, samples, axes) with raised-cosine edges of 30 ms, and each trial's label."""
    time = np.arange(round(seconds * RATE)) / RATE
    edges = [(1 - np.cos(np.pi * np.clip((time - start) / 0.03, 0, 1))) / 2 for start in (0.15, 0.15 + width)]
    unit = np.array(directions) / np.linalg.norm(directions, axis=1, keepdims=True)
    commands = amplitude * unit[:, None] * (edges[0] - edges[1])[:, None]
    return np.tile(commands, (repeats, 1, 1)), [f"p{n}" for n in range(len(unit))] * repeats


def noise(axes, size, seconds, top, trials=1):
    """Gaussian commands up to `top` Hz with this root mean square. They are the same in every experiment."""
    white = np.random.default_rng(12345).standard_normal((trials, round(seconds * RATE), axes))
    commands = signal.sosfilt(signal.butter(4, top, fs=RATE, output="sos"), white, axis=1)
    return size * commands / commands.std(), [f"w{n}" for n in range(trials)]


def _state_space(rig):
    """ṡ = A s + U (command, e), and the force on the limb as C s + D (command, e). s is (x, handle, ẋ, handle′)."""
    eye, zero = np.eye(len(rig.mass)), np.zeros_like(rig.mass)
    push = (rig.servo or 1.0) * eye
    if rig.grip is None:
        masses, dampers = rig.mass + rig.robot_mass * eye, rig.damping + rig.robot_damping * eye
        springs, inputs = rig.stiffness + rig.servo * eye, np.hstack([push, eye])
    else:
        spring, damper = (np.kron([[1, -1], [-1, 1]], own * eye) for own in rig.grip)
        masses = linalg.block_diag(rig.mass, rig.robot_mass * eye)
        dampers = linalg.block_diag(rig.damping, rig.robot_damping * eye) + damper
        springs, inputs = (
            linalg.block_diag(rig.stiffness, rig.servo * eye) + spring,
            np.block([[zero, eye], [push, zero]]),
        )
    size, axes = len(masses), len(eye)
    accelerations = np.linalg.solve(masses, np.hstack([-springs, -dampers, inputs]))
    whole = np.vstack([np.eye(size, 2 * size + 2 * axes, size), accelerations])
    force = rig.mass @ accelerations[:axes] + rig.damping @ whole[:axes] + rig.stiffness @ np.eye(axes, whole.shape[1])
    force[:, -axes:] -= eye
    return whole, force


def record(rig, commands, labels, seed, *, command=True, start=None):
    """The table that the rig would write. `start` is each trial's displacement at time 0, for a free swing."""
    random, (trials, samples, axes) = np.random.default_rng(seed), commands.shape
    memory = np.exp(-NOISE_CORNER / RATE)
    white = random.standard_normal(commands.shape) * np.where(np.arange(samples), np.sqrt(1 - memory**2), 1)[:, None]
    inputs = np.concatenate([commands, rig.motor_noise * signal.lfilter([1], [1, -memory], white, axis=1)], axis=2)
    whole, force = _state_space(rig)
    states, width = whole.shape
    # The inputs are cubic between samples, so their three derivatives join the state. Straight lines would make a stiff
    # servo ripple at the sampling rate.
    time, generator = np.arange(samples) / RATE, np.eye(states + 8 * axes, k=2 * axes)
    generator[:states] = np.pad(whole, ((0, 0), (0, len(generator) - width)))
    advance, spline = linalg.expm(generator / RATE)[:states].T, CubicSpline(time, inputs, axis=1)
    driven = np.concatenate([spline(time[:-1], order) for order in range(4)], axis=2) @ advance[states:]
    path = np.zeros((trials, samples, states))
    path[:, 0, :axes] = 0 if start is None else start
    for now in range(samples - 1):
        path[:, now + 1] = path[:, now] @ advance[:states] + driven[:, now]
    load = np.concatenate([path, inputs], axis=2) @ force.T
    if rig.delay:
        load = CubicSpline(time, load, axis=1)(np.clip(time - rig.delay, 0, time[-1]))
    handle = rig.rest + path[..., states // 2 - axes : states // 2]
    return _table(rig, handle, load, commands if command else None, labels, random)


def _table(rig, handle, load, commands, labels, random):
    trials, samples, axes = handle.shape
    table = {"trial": np.repeat(np.arange(1, trials + 1), samples), "time": np.tile(np.arange(samples) / RATE, trials)}
    table |= {"perturbation": np.repeat(labels, samples)} if labels else {}
    for names, values, size in zip(rig.columns, (handle, load), (rig.position_noise, rig.force_noise), strict=True):
        table |= zip(names, (values + size * random.standard_normal(values.shape)).reshape(-1, axes).T, strict=True)
    if commands is not None:
        table |= {f"command{n}": own for n, own in enumerate(commands.reshape(-1, axes).T, 1)}
    return pd.DataFrame(table)


def steady_with_reflex(rig, commands, labels, seed, reflex):
    """A piece of an endless, periodic experiment under a force drive, solved at each frequency.

    `reflex` is shares of K and B, and their delay in s.
    """
    s = _laplace_variable(commands)
    late = (reflex[0] * rig.stiffness + reflex[1] * rig.damping * s) * np.exp(-reflex[2] * s)
    return _steady(rig, commands, labels, seed, rig.mass * s**2 + rig.damping * s + rig.stiffness + late)


def steady_with_muscles(rig, commands, labels, seed, muscles):
    """The same for a limb whose damping is that of some `muscles`, each a matrix B and the lag τ in s of B s / (1 + τ s)."""
    s = _laplace_variable(commands)
    damping = sum(matrix * s / (1 + lag * s) for matrix, lag in muscles)
    return _steady(rig, commands, labels, seed, rig.mass * s**2 + damping + rig.stiffness)


def _laplace_variable(commands):
    return 2j * np.pi * np.fft.rfftfreq(commands.shape[1], 1 / RATE)[:, None, None]


def _steady(rig, commands, labels, seed, limb):
    """`limb` is the impedance at each frequency, (frequencies, axes, axes)."""
    random, (_, samples, axes) = np.random.default_rng(seed), commands.shape
    s = _laplace_variable(commands)
    robot = (rig.robot_mass * s**2 + rig.robot_damping * s) * np.eye(axes)
    pushed, white = (np.fft.rfft(own, axis=1)[..., None] for own in (commands, random.standard_normal(commands.shape)))
    own_noise = rig.motor_noise * np.sqrt(2 * NOISE_CORNER * RATE) * white / (s + NOISE_CORNER)
    in_series = np.eye(axes) + (limb / (rig.grip[0] + rig.grip[1] * s) if rig.grip else 0)
    motion = np.linalg.solve(limb + in_series @ robot, in_series @ pushed + own_noise)
    sensed = (pushed - robot @ motion) * np.exp(-rig.delay * s)
    position, load = (np.fft.irfft(own[..., 0], samples, axis=1) for own in (motion, sensed))
    return _table(rig, rig.rest + position, load, commands, labels, random)

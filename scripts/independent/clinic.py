"""A motor that stretches an elbow, and a lower leg that is dropped. It shares no code with armid."""

import numpy as np
import pandas as pd
from scipy import signal
from scipy.integrate import cumulative_trapezoid

ELBOW = {"i11": 0.07, "b11": 0.25}
KNEE = {"i11": 0.35, "k11": 1.0, "b11": 0.25, "g1": 1.0}


def passive(angle):
    """The elbow's elastic torque in N m, which stiffens toward both ends of the range."""
    return 1.4 * (angle - 1.3) + 0.7 * np.exp(4.5 * (angle - 2)) - 0.5 * np.exp(4 * (0.5 - angle))


def _coloured(random, shape, step, size):
    pole = np.exp(-4 * np.pi * step)
    return size * signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.normal(size=shape), axis=0)


def stretches(
    seed, gain=0.0, threshold=1.8, lead=0.2, side=1, repeats=4, rate=500, friction=0.0, tonic=0.0, back=False
):
    """Ramps between 0.6 and 2.1 rad at four speeds, with a reflex 40 ms late through a lag of 80 ms.

    The share `tonic` of the reflex goes on in the hold, and fades over a second. With `back`, the ramp is then undone.
    """
    random = np.random.default_rng(seed)
    tables = []
    for speed in np.repeat(np.radians([15, 60, 120, 240]), repeats):
        ramp = 1.5 / speed
        time = np.arange(0, ramp + 1.6 + back * (ramp + 0.5), 1 / rate)
        edges = np.clip((time[:, None] - [0.3, 0.3 + ramp, 1.6 + ramp, 1.6 + 2 * ramp]) / 0.1, 0, 1)
        velocity = side * speed * (edges - np.sin(2 * np.pi * edges) / (2 * np.pi)) @ [1, -1, -back, back]
        angle = 1.35 - 0.75 * side + cumulative_trapezoid(velocity, time, initial=0)
        in_hold = tonic * np.exp(0.3 + ramp - time) * (time > 0.3 + ramp) * (side * velocity > -0.01)
        activity = np.where(side * velocity > 0.01, 1.0, in_hold)
        drive = side * np.maximum(side * (angle + lead * velocity - threshold), 0) * activity
        lag = signal.cont2discrete(([1], [0.08, 1]), 1 / rate, "bilinear")
        reflex = signal.lfilter(lag[0][0], lag[1], np.interp(time - 0.04, time, drive))
        torque = ELBOW["i11"] * np.gradient(velocity, time) + ELBOW["b11"] * velocity + passive(angle)
        torque += friction * np.tanh(velocity / 0.05) + gain * random.normal(1, 0.15) * reflex
        torque += _coloured(random, len(time), 1 / rate, 0.03) + random.normal(0, 0.02, len(time))
        labels = {"trial": len(tables) + 1, "perturbation": f"{np.degrees(speed):.0f} deg/s"}
        tables.append(pd.DataFrame({"time": time, "q1": random.normal(angle, 1e-4), "tau1": torque, **labels}))
    return pd.concat(tables)


def swings(seed, gain=0.0, threshold_speed=1.5, drops=4):
    """Drops from level. The reflex answers flexion that is faster than `threshold_speed` in rad/s, 40 ms late."""
    random = np.random.default_rng(seed)
    step, count, delay = 0.001, 6000, 40
    angle, velocity = np.zeros((2, count + 1, drops))
    angle[0] = random.normal(0, 0.03, drops)
    noise = _coloured(random, (count, drops), step, 0.01)
    reflex = np.zeros(drops)
    for now in range(count):
        reflex += step / 0.1 * (gain * np.maximum(-velocity[max(now - delay, 0)] - threshold_speed, 0) - reflex)
        resisting = (
            9.81 * KNEE["g1"] * np.cos(angle[now]) + KNEE["k11"] * (angle[now] + 1.2) + KNEE["b11"] * velocity[now]
        )
        velocity[now + 1] = velocity[now] + step * (reflex + noise[now] - resisting) / KNEE["i11"]
        angle[now + 1] = angle[now] + step * velocity[now + 1]
    time, measured = step * np.arange(0, count, 5), random.normal(angle[:count:5], 5e-4)
    labels = {"tau1": 0.0, "perturbation": "drop"}
    return pd.concat(pd.DataFrame({"trial": n + 1, "time": time, "q1": measured[:, n], **labels}) for n in range(drops))

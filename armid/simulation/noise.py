"""Motor noise and sensor noise.

Both are compiled, because a NumPy generator then gives the same numbers three times as fast.
"""

import numpy as np

from armid.arrays import Array
from armid.simulation.compiling import compile_cached


@compile_cached
def first_order_noise(random: np.random.Generator, correlation: float, out: Array) -> None:
    """Fill `out` with a first-order autoregressive process of unit variance, stationary from its first step.

        x[0] = e[0],   x[n] = ρ x[n − 1] + √(1 − ρ²) e[n],   with each e a standard normal draw

    Args:
        random: The generator to draw from.
        correlation: ρ, between one step and the next.
        out: Shape (trials, steps, channels). Trials and channels are independent.
    """
    trial_count, step_count, channel_count = out.shape
    innovation_size = np.sqrt(1 - correlation * correlation)
    for trial in range(trial_count):
        for channel in range(channel_count):
            out[trial, 0, channel] = random.standard_normal()
        for index in range(1, step_count):
            for channel in range(channel_count):
                innovation = innovation_size * random.standard_normal()
                out[trial, index, channel] = correlation * out[trial, index - 1, channel] + innovation


@compile_cached
def add_white_noise(random: np.random.Generator, deviation: float, values: Array) -> None:
    """Add independent normal noise with this standard deviation to `values` (samples,), in place."""
    for index in range(len(values)):
        values[index] += deviation * random.standard_normal()

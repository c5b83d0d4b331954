"""The robot's command, whose channels may each be in a unit of their own."""

import numpy as np

from armid.arrays import Array
from armid.signals.smoothing import noise_level

ROUNDING = 1e-12  # A channel that varies by less than this share of the widest holds only rounding, such as sin π.
_ONLY_NOISE = 0.8  # White noise makes up all of a dead channel's standard deviation, and little of a push's.
_FEWEST_SAMPLES = 20  # to judge that by
_SAMPLES_FOR_NOISE = 20_000


def channel_weights(command: Array) -> Array:
    """Return the factors (channels,) that give each channel of `command` (channels, samples) a standard deviation of 1.

    A dead channel gets 0. It is one that is constant, or that holds only white noise while another holds more.
    """
    spread = (command - command[:, :1]).std(axis=1)
    is_live = spread > ROUNDING * spread.max()
    if command.shape[1] >= _FEWEST_SAMPLES:
        holds_more_than_noise = noise_level(command[:, :_SAMPLES_FOR_NOISE].T) < _ONLY_NOISE * spread
        if (is_live & holds_more_than_noise).any():
            is_live &= holds_more_than_noise
    return np.divide(1, spread, out=np.zeros(len(spread)), where=is_live)

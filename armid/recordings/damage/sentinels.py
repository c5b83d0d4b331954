"""Values that a logger writes where it has no sample: 0, or one far outside the signal, such as -9999."""

import numpy as np

from armid.arrays import Array
from armid.recordings.damage.channels import Channel, noise_of, spans_of, usual_range
from armid.recordings.damage.spikes import WIDEST_SPIKE

_FEWEST = 50  # sound samples, and different values among them
_ABRUPT = 6.0  # times the steps beside it, and the noise
_LONGEST = 0.05  # s; a load that is 0 for longer may have been switched off


def fillers(channel: Channel) -> Array:
    """Which samples hold one."""
    return (
        _zeros(channel)
        | _far_out(channel.values, channel.values.min())
        | _far_out(channel.values, channel.values.max())
    )


def _far_out(values: Array, extreme: float) -> Array:
    """Clipping piles up at the edge of the signal's range, and a filler far beyond it."""
    mask = values == extreme
    if mask.sum() < len(values) - _FEWEST and any(last - first >= WIDEST_SPIKE for first, last in spans_of(mask)):
        rest = values[~mask]
        is_far = np.abs(rest - extreme).min() > 2 * np.ptp(rest)
        if is_far and np.ptp(rest) > 20 * noise_of(rest) and len(np.unique(rest)) > _FEWEST:
            return mask
    return np.zeros(len(values), dtype=bool)


def _zeros(channel: Channel) -> Array:
    """Zeros that interrupt a signal which goes on smoothly after them; and then, if 0 is far too common, the brief others."""
    is_zero = channel.values == 0
    at = np.flatnonzero(~is_zero)
    if not is_zero.any() or len(at) < _FEWEST:
        return is_zero & False
    rest = channel.values[at]
    before = np.flatnonzero(np.diff(at) > 1)  # the last sound sample before each run, among the `rest`
    steps = np.pad(np.abs(np.diff(rest)), 1)
    beside = np.max([steps[before + shift] for shift in range(3)], axis=0)
    depth = np.minimum(np.abs(rest[before]), np.abs(rest[before + 1]))
    least = max(_ABRUPT * noise_of(rest), 0.02 * np.ptp(usual_range(rest)), 3 * steps[steps > 0].min(initial=np.inf))
    is_brief = channel.is_motion | (np.diff(at)[before] * channel.step < _LONGEST)
    is_within = channel.owner(at[before]) == channel.owner(at[before + 1])
    sure = is_brief & is_within & (depth > np.maximum(_ABRUPT * beside, least)) & (channel.is_motion | (beside > 0))
    if not sure.any():
        return is_zero & False
    if np.abs(rest).min() > least:
        return is_zero
    are_too_many = is_zero.sum() > 3 * np.count_nonzero(np.abs(rest) == np.abs(rest).min())
    chosen, edges = before[is_brief if are_too_many else sure], np.zeros(len(is_zero), dtype=int)
    edges[at[chosen] + 1], edges[at[chosen + 1]] = 1, -1
    return np.cumsum(edges) > 0

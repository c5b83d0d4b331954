"""Finds a channel that shows only noise for a while, though the other signal, motion or load, goes on as before.

The recording is judged in windows: each brief trial, and each second of a long one. A flatline is three in succession.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.recordings.damage.channels import Channel, Span, spans_of
from armid.signals.trial import Trial

_WINDOW_SECONDS = 1.0
_MIN_WINDOW_SAMPLES = 10
_MIN_WINDOWS_TO_DIVIDE = 4  # a shorter trial is one window
_MIN_FLAT_WINDOWS = 3
_MIN_PEER_WINDOWS = 4  # to compare a flatline with

# A window is judged if the other signal is active in it.
_ACTIVITY_QUANTILE = 0.75  # of that signal's spread in all windows, is its usual spread
_MIN_ACTIVITY = 0.4  # of the usual spread

# A channel is flat in a window.
_SPREAD_QUANTILE = 0.9  # of its spread in the judged windows, is its usual spread
_MAX_FLAT_SPREAD = 0.02  # of the usual spread
_MAX_NOISE_SPREAD = 0.1  # the same, if what is left is white noise
_MIN_SHARE_ALL_FLAT = 0.6  # where all axes are flat in this share of the windows, the whole sensor is
_MAX_SHARE_FLAT_ELSEWHERE = 0.1  # of the windows that it is compared with

# The exact ends of a flatline.
_LEVEL_SAMPLES = 50  # at each end give its level and its noise
_DEPARTURE_SDS = 5
_MIN_DEPARTURE = 1e-12  # for a flatline without noise


def find_flatlines(
    channels: Sequence[Channel], other_channels: Sequence[Channel], trials: Sequence[Trial], is_lost: Array
) -> list[list[Span]]:
    """Return the flatlines of each of one signal's channels.

    Args:
        other_channels: Those of the motion if `channels` are the load's, and the other way round.
        is_lost: A mask of the samples that are left out already. Windows that are mostly lost say nothing.
    """
    flatlines: list[list[Span]] = [[] for _ in channels]
    edges = _window_edges(channels[0])
    starts = edges[:-1]
    if len(starts) < _MIN_FLAT_WINDOWS + _MIN_PEER_WINDOWS:
        return flatlines

    trial_of_window = channels[0].trial_of(starts)
    is_damaged = np.add.reduceat(is_lost, starts) > np.diff(edges) / 2
    is_unperturbed = np.array([trial.unperturbed for trial in trials])[trial_of_window]
    activity = np.linalg.norm([_spread(channel.values, edges) for channel in other_channels], axis=0)
    is_active = activity > _MIN_ACTIVITY * np.quantile(activity, _ACTIVITY_QUANTILE)
    is_judged = is_active & ~is_damaged & ~is_unperturbed
    if not is_judged.any():
        return flatlines

    is_flat = np.array([_find_flat_windows(channel, edges, is_judged) for channel in channels])  # (axes, windows)
    labels = [trial.labels.get("perturbation", f"trial {index}") for index, trial in enumerate(trials)]
    perturbations = np.array(labels)[trial_of_window]
    for axis, channel in enumerate(channels):
        for first, last in spans_of(is_flat[axis] & ~is_damaged):
            windows = first + np.flatnonzero(is_judged[first : last + 1])
            if len(windows) >= _MIN_FLAT_WINDOWS and _is_exceptional(windows, is_flat, is_judged, perturbations):
                flatlines[axis].append(_widen(channel, edges[first], edges[last + 1]))
    return flatlines


def _window_edges(channel: Channel) -> Array:
    """Return the sample at which each window starts, followed by the number of samples."""
    starts = []
    for start, stop in itertools.pairwise(channel.bounds):
        samples = stop - start
        fitting_windows = min(samples * channel.interval / _WINDOW_SECONDS, samples / _MIN_WINDOW_SAMPLES)
        count = round(fitting_windows) if fitting_windows >= _MIN_WINDOWS_TO_DIVIDE else 1
        starts.append(np.linspace(start, stop, count, endpoint=False).astype(int))
    return np.append(np.concatenate(starts), channel.bounds[-1])


def _spread(values: Array, edges: Array) -> Array:
    """Return the standard deviation in each window, as √(mean(d²) − mean(d)²)."""
    starts = edges[:-1]
    counts = np.diff(edges)
    departures = np.repeat(values[starts], counts)
    departures -= values  # counted from the window's first value, to keep the digits
    mean = np.add.reduceat(departures, starts) / counts
    mean_square = np.add.reduceat(np.square(departures, out=departures), starts) / counts
    return np.sqrt(np.maximum(mean_square - mean**2, 0))


def _find_flat_windows(channel: Channel, edges: Array, is_judged: Array) -> Array:
    """Return whether the channel is flat in each window."""
    spread = _spread(channel.values, edges)
    usual_spread = np.quantile(spread[is_judged], _SPREAD_QUANTILE)
    if not (spread < _MAX_NOISE_SPREAD * usual_spread).any():
        return np.zeros(len(spread), dtype=bool)
    starts = edges[:-1]
    steps = np.diff(channel.values, prepend=channel.values[0])
    steps[starts] = steps[starts + 1]  # the step into a window may come from another trial
    is_white_noise = spread < _spread(steps, edges)  # its steps spread √2 times as widely as its values
    return (spread < _MAX_FLAT_SPREAD * usual_spread) | (is_white_noise & (spread < _MAX_NOISE_SPREAD * usual_spread))


def _is_exceptional(windows: Array, is_flat: Array, is_judged: Array, perturbations: Array) -> bool:
    """Return whether the signal is hardly ever as flat in the other judged windows as in these.

    One axis may be left alone by design, so it is compared only with windows that have the same perturbations.

    Args:
        is_flat: (axes, windows).
        perturbations: The label of each window.
    """
    is_peer = is_judged.copy()
    is_peer[windows] = False
    is_whole_sensor = is_flat[:, windows].all(axis=0).mean() > _MIN_SHARE_ALL_FLAT
    if is_whole_sensor:
        peers_flat = is_flat[:, is_peer].all(axis=0)
    else:
        is_peer &= np.isin(perturbations, perturbations[windows])
        peers_flat = is_flat[:, is_peer].any(axis=0)
    return bool(is_peer.sum() >= _MIN_PEER_WINDOWS and peers_flat.mean() <= _MAX_SHARE_FLAT_ELSEWHERE)


def _widen(channel: Channel, start: int, stop: int) -> Span:
    """Extend the samples from `start` until `stop` to where the signal leaves its flat level, within their trials."""
    values = channel.values
    first_trial, last_trial = channel.trial_of(np.array([start, stop - 1]))
    earlier = values[channel.bounds[first_trial] : start][::-1]
    later = values[stop : channel.bounds[last_trial + 1]]
    first = start - _count_at_level(earlier, values[start : start + _LEVEL_SAMPLES])
    last = stop - 1 + _count_at_level(later, values[stop - _LEVEL_SAMPLES : stop])
    return Span(int(first), int(last))


def _count_at_level(values: Array, flat_values: Array) -> int:
    """Count the values before the first that departs from the level of the flat ones."""
    departs = np.abs(values - np.median(flat_values)) > _DEPARTURE_SDS * flat_values.std() + _MIN_DEPARTURE
    return int(departs.argmax()) if departs.any() else len(values)

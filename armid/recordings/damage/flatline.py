"""A channel that shows only noise for a while, though the other signal goes on as before.

The recording is judged in windows: each brief trial, and each second of a long one. A silence is three in succession.
"""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.recordings.damage.channels import Channel, Spans, spans_of
from armid.signals.trial import Trial

_WINDOW, _BRIEF = 1.0, 4.0  # s
_FEWEST_SILENT, _FEWEST_LIVELY = 3, 4  # windows
_BUSY, _QUIET, _MUTE = 0.4, 0.1, 0.02  # of the usual spread; between the last two it must be white noise too


def silences(own: Sequence[Channel], others: Sequence[Channel], trials: Sequence[Trial], lost: Array) -> list[Spans]:
    """Those of each of one signal's channels. Windows that are mostly `lost` already say nothing."""
    edges = _windows(own[0])
    if len(edges) <= _FEWEST_SILENT + _FEWEST_LIVELY:
        return [[] for _ in own]
    owners = own[0].owner(edges[:-1])
    damaged = np.add.reduceat(lost, edges[:-1]) > 0.5 * np.diff(edges)
    judged = ~damaged & ~np.array([trial.unperturbed for trial in trials])[owners]
    activity = np.linalg.norm([_spread(channel.values, edges) for channel in others], axis=0)
    judged &= activity > _BUSY * np.quantile(activity, 0.75)
    if not judged.any():
        return [[] for _ in own]
    spreads = np.array([_spread(channel.values, edges) for channel in own])
    rough = np.array([_spread(np.diff(channel.values, prepend=channel.values[0]), edges, 1) for channel in own])
    usual = np.quantile(spreads[:, judged], 0.9, axis=1, keepdims=True)
    quiet = (spreads < _MUTE * usual) | ((spreads < _QUIET * usual) & (spreads < rough))
    kinds = np.array([trial.labels.get("perturbation", f"trial {at}") for at, trial in enumerate(trials)])[owners]
    return [
        [
            _widened(channel, edges[first], edges[last + 1])
            for first, last in spans_of(quiet[axis] & ~damaged)
            if judged[first : last + 1].sum() >= _FEWEST_SILENT and _is_out_of_place(quiet, judged, first, last, kinds)
        ]
        for axis, channel in enumerate(own)
    ]


def _is_out_of_place(quiet: Array, judged: Array, first: int, last: int, kinds: Array) -> bool:
    """Whether the signal is hardly ever so `quiet` (axes, windows) in the other `judged` windows.

    One axis may be left alone by design, so it is compared only with windows of the same `kinds` of perturbation.
    """
    spell = first + np.flatnonzero(judged[first : last + 1])
    is_whole = quiet[:, spell].mean() > 0.8
    peers = judged & (is_whole | np.isin(kinds, kinds[spell]))
    peers[spell] = False
    elsewhere = quiet[:, peers].all(axis=0) if is_whole else quiet[:, peers].any(axis=0)
    return bool(peers.sum() >= _FEWEST_LIVELY and elsewhere.mean() <= 0.1)


def _windows(channel: Channel) -> Array:
    starts = [
        np.linspace(start, stop, 1 if length < _BRIEF else round(length / _WINDOW), endpoint=False).astype(int)
        for start, stop in zip(channel.bounds[:-1], channel.bounds[1:], strict=True)
        for length in [min((stop - start) * channel.step, (stop - start) / 10)]
    ]
    return np.append(np.concatenate(starts), channel.bounds[-1])


def _spread(values: Array, edges: Array, skipped: int = 0) -> Array:
    """The standard deviation in each window, without the first `skipped` samples of each."""
    counts = np.diff(edges)
    values = values - np.repeat(values[edges[:-1] + skipped], counts)
    values[edges[:-1]] = 0
    mean, square = (np.add.reduceat(own, edges[:-1]) / counts for own in (values, values**2))
    return np.sqrt(np.maximum(square - mean**2, 0))


def _widened(channel: Channel, start: int, stop: int) -> tuple[int, int]:
    """Out to where the signal last and next departs from its silent level, within the trials."""
    values, (first, last) = channel.values, channel.owner(np.array([start, stop - 1]))
    head, tail = values[start : start + 50], values[stop - 50 : stop]
    before = np.abs(values[channel.bounds[first] : start] - np.median(head)) > 5 * head.std() + 1e-12
    after = np.abs(values[stop : channel.bounds[last + 1]] - np.median(tail)) > 5 * tail.std() + 1e-12
    return int(start - np.append(before[::-1], True).argmax()), int(stop + np.append(after, True).argmax() - 1)

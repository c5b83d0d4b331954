"""Faults that show in the samples as they were recorded, before a correction blurs them."""

from collections.abc import Iterator, Sequence

import numpy as np

from armid.arrays import Array
from armid.errors import Notice, listing
from armid.recordings.columns import SIGNALS
from armid.recordings.recording import Trial
from armid.signals.resampling import typical_step, unbroken_runs
from armid.signals.smoothing import noise_level

_PILE_UP = 3  # times as many samples at the extreme as at the next value


def gaps(trials: Sequence[Trial]) -> Iterator[Notice]:
    """Steps that stand out from the clock's own jitter: bridged if short, and otherwise where a trial is split."""
    bridged, split = [], []
    for trial in trials:
        if len(trial.time) < 3:
            continue
        steps, step = np.diff(trial.time), typical_step(trial.time)
        breaks = [run.start - 1 for run in unbroken_runs(trial.time, step)[1:]]
        dropped = np.setdiff1d(np.flatnonzero(steps > 1.75 * step + 6 * np.median(np.abs(steps - step))), breaks)
        bridged += [f"trial {trial.name} at {trial.time[at]:.4g} s ({1000 * steps[at]:.3g} ms)" for at in dropped]
        split += [f"trial {trial.name} at {trial.time[at]:.4g} s ({1000 * steps[at]:.4g} ms)" for at in breaks]
    if bridged:
        yield Notice(
            "gap", f"{trials[0].source}: dropped samples are bridged by interpolation in {listing(bridged, 4)}."
        )
    if split:
        yield Notice(
            "gap",
            f"{trials[0].source}: a long gap splits {listing(split, 4)}. Nothing is filtered across it, and a piece too "
            "short to filter is not used. To drop a whole trial, use [trials] exclude.",
        )


def saturation(trials: Sequence[Trial]) -> Iterator[Notice]:
    for signal in ("force", "torque"):
        having = [trial for trial in trials if signal in trial.signals]
        for axis, name in enumerate(SIGNALS[signal] if having else ()):
            values = np.concatenate([trial.signals[signal][:, axis] for trial in having])
            if rails := [sign * rail for sign in (1, -1) if (rail := _rail(sign * values)) is not None]:
                hit = [trial.name for trial in having if np.isin(trial.signals[signal][:, axis], rails).any()]
                yield Notice(
                    "saturation",
                    f"{trials[0].source}: {name} is saturated at {listing(f'{rail:.4g}' for rail in rails)} for "
                    f"{np.isin(values, rails).sum()} samples, in trials {listing(hit)}, so the arm looks lighter and "
                    "softer than it is. Drop them with [trials] exclude, or widen the sensor's range.",
                )


def _rail(values: Array) -> float | None:
    """The maximum, if samples pile up there. A commanded plateau is flat too, but then so is the rest."""
    if len(values) < 20:
        return None
    at_top = values == values.max()
    rest = values[~at_top]
    if len(rest) < 10 or not (at_top[2:] & at_top[1:-1] & at_top[:-2]).any() or at_top.sum() < 5:
        return None
    piled = at_top.sum() > _PILE_UP * np.count_nonzero(rest == rest.max())
    return (
        float(values.max()) if piled and noise_level(rest) > 0 and values.max() > 0.1 * np.abs(values).max() else None
    )

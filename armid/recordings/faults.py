"""Faults that show in the samples as they were recorded, before a correction blurs them."""

from collections.abc import Iterator, Sequence

import numpy as np

from armid.arrays import Array
from armid.columns import SIGNALS
from armid.errors import Notice, listing
from armid.signals.resampling import typical_step, unbroken_runs
from armid.signals.trial import Trial

_PILE_UP = 3  # times as many samples at the extreme as just below it
_NEAR_THE_TOP = 0.05  # of the maximum
_COARSE = 0.015  # of a typical trial's travel


def report_gaps(trials: Sequence[Trial]) -> Iterator[Notice]:
    """Steps that stand out from the clock's own jitter: bridged if short, and otherwise where a trial is split."""
    bridged, split = [], []
    for trial in trials:
        if len(trial.time) < 3:
            continue
        steps, step = np.diff(trial.time), typical_step(trial.time)
        breaks = [run.start - 1 for run in unbroken_runs(trial.time, step)[1:]]
        jitter = np.median(np.abs(steps - step))
        dropped = np.setdiff1d(np.flatnonzero(steps > 1.75 * step + 6 * jitter), breaks)
        # A sample that is merely late stretches its step by any amount, and one that was dropped by a whole step.
        is_whole = np.abs(steps[dropped] / step - np.round(steps[dropped] / step)) < 0.1 + 3 * jitter / step
        dropped = dropped if is_whole.all() or is_whole.mean() > 0.75 else dropped[:0]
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


def report_coarse_positions(trials: Sequence[Trial]) -> Iterator[Notice]:
    """Steps that noise does not blur are the same in every repeat, so no instrument removes their bias."""
    signal = next((name for name in ("position", "angle") if trials and all(name in t.signals for t in trials)), None)
    paths = [trial.signals[signal] for trial in trials if signal and len(trial.time) > 1]
    if not paths:
        return
    changes = np.abs(np.concatenate([np.diff(path, axis=0) for path in paths]))
    travel = np.median([np.ptp(path, axis=0).max() for path in paths])
    if changes.any() and np.mean(changes == 0) > 0.5 and (step := changes[changes > 0].min()) > _COARSE * travel:
        yield Notice(
            "coarse_resolution",
            f"{trials[0].source}: the {signal} moves in steps of {step:.2g} {'m' if signal == 'position' else 'rad'}, which "
            "is coarse beside its travel and biases the fit. Export it again with more digits.",
        )


def report_saturation(trials: Sequence[Trial], vertical: bool) -> Iterator[Notice]:
    for signal in ("force", "torque", *["fz"] * vertical):
        having = [trial for trial in trials if signal in trial.signals]
        for axis, name in enumerate(SIGNALS[signal][: having[0].signals[signal].shape[1]] if having else ()):
            values = np.concatenate([trial.signals[signal][:, axis] for trial in having])
            clipped = [mask for sign in (1, -1) if (mask := _clipped(sign * values)).any()]
            if clipped:
                owner = np.repeat([trial.name for trial in having], [len(trial.time) for trial in having])
                yield Notice(
                    "saturation",
                    f"{trials[0].source}: {name} is saturated at {listing(f'{np.median(values[m]):.3g}' for m in clipped)} "
                    f"in trials {listing(dict.fromkeys(owner[np.any(clipped, axis=0)]), 24)}, so the arm looks lighter and "
                    "softer than it is. Drop them with [trials] exclude, or widen the sensor's range.",
                )


def _clipped(values: Array) -> Array:
    """The samples that pile up at the maximum and are quieter there. A commanded plateau is no quieter than the rest."""
    none = np.zeros(len(values), dtype=bool)
    if len(values) < 20 or values.max() <= 0.1 * np.abs(values).max():
        return none
    roughness, band = np.abs(np.diff(values, 3)), _NEAR_THE_TOP * values.max()
    # First allowing for noise or a tare after the clipping, and then for exactly equal values alone.
    for width, fewest in ((band, 30), (0.0, 1)):
        top = values >= values.max() - width
        within, rest = top[3:] & top[2:-1] & top[1:-2] & top[:-3], values[~top]
        if within.sum() >= fewest and len(rest) >= 10:
            piled = top.sum() > _PILE_UP * np.count_nonzero(rest >= rest.max() - width)
            usual = np.median(roughness[~within])
            if piled and usual > 1e-3 * width and np.median(roughness[within]) < 0.5 * usual:
                return top
    return none

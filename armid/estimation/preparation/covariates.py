"""What K and B may depend on: a column, a background torque, or the envelope of a raw EMG."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing, suggestion
from armid.estimation.preparation.selection import Signals
from armid.model.model import Model
from armid.model.settings import ENVELOPE
from armid.signals.resampling import typical_step
from armid.signals.smoothing import noise_level, smoothed

_ENVELOPE_CUTOFF, _EMG_FLOOR = 1.5, 20.0  # Hz
_BASELINE = 0.05  # s at a trial's start
_WITHIN_CONDITIONS = 0.05  # of a covariate's variance; with less, the conditions are its levels
_LONGEST_BLANK = 0.3  # s
_NOISY = 0.03  # of a covariate's variance


def at_every_sample(trial_sets: Sequence[Signals], model: Model) -> list[Signals]:
    names = model.settings.covariates
    return [replace(own, covariates={name: _values(own, name, model) for name in names}) for own in trial_sets]


def with_covariates(trial_sets: Sequence[Signals], model: Model) -> tuple[list[Signals], Model, list[Notice]]:
    """The groups with each covariate at every sample, and the model with what those are like."""
    names, notices, trial_sets = model.settings.covariates, [], at_every_sample(trial_sets, model)
    whole = {name: np.concatenate([signals.covariates[name] for signals in trial_sets]) for name in names}
    for name, values in whole.items():
        if values.std() <= 1e-6 * np.abs(values).max() or (
            name in _torques(model) and values.std() < 0.1 * trial_sets[0].segments.centred(trial_sets[0].load, 1).std()
        ):
            raise ArmidError(
                f"the covariate '{name}' hardly varies, so it has no slope. Remove it from [model] covariates."
            )
        if name.startswith(ENVELOPE) and (share := _noise(trial_sets, name) / values.var()) > _NOISY:
            cause = f"About {min(share, 1):.0%} of the variance of {name} is its own noise,"
            effect = "so its slopes come out that much too small."
            notices.append(
                Notice(
                    "noisy_covariate", f"{cause} {effect} Vary the effort more, or give each trial's mean as a column."
                )
            )
        notices += _doubts(trial_sets, name, model, float(values.var()))
    sampled = [
        name
        for name in names
        if any(own.segments.centred(own.covariates[name], 0).std() > 1e-6 * whole[name].std() for own in trial_sets)
    ]
    typical = {name: (float(values.min()), float(values.mean()), float(values.max())) for name, values in whole.items()}
    model = model.with_variation(typical=typical, sampled=tuple(sampled))
    if "condition" in model.settings.per and (
        levels := [name for name in names if _follows_conditions(trial_sets, name)]
    ):
        model = replace(
            model, settings=replace(model.settings, per=tuple(k for k in model.settings.per if k != "condition"))
        )
    else:
        levels = []
    shared = (
        f"The conditions differ in {listing(levels)}, so they share one line for K and B, and get none of their own."
    )
    shared += " If they differ in more than that, such as co-contraction, fit them apart with [trials] include."
    for name, signals in itertools.product(names, trial_sets):
        cell = {key: signals.trials[0].labels.get(key) for key in model.settings.per}
        alike = [
            own.covariates[name] for own in trial_sets if all(own.trials[0].labels.get(k) == v for k, v in cell.items())
        ]
        if np.concatenate(alike).std() <= 1e-6 * whole[name].std():
            raise ArmidError(
                f"the covariate '{name}' does not vary within {listing(filter(None, cell.values()))}, which has its own slopes. "
                "Leave those trials out with [trials] exclude, or give all one line with [model] per = []."
            )
    return trial_sets, model, notices + [Notice("assumed", shared)] * bool(levels)


def _doubts(trial_sets: Sequence[Signals], name: str, model: Model, variance: float) -> Iterator[Notice]:
    column = name.removeprefix(ENVELOPE)
    trials = [trial for signals in trial_sets for trial in signals.trials if column in trial.others]
    if not trials:
        loads = np.concatenate([_background(signals, _torques(model).index(name)) for signals in trial_sets])
        if min(loads.max(), -loads.min()) > 0.2 * np.abs(loads).max():
            cause = f"{name} acts in both directions, and its size is the covariate, so both get one slope."
            yield Notice("assumed", f"{cause} For one each, fit the directions apart.")
        return
    blank = []
    for trial in (trial for trial in trials if len(trial.others[column][0]) > 20):
        time = trial.others[column][0]
        if np.diff([trial.time[0], *time, trial.time[-1]]).max() > max(_LONGEST_BLANK, 5 * typical_step(time)):
            blank.append(trial.name)
    if blank:
        cause = (
            f"{column} is blank for over {_LONGEST_BLANK:g} s in trial {listing(blank)}, and was interpolated there."
        )
        yield Notice("gap", f"{cause} That shrinks its slopes: drop those trials with [trials] exclude.")
    noise = [
        noise_level(own[:, None])[0] ** 2 for _, own in (trial.others[column] for trial in trials) if len(own) > 20
    ]
    if name == column and noise and np.mean(noise) > _NOISY * variance:
        cause = f"{name} is rough from sample to sample, and that noise shrinks its slopes."
        yield Notice("noisy_covariate", f'{cause} Smooth it first; or, for a raw EMG, name it "{ENVELOPE}{name}".')


def _torques(model: Model) -> list[str]:
    return [] if model.limb.is_linearised else [f"torque{index}" for index in model.limb.indices]


def _follows_conditions(trial_sets: Sequence[Signals], name: str) -> bool:
    by_condition: dict[str, list[Array]] = {}
    for signals in trial_sets:
        by_condition.setdefault(signals.trials[0].labels.get("condition", ""), []).append(
            signals.segments.means(signals.covariates[name], 0)
        )
    parts = [np.concatenate(own) for own in by_condition.values()]
    return len(parts) > 1 and bool(
        np.mean([part.var() for part in parts]) < _WITHIN_CONDITIONS * np.concatenate(parts).var()
    )


def _values(signals: Signals, name: str, model: Model, half: int | None = None) -> Array:
    """At each sample. A column of that name goes before a background torque."""
    column, segments, parts = name.removeprefix(ENVELOPE), signals.segments, []
    if name in _torques(model) and not any(name in trial.others for trial in signals.trials):
        return np.abs(_background(signals, _torques(model).index(name)))[segments.trial][segments.segment_of]
    for index, start, length in zip(segments.trial, signals.starts, segments.length, strict=True):
        if column not in (trial := signals.trials[index]).others:
            known = [*trial.others, *_torques(model)]
            raise ArmidError(
                f"{trial.place}: there is no column of finite numbers '{column}', which [model] covariates names. "
                f"{suggestion(column, known)} In a file of many columns, name it in the setup before reading."
            )
        time, values = trial.others[column]
        values = _envelope(time, values, half) if name != column else values
        parts.append(np.interp(start + signals.step * np.arange(length), time, values))
    return np.concatenate(parts)


def _background(signals: Signals, axis: int) -> Array:
    """In each trial: at the quiet start, or else the mean."""
    found = []
    for first, last in zip(*signals.ends, strict=True):
        load = signals.load[axis, first : last + 1]
        start = load[: max(round(_BASELINE / signals.step), 3)]
        is_quiet = len(load) * signals.step < 4 and np.ptp(smoothed(start[:, None], signals.step, 30)) < 0.15 * np.ptp(
            load
        )
        found.append(start.mean() if is_quiet else load.mean())
    return np.array(found)


def _envelope(time: Array, raw: Array, half: int | None) -> Array:
    """High-passed, rectified and smoothed at its own rate; with `half`, from only every other 25 ms."""
    if len(time) < 20:
        return np.abs(raw)
    step = typical_step(time)
    size = np.abs(raw - smoothed(raw[:, None], step, min(_EMG_FLOOR, 0.02 / step))[:, 0])
    used = np.ones(len(time)) if half is None else (time // 0.025 % 2 == half) * 1.0
    total, weight = smoothed(np.column_stack([size * used, used]), step, _ENVELOPE_CUTOFF).T
    return total / np.maximum(weight, 1e-9)


def _noise(trial_sets: Sequence[Signals], name: str) -> float:
    """An envelope's variance from noise: a quarter of that between its two interleaved halves."""
    differences = []
    for signals in trial_sets:
        for trial in signals.trials:
            first, second = (_envelope(*trial.others[name.removeprefix(ENVELOPE)], half) for half in (0, 1))
            differences.append(first - second)
    return float(np.mean(np.square(np.concatenate(differences))) / 4)

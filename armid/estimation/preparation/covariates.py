"""The covariates on which K and B may depend, and the checks that they can carry a slope.

A covariate is a column of the recording, the envelope of a raw EMG, or the size of a joint's background torque.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, TooLittleDataError, listing, suggestion
from armid.estimation.preparation.trial_signals import Signals
from armid.model.model import Model
from armid.model.settings import ENVELOPE
from armid.signals.resampling import typical_step
from armid.signals.smoothing import noise_level, smoothed
from armid.signals.trial import Trial

# Variation below this share of a covariate's size is rounding.
_ROUNDING = 1e-6
# A background torque must vary between trials by this share of the load's standard deviation within them.
_LEAST_TORQUE_VARIATION = 0.1
# If less than this share of a covariate's variance lies within the conditions, then the conditions are its levels.
_WITHIN_CONDITIONS = 0.05
# Noise on a covariate shrinks its slopes by the noise's share of its variance. Above this share, that is warned of.
_NOISY = 0.03
# A background torque acts in both directions if the weaker one reaches this share of the stronger.
_BOTH_DIRECTIONS = 0.2
# A blank in a column is warned of if it is longer than both this time in s and this many of its sampling intervals.
_LONGEST_BLANK = 0.3
_LONGEST_BLANK_STEPS = 5
# A column with about so few samples in a trial is taken for occasional values, not for a sampled signal.
_FEW_SAMPLES = 20

# The background torque is the mean over this first stretch of a trial, in s, if the trial starts quietly. It does if it
# is shorter than so many s, and the stretch, smoothed at so many Hz, covers less than this share of the load's range.
_BASELINE = 0.05
_LONGEST_QUIET_TRIAL = 4.0
_BASELINE_CUTOFF = 30.0
_QUIET_SHARE = 0.15

# A raw EMG is high-passed at this frequency in Hz, but at no more than this share of its sampling rate.
_EMG_HIGH_PASS = 20.0
_EMG_HIGH_PASS_SHARE = 0.02
# In Hz. The rectified EMG is smoothed with this cutoff.
_ENVELOPE_CUTOFF = 1.5
# In s. To measure an envelope's noise, the EMG is dealt into two halves in slices this long.
_SLICE = 0.025


def at_every_sample(trial_sets: Sequence[Signals], model: Model) -> list[Signals]:
    """Return the signals with each of the model's covariates at every sample."""
    completed = []
    for signals in trial_sets:
        covariates = {name: _sample_covariate(signals, name, model) for name in model.settings.covariates}
        completed.append(replace(signals, covariates=covariates))
    return completed


def with_covariates(trial_sets: Sequence[Signals], model: Model) -> tuple[list[Signals], Model, list[Notice]]:
    """Sample the model's covariates, and check that each can carry a slope.

    Returns:
        The signals with their covariates, the model with each covariate's range and mean, and any warnings.
    """
    trial_sets = at_every_sample(trial_sets, model)
    names = model.settings.covariates
    notices: list[Notice] = []
    typical = {}
    vary_within_trials = []
    for name in names:
        values = _pooled(trial_sets, name)
        _check_varies(trial_sets, name, model)
        notices += _warn_of_covariate(trial_sets, name, model)
        typical[name] = (float(values.min()), float(values.mean()), float(values.max()))
        spreads = [signals.segments.centred(signals.covariates[name], 0).std() for signals in trial_sets]
        if max(spreads) > _ROUNDING * values.std():
            vary_within_trials.append(name)
    model = model.with_variation(typical=typical, sampled=tuple(vary_within_trials))

    set_by_condition = [name for name in names if _follows_conditions(trial_sets, name)]
    if set_by_condition and "condition" in model.settings.per:
        per = tuple(key for key in model.settings.per if key != "condition")
        model = replace(model, settings=replace(model.settings, per=per))
        message = (
            f"The conditions differ in {listing(set_by_condition)}, so they share one line for K and B, and get none of "
            "their own. If they differ in more than that, such as co-contraction, fit each separately with [trials] include."
        )
        notices.append(Notice("assumed", message))

    for name in names:
        _check_varies_in_each_cell(trial_sets, name, model)
    return trial_sets, model, notices


def _sample_covariate(signals: Signals, name: str, model: Model) -> Array:
    """Return a covariate at each sample. A column of that name goes before a background torque."""
    segments = signals.segments
    torque_names = _torque_names(model)
    if name in torque_names and not any(name in trial.others for trial in signals.trials):
        background = _background_torques(signals, axis=torque_names.index(name))
        return np.abs(background)[segments.trial_of]

    column = name.removeprefix(ENVELOPE)
    by_segment = []
    for trial_index, start_time, length in zip(segments.trial, signals.starts, segments.length, strict=True):
        trial = signals.trials[trial_index]
        if column not in trial.others:
            raise ArmidError(
                f"{trial.place}: there is no column of finite numbers '{column}', which [model] covariates names. "
                f"{suggestion(column, [*trial.others, *torque_names])} "
                "In a file of many columns, name it in the setup before reading."
            )
        time, values = trial.others[column]
        if name.startswith(ENVELOPE):
            values = _envelope(time, values)
        by_segment.append(np.interp(start_time + signals.step * np.arange(length), time, values))
    return np.concatenate(by_segment)


def _torque_names(model: Model) -> list[str]:
    """Return the covariates' names for the background torque of each joint. The hand has none."""
    return [] if model.limb.is_at_hand else [f"torque{index}" for index in model.limb.indices]


def _background_torques(signals: Signals, axis: int) -> Array:
    """Return each trial's steady torque on one axis in N m: that at its quiet start, or else its mean."""
    baseline_length = max(round(_BASELINE / signals.step), 3)
    torques = []
    for load in signals.split_by_trial(signals.load[axis]):
        baseline = load[:baseline_length]
        baseline_range = np.ptp(smoothed(baseline[:, None], signals.step, _BASELINE_CUTOFF))
        is_brief = len(load) * signals.step < _LONGEST_QUIET_TRIAL
        starts_quietly = is_brief and baseline_range < _QUIET_SHARE * np.ptp(load)
        torques.append(baseline.mean() if starts_quietly else load.mean())
    return np.array(torques)


def _envelope(time: Array, emg: Array, half: int | None = None) -> Array:
    """High-pass, rectify and smooth a raw EMG at its recorded rate. With a `half` of 0 or 1, use only every other slice."""
    if len(time) < _FEW_SAMPLES:
        return np.abs(emg)
    step = typical_step(time)
    drift = smoothed(emg[:, None], step, min(_EMG_HIGH_PASS, _EMG_HIGH_PASS_SHARE / step))[:, 0]
    rectified = np.abs(emg - drift)
    weights = np.ones(len(time))
    if half is not None:
        weights[time // _SLICE % 2 != half] = 0
    weighted_sum, weight_sum = smoothed(np.column_stack([rectified * weights, weights]), step, _ENVELOPE_CUTOFF).T
    return weighted_sum / np.maximum(weight_sum, 1e-9)


def _pooled(trial_sets: Sequence[Signals], name: str) -> Array:
    """Return a covariate's samples from all these trial sets."""
    return np.concatenate([signals.covariates[name] for signals in trial_sets])


def _check_varies(trial_sets: Sequence[Signals], name: str, model: Model) -> None:
    values = _pooled(trial_sets, name)
    hardly_varies = values.std() <= _ROUNDING * np.abs(values).max()
    if name in _torque_names(model):
        load_variation = trial_sets[0].segments.centred(trial_sets[0].load, 1).std()
        hardly_varies = hardly_varies or values.std() < _LEAST_TORQUE_VARIATION * load_variation
    if hardly_varies:
        raise ArmidError(
            f"the covariate '{name}' hardly varies, so it has no slope. Remove it from [model] covariates."
        )


def _check_varies_in_each_cell(trial_sets: Sequence[Signals], name: str, model: Model) -> None:
    by_cell: dict[tuple[str | None, ...], list[Signals]] = {}
    for signals in trial_sets:
        labels = tuple(signals.trials[0].labels.get(key) for key in model.settings.per)
        by_cell.setdefault(labels, []).append(signals)
    overall_spread = _pooled(trial_sets, name).std()
    for labels, cell_sets in by_cell.items():
        if _pooled(cell_sets, name).std() <= _ROUNDING * overall_spread:
            raise TooLittleDataError(
                f"the covariate '{name}' does not vary within {listing(filter(None, labels))}, which has its own slopes. "
                "Leave those trials out with [trials] exclude, or give all one line with [model] per = []."
            )


def _follows_conditions(trial_sets: Sequence[Signals], name: str) -> bool:
    """Say whether a covariate differs between the conditions, and hardly between the trials of one."""
    means_by_condition: dict[str, list[float]] = {}
    for signals in trial_sets:
        condition = signals.trials[0].labels.get("condition", "")
        segment_means = signals.segments.means(signals.covariates[name], 0)
        means_by_condition.setdefault(condition, []).extend(segment_means)
    if len(means_by_condition) < 2:
        return False
    variance_within = np.mean([np.var(means) for means in means_by_condition.values()])
    total_variance = np.concatenate(list(means_by_condition.values())).var()
    return bool(variance_within < _WITHIN_CONDITIONS * total_variance)


def _warn_of_covariate(trial_sets: Sequence[Signals], name: str, model: Model) -> Iterator[Notice]:
    """Warn of what would bias a covariate's slopes, according to where it comes from."""
    column = name.removeprefix(ENVELOPE)
    variance = float(_pooled(trial_sets, name).var())
    trials: list[Trial] = []
    for signals in trial_sets:
        trials += [trial for trial in signals.trials if column in trial.others]

    if name.startswith(ENVELOPE):
        yield from _warn_of_noisy_envelope(trials, name, variance)
        yield from _warn_of_blanks(trials, column)
    elif trials:
        yield from _warn_of_blanks(trials, column)
        yield from _warn_of_rough_column(trials, column, variance)
    else:
        yield from _warn_of_both_directions(trial_sets, name, model)


def _warn_of_noisy_envelope(trials: Sequence[Trial], name: str, variance: float) -> Iterator[Notice]:
    """Measure an envelope's noise by the difference between the envelopes of the EMG's two interleaved halves.

    Each half has twice the whole's variance from noise, so their difference has four times that.
    """
    differences = []
    for trial in trials:
        time, emg = trial.others[name.removeprefix(ENVELOPE)]
        differences.append(_envelope(time, emg, half=0) - _envelope(time, emg, half=1))
    noise_share = np.mean(np.square(np.concatenate(differences))) / 4 / variance
    if noise_share > _NOISY:
        yield Notice(
            "noisy_covariate",
            f"About {min(noise_share, 1):.0%} of the variance of {name} is its own noise, so its slopes come out that "
            "much too small. Vary the effort more, or give each trial's mean as a column.",
        )


def _warn_of_blanks(trials: Sequence[Trial], column: str) -> Iterator[Notice]:
    blank_trials = []
    for trial in trials:
        time, _ = trial.others[column]
        if len(time) <= _FEW_SAMPLES:
            continue
        longest_blank = np.diff([trial.time[0], *time, trial.time[-1]]).max()
        if longest_blank > max(_LONGEST_BLANK, _LONGEST_BLANK_STEPS * typical_step(time)):
            blank_trials.append(trial.name)
    if blank_trials:
        yield Notice(
            "gap",
            f"{column} is blank for over {_LONGEST_BLANK:g} s in trial {listing(blank_trials)}, and was interpolated "
            "there. That shrinks its slopes: drop those trials with [trials] exclude.",
        )


def _warn_of_rough_column(trials: Sequence[Trial], column: str, variance: float) -> Iterator[Notice]:
    noise_variances = []
    for trial in trials:
        _, values = trial.others[column]
        if len(values) > _FEW_SAMPLES:
            noise_variances.append(noise_level(values[:, None])[0] ** 2)
    if noise_variances and np.mean(noise_variances) > _NOISY * variance:
        yield Notice(
            "noisy_covariate",
            f"{column} is rough from sample to sample, and that noise shrinks its slopes. "
            f'Smooth it first; or, for a raw EMG, name it "{ENVELOPE}{column}".',
        )


def _warn_of_both_directions(trial_sets: Sequence[Signals], name: str, model: Model) -> Iterator[Notice]:
    axis = _torque_names(model).index(name)
    torques = np.concatenate([_background_torques(signals, axis) for signals in trial_sets])
    if min(torques.max(), -torques.min()) > _BOTH_DIRECTIONS * np.abs(torques).max():
        yield Notice(
            "assumed",
            f"{name} acts in both directions, and its size is the covariate, so both get one slope. "
            "To get a slope for each, fit the directions separately.",
        )

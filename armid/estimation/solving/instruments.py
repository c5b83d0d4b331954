"""Instruments: each trial's columns as predicted without that trial's own noise."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import ENOUGH_TRIALS, TrialSet
from armid.estimation.solving.command_filter import from_command
from armid.signals.whitening import whiten

_GOOD_R2 = 0.95  # with many trials the command then has nothing to add
_NOISY = 0.7  # an R² below which the instrument is worth filtering
_MOST_SMOOTHINGS = 8
_MIXTURES = 0.9  # of the repeatable variance, that half as many mixtures as there are sets must hold


@dataclass(frozen=True, eq=False)
class Instrument:
    """`predicted` is shaped like the rows' data. `first_stage_r2` is, per column, the share of variance it explains.

    `weights` (trials, trials) are those with which repeats predict each other.
    """

    source: str
    predicted: Array
    first_stage_r2: Array
    weights: Array | None = None


def repeat_sets(trial_set: TrialSet) -> Array:
    """For each trial, the number of its set of repeats, or −1 if no other trial had its perturbation."""
    return trial_set.equations.signals.repeat_sets


def has_repeats(trial_set: TrialSet) -> bool:
    """Whether most of the perturbed trials have a repeat."""
    return trial_set.equations.signals.has_repeats


def has_command(trial_set: TrialSet) -> bool:
    return trial_set.equations.has_command


def model_instrument(
    trial_set: TrialSet,
    data: Array,
    innovation: Array | None = None,
    best: Callable[[TrialSet, Array], Instrument] | None = None,
) -> Instrument:
    """For `data` that begin with the model's columns, whitened by the `innovation` filter if there is one.

    A column that is a product has its plain part predicted first, and is multiplied after. No filter of the command could
    give it, and repeats need not share a covariate. They do share a profile's spans.
    """
    rows, products, best = trial_set.equations, trial_set.equations.products, best or best_instrument
    are_spans = all(len(own) > 1 for own, _ in products.values())
    if not products or trial_set.motion_is_imposed or (has_repeats(trial_set) and are_spans):
        return _with_even_part(rows, innovation, best(trial_set, data))
    parts = [products[column][0] if column in products else (column,) for column in range(data.shape[2])]
    sums = list(dict.fromkeys(filter(None, parts)))

    def plain(values: Array, wanted: Sequence[tuple[int, ...]]) -> Instrument:
        return best(trial_set, np.stack([values[..., list(own)].sum(axis=2) for own in wanted], axis=2))

    found, predicted, known = plain(data, sums), data.copy(), [at for at, own in enumerate(parts) if own]
    predicted[..., known] = found.predicted[..., [sums.index(parts[at]) for at in known]]
    columns = [column for column in products if parts[column]]
    factors = np.column_stack([products[column][1] for column in columns])
    predicted[..., columns] *= factors
    if innovation is not None:
        # Whitening a product is not multiplying the whitened: a factor that changes brings in the plain part's level.
        varied = list(dict.fromkeys(parts[column] for column in columns))
        level, at = plain(rows.data, varied).predicted, [varied.index(parts[column]) for column in columns]
        predicted[..., columns] += whiten(level[..., at] * factors, innovation, rows.segments)
        predicted[..., columns] -= whiten(level, innovation, rows.segments)[..., at] * factors
    return _with_even_part(rows, innovation, scored(found.source, predicted, data, found.weights))


def plain_instrument(trial_set: TrialSet) -> Instrument:
    """For the group's own unwhitened data. The survey, its checks and the method all start from it."""
    if "plain" not in trial_set.first_stage:
        trial_set.first_stage["plain"] = model_instrument(trial_set, trial_set.equations.data)
    return trial_set.first_stage["plain"]


def _with_even_part(rows: Equations, innovation: Array | None, linear: Instrument) -> Instrument:
    """A stretch reflex answers max(v, 0) = (v + |v|) / 2, and no filter of the command predicts the |v|.

    Nor does any predict the products of motions that are all of a3's column near a right angle at the elbow.
    Under pushes to both sides such a part is unrelated to motor noise, so it is its own instrument.
    """
    if rows.even_part is None or linear.source != "command":
        return linear
    own = rows.even_part if innovation is None else whiten(rows.even_part, innovation, rows.segments)
    predicted = linear.predicted.copy()
    predicted[..., : own.shape[2]] += own
    return replace(linear, predicted=predicted)


def best_instrument(trial_set: TrialSet, data: Array) -> Instrument:
    """Of those that the group allows, the one that predicts its columns best."""
    if trial_set.motion_is_imposed:
        return scored("motion", data, data)
    candidates = []
    if has_repeats(trial_set):
        data = np.ascontiguousarray(data.swapaxes(0, 1)).swapaxes(0, 1)  # so that each trial's rows lie together
        weights = repeat_weights(trial_set, data)
        candidates.append(scored("repeats", _mixed(trial_set, data, weights), data, weights))
    repeats_suffice = candidates and candidates[0].first_stage_r2[-1] > _GOOD_R2 and repeat_sets(trial_set).min() >= 0
    if has_command(trial_set) and not (repeats_suffice and len(trial_set.trials) >= 2 * ENOUGH_TRIALS):
        candidates.append(scored("command", from_command(trial_set, data), data))
    if len(candidates) > 1:
        candidates.sort(key=lambda instrument: -np.log(instrument.first_stage_r2 + 1e-9).sum())
    return _denoised(candidates[0], trial_set, data)


def first_stage_fitted(instrument: Instrument, trial_set: TrialSet, data: Array) -> Array:
    """Further columns, as the means that gave this `instrument` predict them."""
    if instrument.source == "motion" or not data.size:
        return data
    predicted = (
        from_command(trial_set, data) if instrument.weights is None else _mixed(trial_set, data, instrument.weights)
    )
    return _denoised(scored(instrument.source, predicted, data), trial_set, data).predicted


def _denoised(instrument: Instrument, trial_set: TrialSet, data: Array) -> Instrument:
    """Smooth each noisy column of the instrument in time, again and again while that brings it closer to the data.

    Other trials bring their own sensor noise along, mostly at frequencies where acceleration has little else.
    A freely fitted filter would do better on paper, but it finds chance likenesses in the noise and biases the fit.
    """
    if instrument.first_stage_r2.min() >= _NOISY:
        return instrument
    segments = trial_set.equations.segments
    rows, first = np.arange(data.shape[1]), segments.start[segments.segment_of]
    before, after = np.maximum(rows - 1, first), np.minimum(rows + 1, first + segments.length[segments.segment_of] - 1)
    for _ in range(_MOST_SMOOTHINGS):
        if instrument.first_stage_r2.min() >= _NOISY:
            break
        now = instrument.predicted
        smoother = scored(instrument.source, (now[:, before] + 2 * now + now[:, after]) / 4, data)
        better = (instrument.first_stage_r2 < _NOISY) & (smoother.first_stage_r2 > instrument.first_stage_r2)
        if not better.any():
            break
        instrument = scored(instrument.source, np.where(better, smoother.predicted, now), data, instrument.weights)
    return instrument


def scored(source: str, predicted: Array, data: Array, weights: Array | None = None) -> Instrument:
    shared, own, theirs = (_dots(a, b) for a, b in ((predicted, data), (predicted, predicted), (data, data)))
    r2 = np.maximum(shared, 0) ** 2 / np.maximum(own * theirs, 1e-300)
    return Instrument(source, predicted, np.where(theirs > 0, r2, 1.0), weights)


def _dots(first: Array, second: Array) -> Array:
    """Of each column of the `first` (axes, rows, columns) with that of the `second`."""
    if first.flags.f_contiguous and second.flags.f_contiguous:
        return (first.T.reshape(first.shape[2], 1, -1) @ second.T.reshape(first.shape[2], -1, 1)).ravel()
    return np.einsum("jrc,jrc->c", first, second)


def from_repeats(trial_set: TrialSet, data: Array) -> Array:
    """z_i = Σ_{j ≠ i} H_ij x_j at equal times from the alignment, where H averages over what trials share."""
    return _mixed(trial_set, data, repeat_weights(trial_set, data))


def repeat_weights(trial_set: TrialSet, data: Array) -> Array:
    """H (trials, trials)."""
    sets, weighting = repeat_sets(trial_set), trial_set.equations.smoother.weighting
    grid = by_trial(trial_set, data / weighting.weights[trial_set.equations.trial, None] if weighting else data)
    spread = np.sqrt(np.einsum("jrc,jrc->c", data, data))
    flat = (grid * (1 / np.where(spread > 0, spread, 1))).reshape(len(grid), -1)
    if not weighting:
        return _without_own_noise(trial_set, _sharing_weights(flat @ flat.T, sets))
    # The other reaches' own plans move them as much as the pushes do, so the weights are made to cancel those.
    flat = flat - weighting.scores @ _slopes_within(sets, weighting.scores, np.ones(len(sets), dtype=bool)) @ flat
    weights = _for_subtracted_mean(_sharing_weights(flat @ flat.T, sets))
    for own, others in zip(weights, ~np.eye(len(sets), dtype=bool), strict=True):
        own -= own @ weighting.scores @ _slopes_within(sets, weighting.scores, others)
    return _without_own_noise(trial_set, weights) * weighting.weights[:, None] / weighting.weights


def _slopes_within(sets: Array, scores: Array, used: Array) -> Array:
    """(scores, trials): the weights that regress the `used` trials on their scores, within their sets of repeats."""
    alike = (sets[:, None] == sets) * used
    return np.linalg.pinv(used[:, None] * (scores - alike @ scores / np.maximum(alike.sum(axis=1, keepdims=True), 1)))


def mean_of_repeats(trial_set: TrialSet, data: Array) -> Array:
    """The same with H the plain mean over each trial's other repeats, so that nothing is learnt from `data`."""
    sets = repeat_sets(trial_set)
    alike = (sets[:, None] == sets) & (sets >= 0)
    return _mixed(trial_set, data, _without_own_noise(trial_set, alike / np.maximum(alike.sum(axis=1) - 1, 1)))


def by_trial(trial_set: TrialSet, data: Array) -> Array:
    """(trials, steps, axes, columns), with zeros where a trial has no row."""
    rows = trial_set.equations
    if rows.segments.are_alike:
        return data.swapaxes(0, 1).reshape(len(trial_set.trials), -1, len(data), data.shape[2])
    step = rows.segments.steps - rows.segments.first.min()
    grid = np.zeros((len(trial_set.trials), step.max() + 1, len(data), data.shape[2]))
    grid[rows.trial, step] = data.swapaxes(0, 1)
    return grid


def _without_own_noise(trial_set: TrialSet, weights: Array) -> Array:
    weights = _for_subtracted_mean(weights) if trial_set.equations.mean_subtracted else weights
    np.fill_diagonal(weights, 0)
    return weights


def _mixed(trial_set: TrialSet, data: Array, weights: Array) -> Array:
    rows = trial_set.equations
    if rows.segments.are_alike and data.flags.f_contiguous:  # column by column, as they lie in memory
        return (weights @ data.T.reshape(data.shape[2], len(weights), -1)).reshape(data.T.shape).T
    grid = by_trial(trial_set, data)
    mixed = (weights @ grid.reshape(len(grid), -1)).reshape(grid.shape)
    if rows.segments.are_alike:
        return mixed.reshape(-1, *grid.shape[2:]).swapaxes(0, 1)
    return mixed[rows.trial, rows.segments.steps - rows.segments.first.min()].swapaxes(0, 1)


def _for_subtracted_mean(weights: Array) -> Array:
    """Weights whose rows and columns sum to zero, with a zero diagonal.

    Subtracting the mean trial spreads each trial's noise over all; only such weights keep it out of the instrument.
    """
    count = len(weights)
    centring = np.eye(count) - 1 / count
    centred = centring @ weights @ centring
    own = (np.diag(centred) - np.trace(centred) / (count * (count - 1))) / (1 - 2 / max(count, 3))
    return centred - (centring * own) @ centring


def _sharing_weights(gram: Array, sets: Array) -> Array:
    """H (trials, trials), from the trials' inner products.

    Averaging within each set of repeats is always valid. But pushes in eight directions are mixtures of two
    responses, so every trial can help to predict every other: H keeps the mixtures whose repeatable variance λ is
    above the noise ν, each weighted λ / (λ + ν). Unrelated waveforms are no such mixtures, and weights fitted to them
    would only learn the noise of the trial that they predict.
    """
    member, sizes, basis = _membership(tuple(sets.tolist()))
    own, shared = gram.diagonal() @ member, member.T @ gram @ member
    within = (shared.diagonal() - own) / (sizes - 1)  # each set's repeatable variance, times its size
    signal = shared / np.sqrt(sizes * sizes[:, None])
    np.fill_diagonal(signal, within)
    noise = max((own - within).sum() / sizes.sum(), 1e-12 * own.sum() / len(own))
    variances, mixtures = np.linalg.eigh(signal)
    clear = variances[variances > noise]
    are_mixtures = variances[len(variances) // 2 :].sum() > _MIXTURES * np.maximum(variances, 0).sum()
    if not (are_mixtures and len(clear)) or clear.sum() < 0.8 * variances.sum():
        return basis @ basis.T
    basis = basis @ mixtures[:, -len(clear) :]
    return (basis * (clear / (clear + noise))) @ basis.T


@functools.lru_cache(maxsize=8)
def _membership(sets: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Which set each trial is in (trials, sets), the sets' sizes, and the first with its columns at unit length."""
    member = (np.array(sets)[:, None] == np.arange(max(sets) + 1)).astype(float)
    sizes = member.sum(axis=0)
    return member, sizes, member / np.sqrt(sizes)

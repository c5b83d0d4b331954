"""The first stage of instrumental variables: choosing how to predict each trial's columns without that trial's noise.

The subject's motor noise moves the limb, so it is correlated with the regressor W. An instrument Z is correlated with W
but not with that noise. Here Z holds first-stage fitted values of W, from the other trials (`repeats.py`) or from the
robot's command (`command_filter.py`). `data` is always (axes, rows, columns), on the rows of a trial set's equations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import ENOUGH_TRIALS, TrialSet
from armid.estimation.solving.repeats import fit_weights, mean_weights, mix_trials
from armid.signals.whitening import whiten

# If so many trials all have repeats, which predict the load with this R², then the command has nothing to add.
_MANY_TRIALS = 2 * ENOUGH_TRIALS
_SUFFICIENT_R2 = 0.95
# A column whose first-stage R² is below this is worth smoothing, up to so many times.
_NOISY_R2 = 0.7
_MOST_SMOOTHINGS = 8


@dataclass(frozen=True, eq=False)
class Instrument:
    """The first-stage fitted values of some data.

    Attributes:
        source: What predicts the data: "repeats", "command", or "motion" where the data are their own instrument.
        predicted: (axes, rows, columns) the fitted values.
        first_stage_r2: (columns,) the share of each column's variance that they explain.
        weights: (trials, trials) the weights with which the trials predict each other, if the source is "repeats".
    """

    source: str
    predicted: Array
    first_stage_r2: Array
    weights: Array | None = None


FirstStage = Callable[[TrialSet, Array], Instrument]


def make_instrument(source: str, predicted: Array, data: Array, weights: Array | None = None) -> Instrument:
    """Make an instrument of the values `predicted` for `data`.

    For each column x with fitted values z, R² = (z·x)² / ((z·z)(x·x)). It is 0 if z·x is negative, and 1 if x is zero.
    """
    cross_product = np.einsum("arc,arc->c", predicted, data)
    predicted_square = np.einsum("arc,arc->c", predicted, predicted)
    data_square = np.einsum("arc,arc->c", data, data)
    r2 = np.maximum(cross_product, 0) ** 2 / np.maximum(predicted_square * data_square, 1e-300)
    return Instrument(source, predicted, np.where(data_square > 0, r2, 1.0), weights)


def repeat_sets(trial_set: TrialSet) -> Array:
    """Return the number of each trial's set of repeats, or −1 if no other trial had its perturbation."""
    return trial_set.equations.signals.repeat_sets


def has_repeats(trial_set: TrialSet) -> bool:
    """Say whether most of the perturbed trials have a repeat."""
    return trial_set.equations.signals.has_repeats


def has_command(trial_set: TrialSet) -> bool:
    """Say whether the robot's command was recorded, and varies."""
    return trial_set.equations.has_command


def from_repeats(trial_set: TrialSet, data: Array) -> Array:
    """Predict each trial's data from the other trials, with weights that are fitted to the data."""
    equations = trial_set.equations
    return mix_trials(equations, data, fit_weights(equations, data))


def mean_of_repeats(trial_set: TrialSet, data: Array) -> Array:
    """Predict each trial's data by the plain mean of its other repeats, so that nothing is learnt from the data."""
    equations = trial_set.equations
    return mix_trials(equations, data, mean_weights(equations))


def best_instrument(trial_set: TrialSet, data: Array) -> Instrument:
    """Predict the data from each source that the trial set has, and return the better prediction.

    The better one has the larger product of its columns' R². The last column is taken to be the load.
    """
    if trial_set.motion_is_imposed:
        return make_instrument("motion", data, data)
    candidates = []
    repeats_suffice = False
    if has_repeats(trial_set):
        data = _contiguous_by_row(data)
        weights = fit_weights(trial_set.equations, data)
        by_repeats = make_instrument("repeats", mix_trials(trial_set.equations, data, weights), data, weights)
        candidates.append(by_repeats)
        repeats_suffice = (
            by_repeats.first_stage_r2[-1] > _SUFFICIENT_R2
            and repeat_sets(trial_set).min() >= 0
            and len(trial_set.trials) >= _MANY_TRIALS
        )
    if has_command(trial_set) and not repeats_suffice:
        candidates.append(command_instrument(trial_set, data))
    best = max(candidates, key=lambda candidate: np.log(candidate.first_stage_r2 + 1e-9).sum())
    return _smooth_noisy_columns(best, trial_set, data)


def command_instrument(trial_set: TrialSet, data: Array) -> Instrument:
    """Predict the data by a linear filter of the robot's command."""
    return make_instrument("command", trial_set.command_filter.predict(data), data)


def first_stage_fitted(instrument: Instrument, trial_set: TrialSet, data: Array) -> Array:
    """Predict further columns in the way that gave this `instrument`: from the same source, with the same weights."""
    if instrument.source == "motion" or not data.size:
        return data
    if instrument.weights is None:
        predicted = trial_set.command_filter.predict(data)
    else:
        data = _contiguous_by_row(data)
        predicted = mix_trials(trial_set.equations, data, instrument.weights)
    return _smooth_noisy_columns(make_instrument(instrument.source, predicted, data), trial_set, data).predicted


def plain_instrument(trial_set: TrialSet) -> Instrument:
    """Return the instrument of the trial set's unwhitened data.

    Model selection, its checks and the method all start from it, so it is kept on the trial set.
    """
    if "plain" not in trial_set.first_stage:
        trial_set.first_stage["plain"] = model_instrument(trial_set, trial_set.equations.data)
    return trial_set.first_stage["plain"]


def model_instrument(
    trial_set: TrialSet, data: Array, innovation: Array | None = None, first_stage: FirstStage = best_instrument
) -> Instrument:
    """Return the instrument of `data` that begin with the model's columns, using what is known about those.

    Args:
        trial_set: The trials that the data are of.
        data: (axes, rows, columns).
        innovation: The filter that whitened the data, if any did.
        first_stage: What predicts columns about which nothing more is known.
    """
    if _needs_factoring(trial_set):
        instrument = _factored_instrument(trial_set, data, innovation, first_stage)
    else:
        instrument = first_stage(trial_set, data)
    return _add_even_part(instrument, trial_set.equations, innovation)


def _needs_factoring(trial_set: TrialSet) -> bool:
    """Say whether some column is a product that cannot be predicted whole, such as a covariate times an angle.

    No filter of the command could give a product, and repeats need not share a covariate. They do share a profile's spans.
    """
    products = trial_set.equations.products
    if not products or trial_set.motion_is_imposed:
        return False
    # In a profile, a column's plain part is the sum of that column over all the spans.
    are_spans = all(len(plain_part) > 1 for plain_part, _ in products.values())
    return not (are_spans and has_repeats(trial_set))


def _factored_instrument(
    trial_set: TrialSet, data: Array, innovation: Array | None, first_stage: FirstStage
) -> Instrument:
    """Predict each column f·x, with a known factor f and a plain part x, as f times the fitted values of x.

    A plain part is a sum of columns, and is given as a tuple of their indices. A column that is no product is its own
    plain part. A column with an empty plain part is known exactly, and is its own instrument.
    """
    equations = trial_set.equations
    plain_part_of: dict[int, tuple[int, ...]] = {column: (column,) for column in range(data.shape[2])}
    factor_of = {}
    for column, (plain_part, factor) in equations.products.items():
        if plain_part:
            plain_part_of[column] = plain_part
            factor_of[column] = factor
        else:
            del plain_part_of[column]
    product_columns = list(factor_of)
    factors = np.column_stack(list(factor_of.values()))  # (rows, products)

    plain = _predict_sums(trial_set, data, list(plain_part_of.values()), first_stage)
    predicted = data.copy()
    predicted[..., list(plain_part_of)] = plain.predicted
    predicted[..., product_columns] *= factors

    if innovation is not None:
        # For the whitening filter F, F(f x) is not f F(x): a factor that changes brings in the level of x. So the
        # difference between the two is added, from the fitted values of the unwhitened x.
        plain_parts = [plain_part_of[column] for column in product_columns]
        levels = _predict_sums(trial_set, equations.data, plain_parts, first_stage).predicted
        predicted[..., product_columns] += whiten(levels * factors, innovation, equations.segments)
        predicted[..., product_columns] -= whiten(levels, innovation, equations.segments) * factors
    return make_instrument(plain.source, predicted, data, plain.weights)


def _predict_sums(
    trial_set: TrialSet, data: Array, sums: Sequence[tuple[int, ...]], first_stage: FirstStage
) -> Instrument:
    """Return an instrument with a column for each of these `sums` of the data's columns. Each is predicted only once."""
    distinct = list(dict.fromkeys(sums))
    summed = np.stack([data[..., list(columns)].sum(axis=2) for columns in distinct], axis=2)
    instrument = first_stage(trial_set, summed)
    order = [distinct.index(columns) for columns in sums]
    return replace(
        instrument, predicted=instrument.predicted[..., order], first_stage_r2=instrument.first_stage_r2[order]
    )


def _add_even_part(instrument: Instrument, equations: Equations, innovation: Array | None) -> Instrument:
    """Add to the command's prediction the part of the columns that keeps its sign when the push is reversed.

    No linear filter of the command predicts that part. A stretch reflex answers max(v, 0) = (v + |v|) / 2, which has the
    even part |v| / 2. Near a right angle at the elbow, a3's column is all products of motions, which are even too.
    Under pushes to both sides such a part is unrelated to motor noise, so it is its own instrument.
    """
    even_part = equations.even_part
    if even_part is None or instrument.source != "command":
        return instrument
    if innovation is not None:
        even_part = whiten(even_part, innovation, equations.segments)
    predicted = instrument.predicted.copy()
    predicted[..., : even_part.shape[2]] += even_part
    return replace(instrument, predicted=predicted)


def _smooth_noisy_columns(instrument: Instrument, trial_set: TrialSet, data: Array) -> Instrument:
    """Smooth each noisy column of the instrument by (1, 2, 1) / 4, again and again while that raises its R².

    Other trials bring their sensor noise along, mostly at frequencies where acceleration has little else. A freely
    fitted filter would do better on paper, but it finds chance likenesses in the noise and biases the fit.
    """
    segments = trial_set.equations.segments
    for _ in range(_MOST_SMOOTHINGS):
        is_noisy = instrument.first_stage_r2 < _NOISY_R2
        if not is_noisy.any():
            break
        rows = np.arange(data.shape[1])
        previous_rows = np.maximum(rows - 1, segments.start[segments.segment_of])
        next_rows = np.minimum(rows + 1, segments.end[segments.segment_of])
        rough = instrument.predicted
        smooth = (rough[:, previous_rows] + 2 * rough + rough[:, next_rows]) / 4
        improves = is_noisy & (
            make_instrument(instrument.source, smooth, data).first_stage_r2 > instrument.first_stage_r2
        )
        if not improves.any():
            break
        instrument = make_instrument(instrument.source, np.where(improves, smooth, rough), data, instrument.weights)
    return instrument


def _contiguous_by_row(data: Array) -> Array:
    """Return the same data with each trial's rows together in memory, so that regrouping them by trial copies nothing."""
    return np.ascontiguousarray(data.swapaxes(0, 1)).swapaxes(0, 1)

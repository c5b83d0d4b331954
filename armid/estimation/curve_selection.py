"""Choosing the span and the number of cosines for the curves of K and B in time.

A curve is a constant plus a sum of cosines. `waves` always gives the number of cosines for each term that varies.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armid.arrays import Pair, run_bounds
from armid.errors import ArmidError, Notice, listing
from armid.estimation.akaike import AkaikeCriterion
from armid.estimation.curve_gaps import find_gaps, seen_lengths
from armid.estimation.methods.linear import best_linear
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.repeats import by_trial
from armid.model.model import Model
from armid.model.parameters import Parameter, scales

# The richest model has no more cosines than this. Each takes so many rows of one trial, since the smoother hides anything
# quicker; and each parameter takes so many equations of its cell.
_MOST_WAVES = 24
_ROWS_PER_WAVE = 2.5
_EQUATIONS_PER_PARAMETER = 12
# The best number by Akaike's criterion is raised by this factor and by so many more, so that the curve's bias is small
# beside its band.
_UNDERSMOOTHING_FACTOR = 1.25
_UNDERSMOOTHING_WAVES = 2
# A model is determined if this share of its cosines have a standard error below this share of their matrix's scale.
_DETERMINED_QUANTILE = 0.75
_DETERMINED_ERROR = 0.15
# If it is not, the number of cosines is cut by this factor again and again, up to so many times. That takes 24 down to 1.
_SIMPLIFYING_FACTOR = 0.7
_MOST_SIMPLIFICATIONS = 9

# The pushes are all alike in time if one time course for each axis holds this share of the load's variance.
_ONE_TIME_COURSE = 0.9
# The pushes begin where the load's variance between trials first reaches this share of its greatest.
_PUSH_BEGINS = 0.04
# The trials differ in length if together they span this multiple of the time that half of them cover.
_UNEQUAL_LENGTHS = 1.05
_MOST_NAMED = 4  # curves, in a warning


def with_curves(problem: Problem) -> Problem:
    """Return the problem with as many cosines in each curve as Akaike's criterion asks for, and some more.

    The extra ones are there because a band counts noise, and not what a curve misses. If the data do not determine so
    many, the curves are simplified until they do.
    """
    problem = _cut_to_common_span(problem)
    if not all(_pushes_differ_in_time(trial_set) for trial_set in problem.trial_sets):
        raise ArmidError(
            f'{problem.trial_sets[0].source}: [model] vary = "time" needs pushes that differ in time between trials, and these '
            "differ only in direction and size, so a K that changes cannot be told from B and inertia. Use stochastic force, "
            "or push at several times; or compare two spans with [fit] profile."
        )
    equations = problem.trial_sets[0].equations
    window = _pushed_span(problem)
    model = problem.model.with_variation(window=window, margin=equations.decimated.filter_margin + equations.interval)

    most = _most_waves(problem, window)
    gaps = find_gaps(problem, window, shortest=np.ptp(window) / most)
    limits = _limit_to_what_is_seen(dict.fromkeys(varying_terms(model), most), gaps, window)
    model = model.with_variation(gaps={entry.name: spans for entry, spans in gaps.items() if spans})
    if model.variation.gaps:
        problem = replace(problem, notices=[*problem.notices, _gaps_notice(gaps, window)])

    best = choose_by_akaike(problem, model, limits)
    wanted = {}
    for name, count in best.items():
        wanted[name] = min(math.ceil(_UNDERSMOOTHING_FACTOR * count) + _UNDERSMOOTHING_WAVES, limits[name])
    problem = simplify_until_determined(problem, model, wanted)

    waves = problem.model.variation.waves
    if any(waves[name] < count for name, count in best.items()):
        held_constant = ", and B is held constant" if 0 in waves.values() else ""
        message = (
            "These perturbations cannot resolve the curves of K and B in as much detail as the data hint at, so they "
            f"were smoothed further{held_constant}. The confidence bands do not allow for what that misses. Use a random "
            "force that differs between trials, and cut a cyclic movement into a trial for each cycle."
        )
        problem = replace(problem, notices=[*problem.notices, Notice("smoothed", message)])
    return problem


def _cut_to_common_span(problem: Problem) -> Problem:
    """Set the window to the time that half the trials of every trial set cover, if the trials differ in length.

    A curve rests on many trials at each time, and all cells share its span.
    """
    starts = []
    ends = []
    for trial_set in problem.trial_sets:
        time = trial_set.equations.time
        bounds = run_bounds(trial_set.equations.trial)
        starts.append(np.quantile(time[bounds[:-1]], 0.5, method="higher"))
        ends.append(np.quantile(time[bounds[1:] - 1], 0.5, method="lower"))
    start = max(starts)
    end = min(ends)
    whole_span = np.ptp(np.concatenate([trial_set.equations.time for trial_set in problem.trial_sets]))
    if end <= start or whole_span < _UNEQUAL_LENGTHS * (end - start):
        return problem
    message = (
        f"The trials differ in length, so the curves span the {start:.3g} to {end:.3g} s that half of them have. "
        "To choose, give [fit] window."
    )
    problem = replace(problem, notices=[*problem.notices, Notice("assumed", message)])
    return problem.rebuilt(options=replace(problem.options, window=(start, end)))


def _pushes_differ_in_time(trial_set: TrialSet) -> bool:
    """Say whether the trials' loads are more than mixtures of as many time courses as there are axes."""
    equations = trial_set.equations
    axes = len(equations.load)
    trial_count = len(trial_set.trials)
    if trial_count <= 2 * axes:  # so few trials are nearly such mixtures whatever they hold
        return True
    loads = by_trial(equations, equations.target[..., None]).reshape(trial_count, -1)
    variances = np.linalg.svd(loads, compute_uv=False) ** 2
    return bool(variances[:axes].sum() < _ONE_TIME_COURSE * variances.sum())


def _pushed_span(problem: Problem) -> Pair:
    """Return the times in s from when the trials' loads begin to differ to their end, but at least the later half.

    Before a push, K and B cannot be seen.
    """
    times = []
    squares = []
    for trial_set in problem.trial_sets:
        equations = trial_set.equations
        times.append(equations.time)
        squares.append(np.square(equations.segments.less_mean_trial(equations.load, 1)).sum(axis=0))
    time, time_of_row, counts = np.unique(np.concatenate(times), return_inverse=True, return_counts=True)
    variance = np.bincount(time_of_row, np.concatenate(squares)) / counts
    first_pushed = int(np.argmax(variance >= _PUSH_BEGINS * variance.max()))
    return float(time[min(first_pushed, len(time) // 2)]), float(time[-1])


def varying_terms(model: Model) -> list[str]:
    """Return the names of the matrices that get a curve: stiffness and damping, as far as the model has them."""
    return [term.name for term in model.plain if term.per_cell and term.entries]


def _most_waves(problem: Problem, window: Pair) -> int:
    """Return the most cosines that a curve may have: as many as the window resolves and the smallest cell affords."""
    equation_counts = dict.fromkeys(problem.layout.columns, 0)
    for trial_set in problem.trial_sets:
        equation_counts[trial_set.cell] += trial_set.equations.target.size
    parameters_per_wave = sum(len(problem.model.terms[name].names) for name in varying_terms(problem.model))
    affordable = (
        min(equation_counts.values()) / _EQUATIONS_PER_PARAMETER / parameters_per_wave - 1
    )  # one is the constant
    resolvable = np.ptp(window) / problem.trial_sets[0].equations.interval / _ROWS_PER_WAVE
    return max(int(min(_MOST_WAVES, resolvable, affordable)), 1)


def _limit_to_what_is_seen(most: dict[str, int], gaps: dict[Parameter, list[Pair]], window: Pair) -> dict[str, int]:
    """Lower each term's `most` cosines to what the stretches between its curves' gaps can carry.

    A stretch carries its share of them, and a brief one a single value. With more, a curve would be free to swing
    between the stretches, to fit a slope within each.
    """
    limits = dict(most)
    for entry, spans in gaps.items():
        if spans:
            shares = seen_lengths(spans, window) / np.ptp(window)
            values = int(np.maximum(shares * most[entry.term], 1).sum())
            limits[entry.term] = min(limits[entry.term], max(values - 1, 1))  # one is the constant
    return limits


def _gaps_notice(gaps: dict[Parameter, list[Pair]], window: Pair) -> Notice:
    unseen = []
    for entry, spans in gaps.items():
        if spans:
            unseen.append(f"{entry.name} for {1 - seen_lengths(spans, window).sum() / np.ptp(window):.0%}")
    message = (
        f"The input does not show the curves of {listing(unseen, _MOST_NAMED)} of the time, so they are left out there, and "
        "their means assume a smooth course through those gaps. K is seen only while the limb is displaced, and B only "
        "while it moves. Use stochastic force, or push at times that differ from trial to trial."
    )
    return Notice("curve_gaps", message)


def choose_by_akaike(problem: Problem, model: Model, most: dict[str, int]) -> dict[str, int]:
    """Minimise Akaike's criterion over one curve's number of cosines at a time, in two sweeps from the last curve."""
    waves = dict(most)
    criterion = AkaikeCriterion(problem.rebuilt(model=model.with_variation(waves=dict(waves))))
    for _ in range(2):
        for name in reversed(most):
            waves[name] = int(np.argmin(criterion.by_count(name, waves)))
    return waves


def simplify_until_determined(problem: Problem, model: Model, wanted: dict[str, int]) -> Problem:
    """Return the problem with the `wanted` cosines, or with the first simpler curves that the data determine.

    The simplest has a single cosine. That is returned even if it is not determined, and its errors are raised.
    """
    *richer, simplest = _simplifications(wanted)
    for waves in richer:
        try:
            candidate = problem.rebuilt(model=model.with_variation(waves=waves))
            if _is_determined(candidate):
                return candidate
        except ArmidError:
            continue
    candidate = problem.rebuilt(model=model.with_variation(waves=simplest))
    best_linear(candidate)  # refuses if even these cannot be separated
    return candidate


def _simplifications(waves: dict[str, int]) -> Iterator[dict[str, int]]:
    """Yield these `waves`, then only the first curve, then that with ever fewer cosines."""
    yield waves
    first_name = next(iter(waves))
    previous = waves
    for step in range(_MOST_SIMPLIFICATIONS + 1):
        simpler = dict.fromkeys(waves, 0)
        simpler[first_name] = math.ceil(waves[first_name] * _SIMPLIFYING_FACTOR**step)
        if simpler != previous:
            yield simpler
        previous = simpler


def _is_determined(problem: Problem) -> bool:
    """Say whether the typical cosine's standard error is small beside the matrix that it varies."""
    estimate = best_linear(problem).estimate
    parameters = problem.layout.parameters
    scale_of_matrix = {}
    for parameter, scale in zip(parameters, scales(parameters, estimate.values), strict=True):
        scale_of_matrix[parameter.term, parameter.cell] = scale
    relative_errors = []
    for parameter, error in zip(parameters, np.sqrt(np.diag(estimate.covariance)), strict=True):
        term = problem.model.terms[parameter.term]
        if term.shapes_a_curve:
            relative_errors.append(error / scale_of_matrix[term.varies, parameter.cell])
    return bool(np.quantile(relative_errors, _DETERMINED_QUANTILE) < _DETERMINED_ERROR)

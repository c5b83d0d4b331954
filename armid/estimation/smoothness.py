"""How many cosines the curves of K and B need."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armid.arrays import Pair, run_bounds
from armid.errors import ArmidError, Notice
from armid.estimation.methods.linear import best_linear, uninstrumented, whitened
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.instruments import by_trial
from armid.model.parameters import scales

_MOST_WAVES = 24
_ROWS_PER_WAVE = 2.5  # in one trial; the smoother hides anything quicker
_ROWS_PER_PARAMETER = 12
_ONE_COURSE = 0.9  # of the load's variance
_PUSHED = 0.04  # of the load's greatest variance between trials
_DETERMINED = 0.15  # of scale
_MORE = (1.25, 2)  # a factor and a number of waves beyond the best, so that bias is small beside the band


def with_curves(problem: Problem) -> Problem:
    """With as many as Akaike's criterion asks of each, and some more: a band counts noise, and not what a curve misses."""
    problem = _where_most_trials_are(problem)
    if not all(map(_pushes_vary, problem.trial_sets)):
        raise ArmidError(
            f'{problem.trial_sets[0].source}: [model] vary = "time" needs pushes that differ in time between trials, and these '
            "differ only in direction and size, so a K that changes cannot be told from B and inertia. Use stochastic force, "
            "or push at several times; or compare two spans with [fit] profile."
        )
    model, rows, window = problem.model, problem.trial_sets[0].equations, _pushed_span(problem)
    names = [term.name for term in model.plain if term.per_cell and term.entries]
    by_cell = min(
        sum(g.equations.target.size for g in problem.trial_sets if g.cell == cell) for cell in problem.layout.columns
    )
    affordable = by_cell / _ROWS_PER_PARAMETER / (len(names) * len(model.limb.axes) ** 2) - 1
    most = max(int(min(_MOST_WAVES, np.ptp(window) / rows.interval / _ROWS_PER_WAVE, affordable)), 1)
    model = model.with_variation(window=window, margin=rows.decimated.filter_margin + rows.interval)
    rich = problem.rebuilt(model=model.with_variation(waves=dict.fromkeys(names, most)))
    misfit, counts = _Misfit(rich), dict.fromkeys(names, most)
    for name in [*reversed(names), *reversed(names)]:
        counts[name] = min(range(most + 1), key=lambda count: misfit.criterion(counts | {name: count}))
    wanted = {name: min(math.ceil(_MORE[0] * count) + _MORE[1], most) for name, count in counts.items()}
    for waves in _simpler(wanted):
        with contextlib.suppress(*[ArmidError] * (sum(waves.values()) > 1)):
            if _is_determined(found := problem.rebuilt(model=model.with_variation(waves=waves))):
                break
    if any(waves[name] < counts[name] for name in names):
        cause = "This input cannot tell curves of K and B apart in as much detail as the data hint at, so they were smoothed"
        effect = (
            f"further{', and B is held constant' * (0 in waves.values())}. The bands do not count what that misses."
        )
        cure = (
            "Use stochastic force that differs between trials, and cut a cyclic movement into a trial for each cycle."
        )
        found = replace(found, notices=[*found.notices, Notice("smoothed", f"{cause} {effect} {cure}")])
    return found


def _where_most_trials_are(problem: Problem) -> Problem:
    """A curve rests on many trials at each time, and all cells share its span."""
    starts, ends = [], []
    for rows in (trial_set.equations for trial_set in problem.trial_sets):
        bounds = run_bounds(rows.trial)
        starts.append(np.quantile(rows.time[bounds[:-1]], 0.5, method="higher"))
        ends.append(np.quantile(rows.time[bounds[1:] - 1], 0.5, method="lower"))
    time, window = (
        np.concatenate([trial_set.equations.time for trial_set in problem.trial_sets]),
        (max(starts), min(ends)),
    )
    if np.ptp(time) < 1.05 * (window[1] - window[0]) or window[1] <= window[0]:
        return problem
    cause = f"The trials differ in length, so the curves span the {window[0]:.3g} to {window[1]:.3g} s that half of them have."
    problem = replace(problem, notices=[*problem.notices, Notice("assumed", f"{cause} To choose, give [fit] window.")])
    return problem.rebuilt(options=replace(problem.options, window=window))


def _pushes_vary(trial_set: TrialSet) -> bool:
    """Whether the loads are more than mixtures of as many time courses as there are axes."""
    rows, grid = trial_set.equations, by_trial(trial_set, trial_set.equations.target[..., None])
    powers = np.linalg.svd(grid.reshape(len(grid), -1), compute_uv=False) ** 2
    return len(grid) < 2 * len(rows.load) + 1 or bool(powers[: len(rows.load)].sum() < _ONE_COURSE * powers.sum())


def _pushed_span(problem: Problem) -> Pair:
    """From when the trials' loads begin to differ to their end. Before a push, K and B cannot be seen."""
    time = np.concatenate([trial_set.equations.time for trial_set in problem.trial_sets])
    load = np.hstack(
        [own.segments.less_mean_trial(own.load, 1) for own in (trial_set.equations for trial_set in problem.trial_sets)]
    )
    times, at, counts = np.unique(time, return_inverse=True, return_counts=True)
    power = np.bincount(at, np.square(load).sum(axis=0)) / counts
    return float(times[min(int(np.argmax(power >= _PUSHED * power.max())), len(times) // 2)]), float(times[-1])


def _simpler(waves: dict[str, int]) -> Iterator[dict[str, int]]:
    """These, then with only the first curve, then with ever fewer cosines in that."""
    (first, count), *others = waves.items()
    yield waves
    for fewer in dict.fromkeys(math.ceil(count * 0.7**step) for step in range(not others, 10)):
        yield dict.fromkeys(waves, 0) | {first: fewer}


def _is_determined(problem: Problem) -> bool:
    """Whether the typical cosine's standard error is small beside the matrix that it varies."""
    estimate, parameters, terms = best_linear(problem).estimate, problem.layout.parameters, problem.model.terms
    sizes = {
        (own.term, own.cell): size for own, size in zip(parameters, scales(parameters, estimate.values), strict=True)
    }
    shares = [
        error / sizes[terms[own.term].varies, own.cell]
        for own, error in zip(parameters, np.sqrt(np.diag(estimate.covariance)), strict=True)
        if terms[own.term].shapes_a_curve
    ]
    return bool(np.quantile(shares, 0.75) < _DETERMINED)


class _Misfit:
    """The χ² that a model with fewer cosines leaves, as the richest one's instruments see it."""

    def __init__(self, rich: Problem) -> None:
        self.rich, layout = rich, rich.layout
        data, instruments = whitened(
            rich, own_instrument=bool(uninstrumented(rich)) or rich.options.instrument == "motion"
        )
        size = layout.expand.shape[1]
        self.crossed, self.squared = np.zeros((size, size + 1)), np.zeros((size, size))
        for trial_set, own, instrument in zip(rich.trial_sets, data, instruments, strict=True):
            expand, fixed = layout.expand[layout.columns[trial_set.cell]], layout.fixed[layout.columns[trial_set.cell]]
            flat, predicted = (
                own.reshape(-1, own.shape[2]),
                instrument.predicted[..., :-1].reshape(-1, len(fixed)) @ expand,
            )
            self.crossed += predicted.T @ np.column_stack([flat[:, :-1] @ expand, flat[:, -1] - flat[:, :-1] @ fixed])
            self.squared += predicted.T @ predicted
        root = np.linalg.cholesky(self.squared + np.diag(1e-10 * np.diag(self.squared) + 1e-300))
        self.crossed = np.linalg.solve(root, self.crossed)

    def criterion(self, waves: dict[str, int]) -> float:
        kept = self.rich.model.with_variation(waves=waves).terms
        used = [self.rich.layout.parameters[at].term in kept for at in self.rich.layout.expand.argmax(axis=0)]
        columns, target = self.crossed[:, :-1][:, used], self.crossed[:, -1]
        columns = columns / np.linalg.norm(columns, axis=0)
        left = target - columns @ np.linalg.lstsq(columns, target, rcond=None)[0]
        return float(left @ left) + 2 * sum(used)

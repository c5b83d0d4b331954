"""Choosing the degree of the curves of K and B over the trials."""

from dataclasses import replace

from armid.errors import Notice
from armid.estimation.curve_selection import choose_by_akaike, simplify_until_determined, varying_terms
from armid.estimation.preparation.problem import Problem
from armid.model.model import Model
from armid.model.variation import MOST_TRIAL_SHAPES

# A pulse shows one column of K. So each shape, and the mean, takes so many trials for each of the limb's axes.
_TRIALS_PER_SHAPE = 3
# A band counts noise, and not what a curve misses. So a curve has more shapes than Akaike's criterion asks for.
_EXTRA_SHAPES = 1


def most_trial_shapes(model: Model) -> int:
    """Return the highest degree that the cell with the fewest trials affords."""
    fewest_trials = min(len(numbers) for numbers in model.variation.trials.values())
    return min(fewest_trials // (_TRIALS_PER_SHAPE * len(model.limb.axes)) - 1, MOST_TRIAL_SHAPES)


def with_curves_over_trials(problem: Problem) -> Problem:
    """Return the problem with a polynomial over the trials for K and for B, of a degree that the data determine."""
    model = problem.model
    most = most_trial_shapes(model)
    best = choose_by_akaike(problem, model, dict.fromkeys(varying_terms(model), most))
    wanted = {name: min(count + _EXTRA_SHAPES, most) for name, count in best.items()}
    problem = simplify_until_determined(problem, model, wanted)
    if any(problem.model.variation.waves[name] < count for name, count in best.items()):
        message = (
            "These trials cannot resolve the curves of K and B in as much detail as the data hint at, so they were smoothed "
            "further. The confidence bands do not allow for what that misses. Perturb more of the trials, or more strongly."
        )
        problem = replace(problem, notices=[*problem.notices, Notice("smoothed", message)])
    return problem

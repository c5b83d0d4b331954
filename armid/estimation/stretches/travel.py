"""How far one joint is moved, and the passive curve's knots that follow from that."""

from dataclasses import replace

import numpy as np

from armid.arrays import Pair
from armid.errors import ArmidError, Notice
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import Problem, build_problem
from armid.estimation.solving.instruments import has_repeats, make_instrument, mean_of_repeats
from armid.model.cell import where
from armid.model.passive import PASSIVE, splines

_LARGE_TRAVEL = np.radians(25)
# In s, of the travel at the greatest speed. A quicker one is a brisk perturbation whose degrees were read as radians.
_SHORTEST_STRETCH = 0.12
_LEAST_TRAVEL = np.radians(5)  # for a curve or a threshold
# True repeats predict so much of the variance of the speed. Swings drift apart, and their goniometers are noisier.
_ALIKE, _SWINGS_ALIKE = 0.99, 0.8
FEWEST_DROPS = 3
_LEAST_SUPPORT = 0.002  # A spline that is nowhere higher over a cell's angles cannot be fitted there.


def is_large_stretch(problem: Problem) -> bool:
    """Whether one joint is moved far in every trial set, and not by a plan of the subject's."""
    model = problem.model
    if PASSIVE.name not in model.limb.terms or model.settings.vary or model.settings.covariates or model.edges:
        return False
    return all(_moves_far(trial_set.equations) for trial_set in problem.trial_sets)


def _moves_far(equations: Equations) -> bool:
    angles = equations.position[0]
    travel = np.median([np.ptp(angles[equations.trial == trial]) for trial in np.unique(equations.trial)])
    steps = np.diff(angles)[np.diff(equations.segments.segment_of) == 0]
    greatest_speed = np.abs(steps).max() / equations.interval
    return bool(travel > max(_LARGE_TRAVEL, _SHORTEST_STRETCH * greatest_speed)) and not equations.mean_subtracted


def travel_by_cell(problem: Problem) -> dict[str, Pair]:
    """Return the least and the greatest angle that is fitted, in rad."""
    travel = {}
    for cell in problem.layout.columns:
        angles = np.hstack([each.equations.position for each in problem.trial_sets if each.cell == cell])
        travel[cell] = (float(angles.min()), float(angles.max()))
    return travel


def with_travel(problem: Problem) -> Problem:
    """Give a model for large stretches each cell's travel, and hold at 0 the splines that cannot be fitted.

    Those are the ones outside a cell's travel, and one more, because each trial's offset takes up the curve's level.
    """
    model = problem.model
    if not model.is_for_stretches:
        return problem
    travel = travel_by_cell(problem)
    _check_suits(problem, travel)
    model = model.with_variation(travel=travel)
    held: dict[str, float] = {}
    for cell, span in travel.items() if PASSIVE.name in model.terms else ():
        heights = splines(np.linspace(*span, 200), model.variation.whole_travel)
        is_held = heights.max(axis=1) < _LEAST_SUPPORT
        is_held[heights.mean(axis=1).argmax()] = True
        held |= {parameter.name: 0.0 for parameter in np.array(PASSIVE.parameters(cell))[is_held]}
    # A linear filter of the command cannot predict a spline or a reflex, and so would be a poor instrument.
    signals = [replace(trial_set.equations.signals, command=None) for trial_set in problem.trial_sets]
    model = model.with_variation(held=held)
    rebuilt = build_problem(signals, model, problem.options)
    if _repeats_differ(rebuilt):
        message = (
            "The repeats differ in their timing, as stretches by hand do, so they are no instrument. The motion was taken as "
            "imposed instead, which is sound where it is far larger than what the subject's own motor noise could cause."
        )
        rebuilt = build_problem(signals, model, replace(problem.options, instrument="motion"))
        return replace(rebuilt, notices=[*problem.notices, Notice("assumed", message)])
    return replace(rebuilt, notices=problem.notices)


def _repeats_differ(problem: Problem) -> bool:
    """Whether the other trials of the same label fail to predict the joint's speed."""
    for trial_set in problem.trial_sets:
        equations = trial_set.equations
        if has_repeats(trial_set) and not trial_set.motion_is_imposed:
            least_r2 = _SWINGS_ALIKE if equations.swings_freely else _ALIKE
            speed = equations.as_rows(equations.decimated.motion.velocity)[..., None]
            if make_instrument("repeats", mean_of_repeats(trial_set, speed), speed).first_stage_r2[0] < least_r2:
                return True
    return False


def _check_suits(problem: Problem, travel: dict[str, Pair]) -> None:
    model = problem.model
    source = problem.trial_sets[0].source
    for cell, span in travel.items():
        if np.ptp(span) < _LEAST_TRAVEL:
            raise ArmidError(
                f"{source}: the joint moves through only {np.degrees(np.ptp(span)):.2g} degrees{where(cell)}, too little for "
                'a passive curve or a threshold. Fit "stiffness" and reflex = ["stretch"] instead, or check [units] angle.'
            )
    all_equations = [trial_set.equations for trial_set in problem.trial_sets]
    if any(equations.mean_subtracted for equations in all_equations):
        raise ArmidError(
            f"{source}: a passive curve or a threshold needs the whole stretch, and the mean trial was subtracted. Set [fit] "
            "subtract_movement = false."
        )
    if not (PASSIVE.name in model.terms and all_equations[0].swings_freely):
        return
    for cell in travel:
        drops = sum(len(trial_set.trials) for trial_set in problem.trial_sets if trial_set.cell == cell)
        if drops < FEWEST_DROPS:
            raise ArmidError(
                f"{source}: a swing passes the ends of its range only once, so a passive curve needs {FEWEST_DROPS} trials, and "
                f'there are {drops}{where(cell)}. Record more, or fit "stiffness" and "gravity" instead.'
            )
    if not model.fixes(model.inertia):
        raise ArmidError(
            f"{source}: in a free swing a passive curve could cancel any weight, so only the inertia can give the torques "
            "their size. Give i11 under [model] fixed."
        )

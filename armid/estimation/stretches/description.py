"""What a fit of large stretches keeps of each trial: the torque and its parts against the angle."""

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.model.parameters import in_cell
from armid.results.traces import Stretch


def describe_stretches(problem: Problem, values: Array) -> tuple[Stretch, ...]:
    if not problem.model.is_for_stretches:
        return ()
    return tuple(stretch for trial_set in problem.trial_sets for stretch in _describe(problem, trial_set, values))


def _describe(problem: Problem, trial_set: TrialSet, values: Array) -> list[Stretch]:
    model, equations = problem.model, trial_set.equations
    motion, smoothed = equations.decimated.motion, equations.smoother.smoothed
    by_name = in_cell(problem.layout.parameters, values, trial_set.cell)
    parts = {part: np.zeros(len(equations.trial)) for part in ("rigid", "viscous", "reflex", "elastic")}
    for term in (*model.linear_terms, *model.nonlinear_terms):
        if term.memory:
            part = "reflex"
        elif term.order == 2 or term.acts_at_rest:
            part = "rigid"
        else:
            part = "viscous" if term.order == 1 or term.opposes_motion else "elastic"
        parts[part] += smoothed(term.load(motion, by_name))[0]
    unexplained = equations.load[0] - sum(parts.values())
    columns = smoothed(model.columns(motion, problem.in_cell_of(trial_set, values)))[:, 0]
    speed = smoothed(motion.velocity)[0]

    stretches = []
    for index, trial in enumerate(trial_set.trials):
        rows = equations.trial == index
        stretch = Stretch(
            trial=trial.name,
            cell=trial_set.cell,
            perturbation=trial.labels.get("perturbation", ""),
            angle=equations.position[0, rows],
            speed=speed[rows],
            torque=(equations.load[0] - parts["rigid"])[rows],
            viscous=parts["viscous"][rows],
            reflex=parts["reflex"][rows],
            offset=float(unexplained[rows].mean()),
            mean_columns=columns[:, rows].mean(axis=1),
        )
        stretches.append(stretch)
    return stretches

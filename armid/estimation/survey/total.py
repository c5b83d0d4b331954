"""From the search's outcome to the fitted flaws' intervals, and to what is left unknown."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.survey.choice import Candidate, columns_of
from armid.estimation.survey.flaws import Unknown, compliance_for
from armid.estimation.survey.regression import Posterior
from armid.estimation.survey.search import Outcome
from armid.model.cell import Cell
from armid.model.limb import Limb
from armid.model.rig import GEOMETRY
from armid.results.uncertainty import FittedFlaw, Systematic
from armid.setup import Sensor

_NUDGE = 1e-3  # of a width


def sampling_part(outcome: Outcome) -> tuple[list[int], Array, float]:
    """The fitted flaws' coefficients, their covariance and its degrees of freedom, with the geometry held where it is."""
    own = [at for at in columns_of(outcome.fitted) if outcome.point.unknowns[at].key not in GEOMETRY]
    if not own:
        return [], np.zeros((0, 0)), np.inf
    found = outcome.point.regression.solve(columns_of(outcome.chosen))
    held = [at for at in columns_of(outcome.fitted) if at not in own]
    covariance = _part(found, own, own)
    if held:
        covariance -= _part(found, own, held) @ np.linalg.solve(_part(found, held, held), _part(found, held, own))
    return own, covariance, float(found.dof[np.isin(found.subset, own)].min())


def _part(found: Posterior, rows: Sequence[int], columns: Sequence[int]) -> Array:
    return found.covariance[np.ix_(np.searchsorted(found.subset, rows), np.searchsorted(found.subset, columns))]


def fitted_flaws(outcome: Outcome, sensor: Sensor) -> tuple[FittedFlaw, ...]:
    """Delay and rotation as whole values, in the sense of [sensor]; the geometry as what to add to [arm]."""
    point, flaws = outcome.point, []
    found, rigs = point.regression.solve(columns_of(outcome.chosen)), point.problem.rigs
    limb = point.problem.model.limb.hand or point.problem.model.limb

    def add(name: str, value: float, unit: str, slopes: dict[int, float], reciprocal: bool = False) -> None:
        at, weights = list(slopes), np.array([slope * point.unknowns[own].width for own, slope in slopes.items()])
        error, dof = np.sqrt(weights @ _part(found, at, at) @ weights), found.dof[np.isin(found.subset, at)].min()
        part = point.unknowns[at[0]].part
        flaws.append(FittedFlaw(name + f"[{part}]" * bool(part), value, float(error), float(dof), unit, reciprocal))

    for at in columns_of(outcome.fitted):
        key, value = point.unknowns[at].key, point.unknowns[at].of(rigs)
        if key == "compliance":
            add("grip_stiffness", 1 / value, limb.stiffness_unit, {at: -1 / value**2}, reciprocal=True)
        elif key == "relaxation":
            spring = compliance_for(point.unknowns[at], point.unknowns)
            compliance = point.unknowns[spring].of(rigs)
            slopes = {at: point.unknowns[spring].width / compliance**2, spring: -value / compliance**2}
            add("grip_damping", value / compliance, limb.damping_unit, slopes)
        else:
            add(key, getattr(sensor, key, 0.0) + value, {"delay": "s", "rotation_deg": "deg"}.get(key, "m"), {at: 1.0})
    return tuple(flaws)


def systematic(outcome: Outcome, cells: Sequence[Cell], in_doubt: Sequence[Candidate]) -> Systematic:
    """A flaw that was not fitted counts with its posterior variance plus the square of its posterior mean.

    So does a departure that is `in_doubt` with a flaw. What the data cannot see keeps its stated variance.
    """
    point, fitted = outcome.point, columns_of(outcome.fitted)
    unknowns, count = point.unknowns, len(point.present)
    prior = np.ones(count)
    prior[: len(unknowns)] = [1.0 if at in fitted else own.stated / own.width for at, own in enumerate(unknowns)]
    seen = [at for at, own in enumerate(unknowns) if own.flaw and prior[at]]
    beside = columns_of(own for own in outcome.chosen if not own.is_flaw)
    doubted = sorted({at for own in in_doubt for at in own.columns} - set(beside))
    subset, counted = sorted({*seen, *beside, *doubted}), seen + doubted
    found = point.regression.solve(subset, prior)
    best, grips = found.among(count), [at for at in seen if unknowns[at].flaw == "grip" and at not in fitted]
    if rigid := [
        at for at in grips if best[compliance_for(unknowns[at], unknowns)] < 0
    ]:  # no grip gives less than nothing
        best = point.regression.solve([at for at in subset if at not in rigid], prior).among(count)
    apart, covariance = (best - point.present)[counted], np.diag(prior**2)
    covariance[np.ix_(counted, counted)] = _part(found, counted, counted) + np.outer(apart, apart)
    own, sampling, _ = sampling_part(outcome)
    covariance[np.ix_(own, own)] -= sampling
    kept = [at for at in range(len(unknowns)) if prior[at]] + doubted
    variances, directions = np.linalg.eigh(covariance[np.ix_(kept, kept)])
    sources = [unknowns[at].source if at < len(unknowns) else point.departures[at - len(unknowns)].check for at in kept]
    states = np.zeros((len(cells), len(cells[0].state), len(kept)))
    for slopes, cell, trial_set in zip(states, cells, point.problem.trial_sets_of(cells), strict=True):
        own_unknowns = [unknowns[at] for at in kept if at < len(unknowns)]
        slopes[:, : len(own_unknowns)] = _state_slopes(point.problem.model.limb, cell, trial_set, own_unknowns)
    covariance = (directions * np.maximum(variances, 0)) @ directions.T
    return Systematic(tuple(sources), covariance, point.response[:, kept], states)


def _state_slopes(limb: Limb, cell: Cell, trial_set: TrialSet, unknowns: Sequence[Unknown]) -> Array:
    """Of a cell as recorded. Only where the hand's quantities are derived from the joints does its state matter."""
    slopes, rig = np.zeros((len(cell.state), len(unknowns))), trial_set.equations.rig
    if limb.hand in (None, limb):
        return slopes
    moving = [at for at, own in enumerate(unknowns) if own.source not in ("delay", "grip", "handle_mass")]
    nudged = [unknowns[at].moved(rig, _NUDGE * unknowns[at].width, len(limb.axes)) for at in moving]
    states = np.array([own.state for own in limb.cells_under([rig, *nudged], cell, trial_set.trials[0])])
    slopes[:, moving] = (states[1:] - states[0]).T / _NUDGE
    return slopes

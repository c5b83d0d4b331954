"""The warnings of a fit. A check is a function of the Evidence that yields notices."""

from armid.errors import Notice
from armid.estimation.diagnosis import estimates, experiment
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.linear import Solution
from armid.estimation.problem import Problem
from armid.estimation.result import Fit

CHECKS = (
    estimates.not_physical,
    experiment.several_postures,
    experiment.no_instrument,
    experiment.weak_instrument,
    experiment.few_trials,
    estimates.weak_parameters,
)


def diagnose(problem: Problem, solution: Solution, fit: Fit) -> tuple[Notice, ...]:
    """The recording's own warnings, then the fit's, the gravest first."""
    evidence = Evidence(problem, solution, fit)
    return (*problem.recording.warnings, *(notice for check in CHECKS for notice in check(evidence)))

"""The search within one family of protocols, by errors that are predicted from the bound and not simulated."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.methods.linear import best_linear
from armid.estimation.pipeline import estimate, prepare
from armid.planning.cramer_rao import cramer_rao
from armid.planning.search_space import Limits, ProtocolFamily, peak_command
from armid.simulation.design import Design
from armid.simulation.experiment import simulate

# Every point that is tried costs a simulation, so the differential evolution is small and short.
_POPULATION_PER_DIMENSION = 4
_MOST_GENERATIONS = 10
_COST_TOLERANCE = 0.02  # it stops once the population's costs have this relative spread
_INFEASIBLE_COST = 1e6  # a share of scale far above that of any usable protocol

_SEARCH_RATE = 250.0  # Hz; the search runs on coarser samples, for speed
_SAMPLES_PER_CUTOFF_PERIOD = 8  # but no coarser than this, so that the fit's filter stays well below half the rate
_AMPLITUDE_ITERATIONS = 4  # the arm is not quite linear, so one rescaling does not land on the limits
_AMPLITUDE_MARGIN = 0.995  # rounding to three digits adds at most 0.5%, which must not break a limit


class SearchTask(NamedTuple):
    """A family to search, the largest command that the robot may be given (N or N m), and the search's seed."""

    family: ProtocolFamily
    max_command: float
    seed: int


class Candidate(NamedTuple):
    """A design, and its predicted worst error as a share of scale."""

    design: Design
    predicted_error: float


class _Prediction(NamedTuple):
    """The amplitude that just meets the limits, and the worst error at that amplitude as a share of scale."""

    amplitude: float
    worst_error: float


def search_family(task: SearchTask) -> Candidate | None:
    """Return the family's best design, at the largest amplitude that the limits allow; None if none is feasible."""
    family = task.family

    def cost(point: Array) -> float:
        try:
            design = _lower_sampling_rate(family.design_at(point))
            return _predict(design, family.limits, task.max_command).worst_error
        except ArmidError:
            return _INFEASIBLE_COST

    result = differential_evolution(
        cost,
        bounds=[(0, 1)] * family.dimensions,
        popsize=_POPULATION_PER_DIMENSION,
        maxiter=_MOST_GENERATIONS,
        tol=_COST_TOLERANCE,
        polish=False,
        seed=task.seed % 2**32,
    )
    if result.fun >= _INFEASIBLE_COST:
        return None
    best = family.design_at(result.x)
    try:
        return _scale_to_limits(best, family.limits, task.max_command)
    except ArmidError:
        return None


def _scale_to_limits(design: Design, limits: Limits, max_command: float) -> Candidate:
    """Give the design the largest amplitude, in three significant digits, that keeps the limits."""
    for _ in range(_AMPLITUDE_ITERATIONS):
        prediction = _predict(design, limits, max_command)
        amplitude = float(f"{_AMPLITUDE_MARGIN * prediction.amplitude:.3g}")
        design = design.changed({"protocol.amplitude": amplitude})
    return Candidate(design, prediction.worst_error)


def _lower_sampling_rate(design: Design) -> Design:
    """Return the design at the search's rate, with its sensors' noise scaled by √rate to keep its spectral density."""
    sensors = design.measurement
    rate = min(sensors.rate, max(_SEARCH_RATE, _SAMPLES_PER_CUTOFF_PERIOD * design.fit.cutoff))
    noise_factor = math.sqrt(rate / sensors.rate)
    return design.changed(
        {
            "measurement.position_noise": sensors.position_noise * noise_factor,
            "measurement.position_resolution": sensors.position_resolution * noise_factor,
            "measurement.force_noise": sensors.force_noise * noise_factor,
            "measurement.force_resolution": sensors.force_resolution * noise_factor,
            "measurement.rate": rate,
        }
    )


def _predict(design: Design, limits: Limits, max_command: float) -> _Prediction:
    """Predict the worst error, max √((bound / g)² + bias²) / scale, if the amplitude grew by the largest allowed g."""
    amplitude = design.protocol.amplitude * min(max_command / peak_command(design), 1)
    design = design.changed({"protocol.amplitude": amplitude})
    bound = cramer_rao(design, as_fitted=True)
    gain = min(limits.headroom(design, bound.demands), max_command / peak_command(design))
    if gain <= 0:
        raise ArmidError("the steady load alone is above the limit on force.")

    counts_bias = design.breaks_model and not design.model.reflex  # a reflex's fit is too slow to search with
    bias = _fit_without_noise(design) - bound.truth if counts_bias else 0.0
    relative_errors = np.hypot(bound.errors / gain, bias) / bound.scales
    return _Prediction(amplitude=gain * amplitude, worst_error=float(relative_errors.max()))


def _fit_without_noise(design: Design) -> Array:
    """Return the estimates from a noise-free simulation of the design."""
    recording = simulate(design.quiet)
    if design.has_flawed_rig:
        return estimate(recording).fit.values
    # A sound rig is not searched for effects, which takes seconds on data that the model does not fit.
    return best_linear(prepare(recording)).estimate.values
